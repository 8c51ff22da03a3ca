"""What a failed query does to a case: to the rules that need it, and to the route."""

from collections.abc import Collection

from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.run.case import Case
from playbook_runtime.run.doubts import is_in_force
from playbook_runtime.run.rows import is_up_to_the_sender


def counts_as(rule: Rule, case: Case) -> Truth:
    """Return what an undecided rule or tag counts as, by its `on_failure`."""
    if rule.on_failure == "match":
        return Truth.TRUE
    # If `skip` covered these, a flood of events or an odd key would switch a rule off.
    provoked = [query for query, error in case.errors.items() if is_up_to_the_sender(error)]
    if rule.on_failure == "skip" and queries_behind(rule, case.plan).isdisjoint(provoked):
        return Truth.FALSE
    return Truth.UNDECIDED


def queries_behind(rule: Rule, plan: Plan) -> set[str]:
    """Return the queries that a rule reads, and those that decide whether these run."""
    found = set(rule.condition.reads)
    for dive in reversed(plan.deep_dives):  # a deep dive may test the evidence of earlier ones
        if not found.isdisjoint(dive.queries):
            gates = [*dive.entries, *dive.exits, *filter(None, [plan.policy.dive_if])]
            found = found.union(*[gate.reads for gate in gates])
    return found


def failures_that_count(
    failed: Collection[str], plan: Plan, has_match: bool, case: Interpreter
) -> list[str]:
    """Return the failed queries that send a case to a person, even if no rule is undecided."""

    def counts(query: Query) -> bool:
        if not has_match and plan.unmatched == "ask":
            return True  # a model reads every query, whichever rules do too
        if is_provided_for(query, plan, case):
            return False
        if query.required:
            return True  # the case may be about nothing at all, whichever queries the rule reads
        return not has_match and not _is_only_for_shadows(query.id, plan, case)

    return [query.id for query in plan.queries if query.id in failed and counts(query)]


def is_provided_for(query: Query, plan: Plan, case: Interpreter | None = None) -> bool:
    """Say whether every rule that needs a query, in one case or any, says what to do without it."""
    readers = [
        rule
        for rule in plan.rules + plan.tags
        if query.id in queries_behind(rule, plan) and (case is None or is_in_force(rule, case))
    ]
    if not readers:
        return plan.on_failure != "review" and not query.required
    return all(rule.on_failure != "review" for rule in readers)


def _is_only_for_shadows(query: str, plan: Plan, case: Interpreter) -> bool:
    """Say whether a query is read by a rule that is shadow or off for this case, and no other."""
    if query not in plan.read_when_off and all(
        query not in rule.condition.reads for rule in plan.shadow_rules
    ):
        return False
    if any(
        query in rule.condition.reads and is_in_force(rule, case) for rule in plan.rules + plan.tags
    ):
        return False
    return all(query not in gate.reads for gate in plan.gates())
