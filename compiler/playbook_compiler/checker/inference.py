"""Gives a type to each column that has none, from how the playbook uses it.

This pass only gathers hints. The first hint wins, and the checker then reports any use that
disagrees.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.functions import ACROSS_ROWS, overload_for
from playbook_compiler.checker.names import Columns, is_bare_word
from playbook_compiler.checker.scope import Scope, Signals, Site
from playbook_compiler.documents.tree import Mapping, resolve
from playbook_grammar import nodes
from playbook_grammar.nodes import Node, ungroup
from playbook_runtime.expressions.builtins.record import Builtin
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import FORMULA_VARIABLES
from playbook_runtime.values import NUMERIC, Type, convert

_LITERALS: dict[type, Type] = {
    bool: "boolean", int: "number", float: "number", str: "string", timedelta: "duration"
}  # fmt: skip
_OPS = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
# A pass can carry a type across one more `a.x == b.y`; real playbooks need two or three.
_MAX_PASSES = 25

Hints = Iterable[tuple[nodes.Field, Type]]  # for columns that are named outside any expression


def infer_column_types(scope: Scope, roots: list[tuple[Site, Type]], hints: Hints) -> Columns:
    """Return the columns that are used, with their types. A root comes with the type it needs."""
    if all(
        column.type != "any" and not column.may_be_boolean
        for query in scope.queries.values()
        for column in query.columns.values()
    ):
        return {}
    inference = _Inference(scope)
    for field, kind in hints:
        if (column := scope.column(field.owner, field.name)) and column.type == "any":
            inference.push(field, kind)
    for _ in range(_MAX_PASSES):
        inference.changed = False
        for name, definition in scope.definitions.items():
            if isinstance(definition.body, Site):
                inference.definitions[name] = inference.visit(definition.body.tree)
            elif isinstance(definition.body, Signals):
                inference.definitions[name] = "number"
            elif definition.items and definition.items.type != "null":
                inference.definitions[name] = _widen(definition.items.type)
        for site, wanted in roots:
            inference.expect(site.tree, wanted)
        if not (inference.changed and any(c.type == "any" for c in inference.met.values())):
            break
    columns = inference.met
    for key, uses in inference.integer_uses.items():
        if all(uses.values()):
            columns[key] = replace(columns[key], type="boolean")
    unmet = {
        (query.id, name): column
        for query in scope.queries.values()
        for name, column in query.columns.items()
        if (query.id, name) not in columns
    }
    return columns | unmet


def _widen(kind: Type) -> Type:
    return "number" if kind in NUMERIC else "datetime" if kind == "date" else kind


class _Inference:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._pushed: set[tuple[str, Type]] = set()
        self.changed = False
        self.definitions: dict[str, Type | None] = {}
        # For integers that may be booleans: whether each use, by node, is as a boolean.
        self.integer_uses: dict[tuple[str, str], dict[int, bool]] = {}
        self.met: Columns = {}

    def expect(self, node: Node, wanted: Type) -> None:
        self.visit(node)
        if wanted != "any":
            self.push(node, wanted)

    def visit(self, node: Node) -> Type | None:
        """Gather the hints inside `node`, and return its type if that is known yet."""
        match node:
            case nodes.Literal(value):
                return _LITERALS.get(type(value))
            case nodes.Field("input", name):
                field = self._scope.inputs.get(name)
                return field and _widen(field.type)
            case nodes.Field():
                column = self._column(node)
                return None if column is None or column.type == "any" else _widen(column.type)
            case nodes.Name(name):
                known: dict[str, Type] = {"now": "datetime"}
                return (
                    "number"
                    if name in FORMULA_VARIABLES
                    else known.get(name.lower(), self.definitions.get(name))
                )
            case nodes.Group(inner) | nodes.Minus(inner) | nodes.Within(inner):
                return self.visit(inner)
            case nodes.Where(value, condition):
                self.expect(condition, "boolean")
                return self.visit(value)
            case nodes.ListOf(items):
                return self._unify(items)
            case nodes.Arithmetic():
                return self._arithmetic(node)
            case nodes.Call():
                return self._call(node)
            case nodes.Comparison():
                self._comparison(node)
            case _:
                for operand in nodes.children(node):
                    self.expect(operand, "boolean")
        return "boolean"

    def push(self, node: Node, wanted: Type) -> None:
        """Pass a hint down to the columns whose values `node` may take."""
        match node:
            case nodes.Field() if column := self._column(node):
                key = node.owner, node.name.lower()
                if column.type == "any":
                    self.met[key] = replace(column, type=wanted, typed_by_use=True)
                    self.changed = True
                elif column.may_be_boolean and wanted == "boolean":
                    self.integer_uses[key][id(node)] = True
            case nodes.Name(name) if name in self._scope.definitions:
                body = self._scope.definitions[name].body
                if isinstance(body, Site) and (name, wanted) not in self._pushed:
                    self._pushed.add((name, wanted))
                    self.push(body.tree, wanted)
            case nodes.Group(inner) | nodes.Minus(inner) | nodes.Where(inner) | nodes.Within(inner):
                self.push(inner, wanted)
            case nodes.ListOf(items) | nodes.Call("if", [_, *items]):
                for item in items:
                    self.push(item, wanted)
            case nodes.Call("previous" | "first" | "last", [item]):
                self.push(item, wanted)
            case nodes.Call(function, items) if record := overload_for(function, len(items)):
                if record.signature.result == "alike":
                    for item in _alike(record, items):
                        self.push(item, wanted)
            case nodes.Arithmetic("+" | "-", left, right) if wanted == "number":
                self.push(left, wanted)
                self.push(right, wanted)
            case nodes.Arithmetic("-", left, right) if wanted == "duration":
                self.push(left, "datetime")
                self.push(right, "datetime")

    def _column(self, node: nodes.Field) -> ColumnInfo | None:
        key = node.owner, node.name.lower()
        column = self.met.get(key) or self._scope.column(node.owner, node.name)
        if column is not None:
            column = replace(column, type=column.list_type) if column.list_type else column
            self.met[key] = column
            if column.may_be_boolean:
                self.integer_uses.setdefault(key, {}).setdefault(id(node), False)
        return column

    def _unify(self, parts: tuple[Node, ...], ordered: bool = False) -> Type | None:
        types = [self.visit(part) for part in parts]
        shared: Type | None = next(filter(None, types), None)
        if "boolean" in types:
            shared = "boolean"
        elif "datetime" in types or (ordered and any(map(self._is_time_text, parts))):
            shared = "datetime"
        for part, own in zip(parts, types, strict=True):
            if shared is not None and own != shared:
                self.push(part, shared)
        return shared

    def _is_time_text(self, node: Node) -> bool:
        node = ungroup(node)
        if isinstance(node, nodes.Name) and node.name in self._scope.definitions:
            body = self._scope.definitions[node.name].body
            return isinstance(body, Site) and self._is_time_text(body.tree)
        try:
            return isinstance(node, nodes.Literal) and bool(convert(node.value, "datetime"))
        except ValueError:
            return False

    def _comparison(self, node: nodes.Comparison) -> None:
        if node.op in ("contains", "starts_with", "ends_with", "matches"):
            self.expect(node.left, "string")
            self.expect(node.right, "string")
        elif is_bare_word(node, self._scope):
            self.expect(node.left, "string")
        elif ungroup(node.right) == nodes.Literal(None) and isinstance(node.left, nodes.Field):
            return  # any type can be null, so this says nothing
        else:
            self._unify((node.left, node.right), ordered=node.op[0] in "<>")

    def _arithmetic(self, node: nodes.Arithmetic) -> Type | None:
        left, right = self.visit(node.left), self.visit(node.right)
        if left is None or right is None:
            other: Type | None = left or right
            if node.op in "*/":
                other = "number"
            elif other == "duration":
                other = "datetime" if left is None or node.op == "+" else "duration"
            elif other == "datetime" and node.op == "+":
                other = "duration"
            if other is None:
                return None
            for side, own in ((node.left, left), (node.right, right)):
                if own is None:
                    self.push(side, other)
            left, right = left or other, right or other
        # Text beside a time is a time, and is an error anywhere else.
        types: list[Type] = ["datetime" if each == "string" else each for each in (left, right)]
        result = result_type(_OPS[node.op], types)
        return result and _widen(result)

    def _across(self, node: nodes.Call) -> Type:
        for each in node.arguments:
            word, value = (each.word, each.value) if isinstance(each, nodes.Clause) else ("", each)
            items = value.items if isinstance(value, nodes.ListOf) else (value,)
            owners = {item.owner for item in items if isinstance(item, nodes.Field)}
            if word == "per" and len(owners) == len(items):  # one key for each query
                self._unify(items)
            elif node.function == "sequence" and word in ("", "then", "then no"):
                self.expect(value, "boolean")
            else:
                for item in items:
                    self.visit(item)
        return "boolean" if node.function == "sequence" else "number"

    def _key_type(self, table: Node) -> Type:
        named = self._scope.definitions.get(table.name) if isinstance(table, nodes.Name) else None
        keys = named.body.keys.values() if named and isinstance(named.body, Mapping) else ()
        return "number" if {type(resolve(key.data())) for key in keys} == {int} else "string"

    def _call(self, node: nodes.Call) -> Type | None:
        function, arguments = node.function, node.arguments
        if function == "if" and arguments:
            self.expect(arguments[0], "boolean")
            return self._unify(arguments[1:])
        if function in ("any", "all", "none", "at_least"):
            for argument in arguments[1:] if function == "at_least" else arguments:
                self.expect(argument, "boolean")
            return "boolean"
        if function in ("previous", "first", "last") and len(arguments) == 1:
            return self.visit(arguments[0])
        if function in ACROSS_ROWS:
            return self._across(node)
        if function == "lookup" and len(arguments) == 3:
            self.expect(arguments[1], self._key_type(arguments[0]))
        if (record := overload_for(function, len(arguments))) is None:
            for argument in arguments:  # the checker will report the call
                self.visit(argument)
            return None
        signature = record.signature
        parameters = signature.parameters_for(len(arguments)) or ()
        is_ordered = any(each.alike and each.types is not None for each in parameters)
        shared = self._unify(_alike(record, arguments), ordered=is_ordered)
        types: list[Type] = []
        for parameter, argument in zip(parameters, arguments, strict=True):
            own = shared if parameter.alike else self.visit(argument)
            if parameter.hint is not None:
                self.push(argument, parameter.hint)
            types.append(parameter.hint or own or "any")
        if signature.result == "alike":
            return shared
        result = signature.result(types) if callable(signature.result) else signature.result
        return result and _widen(result)


def _alike(record: Builtin, arguments: tuple[Node, ...]) -> tuple[Node, ...]:
    parameters = record.signature.parameters_for(len(arguments)) or ()
    return tuple(each for p, each in zip(parameters, arguments, strict=True) if p.alike)
