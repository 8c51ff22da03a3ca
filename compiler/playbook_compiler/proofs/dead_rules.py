"""Finds rules that never fire, always fire, or are covered by earlier ones."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from playbook_compiler.proofs.behaviour import Behaviour
from playbook_compiler.proofs.plain_witness import guess
from playbook_compiler.proofs.search import Demand, Question, Search
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import negate
from playbook_runtime.plan import Plan

# Past these, a playbook is too hard for warnings to be worth the wait.
_MOST_GIVE_UPS = 40
_MOST_RIVALS = 30


class RuleOutcome(NamedTuple):
    """What is known of one rule. Only the first three kinds are proved."""

    position: int
    kind: Literal["never", "always", "shadowed", "fires", "unknown"]
    covered_by: tuple[int, ...] = ()


class RuleAnalysis:
    """Questions about the rules of one playbook."""

    def __init__(self, plan: Plan) -> None:
        self.behaviour = Behaviour(plan, World([plan]))
        self._search = Search(self.behaviour.world)

    def findings(self) -> Iterator[RuleOutcome]:
        """Yield a finding for each rule, in order."""
        for position in range(len(self.behaviour.plan.rules)):
            tired = self._search.gave_up > _MOST_GIVE_UPS
            yield RuleOutcome(position, "unknown") if tired else self._examine(position)

    def firing(self, position: int) -> tuple[Question, Witness | str]:
        """Look for a case that this rule decides."""
        question = Question(outcomes=[Demand(self.behaviour, {position})])
        hint = guess(self.behaviour.matches(position), self.behaviour.world)
        return question, self._search.answer(question, [hint], thorough=position <= _MOST_RIVALS)

    def _examine(self, position: int) -> RuleOutcome:
        behaviour, search = self.behaviour, self._search
        question, found = self.firing(position)
        if found == "impossible":
            rivals = sorted(each for each in question.outcomes[0].rivals if each < position)
            if not rivals or search.is_impossible(behaviour.matches(position)):
                return RuleOutcome(position, "never")
            for rival in rivals[::-1]:
                others = [each for each in rivals if each != rival]
                if others and search.is_impossible(behaviour.decides({position}, others)):
                    rivals = others
            return RuleOutcome(position, "shadowed", tuple(rivals))
        fails = Question(negate(behaviour.matches(position)))
        if search.answer(fails, [Witness(behaviour.world.usual_inputs)]) == "impossible":
            return RuleOutcome(position, "always")
        return RuleOutcome(position, "fires" if isinstance(found, Witness) else "unknown")
