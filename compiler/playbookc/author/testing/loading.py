"""Reads a tests file, checks each test against its playbook, and types its values."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.diagnostics import Diagnostic, Report, in_order
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Node, Scalar, resolve
from playbook_compiler.documents.validation import Validated
from playbook_compiler.pipeline import analyse
from playbook_compiler.project import is_playbook
from playbook_compiler.source import Files, Place
from playbook_runtime.errors import closest, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Plan
from playbook_runtime.values import Type, convert
from playbookc.author.testing.discovery import playbook_of
from playbookc.author.testing.histories import Past
from playbookc.author.testing.inputs import read_inputs
from playbookc.author.testing.layout import Tables
from playbookc.author.testing.model import DEFAULT_NOW, Example, TestFile
from playbookc.author.testing.suite import Rows, Scenario, Suite, entries, items, read_rows
from playbookc.project.schema_types import read_schema
from playbookc.project.settings import load_settings

_Given = tuple[dict[str, Rows], dict[str, str]]  # rows, and the errors of failing queries


class Loaded(NamedTuple):
    """A tests file's diagnostics, and its suite unless one of them is an error."""

    diagnostics: list[Diagnostic]
    suite: Suite | None = None
    playbook_warnings: Sequence[Diagnostic] = ()


def check_test_file(path: StrPath, unsaved: Mapping[Path, str] | None = None) -> list[Diagnostic]:
    """Return the faults of a tests file, and any errors of its playbook. Nothing is run."""
    return load_test_file(Path(path), unsaved).diagnostics


def load_test_file(path: Path, unsaved: Mapping[Path, str] | None = None) -> Loaded:
    """Check a tests file against its playbook. Text in `unsaved` stands in for those files."""
    files, report = Files(unsaved), Report()
    root = _read_root(path, files, report)
    if root is None:
        return Loaded(report.sorted())
    document = Validated(TestFile, root, report)
    playbook = playbook_of(path, root, files)
    if not files.exists(playbook):
        if document.is_sound("playbook"):
            _report_no_playbook(playbook, root, report)
        return Loaded(report.sorted())
    dialect = load_settings(playbook).dialect
    analysis = analyse(playbook, unsaved=unsaved, dialect=dialect)
    if analysis.checked is None or analysis.report.has_errors:
        errors = [each for each in analysis.diagnostics if each.severity == "error"]
        return Loaded(in_order([*report.sorted(), *errors]))

    plan, nodes = analysis.checked.plan, items(root.child("tests"))
    given = [found for node in nodes if (found := node.child("tables"))]
    tables = Tables(plan, read_schema(analysis.project, files, dialect), given, report)
    reader, file = ScenarioReader(plan, tables, root, report), document.value
    scenarios = []
    for index, (example, node) in enumerate(zip(file.tests, nodes, strict=True)):
        sound = document.is_sound("input") and document.is_sound("tests", index)
        if scenario := reader.read(file, example, node, sound):
            scenarios.append(scenario)
    if report.has_errors:
        return Loaded(report.sorted())
    suite = Suite(path, playbook, analysis.bundle(), tables.layout, scenarios)
    return Loaded([], suite, analysis.diagnostics)


def _read_root(path: Path, files: Files, report: Report) -> tree.Mapping | None:
    source = report.read(files, path)
    root = None if source is None else read_document(source, report)
    if root is None or isinstance(root, tree.Mapping):
        return root
    empty = root.start == root.end
    report.add(
        "missing-field" if empty else "invalid-value",
        Place(root.source, root.start, root.start + (not empty)),
        "this file has no tests" if empty else "this file does not hold keys and values",
        "start it with `tests:`, and list each test below that with a `name` and an `expect`",
    )
    return None


def _report_no_playbook(playbook: Path, root: tree.Mapping, report: Report) -> None:
    named = root.child("playbook")
    beside = os.listdir(playbook.parent) if os.path.isdir(playbook.parent) else []
    near = closest(playbook.name, [name for name in beside if is_playbook(Path(name))], 0.8)
    help = "name this file after its playbook, or give the playbook's path in `playbook:`"
    report.add(
        "unreadable-file",
        named.place if named else root.key_place(),
        f"there is no playbook {shorten(playbook, 200)} for these tests",
        f"did you mean {shorten(near)}? If so, {help}" if near else help,
    )


class ScenarioReader:
    """Checks walk the document, not the model, so that they go on after a fault."""

    def __init__(self, plan: Plan, tables: Tables, root: Node, report: Report) -> None:
        self._plan = plan
        self._tables = tables
        self._root = root
        self._report = report
        self._lines: dict[str, int] = {}

    def read(self, file: TestFile, example: Example, node: Node, sound: bool) -> Scenario | None:
        """Return a test that can run, or None once the file has a fault."""
        self._check_name(node.child("name"))
        inputs = read_inputs(self._plan, self._root, node, sound, self._report)
        try:
            now = convert(example.now or file.now, "datetime")
        except ValueError:  # which is reported
            now = convert(DEFAULT_NOW, "datetime")
        past = Past(self._plan, inputs, now, self._report)
        recorded = self._evidence(node.child("evidence"), past)
        decisions, unreadable = self._decisions(node, past)
        stored = self._table_rows(node.child("tables"))
        expected = self._names_expected(node.child("expect"))
        for reply in items(node.child("replies")):
            self._check_reply(reply)
        if sound and example.always_ask and example.replies is None:
            message, help = "there is no model to ask", "add `replies`, or remove `always_ask`"
            self._report.add("missing-field", node.key_place("always_ask"), message, help)
        if self._report.has_errors:
            return None
        on_tables = example.tables is not None
        rows, failing = stored if on_tables else recorded
        return Scenario(
            name=str(example.name),
            line=node.at("name").place.line,
            inputs=inputs,
            now=now,
            on_tables=on_tables,
            rows=rows,
            decisions=decisions,
            failing=failing | unreadable,
            replies=example.replies and [self._reply(each) for each in example.replies],
            always_ask=example.always_ask,
            expected=example.expect.model_dump(exclude_none=True) | expected,
        )

    def _check_name(self, name: Node | None) -> None:
        if isinstance(name, Scalar) and name.text:
            if name.text in self._lines:
                message = f"there are two tests called {shorten(name.text)}"
                help = f"the other is on line {self._lines[name.text]}; rename one"
                self._report.add("duplicate-id", name.place, message, help)
            self._lines.setdefault(name.text, name.place.line)

    def _evidence(self, node: Node | None, past: Past) -> _Given:
        queries = {query.id: query for query in self._plan.queries}
        rows, failing = {}, {}
        for key, value in entries(node):
            if key.text == "decisions" and key.text not in queries:
                message, help = (
                    "`decisions` is not a query",
                    "put it beside `evidence`, in the test",
                )
                self._report.add("unknown-query", key.place, message, help)
                continue
            if not self._knows(key, "query", "queries", queries):
                continue
            query = queries[key.text]
            if query.origin == "event":
                message = f"`{query.id}` is an input, and no query returns it"
                help = "give its objects under `input`, or in the `event`"
                self._report.add("unknown-query", key.place, message, help)
                continue
            if isinstance(error := value.child("error"), Scalar):
                failing[query.id] = error.text
            if query.history:
                rows[query.id] = past.rows_of(query, value)
                continue
            columns: dict[str, Type] = dict(query.columns)
            closed = query.all_columns_known
            rows[query.id] = read_rows(value, query.id, columns, closed, self._report)
            if query.one_row and len(items(value)) > 1:
                message = f"`{query.id}` returns one row at most"
                self._report.add("invalid-value", items(value)[1].place, message, "keep one row")
        return rows, failing

    def _decisions(self, test: Node, past: Past) -> _Given:
        if (node := test.child("decisions")) is None or node.data() is None:
            return {}, {}
        queries = [query for query in self._plan.queries if query.origin == "decisions"]
        if not queries:
            message = "the playbook has no history of its decisions"
            help = "remove this, or give it a `history` with `of: decisions`"
            self._report.add("unknown-query", test.key_place("decisions"), message, help)
            return {}, {}
        for key, value in entries(test.child("evidence")):
            if any(key.text == query.id for query in queries) and not value.child("error"):
                message = f"`{key.text}` already takes its rows from `decisions`"
                self._report.add("duplicate-key", key.place, message, "keep one of the two")
        if isinstance(error := node.child("error"), Scalar):
            return {}, {query.id: error.text for query in queries}
        return past.among_decisions(queries, node), {}

    def _table_rows(self, node: Node | None) -> _Given:
        rows: dict[str, Rows] = {}
        failing: dict[str, str] = {}
        for key, value in entries(node):
            table, known = key.text.lower(), self._tables.names
            if table not in known:
                message = f"the catalog has no table {shorten(key.text)}"
                origins = {query.id: query.origin for query in self._plan.queries}
                if table == "decisions" or origins.get(table) == "decisions":
                    help = "give earlier decisions under `decisions`, beside `tables`"
                    self._report.add("unknown-name", key.place, message, help)
                elif table in origins:
                    help = "that is a query; give its rows under `evidence`, in place of `tables`"
                    self._report.add("unknown-name", key.place, message, help)
                else:
                    self._report.unknown(
                        "unknown-name", key.place, message, key.text, known, "tables"
                    )
                continue
            if table in rows:
                message = f"the table {shorten(table)} is given twice"
                self._report.add("duplicate-key", key.place, message, "keep one of the two")
            if isinstance(error := value.child("error"), Scalar):
                failing |= dict.fromkeys(self._tables.readers.get(table, ()), error.text)
            columns = {name: column.type for name, column in self._tables.layout[table].items()}
            rows[table] = read_rows(value, table, columns, True, self._report)
        return rows, failing

    def _names_expected(self, node: Node | None) -> dict[str, str | None]:
        label, rule = (node and node.child(key) for key in ("label", "rule"))
        expected: dict[str, str | None] = {}
        if isinstance(label, Scalar) and label.data() is not None:
            self._knows(label, "label", "labels", [each.id for each in self._plan.labels])
            expected["label"] = label.text
        if isinstance(rule, Scalar):
            rules = [each.id for each in self._plan.rules]
            if rule.text not in rules and rule.text.lower() in ("none", "null", "~", ""):
                expected["rule"] = None
            elif self._knows(rule, "rule", "rules", rules):
                expected["rule"] = rule.text
        plan = self._plan
        for key, noun, plural, known in (
            ("shadow_matches", "rule", "shadow rules", plan.shadow_rules),
            ("tags", "tag", "tags", plan.tags),
            ("assumed_rules", "rule", "rules and tags", plan.rules + plan.tags),
        ):
            for each in items(node and node.child(key)):
                if isinstance(each, Scalar):
                    self._knows(each, noun, plural, [rule.id for rule in known])
        signals = {score.id: [x.id for x in score.signals] for score in self._plan.scores}
        for name, score in entries(node and node.child("scores")):
            if self._knows(name, "score", "scores", signals):
                for each in items(score.child("signals")):
                    if isinstance(each, Scalar):
                        self._knows(each, "signal", "signals", signals[name.text])
        return expected

    def _check_reply(self, reply: Node) -> None:
        """A mistake here would pass for a model's bad reply, which a test may script as text."""
        keys = [key for key, _ in entries(reply)]
        if isinstance(verdict := reply.child("verdict"), Scalar):
            self._knows(verdict, "label", "labels", [each.id for each in self._plan.labels])
        elif keys and reply.child("request_evidence") is None:
            message = "this reply has neither a `verdict` nor `request_evidence`"
            help = "add one; to script a bad reply, write it as text in quotes"
            self._report.add("missing-field", keys[0].place, message, help)
        for asked in items(reply.child("request_evidence")):
            queries = [query.id for query in self._plan.queries]
            if isinstance(asked, Scalar) and asked.text.partition("@")[0] not in queries:
                self._knows(asked, "query", "queries", queries)

    def _knows(self, name: Scalar, noun: str, plural: str, choices: Collection[str]) -> bool:
        if name.text not in choices:
            code = f"unknown-{noun}" if noun in ("label", "query") else "unknown-name"
            message = f"the playbook has no {noun} {shorten(name.text)}"
            self._report.unknown(code, name.place, message, name.text, choices, plural)
        return name.text in choices

    @staticmethod
    def _reply(reply: str | dict[str, Any]) -> str:
        if isinstance(reply, str):
            return str(reply)
        # A label may be spelt like a number or a boolean.
        data = {key: value if key == "verdict" else resolve(value) for key, value in reply.items()}
        return json.dumps(data, ensure_ascii=False)
