"""Proves "whenever this holds, the label is one of these"."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, NamedTuple

from playbook_compiler.proofs.alike import Alike
from playbook_compiler.proofs.behaviour import NO_RULE, Behaviour
from playbook_compiler.proofs.failing import Failing, has_fallbacks
from playbook_compiler.proofs.search import Demand, Question, Search, Unknown
from playbook_compiler.proofs.shrink import shrink
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import Expr, join
from playbook_runtime.plan import Plan

_BUDGET = 200_000_000  # in the solver's steps, for all the guarantees of a playbook
_QUICK_STEPS = 300_000  # for each, a proof from a few rules, whatever is left of the budget


class Broken(NamedTuple):
    """A case that breaks a guarantee, and the rule that decides it."""

    witness: Witness
    position: int


class Guarantor:
    """Proves the guarantees of one playbook."""

    def __init__(self, plan: Plan) -> None:
        world = World([plan])
        self._behaviour = Behaviour(plan, world)
        self._failing = Failing(plan, world) if has_fallbacks(plan) else None
        self._search = Search(world)
        self._alike = Alike([self._behaviour.matches(at) for at in range(len(plan.rules))])

    def prove(
        self, when: Expr, labels: Collection[str]
    ) -> Broken | Literal["proved", "vacuous"] | Unknown:
        """`when` speaks of what the queries would return, whether or not they run."""
        behaviour, plan = self._behaviour, self._behaviour.plan
        condition = behaviour.in_world(when)
        self._search.allow(max(_BUDGET - self._search.spent, _QUICK_STEPS))
        if self._search.is_impossible(condition):
            return "vacuous"
        wrong = {at for at, rule in enumerate(plan.rules) if rule.label not in labels}
        default = behaviour.label(NO_RULE)  # or else a model may say anything
        if any(each.id not in labels and default in (None, each.id) for each in plan.labels):
            wrong.add(NO_RULE)
        answer = self._look_for(condition, Demand(behaviour, wrong))
        if isinstance(answer, Broken) or self._failing is None:
            return answer
        # What a failure sends to a person breaks no promise.
        reviewed = {None, *[each.id for each in plan.labels if each.review]}
        automatic = {at for at in wrong if behaviour.label(at) not in reviewed}
        condition = join("and", [condition, self._failing.some_query_fails()])
        on_failure = self._look_for(condition, Demand(self._failing, automatic))
        return answer if on_failure == "proved" else on_failure

    def _look_for(self, condition: Expr, demand: Demand) -> Broken | Literal["proved"] | Unknown:
        alike = self._alike.to(condition, len(self._behaviour.plan.rules))
        self._search.allow(_QUICK_STEPS)
        if self._search.is_impossible(Question(condition, [replace(demand, rivals=alike)]).goal()):
            return "proved"
        self._search.allow(_BUDGET - self._search.spent)
        question = Question(condition, [demand])
        found = self._search.answer(question)
        if not isinstance(found, Witness):
            return "proved" if found == "impossible" else found
        witness = shrink(found, question)
        position = demand.behaviour.observe(witness)
        assert position is not None
        return Broken(witness, position)
