"""Decides one case, or a file of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime import Bundle, InputError, Result, ScriptedModel, Store, open_audit
from playbook_runtime.errors import PlaybookError
from playbook_runtime.sql.names import usable_name
from playbookc.actions.listener import SILENT, Listener
from playbookc.inputs.batches import batched
from playbookc.inputs.concurrency import ordered_map
from playbookc.inputs.recorded import load_evidence_file
from playbookc.project.services import Services, needs_evidence, own_histories, require_audit
from playbookc.reports.figures import counted


class Refusal(NamedTuple):
    """A row of a file that could not be run."""

    error: str
    line: int


@dataclass
class RunTally:
    """How the cases of a file have gone so far."""

    routes: Counter[str] = field(default_factory=Counter)  # `refused` is one
    unexpected: int = 0  # labels that differ from `expected_label`


class Run:
    """A playbook with its evidence, model and audit store. `replies` stand in for a model."""

    def __init__(
        self,
        services: Services,
        bundle: Bundle,
        *,
        evidence_file: Path | None = None,
        replies: Sequence[str] | None = None,
        always_ask: bool = False,
        store_results: bool = True,
        listener: Listener = SILENT,
    ) -> None:
        model = services.model() if replies is None else None
        evidence: Store
        if evidence_file is not None:
            evidence = load_evidence_file(evidence_file, bundle.plan)
        else:
            if needs_evidence(bundle) and not services.has_evidence:
                services.location(" or --evidence")
            bundle = services.for_database(bundle)
            evidence = services.evidence_for(bundle, on_down=listener.warn)
        require_audit(bundle.plan, services.audit_location is not None, evidence.recorded_ids())
        if always_ask and replies is None and model is None:
            raise PlaybookError("--always-ask needs --model or --reply")
        # With a model, a batch would save little, and its rows would be old when they were used.
        limits = services.settings.query_timeout, services.settings.max_rows
        self._batches = batched(evidence, bundle.plan, *limits) if model is None else None
        evidence = self._batches or evidence
        reads_audit = not set(own_histories(bundle.plan)) <= set(evidence.recorded_ids())
        if reads_audit and not store_results and services.audit_location is not None:
            from playbookc.operate.trail.onlooker import WithDecisions

            store = services.enter_context(open_audit(services.audit_location))
            store.prepare_for_decisions()
            evidence = WithDecisions(evidence, store, bundle.plan)
        audit = services.audit() if store_results else None
        self.plan, self._files = bundle.plan, services.settings.files
        self._clock, self._zone = services.clock, services.local_zone(bundle)
        self.columns: list[str] = []  # of the file that `decide_file` has begun
        self.is_stored = audit is not None
        self._replies = replies
        self._make = partial(services.runner, bundle, evidence, audit=audit, always_ask=always_ask)
        self._runner = self._make(model)

    def decide(
        self, inputs: dict[str, Any], now: datetime | None, session_id: str | None = None
    ) -> Result:
        """Decide one case, or raise InputError."""
        # Each case hears the recorded replies from the first.
        runner = self._runner if self._replies is None else self._make(ScriptedModel(self._replies))
        return runner.run(inputs, now, session_id)

    def decide_file(
        self,
        path: Path,
        now: datetime | None,
        jobs: int,
        tally: RunTally,
        listener: Listener = SILENT,
        keeps_columns: bool = False,
    ) -> Iterator[tuple[Sequence[Any], Result | Refusal]]:
        """Yield each case's own cells and its result, in order, counting it in `tally`.

        A caller that `keeps_columns` passes them all on, so none is said to be ignored.
        """
        from playbookc.inputs.cases import CaseRow, count_cases, read_cases

        def attempt(case: CaseRow) -> tuple[CaseRow, Result | str]:
            try:
                return case, case.problem or self.decide(case.inputs, case.now or now)
            except InputError as error:
                return case, str(error)

        def with_clock(case: CaseRow) -> CaseRow:
            # One that reads earlier decisions takes the real time only once its turn has come.
            real = None if in_turn else datetime.now(UTC)
            return replace(case, now=case.now or now or real)

        def keep_columns(names: list[str]) -> None:
            self.columns = names

        def minding_clocks(cases: Iterator[CaseRow], history: str) -> Iterator[CaseRow]:
            is_told = False
            for case in cases:
                if not (is_told or case.problem or case.now):
                    is_told = True
                    listener.warn(
                        "every case with no clock is decided at the present moment, so "
                        f"`{history}` is the past of that moment. That suits new events; for "
                        "older ones, name the column of their time with --clock"
                    )
                yield case

        def name_unread(columns: list[str]) -> None:
            # A misspelt optional input would else take its default in silence.
            given = {usable_name(name) for name in self.columns}
            unread = (x for x in self.plan.inputs if usable_name(x.name) not in given)
            if absent := [x.name for x in unread if not (x.path and x.path[0] in self.columns)]:
                listener.warn(
                    f"{path}: there is no column for {', '.join(absent)}, so defaults apply; "
                    f"these columns are only carried through: {', '.join(columns)}"
                )

        in_turn = bool(own_histories(self.plan))  # each case must see those above it
        ignored = name_unread if keeps_columns else partial(listener.ignored_columns, path)
        cases = read_cases(
            path, self.plan.inputs, of_events=self.plan.reads_events(), on_ignored=ignored,
            files=self._files, clock=self._clock, warn=listener.warn, on_header=keep_columns,
            zone=self._zone,
        )  # fmt: skip
        if now is None and (history := next((x for x in self.plan.queries if x.history), None)):
            cases = minding_clocks(cases, history.id)
        if self._batches and path.is_file():  # a pipe's next case may be long in coming
            cases = self._batches.ahead(
                map(with_clock, cases),
                lambda case: None if case.problem or not case.now else (case.inputs, case.now),
            )
        outcomes = ordered_map(attempt, cases, 1 if in_turn else jobs)
        model_errors: Counter[str] = Counter()
        assumed = 0
        padded, count = set(), partial(count_cases, path, self._files)
        for case, outcome in listener.track(outcomes, "Deciding", count):
            if isinstance(outcome, str):
                tally.routes["refused"] += 1
                yield case.cells, Refusal(outcome, case.line)
                continue
            tally.routes[outcome.route] += 1
            tally.unexpected += case.expected_label not in (None, outcome.label)
            assumed += bool(outcome.assumed_rules)
            yield case.cells, outcome
            if "model_error" in outcome.review_reasons and not outcome.replies_recorded:
                model_errors[outcome.model_problems[-1]] += 1
            for name, value in case.inputs.items():
                if isinstance(value, str) and value != value.strip() and name not in padded:
                    padded.add(name)
                    where = f"{path}, line {case.line}"
                    listener.warn(f"{where}: `{name}` keeps the space at its start or end")
        if self._batches:
            for advice in self._batches.advice():
                listener.warn(advice)
        if assumed:
            listener.warn(
                f"`on_failure` settled a rule or a tag in {counted(assumed, 'case')}, "
                "as a query failed"
            )
        for problem, _ in model_errors.most_common(1):
            failed = counted(model_errors.total(), "case")
            listener.warn(f"the model failed on {failed}; most often: {problem}")
