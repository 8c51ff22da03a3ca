"""Decides stored sessions again, with stand-ins for the database, the model and the clock."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from playbook_runtime import AuditError, AuditRecord, AuditStore, Bundle, InputError
from playbook_runtime.audit.body import read_body, restore_result
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.audit.markers import is_note, is_whole
from playbook_runtime.audit.masking import (
    INPUT,
    NOT_STORED,
    columns_read,
    mask_notice,
    mask_result,
    reads_any,
)
from playbook_runtime.decider import Decider
from playbook_runtime.errors import RecordedError, shorten
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.expressions.untyped import compared_columns
from playbook_runtime.plan import InputField, Plan, Query
from playbook_runtime.protocols import (
    DEFAULT_EVIDENCE_BUDGET,
    DEFAULT_TIMEOUT,
    EvidenceRequest,
    Exchange,
    ModelReply,
    ModelRequest,
)
from playbook_runtime.run.case import Case
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.result import Result
from playbook_runtime.run.stores import Store
from playbook_runtime.values import Row, to_exact_json
from playbookc.measure.evaluation.loading import describe_history
from playbookc.operate.trail import notes
from playbookc.operate.trail.lookup import record_of
from playbookc.operate.trail.played_inputs import PlayedInputs

# Another playbook differs in digest, explanation and much else, so only its decision is compared.
_DECISION = (
    "label", "route", "decided_by", "hard_rule_triggered", "review_reasons", "actions", "notice",
    "tags", "assumed_rules",
)  # fmt: skip
_NONE_BEFORE: dict[str, list[str]] = {"tags": [], "assumed_rules": []}  # in earlier releases
_ROUTING = ("route", "review_reasons", "actions")
_EDITED = "its record does not match its hash; run `playbookc audit verify`"


class Difference(NamedTuple):
    """A field of the result, as stored and as replayed."""

    field: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Replay:
    """A session decided again."""

    result: Result
    differences: list[Difference]
    notes: list[str]  # where the record did not hold what was needed
    is_limited: bool = False  # the decision rests on what the record lacks, so is not compared


def replay(record: AuditRecord, bundle: Bundle, instead: Bundle | None = None) -> Replay:
    """Replay a record, whose bundle is `bundle`, as it was or with another playbook `instead`.

    Raises AuditError for a damaged record, and InputError if `instead` refuses its inputs.
    """
    body = read_body(record)
    try:
        stored = restore_result(body, bundle.plan)
        setup, late = body["model"] or {}, body["late_checks"]
        lacking = body.get("not_stored", [])
        evidence = PlayedEvidence(bundle.plan, stored, body["unserved_queries"])
    except (LookupError, TypeError, ValueError):
        name = shorten(record.session_id)
        raise AuditError(f"the record of session {name} does not hold a session") from None
    notes, before = [], _NONE_BEFORE | body["result"]
    inputs = PlayedInputs(bundle.plan, stored.inputs, lacking, (instead or bundle).plan)
    if instead is None or instead.digest == bundle.digest:
        fields = [name for name in body["result"] if name != "duration_ms"]
    else:
        notes += [
            f"`{query.id}` has the decisions that were made then, not those of this version"
            for query in instead.plan.queries
            if query.origin == "decisions" and stored.evidence.get(query.id)
        ]
        if late:
            notes.append("the session ran out of time, but this replay has no deadline")
        bundle, fields, late = instead, [name for name in _DECISION if name in before], []
    if lacking:
        fields = [name for name in _DECISION if name in before]
        notes.append(f"{_what_is_lacking(body)}, so only the decision is compared")
    model = PlayedModel(() if lacking else stored.exchanges, setup.get("recorded", False))
    decider = Decider(
        bundle,
        model if setup else None,
        setup.get("always_ask", False),
        evidence_budget=setup.get("evidence_budget", DEFAULT_EVIDENCE_BUDGET),
    )
    plan = bundle.plan
    evidence.serve(plan, lacking, inputs, body.get("erased", ()))
    fetcher = Fetcher(plan.queries, evidence, DEFAULT_TIMEOUT, max_rows=sys.maxsize - 1)
    case = PlayedCase(plan, fetcher, inputs.typed(), stored.ran_at, late)
    result = decider.decide(case, stored.session_id)
    after = result.to_dict()
    if lacking or inputs.unknown:
        after["notice"] = mask_notice(after, plan, [*lacking, *inputs.unknown])
    else:
        after = mask_result(after, plan)[0]  # the text of an error may have been left out
    differences = [Difference(n, before[n], after[n]) for n in fields if before[n] != after[n]]
    is_as_it_was = bundle.digest == record.bundle_digest
    if is_as_it_was and result.unknowns and "unknowns" not in before:
        # The release that stored it routed no case by these, so that is no sign of damage.
        differences = [each for each in differences if each.field not in _ROUTING]
        notes += [f"today a person would look: {each['problem']}" for each in result.unknowns[:1]]
    if "cut_evidence" not in before:  # stored by a release whose arithmetic was not exact
        differences = [d for d in differences if not (d.field == "explanation" and _near(*d[1:]))]
    if differences and is_as_it_was and "unknowns" not in before and not evidence.withheld:
        notes.append("an earlier release stored this session, and may have decided it wrongly")
    unknown = inputs.read_by(_behind(result, plan))
    notes += [f"the decision cannot be known: {why}" for why in unknown]
    notes = list(dict.fromkeys(notes + inputs.notes + evidence.notes + model.notes))
    if unknown or (differences and lacking and (evidence.withheld or result.model_calls)):
        return Replay(result, [], notes, is_limited=True)
    return Replay(result, differences, notes)


def _what_is_lacking(body: dict[str, Any]) -> str:
    erased, causes = body.get("erased", []), []
    if never := [each for each in body["not_stored"] if each not in erased]:
        names = ", ".join(f"`{query}.{column}`" for query, column in never)
        also = ", nor was any prompt or reply" if body["exchanges"] else ""
        causes.append(f"{names} {'was' if len(never) == 1 else 'were'} never stored{also}")
    if erased:
        names = ", ".join(dict.fromkeys(f"`{query}`" for query, _ in erased))
        also = ", with every prompt and reply" if body["exchanges"] and not never else ""
        causes.append(f"rows of {names} were erased{also}")
    return ", and ".join(causes)


def _behind(result: Result, plan: Plan) -> list[Expr]:
    """Return what bore on a result: not the notices, nor the rules after the one that held."""
    ids = [rule.id for rule in plan.rules]
    tried = ids.index(result.hard_rule_triggered) + 1 if result.hard_rule_triggered else len(ids)
    # A rule that is in doubt is weighed against those after it.
    rules = plan.rules if result.unknowns else plan.rules[:tried]
    return plan._replace(rules=rules, notices=()).expressions()


def _near(before: Any, after: Any) -> bool:
    """Say whether two explanations differ in nothing but the rounding of their values."""
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() == after.keys() and all(_near(before[k], after[k]) for k in before)
    if isinstance(before, float) and isinstance(after, int | float):
        return math.isclose(before, after, rel_tol=1e-9, abs_tol=1e-9)
    return bool(before == after)


class PlayedEvidence(Store):
    """Serves what a session's queries gave. What it does not know fails, and is never empty."""

    inline = True
    serves_decisions = True

    def __init__(self, plan: Plan, stored: Result, unserved: Sequence[str]) -> None:
        self._queries = {query.id: query for query in plan.queries}
        self._inputs = {field.name: field for field in plan.inputs}
        self._read: set[tuple[str, str]] = set()
        self._parameters = {each.parameter: stored.inputs[each.name] for each in plan.inputs}
        self._evidence = stored.evidence
        self._unserved = unserved
        self.notes: list[str] = []
        self.withheld: dict[str, str] = {}  # a query that fails for want of a column, and why

    def serve(
        self,
        plan: Plan,
        lacking: Sequence[Sequence[str]],
        inputs: PlayedInputs,
        erased: Sequence[Sequence[str]] = (),
    ) -> None:
        """Get ready for `plan`. A query fails if it needs a column that the record lacks."""
        evidence = self._evidence = dict(self._evidence)
        sources = [source for kind in plan.evidence_types for source in kind.sources]
        deciding = plan._replace(notices=()).expressions()
        if any(query.origin == "decisions" for query in plan.queries):
            self._read = columns_read(plan.expressions())
        for name, field in self._inputs.items():
            if (INPUT, name) in inputs.unknown:  # it is null now, which must not pass for the same
                self._parameters[field.parameter] = NOT_STORED
        for query, name in lacking:
            if query == INPUT:
                was = self._inputs[name]
                # Its value is not known, but it is the one that the rows were fetched for.
                if any(_source(x) == _source(was) for x in plan.inputs):
                    del self._parameters[was.parameter]
            elif self._queries[query].origin != "event":
                is_source = any(each.query == query and name in each[1:] for each in sources)
                if is_source or reads_any(deciding, [(query, name)]):
                    how = "was erased in a row" if [query, name] in erased else "is never stored"
                    self.withheld[query] = f"its column `{name}` {how}"
                evidence[query] = [row | {name: None} for row in evidence[query]]

    def can_serve(self, query: Query) -> bool:
        """Answer as the session's store did."""
        return query.id not in self._unserved

    def fetch(self, request: EvidenceRequest) -> list[Row]:
        """Return the recorded rows, or raise the recorded error."""
        query = request.query
        if lack := self._lack(query) or self._rebound(request):
            self.notes.append(f"`{query.id}` counts as failed: {lack}")
            raise RecordedError(lack)
        if query.sql != self._queries[query.id].sql:
            self.notes.append(
                f"`{query.id}` has other SQL under the same version; the recorded rows were used"
            )
        outcome = self._evidence[query.id]
        if isinstance(outcome, dict):
            raise RecordedError(outcome["error"])
        if query.origin != "decisions":
            return list(outcome)
        # Each input is a column, so a new version may have columns that no rule reads.
        nulls = dict.fromkeys(column.name for column in query.columns)
        return [nulls | row for row in outcome]

    def _rebound(self, request: EvidenceRequest) -> str | None:
        # A custom store may read any parameter.
        is_custom = request.query.origin == "custom"
        names = request.parameters if is_custom else [slot.name for slot in request.query.slots]
        if history := request.query.history:
            names = [*names, *(self._inputs[key.input].parameter for key in history.same)]
        for name in names:
            values = [each[name] for each in (self._parameters, request.parameters) if name in each]
            if len({str(to_exact_json(value)) for value in values}) > 1:
                return f"it was recorded for another value of `:{name}`"
        return None

    def _lack(self, query: Query) -> str | None:
        if query.id not in self._evidence:
            return "it was not recorded"
        if query.id in self.withheld:
            return self.withheld[query.id]
        recorded, rows = self._queries[query.id], self._evidence[query.id]
        if (was := describe_history(recorded)) != (now := describe_history(query)):
            return f"it was recorded as {was}, not as {now}"
        if recorded.version != query.version:
            return f"version {recorded.version} was recorded, not {query.version}"
        if isinstance(rows, list):
            names = rows[0] if rows else [column.name for column in recorded.columns]
            known = {name.lower() for name in names}
            for column in query.columns:
                is_needed = (
                    query.origin != "decisions" or (query.id, column.name.lower()) in self._read
                )
                if is_needed and column.name.lower() not in known:
                    return f"its column `{column.name}` was not recorded"
        return None


def _source(field: InputField) -> tuple[object, ...]:
    return field.parameter, field.path or (field.name,), field.type


class PlayedModel:
    """Gives a session's replies and errors, in order."""

    inline = True

    def __init__(self, exchanges: Sequence[Exchange], recorded: bool) -> None:
        self._exchanges = iter(exchanges)
        self.recorded = recorded
        self.notes: list[str] = []

    def complete(self, request: ModelRequest) -> ModelReply:
        """Return the next reply, whatever is asked."""
        exchange = next(self._exchanges, None)
        if exchange is None:
            self.notes.append("a call to the model counts as failed: no reply was recorded")
            raise RecordedError("no reply was recorded")
        if request[:2] != exchange.request[:2]:
            self.notes.append("a recorded reply was used, though it answered another prompt")
        if exchange.reply is None:
            raise RecordedError(exchange.error)
        return exchange.reply


class PlayedCase(Case):
    """A case whose time runs out where the session's did, however fast it goes."""

    def __init__(
        self, plan: Plan, fetcher: Fetcher, inputs: dict[str, Any], now: datetime, late: list[int]
    ) -> None:
        super().__init__(plan, fetcher, inputs, now, compared=compared_columns(plan.expressions()))
        self.deadline = math.inf
        self._late = frozenset(late)

    def is_late(self, margin: float = 0) -> bool:
        """Give the answer that this check got in the session."""
        self.checks += 1
        return self.checks in self._late


class Replayed(TypedDict):
    """One session. It is skipped if it is not of the playbook that is being tried."""

    session_id: str
    outcome: Literal["same", "different", "refused", "skipped", "limited", "erased"]
    error: NotRequired[str]
    label: NotRequired[str]
    route: NotRequired[str]
    differences: NotRequired[list[dict[str, Any]]]
    notes: NotRequired[list[str]]


def replay_sessions(
    store: AuditStore, session: str | None = None, instead: Bundle | None = None
) -> Iterator[Replayed]:
    """Replay one session or all, with the playbook that each had, or else with `instead`."""
    bundles = StoredBundles(store)
    records = store.records() if session is None else [record_of(store, session)]
    erasure_at = lru_cache(maxsize=64)(partial(notes.erasure_at, find=store.find))
    return (
        Replayed(session_id=str(each.session_id), outcome="erased")
        if notes.is_erased(each, erasure_at)
        else _replayed(each, bundles, instead, any_playbook=session is not None)
        for each in records
        if not is_note(each)
    )


def _replayed(
    record: AuditRecord, bundles: StoredBundles, instead: Bundle | None, any_playbook: bool
) -> Replayed:
    name = str(record.session_id)
    bundle = bundles.open(record.bundle_digest) if is_whole(record) else _EDITED
    if isinstance(bundle, str):
        return Replayed(session_id=name, outcome="refused", error=bundle)
    if instead is not None and not any_playbook and instead.plan.id != bundle.plan.id:
        return Replayed(session_id=name, outcome="skipped")
    try:
        again = replay(record, bundle, instead)
    except (AuditError, InputError) as error:
        return Replayed(session_id=name, outcome="refused", error=str(error))
    if again.is_limited:
        return Replayed(session_id=name, outcome="limited", notes=again.notes)
    return {
        "session_id": name,
        "outcome": "different" if again.differences else "same",
        "label": again.result.label,
        "route": again.result.route,
        "differences": [difference._asdict() for difference in again.differences],
        "notes": again.notes,
    }
