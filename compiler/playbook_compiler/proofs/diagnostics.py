"""Turns proofs into diagnostics."""

from collections.abc import Callable

from playbook_compiler.checker.checker import Checked
from playbook_compiler.diagnostics import Report, listed
from playbook_compiler.documents.validation import Validated
from playbook_compiler.playbook import Playbook
from playbook_compiler.proofs.behaviour import NO_RULE
from playbook_compiler.proofs.dead_rules import RuleAnalysis
from playbook_compiler.proofs.guarantees import Broken, Guarantor
from playbook_compiler.proofs.search import UNKNOWN_BECAUSE
from playbook_compiler.proofs.shrink import runs
from playbook_compiler.proofs.world import Witness
from playbook_compiler.source import Place
from playbook_runtime.errors import shorten, visible
from playbook_runtime.expressions.describe import literal
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan

_LINES_SHOWN = 8  # of each query's rows
_CONTRADICTION = (
    "look for tests that contradict each other; "
    "to let them be about different rows, wrap each in `any(...)`"
)


def report_dead_rules(checked: Checked, report: Report, cancelled: Callable[[], bool]) -> None:
    """Warn of each rule or tag that is proved never to decide, or always to match."""
    rules, analysis = checked.plan.rules, RuleAnalysis(checked.plan)
    unsearched: list[tuple[str, Place]] = []
    for position, kind, covered_by in analysis.findings(cancelled):
        if kind in ("fires", "unknown"):
            continue
        site, name = checked.site_of(rules[position]), shorten(rules[position].id)
        place = site.place(site.tree.span)
        if kind == "cut short":
            unsearched.append((rules[position].id, place))
        elif kind == "never":
            report.add(
                "rule-never-fires", place, f"the rule {name} can never match", _CONTRADICTION
            )
        elif kind == "always":
            help = "no later rule can decide, and nor can the model; check its tests"
            report.add("rule-always-fires", place, f"the rule {name} matches every case", help)
        else:
            earlier = listed([rules[each].id for each in covered_by], "or")
            message = f"the rule {name} never decides, because {earlier} always matches first"
            report.add(
                "rule-shadowed", place, message, "move it up, narrow what is above it, or remove it"
            )
    for position, kind, _ in analysis.tag_findings():
        if cancelled():
            return
        site, name = (
            checked.sites["tags", position, "when"],
            shorten(checked.plan.tags[position].id),
        )
        place = site.place(site.tree.span)
        if kind == "cut short":
            unsearched.append((checked.plan.tags[position].id, place))
        elif kind == "never":
            report.add("rule-never-fires", place, f"the tag {name} can never hold", _CONTRADICTION)
        else:
            message = f"the tag {name} holds for every case"
            report.add("rule-always-fires", place, message, "check its tests")
    if unsearched:
        names = listed([name for name, _ in unsearched])
        message = f"the search for dead rules reached its limit before it had settled {names}"
        help = "they may be fine; to show that a rule can decide, write a test in which it does"
        report.add("search-cut-short", unsearched[0][1], message, help)


def report_guarantees(document: Validated[Playbook], checked: Checked, report: Report) -> None:
    """Prove each guarantee, or show a case that breaks it."""
    plan, guarantor = checked.plan, Guarantor(checked.plan)
    for index, guarantee in enumerate(document.value.guarantees):
        path, name = ("guarantees", index, "when"), shorten(guarantee.guarantee_id)
        labels = guarantee.labels()
        answer = guarantor.prove(checked.conditions[path], labels)
        place = checked.sites[path].place(checked.sites[path].tree.span)
        if answer == "vacuous":
            message = f"the guarantee {name} promises nothing, because this can never hold"
            report.add(
                "guarantee-vacuous", place, message, "look for tests that contradict each other"
            )
        elif isinstance(answer, Broken):
            if answer.position == NO_RULE:
                outcome = "no rule decides, so the model may choose any label"
                if plan.unmatched == "default":
                    outcome = f"no rule decides, so it gets {shorten(plan.default_label)}"
                help = f"add a rule that gives {listed(labels, 'or')}, or narrow `when`."
            else:
                rule = plan.rules[answer.position]
                outcome = f"the rule {shorten(rule.id)} gives {shorten(rule.label)}"
                help = f"put a rule that gives {listed(labels, 'or')} above it, or narrow `when`."
            optional = [
                q.id for q in plan.queries if not q.baseline and q.id in answer.witness.rows
            ]
            if optional:
                help = f"make sure that {listed(optional)} runs on such a case, or {help}"
            if failed := sorted(answer.witness.failed):
                outcome = (
                    f"{listed(failed)} {'fails' if len(failed) == 1 else 'fail'}, and {outcome}"
                )
                help = (
                    "`on_failure` allows that; make it `review` on the rules that read "
                    f"{listed(failed, 'or')}, or narrow `when`."
                )
            reads = [checked.conditions[path], *(rule.condition for rule in plan.rules)]
            shown = {
                node.value if node.op == "input" else node.op
                for node in walk(*reads)
                if not node.args
            }
            table = _tabulate(answer.witness, plan, shown)
            message = f"the guarantee {name} does not hold: on the case below, {outcome}"
            report.add("guarantee-broken", place, message, "\n".join([f"{help} The case:", *table]))
        elif answer != "proved":
            why = UNKNOWN_BECAUSE[answer]
            message = f"the guarantee {name} could be neither proved nor disproved, because {why}"
            help = (
                "write `when` with the same tests or definitions as the rule that should catch it"
            )
            report.add("guarantee-undecided", place, message, help)


def _tabulate(witness: Witness, plan: Plan, read: set[str]) -> list[str]:
    """Return a table of a case. `read` holds the inputs that matter, and `now` if it does."""
    cells = [
        (f"input.{name}", literal(value)) for name, value in witness.inputs.items() if name in read
    ]
    if "now" in read:
        cells.append(("now", literal(witness.now)))
    for query in plan.queries:
        rows, name = witness.rows.get(query.id, []), query.id
        if not query.baseline and rows:
            name += " (the model asks for it)" if query.id in witness.asked else " (may not run)"
        if query.id in witness.failed:
            cells.append((query.id, "fails, but would have given:"))
        groups = runs(rows)
        for start, end in groups[:_LINES_SHOWN]:
            values = ", ".join(
                f"{column} = {literal(value)[:200]}" for column, value in rows[start].items()
            )
            copies = f"{end - start} rows: " if end - start > 1 else ""
            cells.append((name, copies + (values or ("a row" if query.history else "all null"))))
        if len(groups) > _LINES_SHOWN:
            cells.append((name, f"and {len(rows) - groups[_LINES_SHOWN][0]} more rows"))
        if not rows and query.baseline:
            cells.append((name, "no rows"))
    width = max((len(name) for name, _ in cells), default=0)
    return [visible(f"  {name:<{width}} | {text}") for name, text in cells]
