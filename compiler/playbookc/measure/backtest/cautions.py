"""Warns of whatever would make a backtest's figures mislead."""

from playbook_compiler.case_table import KEY
from playbook_compiler.sqlgen import can_see_the_future, queries_needed
from playbook_runtime.errors import shorten
from playbook_runtime.plan import Plan, Query
from playbookc.measure.backtest.deciding import Decided
from playbookc.measure.backtest.staging import Cases
from playbookc.reports.figures import counted


def future_warnings(queries: list[Query]) -> list[str]:
    """Name the queries that would flatter the rules with hindsight."""
    return [
        f"`{query.id}` has no upper bound on the clock, so it can see what happened after a case; "
        "add a test like `created_at <= :now`. If its tables keep no times, each case sees them as "
        "they are today, which is sound only for values that do not change"
        for query in queries
        if can_see_the_future(query)
    ]


def case_warnings(cases: Cases, needed: list[Query], has_clock: bool) -> list[str]:
    """Return what can be said of the cases and the queries, whatever the rules decide."""
    queries = [query for query in needed if query.origin == "database"]
    timed = any(slot.source != "parameter" for q in queries for slot in q.slots)
    has_times = any(c.type in ("date", "datetime") for query in queries for c in query.columns)
    # Where nothing has a time, there is no future to see.
    is_history = timed or has_times or has_clock or "now" in cases.targets.values()
    warnings = future_warnings(queries) if is_history else []
    warnings += _repeats(cases)
    if timed and not has_clock:
        if "now" not in cases.targets.values():
            warnings.append("the cases have no `now` column, so each is judged as of this moment")
        elif blank := cases.count_without_clock():
            warnings.append(f"`now` is empty in {counted(blank, 'case')}, judged as of this moment")
    select = f"SELECT DISTINCT expected FROM {cases.table} WHERE expected IS NOT NULL ORDER BY 1"
    expected = [label for (label,) in cases.scratch.run(select)]
    if unknown := [e for e in expected if e not in {label.id for label in cases.plan.labels}]:
        shown = ", ".join(map(shorten, unknown[:5]))
        warnings.append(f"`expected_label` has labels that the playbook lacks, such as {shown}")
    return warnings


def all_warnings(
    new: Decided, old: Decided | None, ungraded: list[str], has_clock: bool
) -> list[str]:
    """Return the summary's warnings."""
    cases = new.cases
    needed = [query for each in (new, old) if each for query in queries_needed(each.cases.plan)]
    warnings = case_warnings(cases, needed, has_clock)
    reasons = [each.why_by_runs for each in (new, old) if each and each.why_by_runs]
    warnings += [f"the backtest went case by case, which is slower: {why}" for why in reasons]
    for problem, count in cases.scratch.run(
        f"SELECT min(problem), sum(count(*)) OVER () FROM {new.table} WHERE status = 'undecided' "
        # One cause is worded differently for each row that it names.
        "GROUP BY regexp_replace(problem, '[0-9]+', '', 'g') ORDER BY count(*) DESC, 1 LIMIT 1"
    ):
        warnings.append(f"{counted(count, 'case')} could not be decided; most often: {problem}")
    if cases.scratch.run(f"FROM {new.table} WHERE status <> 'refused' LIMIT 1"):
        warnings += new.unseen.warnings()
    if old and not ungraded and _meaning(old.cases.plan) == _meaning(cases.plan):
        warnings.append(
            "both playbooks have the same rules and read the same SQL; to compare a changed "
            "query, use `--against git:REVISION`, or give it a new version and keep the old one"
        )
    warnings += ungraded
    if ignored := [name for name in cases.ignored if not old or name in old.cases.ignored]:
        warnings.append(f"these columns are not inputs, and play no part: {', '.join(ignored)}")
        if absent := [f.name for f in cases.plan.inputs if f.name not in cases.targets.values()]:
            warnings.append(f"these inputs have no column, so defaults apply: {', '.join(absent)}")
    return list(dict.fromkeys(warnings))


def _repeats(cases: Cases) -> list[str]:
    same = ", ".join(name for name in cases.columns() if name != KEY)
    [(extra, disputed)] = cases.scratch.run(
        "SELECT sum(copies - 1), count(*) FILTER (is_disputed) FROM ("
        "SELECT count(*) AS copies, min(expected) <> max(expected) AS is_disputed "
        f"{cases.valid} GROUP BY {same} HAVING count(*) > 1)"
    )
    said = f"the inputs and clock of an earlier case come again in {counted(extra or 0, 'row')}"
    said += ", and each counts"
    if disputed:
        said += f"; {counted(disputed, 'case')} with more than one `expected_label`"
    return [said] if extra else []


def _meaning(plan: Plan) -> object:
    rules = [(rule.condition, rule.label, rule.bypass_model) for rule in plan.rules]
    return (
        rules,
        [label.id for label in plan.labels if label.review],
        plan.shadow_rules,
        plan.unmatched,
        plan.queries,
        plan.inputs,
        plan.deep_dives,
        plan.default_label,
    )
