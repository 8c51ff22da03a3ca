"""The same rules in other engines, each by its fastest call. They are the `bench` extra."""

import json

import datalogic_py
import zen
from cel_expr_python import cel

from workload import QUERIES


def _spelt(test, row, language):
    column, op, value = test
    if op == "contains":
        forms = {"cel": "{}.contains({})", "zen": "contains({}, {})"}
        return forms[language].format(f"{row}.{column}", json.dumps(value))
    return f"{row}.{column} {op} {json.dumps(value)}"


def _source(rule, language):
    row, joins = ("r", {"or": " || "}) if language == "cel" else ("#", {"or": " or "})
    body = joins.get(rule.kind, " && " if language == "cel" else " and ").join(
        _spelt(test, row, language) for test in rule.tests
    )
    forms = {
        "cel": ("{}.exists(r, {})", "size({}.filter(r, {})) >= 2"),
        "zen": ("some({}, {})", "count({}, {}) >= 2"),
    }
    return forms[language][rule.kind == "count"].format(rule.query, body)


def _chain(rules, language):
    return (
        "".join(f"{_source(rule, language)} ? 'r{n}' : (" for n, rule in enumerate(rules))
        + "''"
        + ")" * len(rules)
    )


def cel_environment():
    return cel.NewEnv(variables=dict.fromkeys(QUERIES, cel.Type.DYN))


def google_cel(rules):
    source = "".join(f"{_source(rule, 'cel')} ? 'r{n}' : " for n, rule in enumerate(rules)) + "''"
    compiled = cel_environment().compile(source)
    return lambda rows: compiled.eval(data=rows).value() or None


def compile_with_cel(rules):
    """Each rule on its own, since CEL refuses a long chain."""
    environment = cel_environment()
    return [environment.compile(_source(rule, "cel")) for rule in rules]


def zen_engine(rules):
    compiled = zen.compile_expression(_chain(rules, "zen"))
    return lambda rows: compiled.evaluate(rows) or None


def datalogic(rules):
    def test(column, op, value):
        return (
            {"in": [value, {"var": column}]} if op == "contains" else {op: [{"var": column}, value]}
        )

    def condition(rule):
        over = [
            {"var": rule.query},
            {"or" if rule.kind == "or" else "and": [test(*each) for each in rule.tests]},
        ]
        return {">=": [{"length": {"filter": over}}, 2]} if rule.kind == "count" else {"some": over}

    branches = [part for n, rule in enumerate(rules) for part in (condition(rule), f"r{n}")]
    return datalogic_py.Engine().compile({"if": [*branches, None]}).evaluate
