"""Ordered rules of one to three tests over three queries of six columns. No rule matches."""

import json
import random

QUERIES = ("logins", "devices", "reports")
COLUMNS = {
    "n0": "integer",
    "n1": "integer",
    "n2": "integer",
    "s0": "string",
    "s1": "string",
    "s2": "string",
}


def make_rows(count, seed=1):
    rng = random.Random(seed)

    def cell(kind):
        return rng.randrange(100) if kind == "integer" else f"v{rng.randrange(8)}"

    return {
        query: [{name: cell(kind) for name, kind in COLUMNS.items()} for _ in range(count)]
        for query in QUERIES
    }


def make_rules(count, seed=2):
    """Return (query, tests) for each rule. Only a rule's last test is out of the rows' reach."""
    rng = random.Random(seed)

    def test(column, reachable):
        if COLUMNS[column] == "integer":
            return column, ">=", rng.randrange(100) + (0 if reachable else 100)
        words = [f"v{rng.randrange(8) if reachable else rng.randrange(8, 999)}" for _ in range(3)]
        return (
            (column, "==", words[0]) if rng.random() < 0.5 else (column, "in", sorted(set(words)))
        )

    rules = []
    for _ in range(count):
        *first, last = rng.sample(list(COLUMNS), rng.randint(1, 3))
        rules.append((rng.choice(QUERIES), [*(test(c, True) for c in first), test(last, False)]))
    return rules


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
    for index, (query, tests) in enumerate(rules):
        condition = " and ".join(f"{query}.{c} {op} {json.dumps(value)}" for c, op, value in tests)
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
    for index, (query, tests) in enumerate(rules):
        spelt = [f"row[{c!r}] {op} {set(v) if op == 'in' else v!r}" for c, op, v in tests]
        lines += [
            f"    for row in {query}:",
            f"        if {' and '.join(spelt)}: return 'r{index}'",
        ]
    scope = {}
    exec("\n".join(lines), scope)
    return scope["decide"]
