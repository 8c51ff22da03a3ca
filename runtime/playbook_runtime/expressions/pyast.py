"""Short constructors for the few Python `ast` nodes that evaluators are made of."""

import ast
from typing import Any

# Setting positions as nodes are made is several times faster than `ast.fix_missing_locations`.
AT: dict[str, Any] = {"lineno": 1, "col_offset": 0}
_LOAD, _STORE = ast.Load(), ast.Store()


def const(value: Any) -> ast.expr:
    """`value`, which must be of a type that Python code can hold as a constant."""
    return ast.Constant(value, **AT)


def load(name: str) -> ast.expr:
    """`name`"""
    return ast.Name(name, _LOAD, **AT)


def store(name: str) -> ast.Name:
    """`name`, as a target."""
    return ast.Name(name, _STORE, **AT)


def assign(name: str, value: ast.expr) -> ast.stmt:
    """`name = value`"""
    return ast.Assign([store(name)], value, **AT)


def update(name: str, op: ast.operator, value: ast.expr) -> ast.stmt:
    """`name op= value`"""
    return ast.AugAssign(store(name), op, value, **AT)


def walrus(name: str, value: ast.expr) -> ast.expr:
    """`(name := value)`"""
    return ast.NamedExpr(store(name), value, **AT)


def item(container: ast.expr, key: str | int) -> ast.expr:
    """`container[key]`"""
    return ast.Subscript(container, const(key), _LOAD, **AT)


def call(function: ast.expr, *args: ast.expr) -> ast.expr:
    """`function(*args)`"""
    return ast.Call(function, list(args), [], **AT)


def method(target: ast.expr, name: str, *args: ast.expr) -> ast.expr:
    """`target.name(*args)`"""
    return call(ast.Attribute(target, name, _LOAD, **AT), *args)


def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
    """`left op right`"""
    return ast.Compare(left, [op], [right], **AT)


def not_none(value: ast.expr) -> ast.expr:
    """`value is not None`"""
    return compare(value, ast.IsNot(), const(None))


def all_of(parts: list[ast.expr]) -> ast.expr:
    """`a and b and ...`"""
    return parts[0] if len(parts) == 1 else ast.BoolOp(ast.And(), parts, **AT)


def any_of(parts: list[ast.expr]) -> ast.expr:
    """`a or b or ...`"""
    return parts[0] if len(parts) == 1 else ast.BoolOp(ast.Or(), parts, **AT)


def negated(value: ast.expr) -> ast.expr:
    """`not value`"""
    return ast.UnaryOp(ast.Not(), value, **AT)


def choose(test: ast.expr, then: ast.expr, otherwise: ast.expr) -> ast.expr:
    """`then if test else otherwise`"""
    return ast.IfExp(test, then, otherwise, **AT)


def when(test: ast.expr, body: list[ast.stmt]) -> ast.stmt:
    """`if test: body`"""
    return ast.If(test, body, [], **AT)


def loop(name: str, over: ast.expr, body: ast.stmt, *otherwise: ast.stmt) -> ast.stmt:
    """`for name in over: body`, with an `else` block."""
    return ast.For(store(name), over, [body], list(otherwise), **AT)


def give(value: ast.expr) -> ast.stmt:
    """`return value`"""
    return ast.Return(value, **AT)


def function(parameters: list[str], body: list[ast.stmt], names: dict[str, Any]) -> Any:
    """Compile a function that can see `names` and nothing else, not even Python's builtins."""
    arguments = ast.arguments([], [ast.arg(p, **AT) for p in parameters], None, [], [], None, [])
    definition = ast.FunctionDef(
        name="evaluate", args=arguments, body=body, decorator_list=[], **AT
    )
    scope = {**names, "__builtins__": {}}
    exec(compile(ast.Module([definition], []), "<playbook>", "exec"), scope)
    return scope["evaluate"]
