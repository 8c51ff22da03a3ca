"""The Runner: the steps of a run, in order."""

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import InputError
from playbook_runtime.evidence import DEFAULT_MAX_ROWS, DEFAULT_TIMEOUT, EvidenceStore
from playbook_runtime.run.case import Case
from playbook_runtime.run.confidence import (
    NO_OPINION,
    RULE_DECIDED,
    measure_confidence,
    unmet_evidence_types,
)
from playbook_runtime.run.deep_dives import run_deep_dives
from playbook_runtime.run.explanation import explain
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.result import Result
from playbook_runtime.run.rules import RuleBook
from playbook_runtime.values import convert


class Runner:
    """Decides cases with one playbook. Threads may share it."""

    def __init__(
        self,
        bundle: Bundle,
        evidence: EvidenceStore,
        model: None = None,
        audit: None = None,
        always_ask: bool = False,
        *,
        query_timeout: float = DEFAULT_TIMEOUT,
        max_rows: int = DEFAULT_MAX_ROWS,
    ) -> None:
        self.bundle = bundle
        plan = bundle.plan
        self._fetcher = Fetcher(plan.queries, evidence, query_timeout, max_rows)
        self._rules = RuleBook(plan.rules)
        self._baseline = [query.id for query in plan.queries if query.baseline]
        self._needs_review = {label.id for label in plan.labels if label.review}

    def run(
        self, inputs: Mapping[str, Any], now: datetime | None = None, session_id: str | None = None
    ) -> Result:
        """Decide one case. A bad input raises InputError; any other fault routes it to review."""
        plan = self.bundle.plan
        case = Case(plan, self._fetcher, validate_inputs(plan.inputs, inputs), _clock(now))
        case.run_queries(self._baseline)
        run_deep_dives(case)
        rule, undecided, waiting = self._rules.apply(case)

        label = plan.default_label if rule is None else rule.label
        unmet = unmet_evidence_types(case)
        reasons = ["undecided_rule"] if undecided else []
        if label in self._needs_review:
            reasons.append("label_needs_review")
        if rule is None:
            reasons.append("no_model")
            if case.errors or unmet:
                reasons.append("missing_evidence")
        return Result(
            playbook_id=plan.id,
            playbook_version=plan.version,
            bundle_digest=self.bundle.digest,
            session_id=os.urandom(16).hex() if session_id is None else session_id,
            ran_at=case.now,
            duration_ms=round((time.monotonic() - case.started) * 1000, 3),
            inputs=case.inputs,
            label=label,
            decided_by="default" if rule is None else "rule",
            route="review" if reasons else "auto",
            review_reasons=reasons,
            hard_rule_triggered=None if rule is None else rule.id,
            undecided_rules=undecided,
            waiting_rules=waiting,
            confidence=measure_confidence(case, NO_OPINION if rule is None else RULE_DECIDED),
            queries_executed=case.executed,
            evidence={
                query: case.rows[query] if query in case.rows else {"error": case.errors[query]}
                for query in case.executed
            },
            unmet_evidence_types=unmet,
            explanation=None if rule is None else explain(rule, case.interpreter()),
        )

    async def arun(
        self, inputs: Mapping[str, Any], now: datetime | None = None, session_id: str | None = None
    ) -> Result:
        """Like `run`, on a thread, so that the event loop goes on."""
        import asyncio

        return await asyncio.to_thread(self.run, inputs, now, session_id)


def _clock(now: datetime | None) -> datetime:
    try:
        return convert(now, "datetime") or datetime.now(UTC)
    except ValueError as error:
        raise InputError("now", str(error)) from None
