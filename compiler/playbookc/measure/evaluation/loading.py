"""The format of a golden set, and its checks, so that no mistake is paid for or graded."""

import io
import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from playbook_compiler.collector import collector_paused
from playbook_runtime.adapters.files import delimited
from playbook_runtime.adapters.files.text import open_bytes
from playbook_runtime.errors import EvidenceError, PlaybookError, shorten
from playbook_runtime.expressions.describe import literal
from playbook_runtime.files import decode
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.rows import RowConverter
from playbook_runtime.values import convert
from playbookc.inputs.cases import blaming
from playbookc.inputs.recorded import evidence_mistakes, input_mistakes, unknown
from playbookc.reports.figures import counted

Text = Annotated[str, Field(pattern=r"\S")]
Route = Literal["auto", "review"]
_SHAPES = {
    "string_type": "text",
    "string_unicode": "valid Unicode text",
    "dict_type": "an object",
    "model_type": "an object",
    "list_type": "a list",
    "literal_error": "`auto` or `review`",
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Expected(_Strict):
    """The right answer."""

    label: Text = Field(description="The right label.")
    route: Route | None = Field(None, description="With `review`, no automatic decision is right.")
    labels: Annotated[list[Text], Field(min_length=1)] | None = Field(
        None, description="Every label that applies, if several do. `label` is always one of them."
    )


class GoldenRow(_Strict):
    """One labelled case. A golden set is a file of these, one a line or in an array."""

    id: Text | int = Field(description="Unique in the file.")
    slice: Text = Field(description="The group that the case is reported in.")
    input: dict[str, Any] = Field(description="The playbook's inputs.")
    now: Text | None = Field(None, description="The run's clock, like 2026-06-01T12:00:00Z.")
    evidence: dict[str, Any] | None = Field(
        None, description="Each query's rows, or its `error`. Without it, the database is asked."
    )
    queries: dict[str, str] | None = Field(
        None, description="The version of each query that `evidence` was frozen from."
    )
    replies: list[Any] | None = Field(
        None,
        description="Replies to replay in order, as text or objects. Without it, a model is asked.",
        json_schema_extra={"items": {"type": ["string", "object"]}},
    )
    expected: Expected
    provenance: Text = Field(description="Who or what gave the label.")
    notes: str | None = Field(None, description="Anything else, for the reader.")


class GoldenCase(NamedTuple):
    """A checked row, with typed inputs and evidence. `labels` is None for a single label."""

    line: int
    id: str
    slice: str
    inputs: dict[str, Any]
    now: datetime | None
    evidence: dict[str, Any] | None
    replies: list[str] | None
    label: str
    route: Route | None
    labels: frozenset[str] | None


class BadRowsError(PlaybookError):
    """Some rows cannot be used. `problems` names the file and the line of each."""

    def __init__(self, path: Path, problems: list[tuple[int, str]], outcome: str) -> None:
        super().__init__(f"{path} has {counted(len(problems), 'bad row')}, so {outcome}")
        self.problems = [f"{path}, line {line}: {problem}" for line, problem in problems]


def describe_history(query: Query) -> str | None:
    """Say which rows a history has. Golden sets hold this text, so that a change to it shows."""
    if (history := query.history) is None:
        return None
    keys = sorted(x.column if x.column == x.input else ":".join(x) for x in history.same)
    parts = [f"of {history.of}", f"same {'+'.join(keys) or 'nothing'}"]
    parts.append(f"within {literal(timedelta(microseconds=history.within_us))}")
    if query.origin != "decisions":
        parts.append(f"by {history.time}")
    if history.known_at is not None:
        parts.append(f"known at {history.known_at}")
    if history.own_row is not None:
        parts.append(f"but its own {history.own_row.column}")
    return ", ".join(parts)


def versions_of(plan: Plan) -> dict[str, str]:
    """Return a row's `queries`. A list of objects is not among them, as it is an input."""
    return {
        query.id: " ".join(filter(None, [query.version, describe_history(query)]))
        for query in plan.queries
        if query.origin != "event"
    }


class RowChecker:
    """Checks the rows of one file, in order. Each fault is a ValueError."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._labels = dict.fromkeys(label.id for label in plan.labels)
        # An id is never blank, but an event's text may be.
        self._not_blank = [] if plan.reads_events() else [x.name for x in plan.inputs if x.required]
        self._converters = {query.id: RowConverter(query, True) for query in plan.queries}
        self._columns = {query.id: {each.name for each in query.columns} for query in plan.queries}
        self._versions = versions_of(plan)
        self._lines: dict[str, int] = {}

    def check(self, line: int, data: Any) -> GoldenCase:
        """Return the case that a row describes."""
        try:
            row = GoldenRow.model_validate(data)
        except ValidationError as error:
            raise ValueError(_describe(error)) from None
        name = str(row.id).strip()
        if name in self._lines:
            raise ValueError(f"the id {shorten(name)} is repeated from line {self._lines[name]}")
        self._lines[name] = line
        try:
            now = convert(row.now, "datetime")
        except ValueError as error:
            raise ValueError(f"`now` {error}") from None
        if row.evidence is not None and row.queries not in (None, self._versions):
            raise ValueError(self._staleness(row.queries or {}))
        expected = row.expected
        label = self._label(expected.label)
        return GoldenCase(
            line,
            name,
            row.slice.strip(),
            self.inputs(row.input),
            now,
            None if row.evidence is None else self._evidence(row.evidence),
            None if row.replies is None else [_reply(each) for each in row.replies],
            label,
            expected.route,
            frozenset([label, *map(self._label, expected.labels)]) if expected.labels else None,
        )

    def inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the typed inputs."""
        for mistake in input_mistakes(given, self._plan):
            raise ValueError(mistake)
        for name in self._not_blank:
            if isinstance(value := given.get(name), str) and not value.strip():
                raise ValueError(f"input `{name}` is empty")
        return validate_inputs(self._plan.inputs, given)

    def _staleness(self, frozen: Mapping[str, str]) -> str:
        query, _ = min(frozen.items() ^ self._versions.items())
        was, now = (
            shorten(f"{query}@{versions[query]}", 200) if query in versions else "no such query"
            for versions in (frozen, self._versions)
        )
        return (
            f"the evidence was frozen with {was}, but the playbook has {now}; "
            "build the set again with `playbookc golden`"
        )

    def _label(self, text: str) -> str:
        if (label := text.strip()) not in self._labels:
            raise ValueError(unknown("the playbook has no label", label, self._labels))
        return label

    def _evidence(self, given: dict[str, Any]) -> dict[str, Any]:
        for name in given.keys() & self._columns.keys() - self._versions.keys():
            raise ValueError(f"`{name}` is an input, so its rows belong in `input`, not `evidence`")
        if not self._is_plain(given):
            for mistake in evidence_mistakes(given, self._plan):
                raise ValueError(mistake)
        for query, rows in given.items():
            if rows and isinstance(rows, list):  # no rows is a case, even if they are required
                try:
                    given[query] = self._converters[query].from_mappings(rows)
                except EvidenceError as error:
                    raise ValueError(f"evidence `{query}`: {error}") from None
        return given

    def _is_plain(self, given: dict[str, Any]) -> bool:
        """Pass exact names quickly: the search for mistakes costs as much as a run."""
        for query, rows in given.items():
            if (columns := self._columns.get(query)) is None or type(rows) is not list:
                return False
            for row in rows:
                if type(row) is not dict or not columns.issuperset(row):
                    return False
        return True


def load_golden(path: Path, plan: Plan) -> list[GoldenCase]:
    """Return every case of a file, or raise BadRowsError with every row that is wrong."""
    checker, cases, problems = RowChecker(plan), [], []
    with collector_paused():
        for line, row, problem in _read_rows(path):
            if problem:
                problems.append((line, f"the row {problem}"))
                continue
            try:
                cases.append(checker.check(line, row))
            except ValueError as error:
                problems.append((line, str(error)))
    if problems:
        raise BadRowsError(path, problems, "nothing was run")
    if not cases:
        raise PlaybookError(f"{path} has no cases; write one {{...}} on each line")
    return cases


def _reply(reply: object) -> str:
    if isinstance(reply, dict):
        return json.dumps(reply, ensure_ascii=False)
    if not isinstance(reply, str):
        raise ValueError("each of `replies` should be text or an object")
    return reply


def _describe(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the misspelling says more.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    kind, place = first["type"], [str(part) for part in first["loc"]]
    if kind == "extra_forbidden":
        owner, model = ("`expected`", Expected) if len(place) > 1 else ("the row", GoldenRow)
        return unknown(f"{owner} has the unknown key", place[-1], model.model_fields)
    name = shorten(".".join(place[:2] if place[:1] == ["expected"] else place[:1]) or "row")
    if kind == "missing":
        return f"{name} is missing"
    if kind in ("string_pattern_mismatch", "too_short") or first["input"] is None:
        return f"{name} is empty"
    return f"{name} should be {_SHAPES.get(kind, 'valid')}, but is {shorten(first['input'])}"


def _read_rows(path: Path) -> Iterator[delimited.Found]:
    """Yield the rows of JSONL or of a JSON array, whatever the file's ending."""
    with blaming(path), open_bytes(path) as file:
        data = file.read()
        # Stored sets must go on opening, and some are UTF-16. This is how `json.loads` reads bytes.
        text = decode(data, json.detect_encoding(data))
        yield from delimited.read_json(io.StringIO(text, newline=""))
