"""The only module that loads z3."""

from fractions import Fraction
from typing import Literal

import z3

from playbook_compiler.proofs.smt import Preference, SmtProblem

# z3's own count of steps, not a clock, so that every machine gives the same answer.
_STEPS = 3_000_000
_MOST_TRIES = 60


class Solution:
    """The values of a problem's constants."""

    def __init__(self, model: z3.ModelRef) -> None:
        self._model = model

    def holds(self, name: str) -> bool:
        """Read a `Bool`."""
        return bool(z3.is_true(self._model.eval(z3.Bool(name, self._model.ctx), True)))

    def integer(self, name: str) -> int:
        """Read an `Int`."""
        return int(self._model.eval(z3.Int(name, self._model.ctx), True).as_long())

    def real(self, name: str) -> Fraction:
        """Read a `Real`, approximately if it is irrational."""
        value = self._model.eval(z3.Real(name, self._model.ctx), True)
        return Fraction((value.approx(20) if z3.is_algebraic_value(value) else value).as_fraction())


class Solver:
    """Solves problems one after another, on one thread."""

    def __init__(self) -> None:
        self._context = z3.Context()
        self.steps = 0  # taken so far, on all problems

    def solve(
        self, problem: SmtProblem, most_steps: int
    ) -> Solution | Literal["impossible", "unknown"]:
        """Find a solution that meets most of the problem's preferences, within `most_steps`."""
        solver = z3.SimpleSolver(self._context)
        solver.set(ctrl_c=False)
        limit = self.steps + most_steps
        solver.from_string("\n".join(problem.lines))
        preferences = {name: z3.Bool(name, self._context) for name in problem.preferences}
        for tries_left in reversed(range(_MOST_TRIES)):
            if self.steps >= limit:  # to z3, a limit of 0 means none
                break
            solver.set(rlimit=min(_STEPS, limit - self.steps))
            # Straight to the C interface: `Solver.check` takes longer to vet these than to solve.
            assumed = [each.as_ast() for each in preferences.values() if tries_left]
            array = (z3.Ast * len(assumed))(*assumed)
            checked = z3.Z3_solver_check_assumptions(
                self._context.ref(), solver.solver, len(assumed), array
            )
            self.steps = int(solver.statistics().get_key_value("rlimit count"))
            answer = z3.CheckSatResult(checked)
            if answer == z3.sat:
                return Solution(solver.model())
            if answer == z3.unknown:
                break
            core = {each.decl().name() for each in solver.unsat_core()}
            if not core:
                return "impossible"
            weakest = max(problem.preferences[name] for name in core)
            blamed = [
                name
                for name in preferences
                if name in core and problem.preferences[name] == weakest
            ]
            for name in blamed[:1] if weakest == Preference.NO_ROW else blamed:
                del preferences[name]
        return "unknown"
