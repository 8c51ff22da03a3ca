"""Decides one case with a playbook as it stands, and says why. No model or audit store is used."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_runtime import Bundle, EvidenceRequest, RecordedEvidence, Result, Store
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.stores import NoEvidence
from playbook_runtime.values import Row, to_exact_json
from playbookc.actions.drafts import draft_of
from playbookc.actions.listener import SILENT, Listener
from playbookc.actions.past_case import find_case, with_its_past
from playbookc.author.testing.keeping import Recording
from playbookc.author.testing.reasons import RuleAccount, account_for_rules, account_for_shadows
from playbookc.inputs.forms import GivenCase, Question
from playbookc.measure.backtest.hiding import reads_hidden, shown_result
from playbookc.project.services import Services, own_histories
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.case_context import Matches, Span, context_of, matches_of
from playbookc.reports.null_misses import NullMisses
from playbookc.reports.pages.case import case_page

_MOST_ROWS = 1000  # with more, the page shows only the first few and those that matched


class RuleOutcome(NamedTuple):
    """What became of a rule or a tag. `marks` are the texts that it matched, if asked for."""

    account: RuleAccount
    label: str
    marks: Mapping[str, list[Span]] = {}


class Answer(NamedTuple):
    """Only `recording` has the values that `never_store` lists, so it is never to be shown."""

    result: dict[str, Any]
    expected_label: str | None
    rules: list[RuleOutcome]
    page: str
    has_model: bool  # whether a live run would have asked one
    recording: Recording


def decide_case(
    path: Path,
    unsaved: Mapping[Path, str],
    question: GivenCase | Question,
    listener: Listener = SILENT,
    *,
    is_past: bool = False,
    rule_id: str | None = None,
) -> Answer:
    """Decide a case, which may be as it was typed. The page is marked for `rule_id`, if given."""
    draft = draft_of(path, analyse_playbook(path, unsaved, "none"), unsaved)
    bundle, plan, past = draft.bundle, draft.bundle.plan, None
    with Services(path) as services:
        asked = question.read(plan, services.clock) if isinstance(question, Question) else question
        if isinstance(asked, str):
            past = find_case(services, bundle, asked, listener)
            asked = past.case
        elif is_past and own_histories(plan):
            past = with_its_past(services, bundle, asked, listener)
        if past is None and own_histories(plan):
            names = " and ".join(f"`{name}`" for name in own_histories(plan))
            listener.warn(f"this is not a past case, so it sees no earlier decisions in {names}")
        listener.step("Deciding")
        store = _Evidence(services, plan, asked, past.decisions if past else {}, listener)
        result = services.runner(bundle, store, None).run(asked.inputs, asked.now)
        has_model = services.model_name is not None and _would_ask(plan, result)
    data, hidden = shown_result(plan, result)
    marks = None
    if rule_id is not None and not reads_hidden(plan, rule_id, hidden):
        marks = matches_of(plan, result, rule_id)
    lists = {query.id for query in plan.queries if query.origin == "event"}
    evidence = {query: rows for query, rows in result.evidence.items() if query not in lists}
    errors = {query: rows for query, rows in data["evidence"].items() if isinstance(rows, dict)}
    return Answer(
        data,
        asked.expected_label,
        _outcomes(draft.checked, result, data, hidden, {rule_id: marks}),
        _page(plan, result, data, hidden, rule_id, marks),
        has_model,
        Recording(
            to_exact_json(result.inputs), result.ran_at, to_exact_json(evidence) | errors, hidden
        ),
    )


class _Evidence(Store):
    """The project's evidence, under what the author typed. It is opened only if it is needed."""

    serves_decisions = omits_nulls = True

    def __init__(
        self,
        services: Services,
        plan: Plan,
        case: GivenCase,
        decisions: Mapping[str, Any],
        listener: Listener,
    ) -> None:
        self._cells, self._decisions = case.cells, RecordedEvidence(decisions)
        self._warn = listener.warn
        self._store: Store = NoEvidence()
        unknown = {field.parameter for field in plan.inputs if field.name in case.made_up}
        stored = [query for query in plan.queries if query.needs_evidence]
        self._queries = [
            query
            for query in stored
            if query.origin == "database" and services.has_evidence
            if not any(x.source == "parameter" and x.name in unknown for x in query.slots)
        ]
        if self._queries:
            looked_up = Bundle(plan._replace(queries=tuple(self._queries)))
            self._store = services.evidence_for(
                services.for_database(looked_up), on_down=listener.warn
            )
        self.inline = self._store.inline
        unread = [x.id for x in stored if x.baseline and x not in self._queries]
        if empty := ", ".join(f"`{name}`" for name in unread if name not in case.cells):
            why = "there is no id to look up" if case.made_up else "no database serves it"
            listener.warn(f"{empty}: taken to have no rows, as {why}")

    def admit(self, queries: Iterable[Query]) -> None:
        self._store.admit(self._queries)

    def preload(self, queries: Iterable[Query]) -> None:
        self._store.preload(self._queries)

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        query = request.query
        if query.origin == "decisions":
            return self._decisions.fetch(request)
        is_looked_up = query in self._queries
        rows = list(self._store.fetch(request)) if is_looked_up else []
        if not (cells := self._cells.get(query.id)):
            return rows
        if is_looked_up and not rows:
            self._warn(f"`{query.id}` found no row, so it has only the values that you typed")
        typed = {name.lower() for name in cells}
        kept = [{k: x for k, x in row.items() if k.lower() not in typed} for row in rows]
        return [{**row, **cells} for row in kept or [{}]]


def _would_ask(plan: Plan, result: Result) -> bool:
    advised = {rule.id for rule in plan.rules if not rule.bypass_model}
    return "no_model" in result.review_reasons or result.hard_rule_triggered in advised


def _outcomes(
    checked: Checked,
    result: Result,
    data: dict[str, Any],
    hidden: list[list[str]],
    marks: Mapping[str | None, Matches | None],
) -> list[RuleOutcome]:
    """Return the rules in the playbook's order, and then the tags."""
    plan = checked.plan
    live = account_for_rules(plan, result)
    accounts = {x.rule_id: x for x in live + account_for_shadows(plan, result) if x.kind != "tag"}
    ordered = [accounts.get(name) or RuleAccount(name, "off", []) for name in checked.rule_ids]
    labels = {rule.id: rule.label for rule in plan.rules + plan.shadow_rules}
    outcomes = []
    for each in ordered + [x for x in live if x.kind == "tag"]:
        name, because = each.rule_id, each.because
        if hidden and reads_hidden(plan, name, hidden):
            because = ["its values are not shown, as it reads one that `never_store` lists"]
        for query, rows in result.evidence.items():
            if isinstance(rows, dict):  # an error may quote a hidden value
                because = [
                    x.replace(rows["error"], data["evidence"][query]["error"]) for x in because
                ]
        because = because + [x["problem"] for x in data["unknowns"] if x["rule"] == name]
        found, label = marks.get(name), "" if each.kind == "tag" else labels.get(name, "")
        outcomes.append(
            RuleOutcome(each._replace(because=because), label, found.spans if found else {})
        )
    return outcomes


def _page(
    plan: Plan,
    result: Result,
    data: dict[str, Any],
    hidden: list[list[str]],
    rule_id: str | None,
    marks: Matches | None,
) -> str:
    data = NullMisses(plan).added_to(data, result)
    is_secret = reads_hidden(plan, result.hard_rule_triggered, hidden)
    context = context_of(plan, data, None if is_secret else result)
    if marks is not None and rule_id != result.hard_rule_triggered:
        rows = {query: marks.rows.get(query, set()) for query in data["evidence"]}
        context |= {"rows": rows, "spans": marks.spans, "marked_for": rule_id}
    size = sum(map(len, data["evidence"].values()))
    return case_page([data | {"context": context}], is_whole=size <= _MOST_ROWS)
