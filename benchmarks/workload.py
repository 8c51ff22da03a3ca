"""Ordered rules of one to three tests over three queries of six columns. No rule matches."""

import json
import random
from typing import NamedTuple

QUERIES = ("logins", "devices", "reports")
COLUMNS = {
    "n0": "integer",
    "n1": "integer",
    "n2": "integer",
    "s0": "string",
    "s1": "string",
    "s2": "string",
}


class Rule(NamedTuple):
    query: str
    tests: list  # of (column, operator, value)
    kind: str = "and"  # or "or"; or "count", for two rows that pass every test


def make_rows(count, seed=1):
    rng = random.Random(seed)

    def cell(kind):
        return rng.randrange(100) if kind == "integer" else f"v{rng.randrange(8)}"

    return {
        query: [{name: cell(kind) for name, kind in COLUMNS.items()} for _ in range(count)]
        for query in QUERIES
    }


def make_rules(count, kind="and", seed=2):
    """Only a rule's last test is out of the rows' reach, or with `or` all of them.

    The kind "text" is "and" with `contains` for each test of text.
    """
    rng = random.Random(seed)

    def test(column, reachable):
        if COLUMNS[column] == "integer":
            return column, ">=", rng.randrange(100) + (0 if reachable else 100)
        words = [f"v{rng.randrange(8) if reachable else rng.randrange(8, 999)}" for _ in range(3)]
        if rng.random() < 0.5 or kind == "text":
            return column, "contains" if kind == "text" else "==", words[0]
        return column, "in", sorted(set(words))

    rules = []
    for _ in range(count):
        *first, last = rng.sample(list(COLUMNS), rng.randint(1, 3))
        query = rng.choice(QUERIES)
        tests = [*(test(column, kind != "or") for column in first), test(last, False)]
        rules.append(Rule(query, tests, "and" if kind == "text" else kind))
    return rules


def matching(rule, rows):
    """Change two of the rows so that `rule` matches."""
    for row in rows[rule.query][4:6]:
        row |= {column: value[0] if op == "in" else value for column, op, value in rule.tests}
    return rows


def playbook_files(rules):
    lines = [
        "use_case_id: bench",
        "version: 1.0.0",
        "input_context: [{field_name: id, field_type: string}]",
        f"baseline_catalog_refs: [{', '.join(f'{query}@1.0.0' for query in QUERIES)}]",
        "labels: [{label_id: REMOVE}, {label_id: ALLOW}]",
        "decision_logic:",
        "  default_label: ALLOW",
        "  hard_rules:",
    ]
    for index, (query, tests, kind) in enumerate(rules):
        spelt = [f"{query}.{column} {op} {json.dumps(value)}" for column, op, value in tests]
        condition = (" or " if kind == "or" else " and ").join(spelt)
        if kind == "count":
            condition = f"count({query} where {condition}) >= 2"
        lines += [
            f"    - rule_id: r{index}",
            f"      condition: {condition}",
            "      outcome: REMOVE",
        ]
    files = {"bench.playbook.yaml": "\n".join(lines) + "\n"}
    for query in QUERIES:
        files[f"catalog/{query}.sql"] = (
            f"-- catalog_id: {query}\n-- version: 1.0.0\n"
            f"-- columns: {', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())}\n"
            f"SELECT {', '.join(COLUMNS)} FROM {query} WHERE id = :id\n"
        )
    return files


def hand_tuned(rules):
    """Return the function that a careful programmer would write: loops and set literals.

    It has no null guards, which favours it.
    """
    lines = ["def decide(rows):", *(f"    {query} = rows[{query!r}]" for query in QUERIES)]
    for index, (query, tests, kind) in enumerate(rules):
        test = (" or " if kind == "or" else " and ").join(
            f"{v!r} in row[{c!r}]"
            if op == "contains"
            else f"row[{c!r}] {op} {set(v) if op == 'in' else v!r}"
            for c, op, v in tests
        )
        found = f"return 'r{index}'"
        if kind == "count":
            lines.append("    n = 0")
            found = f"\n            n += 1\n            if n == 2: {found}"
        lines += [f"    for row in {query}:", f"        if {test}: {found}"]
    scope = {}
    exec("\n".join(lines), scope)
    return scope["decide"]
