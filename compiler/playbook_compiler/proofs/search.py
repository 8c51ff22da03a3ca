"""Answers "is there a case on which ...?" with a witness, a proof that there is none, or neither.

Most rules have no bearing on a question, so it starts with none but its targets. Each witness is
run for real, and a rule that gets in its way joins the question.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from playbook_compiler.proofs.behaviour import Behaviour
from playbook_compiler.proofs.encoder import Encoder
from playbook_compiler.proofs.layout import lay_out
from playbook_compiler.proofs.tables import ASKED
from playbook_compiler.proofs.world import FAILED, Witness, World
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, join, walk

if TYPE_CHECKING:
    from playbook_compiler.proofs.solver import Solver

_MOST_ROUNDS = 12
_MOST_ROWS = 48
_MOST_TERMS = 300_000
_MOST_PAIRS = 150_000
# Writing a problem takes time too. These are about what it costs, in the solver's steps.
_STEPS_A_PROBLEM = 5_000
_STEPS_A_TERM = 30
_STEPS_A_LINE = 150
_NO_LIMIT = 2**62

Unknown = Literal["too large", "out of budget", "inexact", "retyped"]
UNKNOWN_BECAUSE: dict[Unknown, str] = {
    "too large": "it involves too many rules or aggregates at once",
    "out of budget": "the solver used up its budget",
    "inexact": "it depends on patterns, windows, sums or functions that are only approximated",
    "retyped": "a column or input has a different type in each version",
}


@dataclass
class Demand:
    """The demand that one of `targets` decides. `rivals` grows as other rules get in the way."""

    behaviour: Behaviour
    targets: Collection[int]
    rivals: set[int] = field(default_factory=set)


@dataclass
class Question:
    """Is there a case that meets `condition` and has all these outcomes?"""

    condition: Expr = TRUE
    outcomes: Sequence[Demand] = ()

    def goal(self) -> Expr:
        parts = [each.behaviour.decides(each.targets, each.rivals) for each in self.outcomes]
        return join("and", [self.condition, *parts])

    def is_answered_by(self, witness: Witness, learn: bool = False) -> bool:
        """Check a witness with the real evaluator. With `learn`, take note of rules in its way."""
        answered, rows = True, witness.rows
        for outcome in self.outcomes:
            decided = outcome.behaviour.observe(witness)
            answered &= decided in outcome.targets
            if learn and decided is not None and decided >= 0 and decided not in outcome.targets:
                outcome.rivals.add(decided)
        if not answered or self.condition == TRUE:
            return answered
        for outcome in self.outcomes:
            if given := outcome.behaviour.as_given(witness):
                rows = rows | {
                    name: x for name, x in given[1].items() if x != witness.rows.get(name)
                }
        inputs = witness.inputs | {ASKED + query: True for query in witness.asked}
        inputs |= {FAILED + query: True for query in witness.failed}
        return bool(Interpreter(rows, inputs, witness.now).value(self.condition, {}))


class Search:
    """Questions about one world. z3 is loaded at the first that needs it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._solver: Solver | None = None
        self.spent = 0  # in steps, which are the same on every machine
        self.gave_up = 0  # how often a problem was left for want of steps
        self._limit = _NO_LIMIT

    def allow(self, steps: int) -> None:
        """Limit all the questions from here on to so many steps between them."""
        self._limit = self.spent + steps

    @property
    def steps_left(self) -> int:
        """How many of the steps that were allowed have not been taken."""
        return max(self._limit - self.spent, 0)

    def answer(
        self, question: Question, hints: Sequence[Witness] = (), thorough: bool = True
    ) -> Witness | Literal["impossible"] | Unknown:
        """Try the hints, then the solver. If `thorough`, all rules join before it gives up."""
        if hint := self.try_hints(question, hints):
            return hint
        found = self._refine(question)
        if isinstance(found, str) and found != "impossible" and thorough and question.outcomes:
            for outcome in question.outcomes:
                outcome.rivals = set(range(len(outcome.behaviour.plan.rules))) - set(
                    outcome.targets
                )
            found = self._refine(question)
        return found

    def try_hints(self, question: Question, hints: Sequence[Witness]) -> Witness | None:
        """Return the first hint that answers a question. This needs no solver."""
        cases = map(self._world.complete, hints)
        return next((each for each in cases if question.is_answered_by(each, learn=True)), None)

    def is_impossible(self, goal: Expr) -> bool:
        """Say whether it is proved that no case meets `goal`."""
        return self.refute(goal) == "impossible"

    def refute(self, goal: Expr) -> Literal["impossible"] | Unknown:
        """Prove that no case meets `goal`. It is "inexact" if more steps would not help."""
        proof = self._solve(goal, for_witness=False)
        assert not isinstance(proof, Witness)
        return proof

    def _refine(self, question: Question) -> Witness | Literal["impossible"] | Unknown:
        goal = question.goal()
        for _ in range(_MOST_ROUNDS):
            found = self._solve(goal, for_witness=True)
            if not isinstance(found, Witness):
                break
            if question.is_answered_by(found, learn=True):
                return found
            before, goal = goal, question.goal()
            if goal == before:
                break
        return self.refute(goal)

    def _solve(self, goal: Expr, for_witness: bool) -> Witness | Literal["impossible"] | Unknown:
        if goal == FALSE:
            return "impossible"
        if not self.steps_left:
            return self._give_up()
        goal = self._world.succeeding(goal)
        nodes = list(walk(goal))
        self.spent += _STEPS_A_PROBLEM + _STEPS_A_TERM * len(nodes)
        leaves = {(n.value[0], n.value[1].lower()) for n in nodes if n.op == "column"}
        if self._world.clashes & (leaves | {("input", n.value) for n in nodes if n.op == "input"}):
            return "retyped"
        layouts = lay_out(goal, self._world, for_witness)
        rows = max(map(sum, layouts.values()), default=1)
        if not for_witness and (rows > _MOST_ROWS or rows * len(nodes) > _MOST_TERMS):
            return "too large"
        # Each test of a text's parts has to be related to each text that is named.
        parts = sum(node.op in ("contains", "starts_with", "ends_with") for node in nodes)
        texts = sum(node.op == "const" and node.type == "string" for node in nodes)
        if parts * texts > _MOST_PAIRS:
            return "too large"
        encoder = Encoder(self._world, layouts, for_witness)
        encoder.require(goal)
        if self._solver is None:
            from playbook_compiler.proofs.solver import Solver

            self._solver = Solver()
        self.spent += _STEPS_A_LINE * len(encoder.problem.lines)
        before = self._solver.steps
        solution = self._solver.solve(encoder.problem, self.steps_left)
        self.spent += self._solver.steps - before
        if isinstance(solution, str):
            return "impossible" if solution == "impossible" else self._give_up()
        try:
            witness = encoder.tables.witness(solution) if for_witness else None
        except OverflowError:
            return "inexact"
        return "inexact" if witness is None else self._world.complete(witness)

    def _give_up(self) -> Unknown:
        self.gave_up += 1
        return "out of budget"
