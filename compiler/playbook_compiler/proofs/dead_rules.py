"""Finds rules that never fire, always fire, or are covered by earlier ones."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from playbook_compiler.proofs.behaviour import Behaviour
from playbook_compiler.proofs.failing import Failing, has_fallbacks
from playbook_compiler.proofs.plain_witness import guess
from playbook_compiler.proofs.search import Demand, Question, Search
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import negate
from playbook_runtime.plan import Plan, Rule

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
        self._failing = Failing(plan, self.behaviour.world) if has_fallbacks(plan) else None
        self._search = Search(self.behaviour.world)

    def findings(self) -> Iterator[RuleOutcome]:
        """Yield a finding for each rule, in order."""
        for position in range(len(self.behaviour.plan.rules)):
            tired = self._search.gave_up > _MOST_GIVE_UPS
            yield RuleOutcome(position, "unknown") if tired else self._examine(position)

    def tag_findings(self) -> Iterator[RuleOutcome]:
        """Yield a finding for each tag that is proved never to hold, or always to."""
        for position, tag in enumerate(self.behaviour.plan.tags):
            if self._search.gave_up > _MOST_GIVE_UPS:
                return
            if self.tagging(tag)[1] == "impossible":
                yield RuleOutcome(position, "never")
            elif self._always_holds(tag):
                yield RuleOutcome(position, "always")

    def tagging(self, tag: Rule) -> tuple[Question, Witness | str]:
        """Look for a case that gets this tag."""
        for side in filter(None, (self.behaviour, self._failing)):
            question = Question(side.holds(tag), [Demand(side, side.outcomes())])
            found = self._search.answer(question, [guess(side.holds(tag), side.world)], False)
            if found != "impossible":
                break
        return question, found

    def firing(self, position: int) -> tuple[Question, Witness | str]:
        """Look for a case that this rule decides."""
        question, found = self._firing(self.behaviour, position)
        if found == "impossible" and self._failing and not self._is_dead_on_failure(position):
            question, found = self._firing(self._failing, position)
            # It may still give the label of a case that goes to a person.
            return question, "unknown" if found == "impossible" else found
        return question, found

    def _firing(self, side: Behaviour, position: int) -> tuple[Question, Witness | str]:
        question = Question(outcomes=[Demand(side, {position})])
        hint = guess(self.behaviour.matches(position), side.world)
        return question, self._search.answer(question, [hint], thorough=position <= _MOST_RIVALS)

    def _is_dead_on_failure(self, position: int) -> bool:
        assert self._failing is not None
        goals = self._failing.matches, self._failing.comes_first  # the smaller one first
        return any(self._search.is_impossible(goal(position)) for goal in goals)

    def _always_holds(self, rule: Rule) -> bool:
        usual, side = Witness(self.behaviour.world.usual_inputs), self.behaviour
        if self._search.answer(Question(negate(side.holds(rule))), [usual]) != "impossible":
            return False
        if self._failing is None or rule.on_failure == "review":
            return True
        return self._search.is_impossible(negate(self._failing.holds(rule)))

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
        if self._always_holds(behaviour.plan.rules[position]):
            return RuleOutcome(position, "always")
        return RuleOutcome(position, "fires" if isinstance(found, Witness) else "unknown")
