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
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, Column
from playbookc.measure.learning.evidence import CaseWithEvidence
from playbookc.measure.learning.sets import flags_of, set_of
from playbookc.measure.learning.subjects import is_free_text, of_many_rows, of_one_row
from playbookc.measure.learning.tests import Scale, Tests
from playbookc.measure.learning.texts import add_text

_MOST_PER_QUERY = 300
_AT_A_TIME = 20  # subjects whose values are held in memory
_FEW_NUMBERS = 12  # at most this many whole numbers may be codes
_CODE_NAME = re.compile(r"(?i)(^|_)(code|mcc|bin|zip|postcode|asn|port|type|category|status)$")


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
