"""Runs the deep dives that a case's evidence calls for."""

from playbook_runtime.expressions.interpreter import Truth, combine
from playbook_runtime.expressions.tree import TRUE, Expr
from playbook_runtime.plan import DeepDive
from playbook_runtime.run.case import Case


def run_deep_dives(case: Case) -> None:
    """Enter each module in order. A module may test the evidence of those before it."""
    if not case.plan.deep_dives:
        return
    trigger = case.interpreter().truth(case.plan.policy.dive_if or TRUE)
    for dive in case.plan.deep_dives:
        entered = combine("and", [trigger, _any_holds(case, dive.entries)])
        if entered is Truth.TRUE:
            _run(case, dive)
        elif entered is Truth.UNDECIDED:
            case.give_up_on(dive.queries)


def _run(case: Case, dive: DeepDive) -> None:
    for position, query_id in enumerate(dive.queries):
        if query_id in case.executed:
            continue
        if _any_holds(case, dive.exits) is Truth.TRUE:
            return
        if not case.queries_left():
            case.give_up_on(dive.queries[position:])
            return
        case.run_queries([query_id])


def _any_holds(case: Case, conditions: tuple[Expr, ...]) -> Truth:
    interpreter = case.interpreter()
    return combine("or", [interpreter.truth(condition) for condition in conditions])
