"""Makes a test of a case that has been decided, which needs no database to run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.source import Files
from playbook_runtime import Bundle, PlaybookError, RecordedEvidence, Result
from playbook_runtime.audit.masking import columns_read, mask_inputs
from playbook_runtime.plan import InputField, Plan, Query
from playbookc.author.testing.editing import NO_TESTS, file_for_tests, with_new_test
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.reasons import account_for_rules, account_for_shadows
from playbookc.author.testing.running import run_suite
from playbookc.project.document_edits import root_of
from playbookc.project.services import Services

_FEW_ROWS = 10  # a query with no more is kept whole
_DECISION = (
    "label", "route", "review_reasons", "hard_rule_triggered", "undecided_rules", "assumed_rules",
    "tags", "actions", "shadow_matches", "scores",
)  # fmt: skip
_STAND_INS = {
    "string": "hidden", "integer": 0, "float": 0, "boolean": False, "date": "2000-01-01",
    "datetime": "2000-01-01T00:00:00Z",
}  # fmt: skip


class Recording(NamedTuple):
    """All that a decision rested on, as JSON data. `hidden` has pairs of a query and a column."""

    inputs: dict[str, Any]
    now: datetime
    evidence: dict[str, Any]
    hidden: list[list[str]]
    hides_clock: bool = False  # as it is one of the hidden inputs


class NewTest(NamedTuple):
    """A test as JSON data, and the file in which it was checked."""

    path: Path
    keys: dict[str, Any]
    passes: bool


def make_test(
    playbook: Path,
    unsaved: Mapping[Path, str],
    bundle: Bundle,
    case: Recording,
    decided: Mapping[str, Any],
    name: str,
    label: str,
    with_hidden: bool = False,
) -> NewTest:
    """Return a test that gives the result `decided` and expects `label`, or raise PlaybookError."""
    plan, services = bundle.plan, Services(playbook)

    def run(each: Recording) -> Result:
        runner = services.runner(bundle, RecordedEvidence(each.evidence), None)
        return runner.run(each.inputs, each.now)

    def grounds(each: Recording) -> object:
        """Return the decision, and the values that each rule read, a shadow rule too."""
        result = run(each)
        accounts = account_for_rules(plan, result) + account_for_shadows(plan, result)
        return _decision(vars(result)), result.notice, accounts

    if _decision(run(case).to_dict()) != _decision(decided):
        raise PlaybookError("the playbook now decides this case otherwise; try the case again")
    if case.hidden and not with_hidden:
        case = _without_hidden(plan, case)
        try:
            is_same = _decision(run(case).to_dict()) == _decision(decided)
        except PlaybookError:  # a stand-in does not fit an input's pattern
            is_same = False
        if case.hides_clock or not is_same:
            raise PlaybookError("this case cannot be kept without the values that are never stored")
    # A case that is wrong today is kept whole, since the rule that mends it may read any of it.
    if label == decided["label"]:
        before = grounds(case)
        for query in plan.queries:
            smaller = (
                case._replace(evidence=case.evidence | {query.id: rows})
                for rows in _less_of(plan, query, case.evidence.get(query.id))
            )
            case = next((each for each in smaller if grounds(each) == before), case)

    path, files = file_for_tests(playbook, unsaved), Files(unsaved)
    old = files.read(path).text if files.exists(path) else NO_TESTS
    root = root_of(path, old)
    has_defaults = bool(root.child("input") or root.child("event"))
    test = {"name": name, **_keys(plan, case, has_defaults), "expect": {"label": label}}
    faults, suite, _ = load_test_file(path, {**unsaved, path: with_new_test(path, old, test)})
    if suite is None:
        where = f"`{Path(faults[0].path).name}`, line {faults[0].line}"
        raise PlaybookError(f"the test cannot be added: {faults[0].message} ({where})")
    [outcome] = run_suite(replace(suite, scenarios=suite.scenarios[-1:]))
    if outcome.result is None or _decision(outcome.result.to_dict()) != _decision(decided):
        why = "".join(f": {problem}" for problem in outcome.problems[:1])
        raise PlaybookError(f"as a test, this case would be decided otherwise{why}")
    return NewTest(path, test, outcome.passed)


def _decision(result: Mapping[str, Any]) -> list[Any]:
    return [result[key] for key in _DECISION]


def _without_hidden(plan: Plan, case: Recording) -> Recording:
    """Make each hidden value null, or a stand-in where one is required."""

    def filled(fields: tuple[InputField, ...], row: dict[str, Any]) -> dict[str, Any]:
        found = dict(row)
        for field in fields:
            if field.fields and row[field.name]:
                found[field.name] = [filled(field.fields, item) for item in row[field.name]]
            elif row[field.name] is None and field.required and field.default is None:
                found[field.name] = _STAND_INS.get(field.type, [])
        return found

    inputs = filled(plan.inputs, mask_inputs(case.inputs, case.hidden, None))
    evidence = mask_inputs(case.evidence, [x for x in case.hidden if x[0] in case.evidence], None)
    for query in plan.queries:
        if query.history and isinstance(rows := evidence.get(query.id), list):
            keys = {key.column: inputs[key.input] for key in query.history.same}
            evidence[query.id] = [row | keys for row in rows]
    return case._replace(inputs=inputs, evidence=evidence)


def _less_of(plan: Plan, query: Query, rows: Any) -> Iterator[list[dict[str, Any]]]:
    """Yield the last rows of a long result, fewest first, with only the columns that are read."""
    if not isinstance(rows, list) or len(rows) <= _FEW_ROWS:
        return
    read = columns_read(plan.expressions() + plan.reported())
    wanted = {column for owner, column in read if owner == query.id}
    if history := query.history:
        wanted |= {history.time.lower(), (history.known_at or "").lower()}
    narrow = [{name: x for name, x in row.items() if name.lower() in wanted} for row in rows]
    count = _FEW_ROWS
    while count < len(rows):
        yield narrow[-count:]
        count *= 2
    yield narrow


def _keys(plan: Plan, case: Recording, has_defaults: bool) -> dict[str, Any]:
    """Return the keys of a test, without what a test fills in by itself."""
    evidence = {}
    for query in plan.queries:
        if isinstance(rows := case.evidence.get(query.id), list):
            same = query.history.same if query.history else ()
            usual = {key.column: case.inputs[key.input] for key in same}
            rows = [
                {k: x for k, x in row.items() if x != usual.get(k) or not query.all_columns_known}
                for row in rows
            ]
        if rows:
            evidence[query.id] = rows
    # A null is spelt out only where the file would else give the input a value.
    inputs = {name: x for name, x in case.inputs.items() if x is not None or has_defaults}
    return {"now": case.now.isoformat(), "input": inputs} | (
        {"evidence": evidence} if evidence else {}
    )
