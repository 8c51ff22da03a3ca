"""Shows what one more condition would have matched, without changing any file."""

from bisect import bisect_left
from datetime import datetime
from pathlib import Path

from playbook_compiler import CompileError, Diagnostic
from playbook_compiler.checker.resolve import RULES
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Scalar
from playbook_compiler.pipeline import Analysis
from playbook_compiler.source import Place, Source
from playbook_runtime.errors import PlaybookError
from playbookc.actions.backtest import backtest
from playbookc.actions.drafts import Draft, draft_of, feedback_warnings, newly_typed
from playbookc.actions.listener import SILENT, Listener
from playbookc.project.new_rules import unused_ids, with_rules
from playbookc.project.services import Services
from playbookc.reports.figures import Share, counted
from playbookc.reports.rule_search import TryReport


def try_condition(
    services: Services,
    draft: Draft,
    condition: str,
    cases: str,
    *,
    label: str | None = None,
    now: datetime | None = None,
    per_case: bool = False,
    out: Path | None = None,
    listener: Listener = SILENT,
) -> TryReport:
    """Backtest the playbook with the condition as its last shadow rule."""
    if not (condition := condition.strip()):
        raise PlaybookError("the condition is empty")
    label, rule_id = draft.label(label), tried_id(draft)
    rule = {"rule_id": rule_id, "condition": condition, "outcome": label, "status": "shadow"}
    analysis = draft.analysed_with(with_rules(draft.root, [rule]), "all")
    found = _of_condition(draft, analysis)
    if analysis.report.has_errors:
        raise CompileError(found or analysis.diagnostics)
    tried = draft_of(draft.path, analysis, draft.unsaved)
    summary = backtest(
        services, tried.bundle, cases, now=now, per_case=per_case, out=out, listener=listener
    )
    own, trend = summary["shadow_rules"][-1], summary["trend"]
    (right, wrong), new = _marks(own["hit_precision"]), _marks(own["unmatched_precision"])
    warnings = [f"{x.message}; {x.help}" if x.help else x.message for x in found]
    warnings += newly_typed(draft, tried).values()
    warnings += feedback_warnings(tried.bundle.plan, [tried.bundle.plan.shadow_rules[-1].condition])
    if refused := summary["statuses"]["refused"]:
        first = summary["examples"]["refused"][0]
        such = f"such as case {first['case']}: {first['problem']}"
        warnings.append(f"{counted(refused, 'case')} cannot be read, {such}")
    return TryReport(
        playbook_id=summary["playbook_id"],
        playbook_version=summary["playbook_version"],
        condition=condition,
        label=label,
        cases=summary["cases"],
        labelled=summary["labelled"],
        expected=next(x["expected"] for x in summary["labels"] if x["id"] == label),
        refused=refused,
        hits=own["hits"],
        right=right,
        wrong=wrong,
        new_hits=own["unmatched"],
        new_right=new[0],
        new_wrong=new[1],
        precision=own["hit_precision"],
        recall=own["recall"],
        new_precision=own["unmatched_precision"],
        examples=own["examples"],
        mistakes=own["mistakes"],
        trend=trend and {**trend, "rules": trend["rules"][-1:]},
        leaks=summary["leaks"],
        warnings=warnings
        + [each.replace(f"`{rule_id}`", "the condition") for each in summary["warnings"]],
    )


def tried_id(draft: Draft) -> str:
    """Return the id that the condition has as a rule."""
    return next(unused_ids("tried", draft.checked.rule_ids))


def _marks(precision: Share | None) -> tuple[int, int]:
    return (precision["count"], precision["of"] - precision["count"]) if precision else (0, 0)


def _of_condition(draft: Draft, new: Analysis) -> list[Diagnostic]:
    """Return what is said of the new rule, placed in the condition as it was typed."""
    assert new.document is not None
    rule, report = new.document.root.at(*RULES, len(draft.checked.rule_ids)), Report()
    scalar = rule.at("condition")
    assert isinstance(scalar, Scalar)
    starts = [scalar.place_of(at, at + 1).start for at in range(len(scalar.text))]
    source = Source(Path("CONDITION"), scalar.text)
    for each in new.diagnostics:
        if each.path == str(draft.path) and rule.start <= each.place.start <= scalar.end:
            place = Place(
                source, *(bisect_left(starts, x) for x in (each.place.start, each.place.end))
            )
            report.add(each.code, place, each.message, each.help)
    return report.sorted()
