"""A whole `check`, proofs included, of plain rules and of windows, and a `diff` of one edit."""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

from harness import race, report, write_files
from playbook_compiler import check_playbook, compile_playbook
from playbook_compiler.checker.sites import parse_cached
from playbookc.actions.diff import compare_playbooks
from workload import QUERIES, Rule, make_rules, playbook_files


def varied(rules):
    """Give a third of the rules a count, an alternative or a text test."""
    files, rng, lines = playbook_files(rules), random.Random(4), []
    for line in files["bench.playbook.yaml"].splitlines():
        if "condition:" in line:
            query, number = rng.choice(QUERIES), rng.randrange(1000, 9000)
            line += rng.choice(
                [
                    f" and count({query} where {query}.n0 > {number}) >= 3",
                    f" or {query}.s0 == 'w{number}' and {query}.n1 < -{number}",
                    f" and lower({query}.s1) contains 'w{number}'",
                    *[""] * 6,
                ]
            )
        lines.append(line)
    guarantee = lines[lines.index("  hard_rules:") + 2].split(": ", 1)[1]
    lines += ["guarantees:", "  - guarantee_id: g", "    label: REMOVE", f"    when: {guarantee}"]
    return files | {"bench.playbook.yaml": "\n".join(lines)}


def plain():
    times = {}
    for count in (20, 200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            path = write_files(Path(folder), varied(make_rules(count)))
            started = time.process_time()
            found = check_playbook(path)
            times[f"{count:,} rules"] = time.process_time() - started
            assert all(each.severity == "warning" for each in found)
            print(f"{count:,} rules: {dict(Counter(each.code for each in found))}")
    del times["20 rules"]  # it only warms up
    report("check, with all proofs", times, "200 rules")


WINDOWS = {
    "peak": ["peak(count(past where past.amount > {n}) within {n}m) > 5"],
    "mixed peak": [
        "peak(count(past where past.amount > {n}) within {n}m) > {n}",
        "peak(sum(past.amount) within {n}m) > {n}00",
        "peak(count_distinct(past.shop) within {n}m) > {n}",
    ],
    "within": [
        "count(past where past.amount > {n} within {n}h) > {n}",
        "sum(past.amount within {n}h) > {n}00",
        "count_distinct(past.shop within {n}h) > {n}",
        "input.amount > {n} * avg(past.amount within {n}h)",
    ],
}
PAYMENTS = """\
-- catalog_id: payments
-- version: 1.0.0
-- rows: history
-- time: paid_at
-- columns: card string, shop string, amount float, paid_at datetime
SELECT card, shop, amount, paid_at FROM payments
"""


def window_files(forms, count, on_failure):
    """Return rules with different thresholds, of which the last is covered by the first."""
    conditions = [forms[n % len(forms)].format(n=n + 2) for n in range(count - 1)]
    conditions.append(conditions[0] + "0")
    playbook = {
        "use_case_id": "bench",
        "version": "1.0.0",
        "input_context": [{"field_name": "card"}, {"field_name": "amount", "field_type": "float"}],
        "history": {"past": {"of": "payments@1.0.0", "same": "card", "within": "30d"}},
        "labels": [{"label_id": "DECLINE"}, {"label_id": "ALLOW"}],
        "decision_logic": {
            "default_label": "ALLOW",
            "unmatched": "default",
            "on_failure": on_failure,
            "hard_rules": [
                {"rule_id": f"r{n}", "condition": condition, "outcome": "DECLINE"}
                for n, condition in enumerate(conditions)
            ],
        },
    }
    return {"bench.playbook.yaml": json.dumps(playbook, indent=1), "catalog/payments.sql": PAYMENTS}


def windows():
    """Time the whole command, in CPU seconds. It must find the covered rule."""
    command = Path(sys.executable).with_name("playbookc")
    for (name, forms), count, on_failure in product(
        WINDOWS.items(), (100, 400), ("review", "skip")
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = write_files(Path(folder), window_files(forms, count, on_failure))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            done = subprocess.run(
                [command, "check", path], capture_output=True, text=True, check=True
            )
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        said = done.stdout + done.stderr
        assert f"`r{count - 1}` never decides, because `r0` always" in said, said
        cut = ", cut short" if "search-cut-short" in said else ""
        print(f"check of {count} {name} rules, on_failure {on_failure}: {seconds:.1f} s{cut}")


def one_edit(folder, count):
    """Return the two versions of a playbook of keyword rules."""
    rules = [
        Rule("logins", [("n0", ">", n % 90), ("s0", "==", f"word{n}")])
        if n % 2
        else Rule("logins", [("s0", "contains", f"w{n}x"), ("n0", "<", n)])
        for n in range(count)
    ]
    old = write_files(folder / "old", playbook_files(rules))
    rules[101].tests[0] = ("n0", ">", 12)
    return old, write_files(folder / "new", playbook_files(rules))


def diff(old, new):
    parse_cached.cache_clear()
    found = compare_playbooks(compile_playbook(old).plan, compile_playbook(new).plan)
    assert [each["before_rule"] for each in found["changes"]] == ["r101"] and not found["unknown"]


def diffs():
    with tempfile.TemporaryDirectory() as name:
        calls = {
            f"{n:,} rules": partial(diff, *one_edit(Path(name, str(n)), n)) for n in (200, 2000)
        }
        report("compiling both versions, and diff", race(calls, rounds=3), "200 rules")


if __name__ == "__main__":
    for part in (plain, windows, diffs):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
