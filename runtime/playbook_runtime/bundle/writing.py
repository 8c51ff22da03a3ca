"""Turns a Plan into the JSON data that `codec.py` reads."""

from datetime import timedelta
from typing import Any

from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan
from playbook_runtime.values import to_exact_json

_MICROSECOND = timedelta(microseconds=1)


def encode(plan: Plan) -> dict[str, Any]:
    """Return a bundle's `playbook` and its `expressions`."""
    table: list[list[Any]] = []
    index: dict[Expr, int] = {}

    def write(value: Any) -> Any:
        if isinstance(value, Expr):
            for node in walk(value):
                if node not in index:
                    index[node] = len(table)
                    args = [index[arg] for arg in node.args]
                    table.append([node.op, node.type, _write_value(node), *args])
            return index[value]
        if hasattr(value, "_fields"):
            return {name: write(field) for name, field in value._asdict().items()}
        return [write(item) for item in value] if isinstance(value, tuple) else value

    return {"playbook": write(plan), "expressions": table}


def _write_value(node: Expr) -> Any:
    def constant(value: Any) -> Any:
        return value // _MICROSECOND if isinstance(value, timedelta) else to_exact_json(value)

    if node.op == "list":
        return [constant(item) for item in sorted(node.value)]
    if node.op == "table":
        return [[key, constant(item)] for key, item in sorted(node.value)]
    return constant(node.value)
