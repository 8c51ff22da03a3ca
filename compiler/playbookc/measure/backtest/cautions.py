"""Warns of whatever would make a backtest's figures mislead."""

from datetime import datetime, timedelta

from playbook_compiler.case_table import NOW, all_tried, input_columns
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import Plan, Query
from playbook_runtime.values import convert
from playbookc.measure.backtest.deciding import Decided
from playbookc.measure.backtest.decisions import VERDICT, columns_read
from playbookc.measure.backtest.staging import Cases
from playbookc.reports.figures import counted

NOTHING_TO_COMPARE = (
    "both playbooks have the same rules and read the same SQL; to compare a changed "
    "query, use `--against git:REVISION`, or give it a new version and keep the old one"
)


def require_clocks(cases: Cases, needed: list[Query]) -> None:
    """Refuse to judge every case as of this moment, if a history stands for its past."""
    if not (history := next((query for query in needed if query.history), None)):
        return
    [(valid,)] = cases.scratch.run(f"SELECT count(*) {cases.valid}")
    if valid and cases.count_without_clock() == valid:
        raise PlaybookError(
            f"no case has a clock, so the history `{history.id}` would not be its own past; give "
            "each case its time as `now`, or say where that is with --clock. To judge them all "
            "as of one moment, give --now"
        )


def case_warnings(cases: Cases, needed: list[Query], has_clock: bool) -> list[str]:
    """Return what can be said of the cases and the queries, whatever the rules decide."""
    queries = [query for query in needed if query.origin == "database"]
    timed = any(slot.source != "parameter" for q in queries for slot in q.slots)
    warnings = _repeats(cases)
    if histories := [query for query in needed if query.history]:
        warnings += _without_clocks(cases, histories[0], has_clock)
        warnings += _of_decisions(cases, histories)
    elif timed and not has_clock:
        if not cases.has_clock:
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
    warnings += _not_known(old.cases.plan) if old else []
    reasons = [each.why_by_runs for each in (new, old) if each and each.why_by_runs]
    warnings += [f"the backtest went case by case, which is slower: {why}" for why in reasons]
    for problem, count in _commonest(new, "problem", "status = 'undecided'"):
        warnings.append(f"{counted(count, 'case')} could not be decided; most often: {problem}")
    warnings += _own_rows(new)
    warnings += _assumed(new, "") + (_assumed(old, "in the old version, ") if old else [])
    if cases.scratch.run(f"{cases.valid} LIMIT 1"):
        warnings += new.unseen.warnings()
    if old and not ungraded and _meaning(old.cases.plan) == _meaning(cases.plan):
        warnings.append(NOTHING_TO_COMPARE)
    warnings += ungraded + cases.warnings
    if ignored := [name for name in cases.ignored if not old or name in old.cases.ignored]:
        warnings.append(f"these columns are not inputs, and play no part: {', '.join(ignored)}")
        if absent := [f.name for f in cases.plan.inputs if f.name not in cases.supplied]:
            warnings.append(f"these inputs have no column, so defaults apply: {', '.join(absent)}")
    return list(dict.fromkeys(warnings))


def _without_clocks(cases: Cases, history: Query, has_clock: bool) -> list[str]:
    """A history is a case's past, which means little if the case has no time of its own."""
    if not cases.has_clock:
        lack = "the cases have no `now` column"
    elif not has_clock and (blank := cases.count_without_clock()):
        lack = f"`now` is empty in {counted(blank, 'case')}"
    else:
        return []
    moment = "--now" if has_clock else "this moment"
    return [
        f"{lack}, so each is judged as of {moment}, and `{history.id}` is not its own past; give "
        "each case its time as `now`, or say where that is with --clock"
    ]


def _own_rows(decided: Decided) -> list[str]:
    """Name the histories in which a case seems to find itself, as its row lost more digits."""
    cases = decided.cases
    times = {
        query.id: query.history.time
        for query in queries_needed(cases.plan)
        if query.history and query.origin == "database" and not query.history.own_row
    }
    # Only such fine clocks can differ by a microsecond, so other backtests pay nothing.
    keys = f"SELECT pb_key {cases.valid} AND microsecond(pb_now) % 1000 <> 0"
    keys += " ORDER BY hash(pb_key) LIMIT 20"
    if not times or not (clocks := {case.key: case.now for case in cases.read(keys)}):
        return []
    found = dict.fromkeys(times, 0)
    for run in decided.rerun(keys):
        for name, column in times.items():
            if rows := run.result.evidence.get(name):
                last: datetime = convert(rows[-1][column], "datetime")
                found[name] += clocks[run.key] - last <= timedelta(microseconds=2)
    return [
        f"in {count} of {len(clocks)} sampled cases, `{name}` has a row just a microsecond or two "
        "before the clock. If that is the case's own row, the figures flatter the rules; give the "
        "history's query an `id` header, and the playbook an input of that name"
        for name, count in found.items()
        if count >= 2
    ]


def _of_decisions(cases: Cases, histories: list[Query]) -> list[str]:
    """Say how the decisions that a backtest makes differ from those of an audit store."""
    own = [(x.history.within_us, x.id) for x in histories if x.history and x.origin == "decisions"]
    if not own:
        return []
    within, name = max(own)
    [(early,)] = cases.scratch.run(
        f"SELECT count(*) {cases.valid} AND pb_now - (SELECT min(pb_now) {cases.valid}) < ?",
        timedelta(microseconds=within),
    )
    return [
        f"`{name}` holds only the decisions of these cases, so its counts may be too low for the "
        f"first {counted(early, 'case')}, and for all of them if they are a sample",
        *_not_known(cases.plan),
    ]


def _not_known(plan: Plan) -> list[str]:
    """Name the columns of decisions that a reviewer or a model would have had a say in."""
    conditions = [rule.condition for rule in all_tried(plan)] + plan.gates()
    warnings = [
        f"`{column}` is always null in a backtest, since no reviewer has seen its decisions; a "
        "rule that reads it is not put to the test"
        for column in columns_read(plan, conditions, "outcome")
    ]
    if plan.unmatched == "ask" and (read := columns_read(plan, conditions, *VERDICT)):
        warnings += [
            f"no model is asked, so in `{column}` a case that no rule matched is "
            f"{plan.default_label} and sent to review"
            for column in read
            if not column.endswith(".rule")
        ]
    return warnings


def _assumed(decided: Decided, where: str) -> list[str]:
    return [
        f"{where}`on_failure` settled rules in {counted(count, 'case')}, whose evidence failed; "
        f"most often: {failure}"
        for failure, count in _commonest(decided, "failure", "assumed <> ''")
    ]


def _commonest(decided: Decided, column: str, test: str) -> list[tuple[str, int]]:
    """Return the commonest cause among some outcomes, with the count of them all, if any."""
    return decided.cases.scratch.run(
        f"SELECT min({column}), sum(count(*)) OVER () FROM {decided.table} WHERE {test} "
        # One cause is worded differently for each row that it names.
        f"GROUP BY regexp_replace({column}, '[0-9]+', '', 'g') ORDER BY count(*) DESC, 1 LIMIT 1"
    )


def _repeats(cases: Cases) -> list[str]:
    same = ", ".join([NOW, *input_columns(cases.plan)])
    # Few cases come again, and hashes find those for a third of the cost.
    alike = f"SELECT hash({same}) {cases.valid} GROUP BY ALL HAVING count(*) > 1"
    [(extra, disputed)] = cases.scratch.run(
        "SELECT sum(copies - 1), count(*) FILTER (is_disputed) FROM ("
        "SELECT count(*) AS copies, min(expected) <> max(expected) AS is_disputed "
        f"{cases.valid} AND hash({same}) IN ({alike}) GROUP BY {same} HAVING count(*) > 1)"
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
        plan.tags,
        plan.unmatched,
        plan.queries,
        plan.inputs,
        plan.deep_dives,
        plan.default_label,
    )
