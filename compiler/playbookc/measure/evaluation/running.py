"""Runs golden cases through the real runner."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from playbook_runtime import Model, Runner, ScriptedModel, Store
from playbook_runtime.plan import Note
from playbookc.measure.evaluation.firewall import Firewall
from playbookc.measure.evaluation.freezing import FrozenEvidence
from playbookc.measure.evaluation.grading import Grade, grade
from playbookc.measure.evaluation.loading import GoldenCase
from playbookc.measure.evaluation.recording import Recording, ResumingModel


@dataclass(frozen=True)
class Evaluator:
    """What stands in for whatever a row leaves out. Threads may share it."""

    make_runner: Callable[..., Runner]  # from an evidence store, a model and options
    database: Store | None
    model: Model | None
    now: datetime | None
    firewall: Firewall | None
    recording: Recording | None

    def __call__(self, case: GoldenCase) -> Grade:
        """Decide and grade one case."""
        store = self.database if case.evidence is None else FrozenEvidence(case.evidence)
        model, now, resuming = self.model, case.now or self.now, None
        if case.replies is not None:
            model = ScriptedModel(case.replies)
        elif self.recording is not None:
            saved = self.recording.saved.get(case.id)
            if saved or model:
                model = resuming = ResumingModel(saved, model)
            # The prompt holds the time, so with the real one no reply could ever be reused.
            now = now or (saved.now if saved else None)
        hidden: set[Note] = set()

        def withhold(texts: Iterable[str]) -> set[Note]:
            if self.firewall is not None:
                hidden.update(self.firewall.leaks(case, texts))
            return hidden

        result = self.make_runner(store, model, _withhold=withhold).run(case.inputs, now)
        if resuming is None or self.recording is None:
            return grade(case, result, len(hidden))
        self.recording.keep(case.id, result, resuming.reused)
        return grade(case, result, len(hidden), resuming.reused)
