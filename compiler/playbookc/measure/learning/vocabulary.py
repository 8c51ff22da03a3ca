"""Turns a playbook's own evidence and definitions into the tests that the search may try."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.expressions import TypeChecker
from playbook_compiler.checker.scope import ERROR, Site
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Scalar
from playbook_compiler.source import Source
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, Column, commonest
from playbookc.measure.learning.evidence import CaseWithEvidence
from playbookc.measure.learning.rounding import cuts, roundest, spelt
from playbookc.measure.learning.sets import flags_of, set_of
from playbookc.measure.learning.tests import Scale, Tests, is_plain, listed
from playbookc.measure.learning.texts import add_text

_WINDOWS = ("10m", "1h", "1d", "7d")
_RECENT = ("1h", "1d", "7d", "30d")
_MOST_VALUES = 8  # of a column, each of which is counted
_MOST_FILTERS = 24  # of a query, that are also tried within a window or under a sum
_MOST_PER_QUERY = 300
_AT_A_TIME = 20  # subjects whose values are held in memory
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
        if each.left_out == AN_ID or (not each.left_out and each.type == "string")
    ]
    filters = [*tests, *(test for each in usable for test in _filters(each))]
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


def is_free_text(column: Column) -> bool:
    """Say whether a text column has too many different values to be only a category."""
    if column.type != "string":
        return False
    distinct = set(column.values) - {None}
    return len(distinct) > min(200, len(column.values) / 10) or any(len(x) > 40 for x in distinct)


def _are_addresses(column: Column) -> bool:
    first = [value for value in column.values[:1000] if value]
    return sum(" " not in x and ("@" in x or "://" in x) for x in first) > len(first) / 2


def _filters(column: Column) -> Iterator[str]:
    text = column.text
    if column.type == "boolean":
        yield from (text, f"{text} == false")
    elif column.type == "string" and not is_free_text(column):
        values = filter(is_plain, commonest(column, _MOST_VALUES))
        yield from (f"{text} == {listed([value])}" for value in values)
    elif column.type in NUMERIC:
        ordered = sorted([value for value in column.values if value is not None])
        few = cuts(ordered, 3) if len(set(ordered)) <= 3 else _tails(ordered)
        if ordered and ordered[0] < 0 < ordered[-1]:
            few = [0, *few]
        for cut in dict.fromkeys(few):
            is_low = cut <= ordered[len(ordered) // 2]
            yield f"{text} {'<' if is_low else '>='} {spelt(cut)}"
    if None in column.values:
        yield f"{text} is null"


def _tails(ordered: Sequence[float]) -> list[int | float]:
    """Return round numbers that set apart the lowest and the highest values."""
    marks = [ordered[int(share * len(ordered))] for share in (0.01, 0.08, 0.3, 0.7, 0.92, 0.99)]
    pairs = pairwise(marks)
    return [roundest(low, high) for low, high in pairs if float(low) < float(high)]


class Vocabulary:
    """`tests` reads no column that is left out, and no query or definition that is `ignored`."""

    def __init__(
        self,
        checked: Checked,
        columns: Sequence[Column],
        cases: Sequence[CaseWithEvidence],
        has_clock: bool,
        ignored: Collection[str],
    ) -> None:
        self._columns, self._cases, self._has_clock = columns, cases, has_clock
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
        self._with_row = {q: set_of(case.rows[q] for case in cases) for q in self._baseline}
        self._everyone = (1 << len(cases)) - 1
        for column in columns:
            if self._value(column.text) is ERROR:
                column.left_out = "has a name that no rule can use; give it another in the SQL"
        self.tests = Tests()
        subjects = self._subjects(self._definitions(ignored))
        while some := list(islice(subjects, _AT_A_TIME)):
            evaluate = compile_values([node for _, node in some])
            table = zip(
                *[evaluate(case.rows, case.inputs, case.now) for case in cases], strict=True
            )
            for (text, node), values in zip(some, table, strict=True):
                self._add(text, node, values)
        for column in (each for each in columns if not each.left_out):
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

    def _subjects(self, definitions: dict[str, Expr]) -> Iterator[tuple[str, Expr]]:
        texts = [name for name, x in definitions.items() if not self._scope.many_rows(x)]
        for column in (x for x in self._columns if not x.many and not x.left_out):
            texts += of_one_row(column, self._has_clock)
        if self._has_clock:
            texts += ["hour(now)", "weekday(now)"]
        for query in (x for x in self._scope.queries.values() if x.id in self._baseline):
            if query.one_row:
                texts.append(f"count({query.id})")
                continue
            own = {n: x for n, x in definitions.items() if self._scope.many_rows(x) == [query.id]}
            tests = [name for name, x in own.items() if x.type == "boolean"]
            for name in (name for name, x in own.items() if x.type in (*NUMERIC, "duration")):
                texts += (f"{total}({name})" for total in ("sum", "max", "min"))
            columns = [each for each in self._columns if each.owner == query.id]
            texts += islice(
                of_many_rows(query.id, columns, tests, self._has_clock), _MOST_PER_QUERY
            )
        # Ids may be counted. No other column that is left out may be read, even to order rows.
        barred = {(x.owner, x.name) for x in self._columns if x.left_out not in (None, AN_ID)}
        seen = {ERROR}
        for text in texts:
            node = self._value(text)
            node = self.condition(text) if node.type == "boolean" else node
            is_barred = any(x.op == "column" and x.value in barred for x in walk(node))
            if node not in seen and not is_barred:
                seen.add(node)
                yield text, node

    def _add(self, text: str, node: Expr, values: Sequence[Any]) -> None:
        tests = self.tests
        if node.type == "boolean":
            tests.add_flag(text, (text, f"not {text}"), values, self._everyone)
            return
        # A test of a column is false where its query has no row, whatever the test.
        present = self._present(node)
        if present != self._everyone:
            has_row = flags_of(present, len(values))
            values = [x if is_there else None for x, is_there in zip(values, has_row, strict=True)]
        if node.type == "string":
            tests.add_categories(text, values, present)
        elif node.type in (*NUMERIC, "duration"):
            distinct = len(set(values) - {None})
            is_plain = node.type == "integer" and node.op in ("column", "input")
            if is_plain and (distinct <= _FEW_NUMBERS or _CODE_NAME.search(text.replace(".", "_"))):
                tests.add_categories(text, values, present)
            if distinct > (2 if is_plain else 1):
                tests.scales.append(Scale(text, values))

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
