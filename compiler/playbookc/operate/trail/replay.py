"""Decides a stored session again, with no database, model or clock."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from playbook_runtime.audit.body import read_body, restore_result
from playbook_runtime.audit.masking import mask_result
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.decider import Decider
from playbook_runtime.errors import AuditError, shorten
from playbook_runtime.protocols import DEFAULT_EVIDENCE_BUDGET, DEFAULT_TIMEOUT
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.result import Result
from playbookc.operate.trail.playback import PlayedCase, PlayedEvidence, PlayedModel

# Another playbook differs in digest, explanation and much else, so only its decision is compared.
_DECISION = ("label", "route", "decided_by", "hard_rule_triggered", "review_reasons", "actions")
_ROUTING = ("route", "review_reasons", "actions")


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
    is_limited: bool = False  # the decision rests on what was never stored, so is not compared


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
    notes = []
    if instead is None or instead.digest == bundle.digest:
        fields = [name for name in body["result"] if name != "duration_ms"]
    else:
        if late:
            notes.append("the session ran out of time, but this replay has no deadline")
        evidence.note_dropped_inputs(instead.plan)
        bundle, fields, late = instead, [n for n in _DECISION if n in body["result"]], []
    if lacking:
        evidence.withhold(lacking, bundle.plan)
        fields = [name for name in _DECISION if name in body["result"]]
        names = ", ".join(f"`{query}.{column}`" for query, column in lacking)
        also = ", nor was any prompt or reply" if stored.exchanges else ""
        notes.append(f"{names} was never stored{also}, so only the decision is compared")
    model = PlayedModel(() if lacking else stored.exchanges, setup.get("recorded", False))
    decider = Decider(
        bundle,
        model if setup else None,
        setup.get("always_ask", False),
        evidence_budget=setup.get("evidence_budget", DEFAULT_EVIDENCE_BUDGET),
    )
    plan = bundle.plan
    fetcher = Fetcher(plan.queries, evidence, DEFAULT_TIMEOUT, max_rows=sys.maxsize - 1)
    case = PlayedCase(
        plan, fetcher, validate_inputs(plan.inputs, stored.inputs), stored.ran_at, late
    )
    result = decider.decide(case, stored.session_id)
    before, after = body["result"], result.to_dict()
    if not lacking:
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
    notes = list(dict.fromkeys(notes + evidence.notes + model.notes))
    if differences and lacking and (evidence.withheld or result.model_calls):
        return Replay(result, [], notes, is_limited=True)
    return Replay(result, differences, notes)


def _near(before: Any, after: Any) -> bool:
    """Say whether two explanations differ in nothing but the rounding of their values."""
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() == after.keys() and all(_near(before[k], after[k]) for k in before)
    if isinstance(before, float) and isinstance(after, int | float):
        return math.isclose(before, after, rel_tol=1e-9, abs_tol=1e-9)
    return bool(before == after)
