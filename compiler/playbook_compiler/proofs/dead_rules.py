"""Finds rules that never fire, always fire, or are covered by earlier ones.

Cheap reasons come first, for every rule: a guessed case that it decides, or a proof from a few
earlier rules. The rules that are left share one budget for a full search.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

from playbook_compiler.proofs.alike import Alike
from playbook_compiler.proofs.behaviour import Behaviour
from playbook_compiler.proofs.failing import Failing, has_fallbacks
from playbook_compiler.proofs.plain_witness import guess
from playbook_compiler.proofs.search import Demand, Question, Search
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import ACROSS, Expr, negate, walk
from playbook_runtime.plan import Plan, Rule

# In the solver's steps, of which a second has some millions.
_QUICK_STEPS = 300_000  # the most for one rule, until the long search
_QUICK_BUDGET, _QUICK_BUDGET_A_RULE = 3_000_000, 60_000
_SHORT_BUDGET, _SHORT_BUDGET_A_RULE = 1_000_000, 5_000
_LONG_BUDGET = 1_500_000
_MOST_ROWS_READ = 20_000  # by all the rules, on one guessed case
_FEW_ROWS = 12
_MOST_RIVALS = 30


class RuleOutcome(NamedTuple):
    """What is known of one rule. The first three kinds are proved.

    More steps might settle one that is "cut short", but not one that is "unknown".
    """

    position: int
    kind: Literal["never", "always", "shadowed", "fires", "unknown", "cut short"]
    covered_by: tuple[int, ...] = ()


class RuleAnalysis:
    """Questions about the rules of one playbook."""

    def __init__(self, plan: Plan) -> None:
        self.behaviour = Behaviour(plan, World([plan]))
        self._failing = Failing(plan, self.behaviour.world) if has_fallbacks(plan) else None
        self._search = Search(self.behaviour.world)
        conditions = [self.behaviour.matches(at) for at in range(len(plan.rules))]
        self._alike = Alike(conditions)
        passes = sum(node.is_aggregate or node.op in ACROSS for node in walk(*conditions))
        self._most_guessed_rows = max(_FEW_ROWS, _MOST_ROWS_READ // max(passes, 1))

    def findings(self, cancelled: Callable[[], bool] = bool) -> list[RuleOutcome]:
        """Return a finding for each rule, in order, or none if it is cancelled."""
        search, count = self._search, len(self.behaviour.plan.rules)
        found = [RuleOutcome(position, "cut short") for position in range(count)]
        # Each rule has a short search before any has a long one, so none starves the rest.
        for examine, most_a_rule, budget in (
            (self._by_cheap_reasons, _QUICK_STEPS, _QUICK_BUDGET + _QUICK_BUDGET_A_RULE * count),
            (self._by_search, _QUICK_STEPS, _SHORT_BUDGET + _SHORT_BUDGET_A_RULE * count),
            (self._by_search, _LONG_BUDGET, _LONG_BUDGET),
        ):
            limit = search.spent + budget
            for position in [each.position for each in found if each.kind == "cut short"]:
                if cancelled():
                    return []
                search.allow(min(most_a_rule, limit - search.spent))
                found[position] = examine(position)
        return found

    def tag_findings(self) -> Iterator[RuleOutcome]:
        """Yield a finding for each tag that never holds, always does, or is cut short."""
        search, tags = self._search, self.behaviour.plan.tags
        limit = search.spent + _QUICK_BUDGET + _QUICK_BUDGET_A_RULE * len(tags)
        sides = [side for side in (self.behaviour, self._failing) if side]
        for position, tag in enumerate(tags):
            search.allow(min(_LONG_BUDGET, limit - search.spent))
            gave_up, holds = search.gave_up, self.behaviour.holds(tag)
            any_case = Demand(self.behaviour, self.behaviour.outcomes())
            is_seen = search.try_hints(Question(holds, [any_case]), self._guesses(holds))
            if not is_seen and all(search.is_impossible(side.holds(tag)) for side in sides):
                yield RuleOutcome(position, "never")
            elif self._always_holds(tag):
                yield RuleOutcome(position, "always")
            elif search.gave_up > gave_up:
                yield RuleOutcome(position, "cut short")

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
        if (
            found == "impossible"
            and self._failing
            and not self._is_dead_on_failure(position, range(position))
        ):
            question, found = self._firing(self._failing, position)
            # It may still give the label of a case that goes to a person.
            return question, "unknown" if found == "impossible" else found
        return question, found

    def _firing(self, side: Behaviour, position: int) -> tuple[Question, Witness | str]:
        question = Question(outcomes=[Demand(side, {position})])
        hint = guess(self.behaviour.matches(position), side.world)
        return question, self._search.answer(question, [hint], thorough=position <= _MOST_RIVALS)

    def _guesses(self, condition: Expr) -> list[Witness]:
        """Return a guessed case, unless it has too many rows to be cheap."""
        case = guess(condition, self.behaviour.world)
        return [case] if sum(map(len, case.rows.values())) <= self._most_guessed_rows else []

    def _by_cheap_reasons(self, position: int) -> RuleOutcome:
        behaviour, search = self.behaviour, self._search
        demand, matches = Demand(behaviour, {position}), behaviour.matches(position)
        if search.try_hints(Question(outcomes=[demand]), self._guesses(matches)):
            return self._alive(position, "fires")
        in_the_way = {each for each in demand.rivals if each < position}
        alike = self._alike.to(matches, position)
        for rivals in [in_the_way] if alike <= in_the_way else [in_the_way, in_the_way | alike]:
            if search.is_impossible(behaviour.decides({position}, rivals)):
                if self._is_dead_on_failure(position, rivals):
                    return self._dead(position, rivals)
                break
        return self._alive(position, "cut short")

    def _by_search(self, position: int) -> RuleOutcome:
        behaviour, search = self.behaviour, self._search
        if not search.steps_left:
            return RuleOutcome(position, "cut short")
        demand, half = Demand(behaviour, {position}), search.steps_left // 2
        search.allow(half)  # a case can be hard to find where a proof is easy
        found = search.answer(Question(outcomes=[demand]), thorough=False)
        search.allow(half + search.steps_left)
        if isinstance(found, Witness):
            return self._alive(position, "fires")
        rivals: Collection[int] = {each for each in demand.rivals if each < position}
        if found != "impossible":
            rivals = range(position)
            found = search.refute(behaviour.decides({position}, rivals))
        if found in ("out of budget", "too large"):
            return self._alive(position, "cut short")
        gave_up = search.gave_up
        if found == "impossible" and (
            self._is_dead_on_failure(position, rivals)
            or self._is_dead_on_failure(position, range(position))
        ):
            return self._dead(position, rivals)
        return self._alive(position, "cut short" if search.gave_up > gave_up else "unknown")

    def _alive(self, position: int, kind: Literal["fires", "unknown", "cut short"]) -> RuleOutcome:
        gave_up = self._search.gave_up
        if self._always_matches(position):
            return RuleOutcome(position, "always")
        return RuleOutcome(position, "cut short" if self._search.gave_up > gave_up else kind)

    def _dead(self, position: int, cover: Collection[int]) -> RuleOutcome:
        """Say why a rule that `cover` is proved to cover is dead, with as few rules as will do."""
        behaviour, search, rivals = self.behaviour, self._search, sorted(cover)
        search.allow(_LONG_BUDGET if len(rivals) > 1 else _QUICK_STEPS)
        if not rivals or search.is_impossible(behaviour.matches(position)):
            return RuleOutcome(position, "never")
        for rival in rivals[::-1]:
            others = [each for each in rivals if each != rival]
            if others and search.is_impossible(behaviour.decides({position}, others)):
                rivals = others
        return RuleOutcome(position, "shadowed", tuple(rivals))

    def _is_dead_on_failure(self, position: int, earlier: Collection[int]) -> bool:
        if self._failing is None:
            return True
        if self._search.is_impossible(self._failing.comes_first(position, earlier)):
            return True
        # With many earlier rules, that may have been too large where this is not.
        return bool(earlier) and self._search.is_impossible(self._failing.matches(position))

    def _always_matches(self, position: int) -> bool:
        return self._always_holds(self.behaviour.plan.rules[position])

    def _always_holds(self, rule: Rule) -> bool:
        usual, fails = (
            Witness(self.behaviour.world.usual_inputs),
            negate(self.behaviour.holds(rule)),
        )
        if self._search.try_hints(Question(fails), [usual]) or not self._search.is_impossible(
            fails
        ):
            return False
        if self._failing is None or rule.on_failure == "review":
            return True
        return self._search.is_impossible(negate(self._failing.holds(rule)))
