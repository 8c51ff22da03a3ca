"""Builds a golden set from labelled cases, freezing their evidence."""

from datetime import datetime
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

from playbook_runtime import Bundle, EvidenceError
from playbook_runtime.files import write_atomically
from playbook_runtime.run.fetching import Fetcher
from playbookc.actions.listener import SILENT, Listener
from playbookc.inputs.batches import batched
from playbookc.inputs.concurrency import ordered_map
from playbookc.inputs.reading import read_text
from playbookc.measure.evaluation.freezing import as_line, earlier_decisions, freeze, labelled_rows
from playbookc.measure.evaluation.loading import BadRowsError
from playbookc.project.services import Services, own_histories
from playbookc.reports.figures import counted

Status = Literal["written", "current", "missing", "drifted"]


class GoldenReport(NamedTuple):
    """`detail` follows the set's name in a sentence."""

    cases: int
    status: Status
    detail: str


def build_golden(
    services: Services,
    bundle: Bundle,
    cases: Path,
    out: Path,
    *,
    check: bool = False,
    provenance: str | None = None,
    jobs: int = 1,
    now: datetime | None = None,
    listener: Listener = SILENT,
) -> GoldenReport:
    """Write the set whole or not at all. With `check`, only compare it with what is there."""
    bundle = services.for_database(bundle)
    plan, settings = bundle.plan, services.settings
    own = own_histories(plan)
    ignored = partial(listener.ignored_columns, cases)
    provenance = provenance or f"labels from {cases.name}"
    rows = labelled_rows(
        cases, plan, now, provenance, ignored, settings.files, services.clock, listener.warn
    )
    evidence = services.evidence_for(bundle)
    evidence.preload(plan.queries)
    limits = settings.query_timeout, settings.max_rows
    batches = batched(evidence, plan, *limits, plan.queries)
    fetcher, ready = Fetcher(plan.queries, batches or evidence, *limits), iter(rows)
    if batches:
        ready = batches.ahead(rows, lambda x: (x[1]["input"], datetime.fromisoformat(x[1]["now"])))

    def attempt(numbered: tuple[int, dict[str, Any]]) -> dict[str, Any] | tuple[int, str]:
        try:
            return freeze(numbered[1], plan, fetcher, own)
        except EvidenceError as error:
            return numbered[0], str(error)

    done = list(listener.track(ordered_map(attempt, ready, jobs), "Freezing", lambda: len(rows)))
    if batches:
        for advice in batches.advice():
            listener.warn(advice)
    if failures := [each for each in done if isinstance(each, tuple)]:
        raise BadRowsError(cases, failures, "nothing was written")
    frozen = [each for each in done if isinstance(each, dict)]
    if own:
        decisions = earlier_decisions(bundle, frozen, settings.max_rows, listener.warn)
        for row, earlier in zip(frozen, decisions, strict=True):
            row["evidence"] |= earlier
    return save_golden(list(map(as_line, frozen)), out, check)


def save_golden(rows: list[str], out: Path, check: bool) -> GoldenReport:
    """Write these lines, or with `check` only compare them with what is there."""
    # A lone surrogate becomes its JSON escape.
    data = "".join(rows).encode(errors="backslashreplace")
    if check:
        return GoldenReport(len(rows), *_compare(out, data.decode()))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)
    return GoldenReport(len(rows), "written", f"was written, with {counted(len(rows), 'case')}")


def _compare(path: Path, wanted: str) -> tuple[Status, str]:
    advice = "run the command without --check"
    if not path.exists():
        return "missing", f"is missing; {advice}"
    found = read_text(path).replace("\r\n", "\n")  # Git may have changed the line ends
    pairs = zip_longest(found.rstrip("\n").split("\n"), wanted.rstrip("\n").split("\n"))
    for line, (old, new) in enumerate(pairs, 1):
        if old != new:
            return "drifted", f"is out of date from line {line}; {advice}"
    return "current", "is up to date"
