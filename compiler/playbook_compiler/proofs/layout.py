"""How many rows stand for a table of any size.

Take any real evidence on which a goal holds. Keep a row for each "some row" that the goal needs,
and the extreme rows of each aggregate. Whatever is true of all rows is true of those. By
Carathéodory's theorem, `d` further rows with fractional weights can stand for all the others in
`d` counts and sums. So if no such small table meets the goal, no table does.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

from playbook_compiler.proofs.world import World
from playbook_runtime.expressions.tree import ACROSS, Expr, walk

_EXTREMES = {
    "min": 1,
    "max": 1,
    "sum": 2,
    "avg": 2,
    "count_distinct": 2,
    "first": 1,
    "last": 1,
    "median": 1,
    "percentile": 1,
}
_QUANTIFIERS = ("pick", "any", "all")


class Layout(NamedTuple):
    """The rows of one query, in order."""

    witnesses: int  # rows that something needs to exist
    partners: int  # rows that a witness row's `in` finds
    weighted: int  # rows that stand for the rest in counts and sums


def lay_out(goal: Expr, world: World, for_witness: bool) -> dict[str, Layout]:
    """Return enough rows of each query that `goal` reads."""
    inner: dict[Expr, None] = {}

    @cache
    def needed(node: Expr, holds: bool) -> Counter[str]:
        if node.op == "not":
            return needed(node.args[0], not holds)
        if node.op in ("and", "or"):
            every_part, found = (node.op == "and") == holds, Counter[str]()
            for arg in node.args:
                found = found + needed(arg, holds) if every_part else found | needed(arg, holds)
            return found
        inner.update(dict.fromkeys(node.args))
        needs_a_row = node.op == "all" or (holds and node.op in _QUANTIFIERS)
        return Counter([node.value] if needs_a_row else [])

    witnesses, weighted, lookups = Counter(needed(goal, True)), Counter[str](), []
    # Inside a test or a quantifier, being true may matter as much as being false.
    for node in walk(*inner):
        if node.op in _QUANTIFIERS or node.op in _EXTREMES:
            witnesses[node.value] += _EXTREMES.get(node.op, 1)
        if node.op in ACROSS and for_witness:  # a proof reads no rows for these
            for step in node.args:
                if step.op == "events":
                    (weighted if node.op == "peak" else witnesses)[step.value] += 1
        if node.op in ("count", "count_distinct", "sum"):
            weighted[node.value] += 1
        if node.op == "in" and node.args[1].op == "values":
            if outer := node.bare - world.one_row:
                lookups.append((min(outer), node.args[1].value))
            else:
                witnesses[node.args[1].value] += 1
    partners = Counter[str]()
    for asking, found_in in lookups:
        partners[found_in] += witnesses[asking]
    return {
        query: Layout(1, 0, 0)
        if query in world.one_row
        else Layout(witnesses[query], partners[query], weighted[query])
        for query in sorted(goal.reads)
    }
