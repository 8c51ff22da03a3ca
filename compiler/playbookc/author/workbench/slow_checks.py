"""The checks that are too slow for every key. They run in a job."""

from dataclasses import replace
from pathlib import Path

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_compiler.pipeline import Analysis
from playbook_compiler.project import is_playbook
from playbookc.actions.listener import Listener
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.testing.loading import check_test_file
from playbookc.project.workspace import analyse_playbook


def check_fully(
    path: Path, playbooks: list[Path], unsaved: dict[Path, str], _: Listener
) -> list[Diagnostic]:
    """Prove a playbook, check tests against theirs, or check all that may read any other file."""
    if is_playbook(path):
        analysis = analyse_playbook(path, unsaved, "none")
        proved = analysis.report.sibling()
        analysis.prove(proved, "all")
        return in_order([*analysis.diagnostics, *proved.sorted(), *_once_live(analysis)])
    if is_test_file(path):
        return check_test_file(path, unsaved)
    analyses = (analyse_playbook(each, unsaved, "none") for each in playbooks)
    return in_order(each for analysis in analyses for each in analysis.diagnostics)


def _once_live(analysis: Analysis) -> list[Diagnostic]:
    """Prove shadow rules as if they were live. The compiler does not, yet a new rule is one."""
    checked = analysis.checked
    if checked is None or analysis.report.has_errors:
        return []
    live = {rule.id for rule in checked.plan.rules}
    shadows = [rule for rule in checked.plan.shadow_rules if rule.id not in live]
    if not shadows:
        return []
    from playbook_compiler.proofs.diagnostics import report_dead_rules

    order = {name: position for position, name in enumerate(checked.rule_ids)}
    rules = sorted([*checked.plan.rules, *shadows], key=lambda rule: order[rule.id])
    plan = checked.plan._replace(rules=tuple(rules), shadow_rules=(), tags=())
    report_dead_rules(checked._replace(plan=plan), report := analysis.report.sibling(), bool)
    places = {site.place(site.tree.span) for site in map(checked.site_of, shadows)}
    return [
        replace(each, message=f"with shadow rules made live, {each.message}")
        if each.code == "rule-shadowed"
        else each
        for each in report.sorted()
        if each.place in places
    ]
