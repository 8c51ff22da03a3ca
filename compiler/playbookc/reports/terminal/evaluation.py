"""An evaluation's summary, for a terminal."""

from collections.abc import Iterable, Iterator

from playbook_runtime.errors import visible
from playbookc.reports.evaluation import EvaluationReport
from playbookc.reports.figures import counted
from playbookc.reports.tables import evaluation as tables
from playbookc.reports.tables.evaluation import about_defaults, about_left_out
from playbookc.reports.terminal.layout import align, table_lines

_MOST_LISTED = 20


def render_summary(summary: EvaluationReport) -> str:
    """Return the report, with the gates first, and then failures and wrong decisions."""
    parts: list[Iterable[str]] = [_gates(summary), _headline(summary)]
    parts += [_failures(summary), _wrong_cases(summary)]
    if summary["cases"]:
        parts.append(_slices(summary))
    if summary["cases"] > summary["failed"]:
        labels = table_lines(tables.labels(summary), margin="")
        thresholds = table_lines(tables.thresholds(summary), margin="")
        parts += [_confusion(summary), labels, _bins(summary), thresholds]
    parts.append(_remarks(summary))
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _headline(summary: EvaluationReport) -> Iterator[str]:
    yield visible(
        f"{summary['playbook_id']} {summary['playbook_version']}: "
        f"{counted(summary['wrong_automatic'], 'wrong automatic decision')} of "
        f"{summary['automatic']:,}, in {counted(summary['cases'], 'case')}"
    )
    if said := tables.about_failures(summary):
        yield f"{said}."
    if part := about_left_out(summary):
        yield f"The figures are {part} by --slice or --limit."
    if summary["model"]:
        yield visible(f"Model: {summary['model']}")
    if summary["replies_recorded"]:
        cases = counted(summary["cases_replayed"], "case")
        yield f"Recorded replies were replayed for {cases}; that does not measure a model."


def _failures(summary: EvaluationReport) -> Iterator[str]:
    for cause, ids, count in tables.failures(summary).first(_MOST_LISTED).texts()[1:]:
        yield visible(f"{count} failed, such as {ids}: {cause}")


def _wrong_cases(summary: EvaluationReport) -> Iterator[str]:
    yield from table_lines(tables.wrong_cases(summary).first(_MOST_LISTED), margin="")
    if (count := len(summary["wrong_cases"])) > _MOST_LISTED:
        yield f"Showing {_MOST_LISTED} of {count:,}. --format json lists them all."


def _slices(summary: EvaluationReport) -> Iterator[str]:
    yield from table_lines(tables.slices(summary), margin="")
    if said := about_defaults(summary):
        yield f"{said}."


def _confusion(summary: EvaluationReport) -> Iterator[str]:
    rows: list[list[str | int]] = [["expected \\ given", *summary["labels"]]]
    rows += [[label, *summary["confusion"][label].values()] for label in summary["labels"]]
    return align(rows)


def _bins(summary: EvaluationReport) -> Iterator[str]:
    if summary["calibration_error"] is None:
        yield "Calibration was not measured: no case was decided by a model."
        return
    yield from table_lines(tables.reliability(summary), margin="")
    yield f"Calibration error: {summary['calibration_error']:.4f}"


def _remarks(summary: EvaluationReport) -> Iterator[str]:
    yield "Wrong labels: {honest_wrong:,} honest, {tainted_failures:,} from tainted replies".format(
        **summary
    )
    yield "Tokens: {input_tokens:,} in, {output_tokens:,} out".format(**summary["tokens"])
    yield f"Knowledge entries hidden by the leak firewall: {summary['knowledge_hidden']:,}"
    for count, words in (
        (summary["needless_reviews"], "Cases sent to review that should have been automatic"),
        (summary["replies_reused"], "Saved replies reused"),
    ):
        if count:
            yield f"{words}: {count:,}"


def _gates(summary: EvaluationReport) -> Iterator[str]:
    for gate in summary["gates"]:
        verdict = "passed" if gate["passed"] else "FAILED"
        yield f"{verdict} --{gate['name']} {gate['limit']:g}: {tables.gate_note(gate, summary)}"
