"""Below a limit a playbook compiles, saves, loads and evaluates. Above it, the limit is named."""

import gc
import sys

import pytest

from playbook_grammar import parse_expression, print_expression
from playbook_runtime import Bundle, RecordedEvidence, Runner
from projects import PLAYBOOK, check_project, compile_project, fixture_files, rules

pytestmark = pytest.mark.slow

BASE = fixture_files()[PLAYBOOK]
EVIDENCE = {"logins": [{"failed": 12, "vpn": True}], "account": [{"verified": True}]}


def nested(opening, core, levels, after=""):
    return rules(opening * levels + core + ")" * levels + after), None


def doubled(levels, first="logins.failed", op="*"):
    definitions = {f"d{n + 1}": f"d{n} {op} d{n}" for n in range(levels)} | {"d0": first}
    return rules(f"d{levels} > 1", definitions=definitions), None


def chained(levels):
    definitions = {f"d{n + 1}": f"d{n} + 1" for n in range(levels - 1)} | {"d0": "logins.failed"}
    return rules(f"d{levels - 1} > 1", definitions=definitions), None


def aliases(levels):
    lines = [f"      - &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(levels)]
    contract = "output_contract:\n  schema:\n    examples:\n      - &a0 x\n"
    return None, {PLAYBOOK: BASE.replace("id: r", "id: r0") + contract + "".join(lines)}


def padded(size):
    return None, {PLAYBOOK: BASE.replace("id: r", "id: r0") + "#" * (size - len(BASE) - 1)}


def many_rules(count):
    lines = [
        f"    - {{rule_id: r{n}, condition: logins.vpn, outcome: REMOVE}}\n" for n in range(count)
    ]
    start, end = BASE.index("    - rule_id"), BASE.index("  default_label")
    return None, {PLAYBOOK: BASE[:start] + "".join(lines) + BASE[end:]}


def alternatives(count):
    return rules(" or ".join(f"logins.failed == {n}" for n in range(count))), None


# How to build a project of some size, a size that fits, and one that does not.
SHAPES = {
    "file": (padded, 8 * 2**20, 9 * 2**20),
    "rules": (many_rules, 10_000, 10_001),
    "flat-chain": (alternatives, 2600, 50_000),
    "brackets": (lambda n: nested("(", "logins.vpn", n), 100, 20_000),
    "negations": (lambda n: nested("not (", "account.verified", n), 100, 5000),
    "calls": (lambda n: nested("abs(", "logins.failed", n, " > 1"), 100, 5000),
    "choices": (lambda n: nested("if(logins.vpn, 2, ", "0", n, " > 1"), 100, 3000),
    "logic": (
        lambda n: nested("reports.weight > 1 or logins.vpn and (", "logins.vpn", n),
        10,
        1500,
    ),
    "quantifiers": (lambda n: nested("any(logins.vpn and ", "true", n), 100, 3000),
    "sum": (lambda n: (rules("logins.failed" + " + 1" * n + " > 1"), None), 399, 10_000),
    "definition-depth": (chained, 100, 3000),
    "definition-size": (doubled, 12, 60),
    "aliases": (aliases, 4, 12),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_below(shape, tmp_path):
    build, size, _ = SHAPES[shape]
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    compile_project(tmp_path, *build(size)).save(tmp_path / "bundle.json")
    bundle = Bundle.load(tmp_path / "bundle.json")
    assert bundle.first_match(EVIDENCE) == "r0"
    result = Runner(bundle, RecordedEvidence(EVIDENCE)).run({"account_id": "a1"})
    assert result.to_dict()["explanation"]["rule_id"] == "r0"
    assert print_expression(parse_expression(bundle.plan.rules[0].source))
    assert (sys.getrecursionlimit(), gc.isenabled()) == (limit, collecting)


@pytest.mark.parametrize("shape", SHAPES)
def test_above(shape, tmp_path):
    build, _, size = SHAPES[shape]
    [found] = check_project(tmp_path, *build(size))
    assert found.code == "limit-exceeded"
    assert "limit of" in found.message


def test_deep_yaml(tmp_path):
    [found] = check_project(tmp_path, files={PLAYBOOK: BASE + "description: " + "[" * 100_000})
    assert found.code == "limit-exceeded"


def test_repeated_squaring_saturates(tmp_path):
    bundle = compile_project(tmp_path, *doubled(12, "logins.failed * " + "9" * 77))
    assert bundle.first_match(EVIDENCE) == "r0"
