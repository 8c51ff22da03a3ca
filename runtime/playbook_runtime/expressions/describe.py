"""Spells a typed expression in the playbook language, for explanations."""

from datetime import date, timedelta
from typing import Any

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.tree import ENDS, FOREVER, NULL, TRUE, Expr
from playbook_runtime.expressions.windows import split_window, window_of
from playbook_runtime.numbers import spelling

_TEXT_TESTS = (
    "contains", "starts_with", "ends_with",
    "any_contains", "any_starts_with", "any_ends_with", "any_matches",
)  # fmt: skip
_INFIX = {
    "or": ("or", 1), "and": ("and", 2),
    "eq": ("==", 4), "lt": ("<", 4), "le": ("<=", 4), "gt": (">", 4), "ge": (">=", 4),
    "in": ("in", 4), "has_item": ("contains", 4),
    **{op: (op.removeprefix("any_"), 4) for op in _TEXT_TESTS},
    "add": ("+", 5), "sub": ("-", 5), "mul": ("*", 6), "div": ("/", 6),
}  # fmt: skip
_NEGATED = {
    "eq": "!=", "matches": "not matches", "is_null": "is not null",
    **{op: f"not {_INFIX[op][0]}" for op in ("in", "has_item", *_TEXT_TESTS)},
}  # fmt: skip
_LIST_ITEMS_SHOWN = 6


def describe(node: Expr, binding: int = 0) -> str:
    """Return source text for `node`, bracketed if it binds more loosely than `binding`."""
    if node.op == "column":
        return ".".join(node.value)
    if node.op == "test" and node.args[0].op == "and" and node.args[0].args[-1].op == "not":
        # What stands before it only asks for a row before, as `!=` does by itself.
        node = Expr("test", "boolean", node.args[0].args[-1:])
    negated = node.op == "test" and node.args[0].op == "not"
    inner = node.args[0].args[0] if negated else node.args[0] if node.op == "test" else node
    if node.op == "test" and inner.op == "or" and inner.args[0].op in ("in", "eq", "is_null"):
        text, strength = _spell_alternatives(inner.args, "not in" if negated else "in"), 4
    elif negated and inner.op in _NEGATED:
        text, strength = _spell(inner, _NEGATED[inner.op])
    elif node.op in ("test", "pick", "is_true", "midnight"):
        return describe(node.args[0], binding)
    else:
        text, strength = _spell(node)
    return f"({text})" if strength < binding else text


def literal(value: Any) -> str:
    """Return a value as it would be written in a condition."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
            if seconds % size == 0:
                return f"{int(seconds // size)}{unit}"
        return f"{seconds}s"
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, date):
        value = value.isoformat()
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if not isinstance(value, float):
        return str(value)
    try:
        return spelling(value)
    except ArithmeticError:  # a computed value, such as a third, whose digits never end
        return repr(float(value))


def _spell(node: Expr, word: str | None = None) -> tuple[str, int]:
    op, args = node.op, node.args
    if op in _INFIX:
        symbol, strength = _INFIX[op]
        parts = [describe(args[0], strength + (strength == 4))]
        parts += [describe(arg, strength + 1) for arg in args[1:]]
        return f" {word or symbol} ".join(parts), strength
    match op:
        case "not":
            return f"not {describe(args[0], 5)}", 3
        case "is_null":
            return f"{describe(args[0], 5)} {word or 'is null'}", 4
        case "matches":
            return f"{describe(args[0], 5)} {word or 'matches'} {literal(node.value)}", 4
        case "any" if window_of(args[0]):  # an `all` with `within` needs a row there
            return f"count({node.value}{_without_window(args[0])[1]}) > 0", 4
        case "neg":
            return f"-{describe(args[0], 7)}", 7
    return _atom(node), 8


def _spell_alternatives(tests: tuple[Expr, ...], word: str) -> str:
    """Put back together an `in` whose list holds more than constants."""
    subject = next((test.args[0] for test in tests if test.op != "is_null"), NULL)
    items = []
    for test in tests:
        if test.op == "in":
            items.append(_atom(test.args[1])[1:-1])
        else:
            is_null = test.op == "is_null" and test.args[0] == subject
            items.append("null" if is_null else describe(test.args[-1]))
    return f"{describe(subject, 5)} {word} [{', '.join(items)}]"


def _atom(node: Expr) -> str:
    match node.op:
        case "const":
            return literal(node.value)
        case "list":
            items = [literal(item) for item in sorted(node.value)[:_LIST_ITEMS_SHOWN]]
            more = ", …" if len(node.value) > _LIST_ITEMS_SHOWN else ""
            return f"[{', '.join(items)}{more}]"
        case "table":
            pairs = sorted(node.value)[:_LIST_ITEMS_SHOWN]
            more = ", …" if len(node.value) > _LIST_ITEMS_SHOWN else ""
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in pairs) + more + "}"
        case "peak" | "sequence" | "absence":
            return _spell_across(node)
        case "previous":
            return f"previous({' where '.join(map(describe, node.args[::2]))})"
        case "any" | "all":
            test, within = _without_window(node.args[0])
            return f"{node.op}({describe(test)}{within})"
        case "input":
            return f"input.{node.value}"
        case "now" | "variable" | "score":
            return node.value or "now"
        case _ if node.is_aggregate:
            item, where, *constants = node.args
            inside = node.value if item == TRUE else describe(item)
            rest, within = _without_window(where)
            inside += within if rest == TRUE else f" where {describe(rest)}{within}"
            if node.op == "values":
                return inside if where == TRUE else f"({inside})"
            if node.op in ENDS:
                return f"{node.op}({inside})"
            return f"{builtin(node.op).name}({', '.join([inside, *map(describe, constants)])})"
    name = node.op if node.op in ("if", "at_least") else builtin(node.op).name or node.op
    # The first few words of a block list say nothing about a case, and may offend.
    is_long = [arg.op == "list" and len(arg.value) > _LIST_ITEMS_SHOWN for arg in node.args]
    parts = [
        f"[{len(arg.value):,} entries]" if long else describe(arg)
        for arg, long in zip(node.args, is_long, strict=True)
    ]
    return f"{name}({', '.join(parts)})"


def _without_window(condition: Expr) -> tuple[Expr, str]:
    window, rest = split_window(condition)
    return rest, f" within {literal(window.length)}" if window else ""


def _spell_across(node: Expr) -> str:
    """Return source text for a `peak`, `sequence` or `absence` node."""
    within, steps = node.args[0].value, [arg for arg in node.args if arg.op == "events"]
    if node.op == "peak":
        where, _, item, *_ = steps[0].args
        inside = describe(Expr(node.value, node.type, (item, where), steps[0].value))
    else:
        texts = [step.value if step.args[0] == TRUE else describe(step.args[0]) for step in steps]
        inside = (" then no " if node.op == "absence" else " then ").join(texts)
    if keys := list(dict.fromkeys(describe(key) for step in steps for key in step.args[3:])):
        inside += f" per {keys[0]}" if len(keys) == 1 else f" per [{', '.join(keys)}]"
    if within != FOREVER and is_timed(node):
        inside += f" within {literal(within)}"
    return f"{'peak' if node.op == 'peak' else 'sequence'}({inside})"


def is_timed(node: Expr) -> bool:
    """Say whether rows' times matter. A peak with only `per` puts all its rows at one moment."""
    return node.args[-1].args[1].op != "const"
