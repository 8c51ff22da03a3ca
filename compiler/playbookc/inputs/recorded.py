"""Checks recorded evidence and inputs against a playbook, lest a mistake be read as no rows."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from playbook_compiler.diagnostics import listed
from playbook_runtime import RecordedEvidence
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.plan import Plan, Query
from playbookc.inputs.reading import parse_json, read_text


def unknown(message: str, name: str, choices: Collection[str]) -> str:
    """Finish a message about an unknown name with the nearest known one, or with them all."""
    near = closest(name, choices)
    advice = f"did you mean `{near}`?" if near else f"it has {listed(choices) or 'none'}"
    return f"{message} {shorten(name)}; {advice}"


def load_evidence_file(path: Path, plan: Plan) -> RecordedEvidence:
    """Read `{query: rows}`, or the `query` and `result` that Coop records."""
    recorded = parse_json(read_text(path), path)
    match recorded:
        case {"query": {"catalog_id": str(query)}, "result": {"success": success} as result}:
            version = recorded["query"].get("version")
            for each in plan.queries:
                if each.id == query and version not in (None, each.version):
                    raise PlaybookError(
                        f"{path}: these rows are from version {shorten(version)} of `{query}`, "
                        f"but the playbook uses `{each.version}`"
                    )
            failure = {"error": result.get("error", "the query failed")}
            recorded = {query: result.get("data", []) if success else failure}
    for mistake in evidence_mistakes(recorded, plan):
        raise PlaybookError(f"{path}: {mistake}")
    return RecordedEvidence(recorded)


def input_mistakes(names: Iterable[str], plan: Plan) -> Iterator[str]:
    """Yield each name that is not one of the playbook's inputs."""
    known = [field.name for field in plan.inputs]
    for name in names:
        if name not in known:
            yield unknown("the playbook has no input", name, known)


def evidence_mistakes(recorded: Any, plan: Plan) -> Iterator[str]:
    """Yield each unknown query or column, and each part that has the wrong shape."""
    if not isinstance(recorded, dict):
        yield "evidence should map each query's id to its rows"
        return
    queries = {query.id: query for query in plan.queries}
    for name, rows in recorded.items():
        if name not in queries:
            yield unknown("the playbook has no query", name, queries)
        elif queries[name].origin == "event":
            yield f"`{name}` is an input, so its rows belong with the inputs, not the evidence"
        elif isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            yield from _column_mistakes(queries[name], rows)
        elif not (isinstance(rows, dict) and list(rows) == ["error"]):
            yield f"`{name}` should be a list of rows, or just an `error`"


def _column_mistakes(query: Query, rows: list[dict[str, Any]]) -> Iterator[str]:
    known = {column.name.lower(): column.name for column in query.columns}
    for row in rows:
        absent = known.keys() - {key.lower() for key in row}
        for key in row:
            # Where the columns are not all known, only a near miss of an absent one is suspect.
            if key.lower() not in known and (query.all_columns_known or closest(key, absent, 0.8)):
                yield unknown(f"`{query.id}` has no column", key, list(known.values()))
