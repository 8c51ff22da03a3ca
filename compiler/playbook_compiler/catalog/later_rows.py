"""Finds what in a history's SELECT makes a row depend on rows that came after it.

A live run has no later rows, but a backtest has, so the two would differ.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from playbook_compiler.catalog.catalog import ColumnInfo

_LOOKS_AHEAD = (exp.Lead, exp.Ntile, exp.PercentRank, exp.CumeDist)


def later_rows_seen(
    tree: exp.Query, clocks: Sequence[ColumnInfo], row_id: str | None = None
) -> Iterator[tuple[exp.Expr, str]]:
    """Yield each such part, and a word for it. `clocks` are `time`, and then any `known_at`."""
    known = clocks[-1]
    for select in tree.find_all(exp.Select):
        clock = next(
            (x.unalias() for x in select.selects if x.output_name.lower() == known.name.lower()),
            exp.column(known.name),
        )
        for window in _own(select, exp.Window):
            if not _looks_only_back(window, select, clock):
                yield window, "window"
        totals = [x for x in _own(select, exp.AggFunc) if _is_a_total(x)]
        is_one_event = row_id is not None and _has_keys(select, [row_id, clocks[0].name])
        if totals and not is_one_event and not _is_grouped_by(select, clock, known):
            yield totals[0], "total"
        if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
            yield distinct, "DISTINCT ON"
        limit = select.args.get("limit")
        if limit and select is not tree.unnest() and not select.find_ancestor(exp.Exists):
            yield limit, "LIMIT"


def _own(select: exp.Select, kind: type[exp.Expr] | type[exp.AggFunc]) -> list[exp.Expr]:
    found = (x for x in select.walk() if isinstance(x, kind) and x.arg_key != "windows")
    return [each for each in found if each.parent_select is select]


def _is_a_total(call: exp.Expr) -> bool:
    """SQLite's `max(a, b)` is not one, nor is the call of a window."""
    is_of_one_row = isinstance(call, exp.Min | exp.Max) and call.expressions
    return not is_of_one_row and not isinstance(
        call.find_ancestor(exp.Window, exp.Select), exp.Window
    )


def _looks_only_back(window: exp.Expr, select: exp.Select, clock: exp.Expr) -> bool:
    named = [x for x in select.args.get("windows") or () if x.name.lower() == window.alias.lower()]
    order = next((x.args["order"] for x in (window, *named) if x.args.get("order")), None)
    frames = [x.args["spec"].sql().upper() for x in (window, *named) if x.args.get("spec")]
    if order is None or window.find(*_LOOKS_AHEAD) or any("FOLLOWING" in x for x in frames):
        return False
    first = order.expressions[0]
    return _is_same(first.this, clock) and not first.args.get("desc")


def _is_grouped_by(select: exp.Select, clock: exp.Expr, known: ColumnInfo) -> bool:
    """A total of one moment, or of one day, is whole by the time that a case can see it."""
    if not (group := select.args.get("group")) or clock.find(exp.AggFunc):
        return False
    is_selected = clock.parent is not None
    if not is_selected and not any(_is_same(key, clock) for key in group.expressions):
        return False
    return isinstance(clock, exp.Column) or known.type == "date"


def _has_keys(select: exp.Select, names: list[str]) -> bool:
    """Say whether these columns are all in the GROUP BY, as they are to merge an order's lines."""
    keys = group.expressions if (group := select.args.get("group")) else []
    own = {x.output_name.lower(): x.unalias() for x in select.selects}
    return all(
        name.lower() in own and any(_is_same(key, own[name.lower()]) for key in keys)
        for name in names
    )


def _is_same(one: exp.Expr, other: exp.Expr) -> bool:
    if isinstance(one, exp.Column) and isinstance(other, exp.Column):
        return one.name.lower() == other.name.lower()
    return one == other
