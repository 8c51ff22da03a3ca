"""Applies the hard rules to a case whose evidence may be incomplete."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from playbook_runtime.expressions.codegen import Evaluator
from playbook_runtime.expressions.first_match import compile_first_match
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.case import Case

_USES_BEFORE_COMPILING = 4


class Ruling(NamedTuple):
    """The first rule that matches, and the rules before it that stay open."""

    rule: Rule | None
    undecided: list[str]
    waiting: list[str]
    assumed: tuple[str, ...] = ()  # undecided, but settled by their `on_failure`


class RuleBook:
    """Rules with all their evidence run compiled; the interpreter takes the rest."""

    def __init__(self, plan: Plan) -> None:
        rules = self._rules = plan.rules
        self._parts: dict[Any, Evaluator] = {}
        self._uses = 0
        self._read = frozenset().union(*[rule.condition.reads for rule in rules])
        self._split = lru_cache(maxsize=32)(self._compile)

    def apply(self, case: Case) -> Ruling:
        """Find the first rule that matches on the evidence so far."""
        evaluate, interpreted = self._split(self._read.intersection(case.unavailable))
        first = evaluate(case.rows, case.inputs, case.now)
        if not interpreted:
            return Ruling(None if first is None else self._rules[first], [], [])
        from playbook_runtime.run.failures import counts_as

        undecided, waiting, assumed = [], [], []
        interpreter = case.interpreter()
        for position in interpreted:
            if first is not None and position > first:
                break
            rule = self._rules[position]
            truth = interpreter.truth(rule.condition)
            if truth is Truth.UNDECIDED and (truth := counts_as(rule, case)) is not Truth.UNDECIDED:
                assumed.append(rule.id)
            if truth is Truth.TRUE:
                first = position
            elif truth is Truth.UNDECIDED:
                undecided.append(rule.id)
            elif truth is Truth.WAITING:
                waiting.append(rule.id)
        matched = None if first is None else self._rules[first]
        return Ruling(matched, undecided, waiting, tuple(assumed))

    def interpreter(self, case: Case) -> Interpreter:
        """Return one to explain and report with. It compiles, once that has come to pay."""
        self._uses += 1
        if self._uses < _USES_BEFORE_COMPILING:
            return case.interpreter()
        return _compiled()(self._parts, case.rows, case.inputs, case.now, case.unavailable)

    def _compile(self, unavailable: frozenset[str]) -> tuple[Evaluator, list[int]]:
        compiled, interpreted = [], []
        for position, rule in enumerate(self._rules):
            if rule.condition.reads & unavailable:
                interpreted.append(position)
            else:
                compiled.append((rule.condition, position))
        return compile_first_match(compiled), interpreted


@cache
def _compiled() -> Callable[..., Interpreter]:
    from playbook_runtime.expressions.compiled import CompiledInterpreter

    return CompiledInterpreter
