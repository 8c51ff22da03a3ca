"""The Runner: checks a case's inputs, has it decided, and stores the result."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from playbook_runtime.bundle import Bundle
from playbook_runtime.decider import Decider
from playbook_runtime.errors import AuditError, InputError
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import (
    DEFAULT_EVIDENCE_BUDGET,
    DEFAULT_MAX_ROWS,
    DEFAULT_MODEL_TIMEOUT,
    DEFAULT_TIMEOUT,
    EvidenceStore,
    Model,
)
from playbook_runtime.run.case import Case
from playbook_runtime.run.fetching import Fetcher, as_store
from playbook_runtime.run.inputs import validate_inputs, validate_session_id
from playbook_runtime.run.result import Result
from playbook_runtime.run.stores import NoEvidence, Store
from playbook_runtime.tracing import traced
from playbook_runtime.values import convert

if TYPE_CHECKING:
    from playbook_runtime.advice.knowledge import Withhold
    from playbook_runtime.audit import AuditStore
    from playbook_runtime.audit.decisions import Decisions
    from playbook_runtime.audit.trail import Trail

_MOST_MODEL_CALLS = 20  # more than a usual investigation makes


class Runner:
    """Decides cases with one playbook. Threads may share it."""

    def __init__(
        self,
        bundle: Bundle,
        evidence: EvidenceStore | None = None,
        model: Model | None = None,
        audit: "AuditStore | None" = None,
        always_ask: bool = False,
        *,
        query_timeout: float = DEFAULT_TIMEOUT,
        max_rows: int = DEFAULT_MAX_ROWS,
        model_timeout: float = DEFAULT_MODEL_TIMEOUT,
        evidence_budget: int = DEFAULT_EVIDENCE_BUDGET,
        second_look: float = 0,
        _withhold: "Withhold | None" = None,  # not public: for the leak firewall of `eval`
    ) -> None:
        if not isinstance(bundle, Bundle):
            raise TypeError("`bundle` should come from `Bundle.load` or `compile_playbook`")
        store = _no_evidence(bundle.plan) if evidence is None else as_store(evidence)
        if model is not None and not hasattr(model, "complete"):
            raise TypeError("`model` should be a model, like `open_model(spec)`")
        if not (query_timeout > 0 and max_rows > 0 and model_timeout > 0):
            raise ValueError("`query_timeout`, `max_rows` and `model_timeout` should be above 0")
        if not 0 <= second_look <= 1:
            raise ValueError("`second_look` should be a share, from 0 to 1")
        store.admit(bundle.plan.queries)
        self.bundle = bundle
        self._fetcher = Fetcher(bundle.plan.queries, store, query_timeout, max_rows)
        self._decider = Decider(
            bundle, model, always_ask, model_timeout, evidence_budget, _withhold
        )
        self._run = traced("playbook.run", self._decide, lambda result, *_: result.headline())
        self._trail = None
        if audit is not None:
            if _withhold is not None:
                raise ValueError(
                    "a run that withholds notes cannot be replayed from an audit store"
                )
            from playbook_runtime.audit.trail import Trail, describe_model

            setup = describe_model(model, always_ask, evidence_budget)
            self._trail = Trail(audit, bundle, setup, second_look)
        self._decisions = _decisions(bundle.plan, store, audit, query_timeout, max_rows)
        # No holder of a turn is silent for longer, unless it has frozen.
        self._longest_turn = query_timeout * len(bundle.plan.queries)
        if model is not None:
            self._longest_turn += model_timeout * _MOST_MODEL_CALLS

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        now: datetime | None = None,
        session_id: str | None = None,
        *,
        event: object = None,
        timeout: float | None = None,
    ) -> Result:
        """Decide one case. A bad input raises InputError; any other fault routes it to review.

        Give its `inputs` by name, or the `event` that holds them, as parsed JSON.
        `timeout`, in seconds, tightens `max_duration_ms`. With an audit store the result is stored
        first, or AuditError is raised, and a repeated `session_id` gives the stored result.
        """
        if event is None:
            typed = validate_inputs(self.bundle.plan.inputs, {} if inputs is None else inputs)
        elif inputs is None:
            from playbook_runtime.run.events import inputs_from_event

            typed = inputs_from_event(self.bundle.plan.inputs, event)
        else:
            raise TypeError("give `inputs` or `event`, but not both")
        return self._run(typed, now, session_id, timeout)

    def _decide(
        self,
        typed: dict[str, Any],
        now: datetime | None,
        session_id: str | None,
        timeout: float | None,
    ) -> Result:
        plan, trail = self.bundle.plan, self._trail
        if timeout is not None and math.isnan(timeout):
            raise InputError("timeout", "should be a number of seconds")
        case = Case(plan, self._fetcher, typed, _clock(now), timeout, self._decider.compared)
        if session_id is None:
            session_id = os.urandom(16).hex()
        else:
            validate_session_id(session_id)
            if trail is not None and (earlier := trail.recall(session_id, case)):
                return earlier
        if trail is not None and self._decisions is not None:
            return self._decide_in_turn(self._decisions, trail, case, now, session_id, timeout)
        result = self._decider.decide(case, session_id)
        return result if trail is None else trail.keep(result, case)

    def _decide_in_turn(
        self,
        decisions: "Decisions",
        trail: "Trail",
        waiting: Case,
        now: datetime | None,
        session_id: str,
        timeout: float | None,
    ) -> Result:
        """Decide and store a case while others with the same key wait."""
        from playbook_runtime.audit.decisions import ErasedMeanwhileError

        plan, inputs, given = waiting.plan, waiting.inputs, None if now is None else waiting.now
        compared = self._decider.compared
        while True:
            with (
                suppress(ErasedMeanwhileError),
                decisions.turn(inputs, waiting.seconds_left(), self._longest_turn) as turn,
            ):
                past = decisions.past(turn, inputs, given)
                # Its time starts anew, or a flood of cases would fail every other query too.
                case = Case(plan, self._fetcher, inputs, past.now, timeout, compared, past.rows)
                result = self._decider.decide(case, session_id)
                return trail.keep(result, case, turn, past)

    async def arun(
        self,
        inputs: Mapping[str, Any] | None = None,
        now: datetime | None = None,
        session_id: str | None = None,
        *,
        event: object = None,
        timeout: float | None = None,
    ) -> Result:
        """Like `run`, on a thread of its own, with the caller's context variables."""
        import asyncio

        from playbook_runtime import workers

        running = workers.start(
            lambda: self.run(inputs, now, session_id, event=event, timeout=timeout)
        )
        return await asyncio.wrap_future(running)


def _no_evidence(plan: Plan) -> Store:
    for query in plan.queries:
        if query.needs_evidence:
            raise TypeError(
                f"`{query.id}` needs `evidence`, which should be a store, like "
                "`open_evidence(location)`"
            )
    return NoEvidence()


def _decisions(
    plan: Plan, store: Store, audit: "AuditStore | None", timeout: float, max_rows: int
) -> "Decisions | None":
    names = [query.id for query in plan.queries if query.origin == "decisions"]
    are_given = audit is None or all(name in store.recorded_ids() for name in names)
    if not names or (store.serves_decisions and are_given):
        return None
    from playbook_runtime.audit.decisions import Decisions, DecisionStore

    if not isinstance(audit, DecisionStore):
        lack = "there is no audit store" if audit is None else "this audit store cannot find them"
        raise AuditError(
            f"the history `{names[0]}` of `{plan.id}` reads earlier decisions, but {lack}; "
            "give `--audit`, or `audit=open_audit(location)`"
        )
    audit.prepare_for_decisions()
    return Decisions(plan, audit, timeout, max_rows)


def _clock(now: datetime | None) -> datetime:
    try:
        moment: datetime | None = datetime.now(UTC) if now is None else convert(now, "datetime")
    except ValueError as error:
        raise InputError("now", str(error)) from None
    if moment is None:  # as from a data frame's row that has no time
        raise InputError("now", f"should be a date and time, but is `{now}`")
    return moment
