"""Turns a playbook's own evidence and definitions into the tests that the search may try."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.expressions import TypeChecker
from playbook_compiler.checker.scope import ERROR, Site
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Scalar
from playbook_compiler.source import Source
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, HIDDEN, Column, filters_of, is_free_text
from playbookc.measure.learning.histories import Subject, of_history
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import flags_of, set_of
from playbookc.measure.learning.tests import Multiples, Scale, Tests
from playbookc.measure.learning.texts import add_text
from playbookc.measure.learning.totals import TYPES

_WINDOWS = ("10m", "1h", "1d", "7d")
_RECENT = ("1h", "1d", "7d", "30d")
_MOST_FILTERS = 24  # of a query, that are also tried within a window or under a sum
_MOST_PER_QUERY = 300
_FEW_NUMBERS = 12  # at most this many whole numbers may be codes
_CODE_NAME = re.compile(r"(?i)(^|_)(code|mcc|bin|zip|postcode|asn|port|type|category|status)$")


def of_one_row(column: Column, has_clock: bool) -> Iterator[str]:
    """Yield a column, and what can be worked out from it."""
    text = column.text
    if column.type not in ("date", "datetime", "string[]", "integer[]"):
        yield text
    if column.type in ("date", "datetime") and has_clock:
        yield f"now - {text}"
    if column.type == "datetime":
        yield from (f"hour({text})", f"weekday({text})")
    if column.type.endswith("[]") or is_free_text(column):
        yield f"length({text})"
    if column.type == "string" and _are_addresses(column):
        yield f"domain({text})"


def of_many_rows(
    query: str, columns: Sequence[Column], tests: Sequence[str], has_clock: bool
) -> Iterator[str]:
    """Yield counts, sums and peaks, the plainest first. `tests` are the playbook's own, of a row.

    Some do not compile, such as a peak over rows that have no time.
    """
    usable = [each for each in columns if not each.left_out]
    numbers = [each.text for each in usable if each.type in NUMERIC]
    times = [each.text for each in usable if each.type in ("date", "datetime")]
    # How many ids there are, or how often one comes, says nothing of which they are.
    keys = [
        each.text
        for each in columns
        if (each.left_out in (AN_ID, HIDDEN) and each.type in ("string", "integer"))
        or (not each.left_out and each.type == "string")
    ]
    filters = [*tests, *(test for each in usable for test in filters_of(each))]
    yield f"count({query})"
    yield from (f"{total}({x})" for x in numbers for total in ("sum", "max", "min", "avg"))
    yield from (f"count_distinct({key})" for key in keys)
    yield from (f"count({query} where {test})" for test in filters)
    yield from (f"peak(count({query}) within {span})" for span in _WINDOWS)
    yield from (f"peak(count({query}) per {key})" for key in keys)
    for time in times:
        yield f"max({time}) - min({time})"
        if has_clock:
            yield from (f"now - {end}({time})" for end in ("min", "max"))
            yield from (f"count({query} where {time} > now - {span})" for span in _RECENT)
    for span in _WINDOWS[1:3]:
        yield from (f"peak(sum({x}) within {span})" for x in numbers)
        yield from (f"peak(count_distinct({key}) within {span})" for key in keys)
    for test in filters[:_MOST_FILTERS]:
        yield from (f"peak(count({query} where {test}) within {span})" for span in _WINDOWS[:3])
        yield f"count({query} where {test}) / count({query})"
        yield from (f"sum({x} where {test})" for x in numbers[:3])


def _are_addresses(column: Column) -> bool:
    first = [value for value in column.values[:1000] if value]
    return sum(" " not in x and ("@" in x or "://" in x) for x in first) > len(first) / 2


class Vocabulary:
    """`tests` reads no column that is left out, and no query or definition that is `ignored`."""

    def __init__(
        self,
        checked: Checked,
        columns: Sequence[Column],
        history: History,
        ignored: Collection[str],
    ) -> None:
        self._columns, self._history, self._has_clock = columns, history, history.has_clock
        self._cases = cases = history.cases
        scope = checked.scope
        typed = {
            (x.owner, x.name.lower()): replace(info, type=x.type)
            for x in columns
            if (info := scope.column(x.owner, x.name)) and info.type != x.type
        }
        self._scope = replace(scope.with_columns(typed), report=Report())
        self._checker = TypeChecker(self._scope)
        self._baseline = {query.id for query in checked.plan.queries if query.baseline}
        self._baseline -= {name.lower() for name in ignored}
        held = self._baseline - history.histories
        self._with_row = {q: set_of(case.rows[q] for case in cases) for q in held}
        self._everyone = (1 << len(cases)) - 1
        for column in columns:
            if self._value(column.text) is ERROR:
                column.left_out = "has a name that no rule can use; give it another in the SQL"
        self.tests = Tests()
        subjects = self._subjects(self._definitions(ignored))
        for (node, asked), values in zip(
            subjects.items(), history.values([*subjects]), strict=True
        ):
            for subject in asked:
                self._add(subject, node, values)
        for column in columns:
            if not column.left_out and column.owner not in history.histories:
                self._add_own(column)

    def condition(self, text: str) -> Expr:
        """Compile a condition that is made of these tests."""
        site = self._site(text)
        return ERROR if site is None else self._checker.condition(site)

    def _value(self, text: str) -> Expr:
        site = self._site(text)
        return ERROR if site is None else self._checker.value(site)

    def _site(self, text: str) -> Site | None:
        return parse_site(Scalar(Source(Path(), text), 0, len(text), text), self._scope)

    def _definitions(self, ignored: Collection[str]) -> dict[str, Expr]:
        leaves = {
            ("input", x.name) if x.owner == "input" else ("column", (x.owner, x.name))
            for x in self._columns
            if not x.left_out
        }
        values = {n: x for n, x in self._checker.definitions.items() if isinstance(x, Expr)}
        barred = {values[name] for name in ignored if name in values}
        return {
            name: value
            for name, value in values.items()
            if value is not ERROR
            and value.reads <= self._baseline
            and barred.isdisjoint(walk(value))
            and all((x.op, x.value) in leaves for x in walk(value) if x.op in ("column", "input"))
            and (self._has_clock or all(x.op != "now" for x in walk(value)))
        }

    def _subjects(self, definitions: dict[str, Expr]) -> dict[Expr, list[Subject]]:
        """Return what may be tested, by the value that it needs."""
        found = list[Subject]()
        texts = [name for name, x in definitions.items() if not self._scope.many_rows(x)]
        for column in (x for x in self._columns if not x.many and not x.left_out):
            texts += of_one_row(column, self._has_clock)
        if self._has_clock:
            texts += ["hour(now)", "weekday(now)"]
        pasts = {x.id: x for x in self._history.source.cases.plan.queries if x.history}
        for query in (x for x in self._scope.queries.values() if x.id in self._baseline):
            if query.one_row:
                texts.append(f"count({query.id})")
                continue
            own = {n: x for n, x in definitions.items() if self._scope.many_rows(x) == [query.id]}
            tests = [name for name, x in own.items() if x.type == "boolean"]
            for name in (name for name, x in own.items() if x.type in (*NUMERIC, "duration")):
                texts += (f"{total}({name})" for total in ("sum", "max", "min"))
            if past := pasts.get(query.id):
                found += of_history(past, self._columns, tests, self._history.label)
                continue
            columns = [each for each in self._columns if each.owner == query.id]
            texts += islice(
                of_many_rows(query.id, columns, tests, self._has_clock), _MOST_PER_QUERY
            )
        # Ids may be counted. No other column that is left out may be read, even to order rows.
        barred = {
            (x.owner, x.name) for x in self._columns if x.left_out not in (None, AN_ID, HIDDEN)
        }
        subjects: dict[Expr, dict[str | None, Subject]] = {}
        for subject in [*(Subject(text, 1 + text.count(" ") / 50) for text in texts), *found]:
            node = self._value(subject.text)
            node = self.condition(subject.text) if node.type == "boolean" else node
            is_barred = any(x.op == "column" and x.value in barred for x in walk(node))
            is_barred = is_barred or self._history.source.leak_in(node) is not None
            if node is not ERROR and not is_barred and node.type in TYPES:
                subjects.setdefault(node, {}).setdefault(subject.multiple, subject)
        return {node: list(each.values()) for node, each in subjects.items()}

    def _add(self, subject: Subject, node: Expr, values: Sequence[Any]) -> None:
        tests, (text, cost, words, multiple) = self.tests, subject
        if node.type == "boolean":
            tests.add_flag(text, words or (text, f"not {text}"), values, self._everyone, cost)
            return
        if multiple:
            given = next(x.values for x in self._columns if x.text == multiple)
            tests.scales.append(Multiples(multiple, given, text, values, cost))
            return
        # A test of a column is false where its query has no row, whatever the test.
        present = self._present(node)
        if present != self._everyone:
            has_row = flags_of(present, len(values))
            values = [x if is_there else None for x, is_there in zip(values, has_row, strict=True)]
        if node.type == "string":
            tests.add_categories(text, values, present, cost)
        elif node.type in (*NUMERIC, "duration"):
            is_plain = node.type == "integer" and node.op in ("column", "input")
            distinct = len(set(values) - {None}) if is_plain else None
            if distinct and (distinct <= _FEW_NUMBERS or _CODE_NAME.search(text.replace(".", "_"))):
                tests.add_categories(text, values, present)
            if (distinct is None or distinct > 2) and (
                scale := Scale(text, values, cost, words)
            ).cuts:
                tests.scales.append(scale)

    def _add_own(self, column: Column) -> None:
        """Add the tests of a column that are not of one value: nulls and words."""
        text, present = column.text, self._present(self._value(column.text))
        if not column.many and None in column.values:
            nulls = (value is None for value in column.values)
            self.tests.add_flag(text, (f"{text} is null", f"{text} is not null"), nulls, present)
        if not is_free_text(column):
            return
        if column.many:
            cells = [[row[column.name] for row in case.rows[column.owner]] for case in self._cases]
        else:
            cells = [[value] for value in column.values]
        texts = [[text for text in each if text is not None] for each in cells]
        add_text(self.tests, column.text, texts, present, column.many)

    def _present(self, node: Expr) -> int:
        present = self._everyone
        for query in node.needs_row:
            present &= self._with_row[query]
        return present
