"""Measures a playbook, model included, against a golden set."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError
from playbookc.actions.listener import SILENT, Listener
from playbookc.inputs.batches import batched
from playbookc.inputs.concurrency import ordered_map
from playbookc.inputs.recorded import unknown
from playbookc.measure.evaluation.firewall import Firewall
from playbookc.measure.evaluation.grading import set_warnings
from playbookc.measure.evaluation.loading import GoldenCase, load_golden
from playbookc.measure.evaluation.metrics import check_gates, summarise
from playbookc.measure.evaluation.recording import Recording
from playbookc.measure.evaluation.running import Evaluator
from playbookc.project.services import Services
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
        if not services.has_evidence:
            raise PlaybookError(f"{golden}, line {bare.line}: the row has no `evidence`; give --db")
        bundle, store = services.for_database(bundle), services.evidence()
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
    notes = plan.knowledge.notes
    wall = Firewall(notes) if firewall and notes else None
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


def _subject(now: datetime | None, case: GoldenCase) -> tuple[Mapping[str, Any], datetime] | None:
    clock = case.now or now
    return (case.inputs, clock) if clock and case.evidence is None else None


def _select(cases: list[GoldenCase], slices: tuple[str, ...], path: Path) -> list[GoldenCase]:
    known = dict.fromkeys(case.slice for case in cases)
    for name in slices:
        if name not in known:
            raise PlaybookError(unknown(f"{path} has no slice", name, known))
    return [case for case in cases if case.slice in slices] if slices else cases
