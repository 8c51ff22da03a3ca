"""The process in which candidates run. It reads pickled cases, and writes what it made of each.

It has its own connections, no model, and the lowest priority. It only reads the audit store.
"""

import os
import pickle
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

from playbook_compiler.catalog.facts import facts_of as facts_of_sql
from playbook_runtime import Bundle, InputError, PlaybookError, Result, Runner, Store, open_audit
from playbook_runtime.adapters.queues import Job, job_inputs
from playbook_runtime.audit.facts import facts_of
from playbook_runtime.errors import describe_exception
from playbook_runtime.plan import Plan
from playbook_runtime.run.events import inputs_from_event
from playbookc.inputs.events import stray_fields
from playbookc.operate.trail.onlooker import WithDecisions
from playbookc.operate.trail.shadow_counts import Side
from playbookc.project.services import Services, own_histories


class Given(NamedTuple):
    """A case as the caller gave it, so that a candidate applies its own paths and defaults."""

    data: Any  # inputs by name, a job's item, or an event
    job: Job | None = None
    is_event: bool = False

    def inputs_for(self, plan: Plan) -> Mapping[str, Any]:
        """Return a playbook's inputs by name, or raise InputError."""
        if self.is_event:
            return inputs_from_event(plan.inputs, self.data)
        return self.data if self.job is None else job_inputs(plan.inputs, self.job, self.data)


class ShadowRequest(NamedTuple):
    """A case that the live playbook has decided, with the clock and the session that it had."""

    playbook: str
    given: Given
    now: datetime
    session: str


class ShadowResult(NamedTuple):
    """What one version made of a case, with nothing of the case in it."""

    side: Side
    failed: tuple[str, ...]
    waits_for_model: bool  # a rule reads a query that only a model can ask for


def shadow_result(result: Result) -> ShadowResult:
    """Return the part of a result that is compared."""
    actions, tags = tuple(result.actions), tuple(result.tags)
    side = Side(result.label, result.route, result.hard_rule_triggered, actions, tags)
    failed = facts_of("", vars(result)).failed
    leaves_to_model = "no_model" in result.review_reasons
    return ShadowResult(
        Side(None, None, None) if leaves_to_model else side, failed, bool(result.waiting_rules)
    )


def main() -> None:
    """Answer until the service closes the pipe."""
    # A terminal sends these to the whole group, and the service decides when this process ends.
    for name in ("SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(19)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve(sys.stdin.buffer, replies)


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    def reply(value: object) -> None:
        pickle.dump(value, replies)
        replies.flush()

    near, flags, settings, saved, timeout = pickle.load(requests)
    with Services(near, flags, settings) as services:
        try:
            bundles = [Bundle.from_bytes(each).with_facts(facts_of_sql) for each in saved]
            evidence = services.evidence_for(*bundles, on_down=lambda _: None)
            pasts = _with_decisions(services, evidence, bundles)
            runners = {
                each.plan.id: services.runner(each, pasts.get(each.plan.id, evidence), None)
                for each in bundles
            }
        except (PlaybookError, OSError) as error:
            return reply(describe_exception(error))
        reply(None)
        while True:
            request = pickle.load(requests)
            if request.playbook in pasts:
                pasts[request.playbook].session = request.session
            reply(_run(runners[request.playbook], request, timeout))


def _with_decisions(
    services: Services, evidence: Store, bundles: list[Bundle]
) -> dict[str, WithDecisions]:
    plans = [bundle.plan for bundle in bundles if own_histories(bundle.plan)]
    if not plans or services.audit_location is None:
        return {}
    audit = services.enter_context(open_audit(services.audit_location, create=False))
    return {plan.id: WithDecisions(evidence, audit, plan) for plan in plans}


def _run(runner: Runner, request: ShadowRequest, timeout: float) -> ShadowResult | str:
    try:
        plan, given = runner.bundle.plan, request.given
        inputs = given.inputs_for(plan)
        if given.job is None and not given.is_event:  # live, each of these is a 422
            if stray := inputs.keys() - {field.name for field in plan.inputs}:
                return f"it has no input `{min(stray)}`, which callers send"
            for error in stray_fields(plan.inputs, inputs):
                raise error
        result = runner.run(inputs, request.now, timeout=timeout)
    except InputError as error:
        return f"it refused the input `{error.field}`"
    except Exception as error:
        return f"it raised {type(error).__name__}"
    return shadow_result(result)
