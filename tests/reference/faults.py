"""Says how the product's answer to one condition, or its explanation, is not the reference's."""

import pytest

from playbook_runtime.expressions.interpreter import Interpreter
from reference import departures
from reference.evaluator import Evaluator, answer, own_queries
from reference.playbooks import first_match, outcome, recorded, run
from reference.world import EVERY_MANY, NOW


def explanation_fault(explanation, condition, case):
    """The rows shown must be able to make the rule hold, and the totals shown must be right."""
    evaluator, tree, shown = Evaluator(case, condition.definitions), condition.tree(), {}
    for each in explanation["rows"]:
        shown.setdefault(each["query"], []).append(case.rows[each["query"]][each["index"]])
    picks = [
        picked
        for picked in evaluator.picks(tree)
        if all(row in shown.get(query, [row]) for query, row in picked.items())
    ]
    if not any(evaluator.truth(tree, picked) is True for picked in picks):
        return f"the rule does not hold for the rows shown: {explanation['rows']}"
    for text, value in explanation["values"].items():
        if "…" in text or (departures.EXPLANATIONS_SPELL_OUT_TABLES and "lookup({" in text):
            continue
        part = condition._replace(text=text).tree()
        if isinstance(value, int | float) and not own_queries(part) & set(EVERY_MANY):
            expected = evaluator.value(part, evaluator.picks(part)[0])
            if expected is None or value != pytest.approx(float(expected), rel=1e-9, abs=1e-9):
                return f"{text} is shown as {value}, but is {expected}"
    return None


def fault(bundle, condition, case):
    expected = answer(condition, case)
    result = run(bundle, case, recorded(case, style=len(condition.text)))
    answers = {"run": outcome(result)}
    if not case.failed:
        interpreter = Interpreter(case.rows, case.inputs, NOW)
        answers["interpreter"] = bool(interpreter.value(bundle.plan.rules[0].condition, {}))
        answers["first_match"] = first_match(bundle, case) is not None
    if set(answers.values()) != {expected}:
        return f"expected {expected}, got {answers}"
    if expected is True and not case.failed:
        return explanation_fault(result["explanation"], condition, case)
    return None
