"""Cases to show, with the values that a rule read in each."""

from typing import Any

from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.explanation import explain
from playbook_runtime.run.shadows import View
from playbookc.measure.backtest.deciding import Decided
from playbookc.measure.backtest.hiding import shown_inputs, shown_values
from playbookc.measure.backtest.percase import Run
from playbookc.reports.backtest import Example

EXAMPLES = 3
FIRST_KEYS = f"min(pb_key, {EXAMPLES})"


class Examples:
    """Hands out examples to fill in later, so that each case is read and run only once."""

    def __init__(self, decided: Decided) -> None:
        self._decided = decided
        self._wanted: list[tuple[Example, Rule | None]] = []

    def __call__(self, keys: list[int], rule: Rule | None = None) -> list[Example]:
        """Return these cases, with what `rule` read, or else the rule that decided each."""
        found = [
            Example(case=key + 1, inputs={}, now=None, expected_label=None, problem=None, values={})
            for key in keys
        ]
        self._wanted += [(example, rule) for example in found]
        return found

    def fill(self) -> None:
        """Complete every example that was handed out."""
        decided, cases = self._decided, self._decided.cases
        rules = {rule.id: rule for rule in cases.plan.rules}
        keys = _listed({example["case"] - 1 for example, _ in self._wanted})
        select = f"SELECT pb_key, rule, problem FROM {decided.table} WHERE pb_key IN ({keys})"
        outcomes = {key: rest for key, *rest in cases.scratch.run(select)}
        given = {case.key: case for case in cases.read(keys)}
        to_explain: dict[int, list[tuple[Example, Rule]]] = {}
        for example, rule in self._wanted:
            case = given[key := example["case"] - 1]
            decider, problem = outcomes[key]
            example["inputs"], example["now"] = (
                shown_inputs(cases.plan, case.inputs),
                cases.shown_clock(case),
            )
            example["expected_label"], example["problem"] = case.expected_label, problem
            if concerned := rule or rules.get(decider):
                to_explain.setdefault(key, []).append((example, concerned))
        if to_explain:
            wanted = f"SELECT pb_key {cases.valid} AND pb_key IN ({_listed(set(to_explain))})"
            for run in decided.rerun(wanted):
                for example, rule in to_explain[run.key]:
                    example["values"] = values_read(rule, cases.plan, run)


def values_read(rule: Rule, plan: Plan, run: Run) -> dict[str, Any]:
    """Return what a rule read, by expression. Evidence that is missing has no value to show."""
    case = View(plan, [rule.condition]).of(run.interpreter)
    if case.blocked(rule.condition) and case.truth(rule.condition) is not Truth.TRUE:
        return {}
    return shown_values(plan, rule, run.result, explain(rule, case)["values"])


def _listed(keys: set[int]) -> str:
    return ", ".join(map(str, keys)) or "NULL"
