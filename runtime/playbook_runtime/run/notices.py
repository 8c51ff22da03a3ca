"""Fills in the `{{ }}` of a notice. A value is only ever text, and is never read again."""

from datetime import timedelta
from typing import Any

from playbook_runtime.expressions.describe import literal
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Notice
from playbook_runtime.values import to_json

UNKNOWN = "[unknown]"


def fill(notice: Notice, case: Interpreter) -> str:
    """Return a notice with its values. Null is no text, and one that needs failed rows UNKNOWN."""
    texts = [UNKNOWN if case.blocked(x) else _as_text(_value(x, case)) for x in notice.values]
    return "".join(a + b for a, b in zip(notice.fragments, [*texts, ""], strict=True))


def _value(node: Expr, case: Interpreter) -> Any:
    return case.as_given(node.args[0] if node.op == "midnight" else node, {})  # a date stays one


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, tuple | list):
        return ", ".join(_as_text(item) for item in value if item is not None)
    if isinstance(value, int | float | timedelta):
        return literal(value).removesuffix(".0")
    return str(to_json(value))
