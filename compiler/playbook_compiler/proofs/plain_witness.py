"""Guesses a case on which a condition holds. Most rules are plain enough to need no solver."""

from typing import Any

from playbook_compiler.proofs.samples import samples
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.values import NUMERIC


def guess(condition: Expr, world: World) -> Witness:
    """Give each column that is tested against a constant a value that passes."""
    rows: dict[str, dict[str, Any]] = {}
    stack = [condition]
    while stack:
        node = stack.pop()
        if node.op in ("and", "test", "pick", "any", "all"):
            stack += node.args
        elif node.op == "or":
            stack.append(node.args[0])
        elif node.args and node.args[0].op == "column" and (value := _passing(node)) is not None:
            query, name = node.args[0].value
            rows.setdefault(query, {})[name] = value
    return Witness(world.usual_inputs, {query: [row] for query, row in rows.items()})


def _passing(test: Expr) -> Any:
    if test.op in ("is_true", "matches"):
        return test.op == "is_true" or next(iter(samples(test.value)), None)
    other = test.args[-1]
    if other.op == "list":
        return min(other.value, default=None)
    if other.op != "const" or test.op not in ("gt", "lt"):
        return other.value if other.op == "const" else None
    return other.value + (1 if test.op == "gt" else -1) if other.type in NUMERIC else None
