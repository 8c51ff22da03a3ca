"""Decides one case with a playbook as it stands, and says why. No model or audit store is used."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.scope import Items
from playbook_runtime import Bundle, EvidenceRequest, RecordedEvidence, Result, Store
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.stores import NoEvidence
from playbook_runtime.values import Row, to_exact_json
from playbookc.actions.copied_clock import clock_of_cases
from playbookc.actions.drafts import draft_of
from playbookc.actions.listener import SILENT, Listener
from playbookc.actions.past_case import find_case, with_its_past
from playbookc.author.testing.keeping import Recording
from playbookc.author.testing.reasons import RuleAccount, account_for_rules, account_for_shadows
from playbookc.inputs.forms import PRESENT, GivenCase, Question
from playbookc.measure.backtest.hiding import rules_that_read, shown_result
from playbookc.project.services import Services, own_histories
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.case_context import Matches, Span, context_of, matches_of
from playbookc.reports.null_misses import NullMisses
from playbookc.reports.pages.case import case_page

_MOST_MARKED = 20  # rules whose matches are looked for
_MOST_ROWS = 1000  # with more, the page shows only the first few and those that matched


class RuleOutcome(NamedTuple):
    """What became of a rule or a tag. `marks` are the texts that it matched."""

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
    time_from: str  # where its clock was found, in words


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
        clock = clock_of_cases(services.settings, plan.inputs)
        asked = question.read(plan, clock) if isinstance(question, Question) else question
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
        store.tell_unread()
        if past is None and asked.time_from == PRESENT and _has_no_past(plan, result):
            listener.warn(
                "this is decided as of now, and all its histories are empty. If it happened "
                "earlier, give that time under “Decide as of”"
            )
        has_model = services.model_name is not None and _would_ask(plan, result)
    data, hidden = shown_result(plan, result)
    secret = rules_that_read(plan, hidden)
    matched = [rule_id, result.hard_rule_triggered, *result.shadow_matches, *result.tags]
    marks = {
        name: found
        for name in matched[:_MOST_MARKED]
        if name and name not in secret and (found := matches_of(plan, result, name))
    }
    lists = {query.id for query in plan.queries if query.origin == "event"}
    evidence = {query: rows for query, rows in result.evidence.items() if query not in lists}
    errors = {query: rows for query, rows in data["evidence"].items() if isinstance(rows, dict)}
    recording = Recording(
        to_exact_json(result.inputs), result.ran_at, to_exact_json(evidence) | errors, hidden,
        hides_clock=data["ran_at"] != result.ran_at.isoformat(),
    )  # fmt: skip
    rules = _outcomes(draft.checked, result, data, secret, marks)
    page = _page(plan, result, data, hidden, rule_id, marks.get(rule_id or ""))
    return Answer(data, asked.expected_label, rules, page, has_model, recording, asked.time_from)


class _Evidence(Store):
    """The project's evidence, under what the author typed. It is opened only if it is needed."""

    serves_decisions = True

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
        self._unread: list[str] = []
        self._why_unread = (
            "there is no id to look up" if case.made_up else "no database serves them"
        )

    def tell_unread(self) -> None:
        """Name the queries that were neither looked up nor typed."""
        if names := ", ".join(f"`{name}`" for name in sorted(self._unread)):
            self._warn(f"these queries count as having no rows, as {self._why_unread}: {names}")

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
            if not is_looked_up:
                self._unread.append(query.id)
            return rows
        if not rows:
            if is_looked_up:
                self._warn(f"`{query.id}` found no row, so it has only the values that you typed")
            rows = [dict.fromkeys(column.name for column in query.columns)]
        typed = {name.lower() for name in cells}
        return [
            {**{k: x for k, x in row.items() if k.lower() not in typed}, **cells} for row in rows
        ]


def _has_no_past(plan: Plan, result: Result) -> bool:
    stored = [query.id for query in plan.queries if query.history and query.needs_evidence]
    found = [result.evidence[name] for name in stored if name in result.evidence]
    return bool(found) and not any(found)


def _would_ask(plan: Plan, result: Result) -> bool:
    advised = {rule.id for rule in plan.rules if not rule.bypass_model}
    return "no_model" in result.review_reasons or result.hard_rule_triggered in advised


def _outcomes(
    checked: Checked,
    result: Result,
    data: dict[str, Any],
    secret: set[str],
    marks: Mapping[str, Matches],
) -> list[RuleOutcome]:
    """Return the rules in the playbook's order, and then the tags."""
    plan = checked.plan
    lists = {name: x.constants for name, x in checked.definitions.items() if isinstance(x, Items)}
    live, shadows = account_for_rules(plan, result, lists), account_for_shadows(plan, result, lists)
    accounts = {x.rule_id: x for x in live + shadows if x.kind != "tag"}
    ordered = [accounts.get(name) or RuleAccount(name, "off", []) for name in checked.rule_ids]
    labels = {rule.id: rule.label for rule in plan.rules + plan.shadow_rules}
    outcomes = []
    for each in ordered + [x for x in live if x.kind == "tag"]:
        name, because = each.rule_id, each.because
        if name in secret and each.status not in ("undecided", "assumed", "waiting"):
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
    context = context_of(plan, data, result, hidden)
    if marks is not None and rule_id != result.hard_rule_triggered:
        context |= marks.as_context() | {"marked_for": rule_id}
    size = sum(map(len, data["evidence"].values()))
    return case_page([data | {"context": context}], is_whole=size <= _MOST_ROWS)
