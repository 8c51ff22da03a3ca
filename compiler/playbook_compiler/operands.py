"""Which of a node's arguments flow into its value."""

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.tree import STRUCTURE, Expr


def operands(node: Expr) -> tuple[Expr, ...]:
    """Return the arguments whose values, and not just whose truth or number, make up `node`'s."""
    if node.op not in STRUCTURE and builtin(node.op).gives == "a count":
        return ()
    if node.op == "peak":
        return node.args[1].args[2:3] if node.value == "sum" else ()
    if node.op == "lookup":
        return node.args[::2]
    if node.is_aggregate or node.op == "previous":
        return node.args[:1]
    return node.args[1:] if node.op == "if" else node.args
