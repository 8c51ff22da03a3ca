"""Aggregates over the unknown rows. `layout.py` says why these few rows are enough."""

from itertools import combinations
from typing import NamedTuple

from playbook_compiler.proofs.arithmetic import may_be_rounded
from playbook_compiler.proofs.smt import (
    ONE,
    ZERO,
    Preference,
    SmtProblem,
    Value,
    at_most,
    both,
    choose,
    either,
    equal,
    no,
    real,
    total,
)
from playbook_compiler.proofs.tables import Row
from playbook_runtime.expressions.tree import Expr

KNOWN_AGGREGATES = ("count", "count_distinct", "sum", "avg", "min", "max")


class Item(NamedTuple):
    """A row's part in an aggregate: whether it counts, and its value."""

    row: Row
    counts: str
    term: str


def aggregate(problem: SmtProblem, node: Expr, items: list[Item], for_witness: bool) -> Value:
    """Encode an aggregate: exactly for a witness, and by what must be true of it for a proof."""
    empty = problem.shared("Bool", no(either(*[item.counts for item in items])))
    if node.op in ("min", "max"):
        return Value(empty, _extreme(problem, items, node.op == "min"))
    if node.op == "count":
        return Value("false", _count(problem, items))
    if node.op == "count_distinct":
        distinct = (
            _distinct_rows(problem, node, items)
            if for_witness
            else _distinct(problem, items, empty)
        )
        return Value("false", distinct)
    assert node.op in ("sum", "avg"), node.op
    if for_witness or (node.op == "sum" and len(items) == 1):
        added = total(
            choose(each.counts, f"(* {each.row.weight} {each.term})", ZERO) for each in items
        )
        if node.op == "sum":
            return Value("false", added)
        mean = problem.fresh("Real")
        problem.require(equal(f"(* {mean} {_count(problem, items)})", added))
        return Value(empty, mean)

    if may_be_rounded(node.args[0]):
        return Value(problem.fresh("Bool"), problem.fresh("Real"))
    low, high = _extreme(problem, items, True), _extreme(problem, items, False)
    if node.op == "avg":
        mean = problem.fresh("Real")
        problem.require(at_most(low, mean, high), when=no(empty))
        return Value(empty, mean)
    products = [choose(each.counts, _product(problem, node, each), ZERO) for each in items]
    added = problem.shared("Real", total(products))
    problem.require(at_most(high, added), when=both(no(empty), at_most(ZERO, low)))
    problem.require(at_most(added, low), when=both(no(empty), at_most(high, ZERO)))
    return Value("false", added)


def at_an_end(
    problem: SmtProblem,
    op: str,
    items: list[Item],
    times: list[Value],
    result: str,
    for_witness: bool,
) -> Value:
    """Encode a `first` or a `last` as `result`. Of rows that tie, a proof allows for any."""
    timed = [
        Item(item.row, both(item.counts, no(time.null)), time.term)
        for item, time in zip(items, times, strict=True)
    ]
    moment, empty = _extreme(problem, timed, op == "first"), no(either(*[x.counts for x in timed]))
    chosen = [
        (both(time.counts, equal(time.term, moment)), equal(item.term, result))
        for item, time in zip(items, timed, strict=True)
    ]
    problem.require(either(empty, *[both(*pair) for pair in chosen]))
    for is_at_the_end, is_the_result in chosen if for_witness else ():
        problem.require(is_the_result, when=is_at_the_end)
    return Value(empty, result)


def _product(problem: SmtProblem, node: Expr, item: Item) -> str:
    """Stand in for a row's value times its weight, which is linear only beside a constant."""
    row, summed = item.row, node.args[0]
    if row.weight == ONE:
        return item.term
    if summed not in row.products:
        product = row.products[summed] = problem.fresh("Real")
        for mark in problem.landmarks:
            scaled = f"(* {mark} {row.weight})"
            problem.require(equal(at_most(mark, item.term), at_most(scaled, product)))
            problem.require(equal(at_most(item.term, mark), at_most(product, scaled)))
    return row.products[summed]


def _extreme(problem: SmtProblem, items: list[Item], least: bool) -> str:
    result = problem.fresh("Real")
    for item in items:
        ordered = (result, item.term) if least else (item.term, result)
        problem.require(at_most(*ordered), when=item.counts)
    attained = either(*[both(item.counts, equal(result, item.term)) for item in items])
    problem.require(attained, when=either(*[item.counts for item in items]))
    return result


def _count(problem: SmtProblem, items: list[Item]) -> str:
    whole = f"(to_real {problem.fresh('Int')})"
    problem.require(
        equal(whole, total(choose(each.counts, each.row.weight, ZERO) for each in items))
    )
    return whole


def _distinct(problem: SmtProblem, items: list[Item], empty: str) -> str:
    result = f"(to_real {problem.fresh('Int')})"
    pairs = combinations(items, 2)
    varied = either(*[both(a.counts, b.counts, no(equal(a.term, b.term))) for a, b in pairs])
    problem.require(
        at_most(
            total(choose(each, ONE, ZERO) for each in _firsts(items)),
            result,
            _count(problem, items),
        ),
        equal(empty, equal(result, ZERO)),
        equal(varied, at_most(real(2), result)),
    )
    return result


def _firsts(items: list[Item]) -> list[str]:
    """Return, for each row, whether it counts and no row before it has its value."""
    return [
        both(counts, *[no(both(each.counts, equal(each.term, term))) for each in items[:at]])
        for at, (_, counts, term) in enumerate(items)
    ]


def _distinct_rows(problem: SmtProblem, node: Expr, items: list[Item]) -> str:
    """Count each value at its first row. A row's copies may also differ in a plain column."""
    column = node.args[0].args[0] if node.args[0].op == "midnight" else node.args[0]
    shares = []
    for (row, _, _), is_first in zip(items, _firsts(items), strict=True):
        share = ONE
        if row.copies and column.op == "column" and column.type != "boolean":
            if (name := column.value[1]) not in row.spread:
                extra = row.spread[name] = problem.fresh("Int")
                problem.require(at_most("0", extra, f"(- {row.copies} 1)"))
                problem.prefer(equal(extra, "0"), Preference.ONE_COPY)
            share = f"(to_real (+ 1 {row.spread[name]}))"
        shares.append(choose(is_first, share, ZERO))
    return total(shares)
