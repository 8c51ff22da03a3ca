"""Says what a cut's changes mean, and how to mend the query."""

from playbook_compiler.sqlgen.queries import is_a_total
from playbook_runtime.plan import Query
from playbookc.measure.backtest.future.asking import Row
from playbookc.measure.backtest.future.cuts import Cut
from playbookc.measure.backtest.future.leak import Leak, unless_meant
from playbookc.measure.backtest.future.rerunning import FIRST_ROUND, Change
from playbookc.measure.backtest.future.sample import follows_the_label


def is_a_lookup(query: Query, seen: dict[int, list[Row]], changes: dict[int, Change]) -> bool:
    """Say whether a query finds one thing, such as an account, that the cut just takes away."""
    finds_one = all(len(rows) == 1 for rows in seen.values())
    return finds_one and not is_a_total(query) and not any(x.left for x in changes.values())


def verdict(query: Query, cut: Cut, changes: dict[int, Change], tested: int) -> Leak | str | None:
    """Return a leak, or a warning if the data leaves a doubt, or None if all is well."""
    table, time = cut.table, cut.time
    column = next(iter(cut.blanked)) if cut.kind == "label" else time
    named, cases = f"`{table.name}.{column}`", f"in {len(changes)} of {tested} sampled cases"
    bound = f"add `{time} < {'CURRENT_DATE' if table.times[time].is_days else ':now'}`"
    if query.history:
        bound = f"select `{time}`, and add `-- known_at: {time}`"
    match cut.kind:
        case "changed":
            warning = (
                f"`{query.id}` reads rows that were changed since, as {named} shows, and mostly "
                "for cases of a rare label. If that changed what it reads, the figures flatter "
                "the rules; read a table that keeps each version"
            )
            return warning if follows_the_label(table.sample[:FIRST_ROUND], changes) else None
        case "perhaps later" if table.holds_the_cases or not follows_the_label(
            table.sample[:tested], changes
        ):
            return (
                f"`{query.id}` reads rows whose {named} had not come yet, {cases}. If a row is "
                f"only stored then, {bound}. If not, add `-- known_ahead: {time}` to the query"
            )
        case "later" | "perhaps later":
            said = f"it reads rows whose {named} is after the clock; {bound}"
        case "same day":
            said = (
                f"{named} has no time of day, so it reads the rest of the case's own day; {bound}"
            )
        case "filled in":
            fix = f"use it only where `{time} <= :now`"
            if query.history:
                fix = f"move it to a history with `-- known_at: {time}`"
            said = f"it reads a value that was filled in after the clock, as {named} shows; {fix}"
        case "label":
            known = f"`{time} <= :now`" if time != table.clock else "it was known by `:now`"
            said = (
                f"{named} holds the cases' own labels, which it reads too soon; use it only "
                f"where {known}, or in a history with `known_at`"
            )
        case "label row":
            said = (
                f"the rows of `{table.name}` are the cases of a rare label, which it reads as soon "
                f"as their {named}; bound a time that says when each was found out"
            )
        case "own row":
            message = (
                f"`{query.id}` lets a case count itself: {cases}, it reads a row whose {named} is "
                f"the very clock, and a live case may not be stored yet; {bound}. If a case is "
                "stored before it is decided, add `-- required: true` to a query that finds its row"
            )
            return Leak(query.id, time, _tainted(query, cut, changes), message)
    message = f"`{query.id}` sees the future: {cases}, {said}"
    if cut.kind not in ("label", "label row"):  # a label is never known ahead
        message += f". {unless_meant(column)}"
    return Leak(query.id, column, _tainted(query, cut, changes), message)


def _tainted(query: Query, cut: Cut, changes: dict[int, Change]) -> tuple[str, ...] | None:
    if not cut.blanked and not is_a_total(query):  # other rows may agree in a column by chance
        return None
    names: set[str] = set()
    for change in changes.values():
        if (columns := change.columns()) is None:
            return None
        names |= {name.lower() for name in columns}
    declared = {column.name.lower(): column.name for column in query.columns}
    return tuple(declared.get(name, name) for name in sorted(names))
