"""Runs each recipe of the docs on a case that it should match, and on a near miss."""

import re

import pytest
import yaml

from commands import ROOT
from playbook_compiler import check_playbook, compile_playbook
from playbook_runtime import RecordedEvidence, Runner
from projects import write_project

PAGE = (ROOT / "docs" / "recipes.md").read_text()
RECIPES = dict(re.findall(r"(?ms)^## ([^\n]*)\n.*?^```yaml recipe\n(.*?)^```", PAGE))
COLUMNS = {
    "account": "name string, email string, country string, zone string, age_days integer",
    "payment": "amount float, ip string, note string, at datetime",
    "payments": "amount float, card string, device string, declined boolean, at datetime",
    "logins": "lat float, lon float, at datetime",
    "changes": "setting string, device string, at datetime",
}
OSLO, PARIS = {"lat": 59.9, "lon": 10.8}, {"lat": 48.9, "lon": 2.4}  # about 1,340 km apart


def at(time, **values):
    return {"at": f"2026-06-01T{time}Z", **values}


def probes(*devices):
    return [at(f"10:0{n}:00", amount=1, card=str(n), device=d) for n, d in enumerate(devices)]


# For each recipe: evidence made from one value, a value that matches, and one that just misses.
CASES = {
    "Velocity": (
        lambda x: {"payment": [{"amount": 401}], "payments": [{"at": x, "amount": 600}]},
        "2026-06-02T23:00:00Z",
        "2026-06-02T22:59:59Z",
    ),
    "A burst in the past": (
        lambda x: {"payments": [at("10:00:00", amount=600), at(x, amount=400.01)]},
        "11:00:00",
        "11:00:01",
    ),
    "Three strikes": (
        lambda x: {"earlier": [at("10:00:00", label=label) for label in ("REMOVE", x)]},
        "REMOVE",
        "ALLOW",
    ),
    "Card testing": (lambda x: {"payments": probes(*x)}, "aaa", "aab"),
    "Impossible travel": (
        lambda x: {"logins": [at(x, **PARIS), at("10:30:00"), at("10:00:00", **OSLO)]},
        "11:20:00",
        "11:40:00",
    ),
    "A password change, then a payout": (
        lambda x: {
            "changes": [at("10:00:00", setting="password", device="d")],
            "payments": [at(x, amount=101, device="d")],
        },
        "10:30:00",
        "09:30:00",
    ),
    "No confirmation in time": (
        lambda x: {"changes": [at("10:00:00", setting="email"), {"at": x, "setting": "confirmed"}]},
        "2026-06-02T10:00:01Z",
        "2026-06-02T10:00:00Z",
    ),
    "An outlier against the account's history": (  # the median is 10, and the deviation 1
        lambda x: {
            "payment": [{"amount": x}],
            "payments": [{"amount": n} for n in (9, 9, 10, 11, 11)],
        },
        14.01,
        14,
    ),
    "A block list": (
        lambda x: {"account": [{"email": x}]},
        "kim@eu.Burner.example",
        "kim@notburner.example",
    ),
    "IP ranges": (lambda x: {"payment": [{"ip": x}]}, "::ffff:203.0.113.255", "203.0.114.0"),
    "Disguised words": (lambda x: {"payment": [{"note": x}]}, "a g.i.f.t c.a.r.d", "c4s1nos"),
    "A look-alike name": (
        lambda x: {"account": [{"name": "ACME Supp0rt", "email": x}]},
        "help@acme.example.net",
        "help@acme.example",
    ),
    "Night-time by local zone": (
        lambda x: {"account": [{"zone": x}], "payment": [at("03:30:00", amount=501)]},
        "Europe/London",
        "Europe/Oslo",
    ),
    "Limits by country": (
        lambda x: {"account": [{"country": x}], "payment": [{"amount": 300}]},
        None,
        "NO",
    ),
    "A risk score": (
        lambda x: {"account": [{"age_days": x}], "payments": [{"declined": True}] * 2},
        6,
        7,
    ),
    "A 10% roll-out": (lambda x: {"payment": [{"amount": x}]}, 1001, 1000),
}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(tmp_path, title):
    top = yaml.load(RECIPES[title].replace("NO:", "'NO':"), yaml.SafeLoader)
    rule = {key: top.pop(key) for key in ("condition", "rollout") if key in top}
    files = {"lists/throwaway_domains.txt": "burner.example\n"}
    for query, columns in COLUMNS.items():
        names = ", ".join(f'"{each.split()[0]}"' for each in columns.split(","))
        if query.endswith("s"):
            sql = f"-- rows: history\n-- time: at\nSELECT account_id, {names} FROM {query}"
            history = {"of": f"{query}@1.0.0", "same": "account_id", "within": "30d"}
            top.setdefault("history", {})[query] = history
        else:
            sql = f"-- rows: one\nSELECT {names} FROM {query} WHERE account_id = :account_id"
            top.setdefault("baseline_catalog_refs", []).append(f"{query}@1.0.0")
        head = f"-- catalog_id: {query}\n-- version: 1.0.0\n-- columns: {columns}\n"
        files[f"catalog/{query}.sql"] = head + sql
    top["decision_logic"] = {"hard_rules": [{"rule_id": "r", "outcome": "REMOVE", **rule}]}
    path = write_project(tmp_path, top, files)
    assert check_playbook(path) == []

    def matches(value):
        runner = Runner(compile_playbook(path), RecordedEvidence(evidence(value)))
        result = runner.run({"account_id": "a1"}, now="2026-06-03T00:00:00Z")
        assert not result.undecided_rules
        return "r" in (result.hard_rule_triggered, *result.shadow_matches)

    evidence, hit, miss = CASES[title]
    assert (matches(hit), matches(miss)) == (True, False)


def test_no_recipe_is_left_out():
    assert list(RECIPES) == list(CASES)
