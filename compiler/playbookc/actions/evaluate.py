"""Measures a playbook, model included, against a golden set."""

from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from playbook_runtime import Bundle, EvidenceError, Store
from playbook_runtime.errors import PlaybookError
from playbook_runtime.run.fetching import Fetcher
from playbookc.actions.listener import SILENT, Listener
from playbookc.inputs.batches import batched
from playbookc.inputs.concurrency import ordered_map
from playbookc.inputs.recorded import unknown
from playbookc.measure.evaluation.firewall import Firewall
from playbookc.measure.evaluation.freezing import earlier_decisions, freeze
from playbookc.measure.evaluation.grading import set_warnings
from playbookc.measure.evaluation.loading import BadRowsError, GoldenCase, load_golden
from playbookc.measure.evaluation.metrics import check_gates, summarise
from playbookc.measure.evaluation.recording import Recording
from playbookc.measure.evaluation.running import Evaluator
from playbookc.project.services import Services, needs_evidence, own_histories
from playbookc.reports.evaluation import EvaluationReport
from playbookc.reports.figures import counted


def evaluate(
    services: Services,
    bundle: Bundle,
    golden: Path,
    *,
    slices: tuple[str, ...] = (),
    limit: int | None = None,
    record: Path | None = None,
    firewall: bool = True,
    gates: Mapping[str, float | None] = {},
    jobs: int = 1,
    now: datetime | None = None,
    listener: Listener = SILENT,
) -> EvaluationReport:
    """Grade each case. The database and the model are opened only if some case needs them."""
    plan, name = bundle.plan, services.model_name
    every = load_golden(golden, plan)
    cases = _select(every, slices, golden)[:limit]
    store = model = recording = None
    if bare := next((case for case in cases if case.evidence is None), None):
        if needs_evidence(bundle) and not services.has_evidence:
            raise PlaybookError(f"{golden}, line {bare.line}: the row has no `evidence`; give --db")
        bundle = services.for_database(bundle)
        store = services.evidence_for(bundle)
        if own_histories(plan):
            # A case's past is the whole set, whichever cases are graded.
            every = _with_decisions(services, bundle, store, golden, every, now, listener)
            cases = _select(every, slices, golden)[:limit]
    if any(case.replies is None for case in cases):
        model = services.model()
    if services.flags.model and (scripted := sum(case.replies is not None for case in cases)):
        listener.warn(f"--model is not asked about {counted(scripted, 'case')} with `replies`")
    warnings = list(set_warnings(cases, plan, now is not None))
    if record is not None:
        if name is None and not record.exists():
            raise PlaybookError(f"{record}: no such file to replay; give --model to record it")
        recording = services.enter_context(closing(Recording(record, name)))
        if len(recording.models) > 1:
            warnings.append(f"{record} mixes the replies of several models; give --model")
    wall = Firewall(plan) if firewall and plan.knowledge.notes else None
    ready, limits = iter(cases), (services.settings.query_timeout, services.settings.max_rows)
    if store is not None and (batches := batched(store, bundle.plan, *limits)):
        store, ready = batches, batches.ahead(cases, partial(_subject, now))
    grade = Evaluator(partial(services.runner, bundle), store, model, now, wall, recording)
    grades = listener.track(ordered_map(grade, ready, jobs), "Grading", lambda: len(cases))
    report = summarise(grades, plan)
    report["model"] = name if model else ", ".join(recording.models if recording else ()) or None
    report["warnings"] += warnings
    report["left_out"] = len(every) - len(cases)
    report["gates"] = check_gates(report, gates)
    return report


def _with_decisions(
    services: Services,
    bundle: Bundle,
    store: Store,
    golden: Path,
    cases: list[GoldenCase],
    now: datetime | None,
    listener: Listener,
) -> list[GoldenCase]:
    """Give each case that has no evidence what `golden` would freeze for it."""
    plan, settings, own = bundle.plan, services.settings, own_histories(bundle.plan)
    store.preload(plan.queries)
    fetcher = Fetcher(plan.queries, store, settings.query_timeout, settings.max_rows)
    rows: list[dict[str, Any]] = []
    now = now or datetime.now(UTC)
    for case in cases:
        row = {
            "input": case.inputs,
            "now": (case.now or now).isoformat(),
            "evidence": case.evidence,
        }
        try:
            rows.append(freeze(row, plan, fetcher, own) if case.evidence is None else row)
        except EvidenceError as error:
            raise BadRowsError(golden, [(case.line, str(error))], "nothing was run") from None
    decisions = earlier_decisions(bundle, rows, settings.max_rows, listener.warn)
    return [
        case._replace(now=case.now or now, evidence=row["evidence"] | earlier)
        if case.evidence is None
        else case
        for case, row, earlier in zip(cases, rows, decisions, strict=True)
    ]


def _subject(now: datetime | None, case: GoldenCase) -> tuple[Mapping[str, Any], datetime] | None:
    clock = case.now or now
    return (case.inputs, clock) if clock and case.evidence is None else None


def _select(cases: list[GoldenCase], slices: tuple[str, ...], path: Path) -> list[GoldenCase]:
    known = dict.fromkeys(case.slice for case in cases)
    for name in slices:
        if name not in known:
            raise PlaybookError(unknown(f"{path} has no slice", name, known))
    return [case for case in cases if case.slice in slices] if slices else cases
