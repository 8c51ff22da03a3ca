"""Chooses how to find the first condition that holds: in order, or through an index."""

from collections.abc import Sequence

from playbook_runtime.expressions.codegen import (
    FEWEST_INDEXED,
    Evaluator,
    Tagged,
    compile_in_order,
    tests_much_text,
)
from playbook_runtime.expressions.tree import walk


def compile_first_match(conditions: Sequence[Tagged]) -> Evaluator:
    """Return a function of (rows, inputs, now) giving the first true condition's tag, or None.

    It needs every query that the conditions read, and raises KeyError if a row lacks a column.
    """
    if len(conditions) < FEWEST_INDEXED and not tests_much_text(walk(*[c for c, _ in conditions])):
        return compile_in_order(conditions)
    from playbook_runtime.expressions.index import compile_indexed

    return compile_indexed(conditions)
