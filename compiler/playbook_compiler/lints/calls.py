"""Calls that are valid, but follow another tool's scale, order or spelling."""

import re
from collections.abc import Iterator
from itertools import chain

from playbook_compiler.catalog.columns import row_limit
from playbook_compiler.checker.functions import overload_for, overloads
from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.documents.tree import Line, Mapping
from playbook_compiler.lints.counts import MIRRORED
from playbook_compiler.lints.uses import Finding, describe_subject, literals_in
from playbook_grammar import nodes
from playbook_runtime.errors import shorten

# IANA has these as zones of their own, though people say them to mean a place's clocks.
_CITIES = {
    "EST": "America/New_York", "MST": "America/Denver", "HST": "Pacific/Honolulu",
    "GMT": "Europe/London",
}  # fmt: skip


def check_call(site: Site, call: nodes.Call, scope: Scope) -> None:
    """Report the likely slips in one call's arguments."""
    check = _CHECKS.get(call.function, _list_test)
    if not call.arguments:
        return
    inside = _inside_rows(site, call, scope) if _goes_over_rows(call) else ()
    for found in chain(check(site, call, scope), inside):
        place = found.place or site.place(call.span)
        scope.report.add(found.code, place, found.message, found.help, found.fix)


def check_scale(site: Site, test: nodes.Comparison, scope: Scope) -> None:
    """Report a number that a function never gives, and a gap in time that is taken backwards."""
    sides = (test.left, test.right, test.op), (test.right, test.left, MIRRORED.get(test.op))
    for subject, other, op in sides:
        at, call = scope.follow(site, subject)
        if isinstance(call, nodes.Arithmetic) and _is_backwards(at, call, scope):
            message = "the row before is the earlier one, so this is never more than 0"
            scope.report.add("misread-value", at.place(call.span), message, "swap the two sides")
        records = overloads(call.function) if isinstance(call, nodes.Call) else ()
        if not (op and records and records[0].bounds):
            continue
        (low, high), (at, limit) = records[0].bounds, scope.follow(site, other)
        for item in limit.items if isinstance(limit, nodes.ListOf) else (limit,):
            number = _number(at, item, scope)
            # `hour(x) < 24` and `weekday(x) > 0` are fair ways to close a range.
            if number is not None and not low - (op == ">") <= number <= high + (op == "<"):
                message = f"`{records[0].name}` never gives {at.text(item)}"
                scope.report.add("misread-value", at.place(item.span), message, records[0].doc)


def _percentile(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    percent = _number(site, call.arguments[-1], scope)
    if percent is not None and 0.5 <= percent < 1:
        message = f"this takes a percent from 0 to 100, so {percent:g} is near the least value"
        yield Finding("misread-value", message, f"write `{percent * 100:g}`")


def _local_time(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    column = describe_subject(site, call.arguments[0], scope)[0]
    if column and column.type == "date" and (call.function == "hour" or call.arguments[1:]):
        message = f"`{column.name}` is a date, which stands for its midnight in UTC"
        yield Finding("misread-value", message, "use a time, or for `weekday` leave out the zone")
    if len(call.arguments) < 2:
        return
    for zone in literals_in(site, call.arguments[-1], scope):
        name = zone.text.upper().removeprefix("ETC/")
        if name in _CITIES or re.fullmatch("GMT[+-][1-9][0-9]?", name):
            message = f"{shorten(zone.text)} is a fixed offset, and never has summer time"
            if city := _CITIES.get(name):
                help, fix = f"write `{city}`, or another place", zone.becomes(city)
            else:
                help, fix = "name a place, like `Europe/Paris`", None
            yield Finding("misread-value", message, help, fix, zone.place)


def _lookup(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    name = scope.follow(site, call.arguments[0])[1]
    table = scope.definitions.get(name.name) if isinstance(name, nodes.Name) else None
    recase = describe_subject(site, call.arguments[1], scope)[1] if call.arguments[1:] else None
    if recase and table and isinstance(table.body, Mapping):
        for key in [key for key in table.body.keys if recase(key) != key][:1]:
            message = f"{shorten(site.text(call.arguments[1]))} is never the key {shorten(key)}"
            yield Finding("letter-case", message, f"write the keys like {shorten(recase(key))}")


def _sequence(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    steps = [x for x in call.arguments if isinstance(x, nodes.Clause) and "then" in x.word]
    if len(steps) != 1:
        return
    word, step = steps[0].word, steps[0].value
    if word == "then" and isinstance(step, nodes.Not) and type(step.operand) is nodes.Comparison:
        message = "`then not` needs a later row that fails this test"
        help = "for no such row at all, write `then no`; or else use the opposite test, like `!=`"
        yield Finding("misread-logic", message, help, place=site.place(step.span))
    names = (getattr(x, "owner", None) or getattr(x, "name", "") for x in nodes.descendants(step))
    for query in filter(None, map(scope.queries.get, dict.fromkeys(names))):
        limit = query.checked and row_limit(query.checked.statement.tree)
        if word == "then no" and limit and not query.one_row:
            message = f"a row past the LIMIT of `{query.id}` would be taken for none"
            yield Finding("count-past-limit", message, "bound the query by time instead")


def _join(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    """`join` skips a null, but a missing row makes the test around it false."""
    if not any(node is call for _, node in _outside_passes(site, (site.tree,), scope)):
        return
    read = [set(_bare_queries(site, (text,), scope)) for text in call.arguments]
    for name in sorted(set.union(*read) - set.intersection(*read)):
        query = scope.queries[name]
        if not query.one_row or (query.entry and query.entry.may_be_empty):
            message = f"if `{name}` has no row, a test of this is false, whatever the other texts"
            help = f"test the texts of `{name}` by themselves, and put `or` between the two tests"
            yield Finding("misread-logic", message, help)


def _inside_rows(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    """An `at_least` inside an aggregate or a quantifier does not speak of that one's row."""
    for at, inner in _outside_passes(site, call.arguments, scope):
        if isinstance(inner, nodes.Call) and inner.function == "at_least":
            read = _bare_queries(at, inner.arguments, scope)
            if query := next((name for name in read if not scope.queries[name].one_row), None):
                message = f"each of these conditions may pick another row of `{query}`"
                help = (
                    "for one row, add them up, like `if(a, 1, 0) + if(b, 1, 0) >= 2`; "
                    "for any rows, put each in `any(...)`"
                )
                yield Finding("misread-logic", message, help, place=at.place(inner.span))


def _bare_queries(site: Site, parts: tuple[nodes.Node, ...], scope: Scope) -> Iterator[str]:
    for _, node in _outside_passes(site, parts, scope):
        if isinstance(node, nodes.Field) and node.owner in scope.queries:
            yield node.owner


def _outside_passes(
    site: Site, parts: tuple[nodes.Node, ...], scope: Scope
) -> Iterator[tuple[Site, nodes.Node]]:
    for at, node in (scope.follow(site, part) for part in parts):
        if not (isinstance(node, nodes.Call) and _goes_over_rows(node)):
            yield at, node
            is_in = isinstance(node, nodes.Comparison) and node.op == "in"
            yield from _outside_passes(at, nodes.children(node)[: 1 if is_in else None], scope)


def _goes_over_rows(call: nodes.Call) -> bool:
    if record := overload_for(call.function, len(call.arguments)):
        return record.is_aggregate
    return call.function in ("any", "all", "none", "first", "last", "peak", "sequence")


def _list_test(site: Site, call: nodes.Call, scope: Scope) -> Iterator[Finding]:
    if len(call.arguments) != 2 or not any(each.entry for each in overloads(call.function)):
        return
    text, entries = (scope.follow(site, each)[1] for each in call.arguments)
    if isinstance(text, nodes.Literal) and isinstance(entries, nodes.Field):
        owner = scope.queries.get(entries.owner)
        if owner is None or owner.one_row:  # many rows may well be the list
            message = f"this looks for `{entries.owner}.{entries.name}` in a constant"
            yield Finding("misread-value", message, "swap the two: the text comes first")
    for each in literals_in(site, call.arguments[1], scope):
        named = scope.definitions.get(each.text)
        is_own = isinstance(entries, nodes.Name) and entries.name == each.text
        if (
            named
            and not is_own
            and not isinstance(named.body, Site)
            and type(each.scalar) is not Line
        ):
            message = f"here `{each.text}` is just that word, and not the list"
            help = "give the list's name alone, with no quotes; join two tests with `or`"
            yield Finding("misread-value", message, help, place=each.place)


def _is_backwards(site: Site, gap: nodes.Arithmetic, scope: Scope) -> bool:
    if gap.op != "-" or not isinstance(call := gap.left, nodes.Call) or call.function != "previous":
        return False
    if [nodes.split_filters(each)[0] for each in call.arguments] != [gap.right]:
        return False
    query = scope.queries.get(gap.right.owner) if isinstance(gap.right, nodes.Field) else None
    times = [each for each in query.columns.values() if each.type == "datetime"] if query else []
    return times == [describe_subject(site, gap.right, scope)[0]]


def _number(site: Site, node: nodes.Node, scope: Scope) -> float | None:
    value = getattr(scope.follow(site, node)[1], "value", None)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


_CHECKS = {
    "percentile": _percentile,
    "hour": _local_time,
    "weekday": _local_time,
    "lookup": _lookup,
    "join": _join,
    "sequence": _sequence,
}
