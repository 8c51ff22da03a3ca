"""An interpreter that leaves each pass over rows to compiled code, for a playbook in steady use."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from playbook_runtime.expressions.codegen import Evaluator, compile_passing, compile_values
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.values import Row

Parts = dict[Any, Evaluator]  # compiled on first need, and kept for as long as their playbook


class CompiledInterpreter(Interpreter):
    """Gives the plain interpreter's answers, and hands it whatever reads a missing query."""

    def __init__(
        self,
        parts: Parts,
        rows: Mapping[str, Sequence[Row]],
        inputs: Mapping[str, Any],
        now: datetime,
        unavailable: Mapping[str, Truth],
    ) -> None:
        super().__init__(rows, inputs, now, unavailable)
        self._parts = parts

    def truths(self, conditions: Sequence[Expr]) -> list[bool]:
        """Work them out together, to share passes over a text. The list must outlive `parts`."""
        if self._unavailable and not all(x.reads.isdisjoint(self._unavailable) for x in conditions):
            return super().truths(conditions)
        if (key := id(conditions)) not in self._parts:
            self._parts[key] = compile_values(conditions)
        return list(self._parts[key](self.rows, self._inputs, self.now))

    def passing(self, test: Expr, query: str) -> Iterable[int]:
        if query in self._unavailable or not test.reads.isdisjoint(self._unavailable):
            return super().passing(test, query)
        if (part := self._parts.get((test, query))) is None:
            part = self._parts[test, query] = compile_passing(test, query)
        found: list[int] = part(self.rows, self._inputs, self.now)
        return found

    def total(self, score: Expr) -> Any:
        is_whole = score.reads.isdisjoint(self._unavailable)
        return self._range(score) if is_whole else super().total(score)

    def _range(self, node: Expr) -> Any:
        if not node.reads.isdisjoint(self._unavailable):
            return super()._range(node)
        if (part := self._parts.get(node)) is None:
            part = self._parts[node] = compile_values([node])
        return part(self.rows, self._inputs, self.now)[0]
