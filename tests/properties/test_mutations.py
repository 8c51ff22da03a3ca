"""Damaged files give diagnostics or a BundleError, and whatever is accepted works."""

import copy
import hashlib
import json
import random
import re

import pytest
import yaml

from playbook_compiler.pipeline import analyse
from playbook_runtime import Bundle
from playbook_runtime.errors import BundleError
from projects import PLAYBOOK, fixture_files, merged, rules, write_project
from random_playbooks import FILES, NOW, Generator

pytestmark = [pytest.mark.long, pytest.mark.slow]

FULL = rules(
    "risky and logins.country in home_countries",
    "count(logins where logins.seen > now - 24h) > input.ceiling or account.email matches 'x+'",
    "logins.ip in (reports.ip where reports.weight > 1) and if(account.verified, 1, 0.5) < 1",
    definitions={"risky": "logins.risk * 2 > 1", "home_countries": ["US", "CA"]},
    allowed_catalog_refs=[
        "logins@1.0.0", "account@1.0.0", "reports@1.0.0",
        {"catalog_id": "devices", "version": "1.0.0", "catalog_type": "query"},
    ],
    evidence_ontology={"evidence_types": [{
        "evidence_id": "e", "quality": {"freshness_max_age_ms": 5},
        "sources": [{"query": "logins", "observed_at": "seen", "confidence": "risk"}],
    }]},
    evidence_request_policy={"max_rounds": 2, "stop_investigation_if": "enough is known"},
    deep_dive_modules=[{
        "module_id": "m", "entry_conditions": [{"expression": "logins.vpn"}],
        "exit_conditions": [{"expression": "devices.rooted"}], "query_refs": ["devices@1.0.0"],
    }],
    confidence_computation={
        "formula": "c_ground * (1 - u_llm)",
        "factors": {"signal_strength": "min(1, count(logins) / 30)"},
    },
    phase_budget={"max_queries": 9},
    output_contract={"required_fields": ["verdict"], "schema": {"type": "object"}},
)  # fmt: skip
ODD_VALUES = [
    None, "", " ", "x", "a@b", "logins", "\0", 0, 1, -1, 2.5, 10**30, True, [], [None], [[]], ["x"],
    {}, {"x": 1}, [{}], "null", "boolean", "duration", "any", "list", "const", "pick", "values",
]  # fmt: skip
ODD_TEXT = [
    *"()[]{}:,'\"\\#&*!|>-@.;?$%\t\n\r\0é🙂", " not ", " null ", " where ", " in ", "--", "/*",
    " 1e999 ", " *a ", " &a ", "<<: ", " AS ", " SELECT ", " * ", ":now", " UNION ", "\u2028",
    " 7d ", " logins ",
]  # fmt: skip
SQL = """-- catalog_id: logins
-- version: 1.0.0
-- columns: failed integer
WITH l AS (SELECT * FROM logins WHERE seen > CURRENT_TIMESTAMP - INTERVAL '1 day')
SELECT l.country, count(*)::int AS failed, max(seen) AS seen, CASE WHEN vpn THEN 1 END AS v
FROM l WHERE account_id = :account_id GROUP BY 1 LIMIT 5;
"""
SCHEMA = "CREATE TABLE logins (account_id text, country text, vpn boolean, seen timestamp);"
seeds = pytest.mark.parametrize("seed", range(3))


def mutate_text(chance, text):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(chance.choice((1, 1, 2, 3))):
        at = chance.randrange(len(pieces))
        new = chance.choice(([], [chance.choice(ODD_TEXT)], [chance.choice(pieces)]))
        pieces[at : at + chance.choice((0, 1, 1, 4))] = new
    return "".join(pieces)


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def mutate_data(chance, data):
    data = copy.deepcopy(data)
    everywhere = list(slots(data))
    (holder, key), (other, other_key) = chance.sample(everywhere, 2)
    roll = chance.random()
    if roll < 0.15:
        del holder[key]
    elif roll < 0.4 and isinstance(holder[key], str) and len(holder[key]) > 15:
        holder[key] = mutate_text(chance, holder[key] + " " * 9)
    else:
        holder[key] = copy.deepcopy(other[other_key] if roll < 0.6 else chance.choice(ODD_VALUES))
    return data


def assert_works(bundle, evidence):
    assert bundle.first_match(evidence, now=NOW) in {None, *(r.id for r in bundle.plan.rules)}


def assert_refused_or_sound(path):
    analysis = analyse(path)
    for each in analysis.diagnostics:
        assert (1, 1) <= (each.line, each.column) <= (each.end_line, each.end_column)
        assert each.message.isprintable(), each.message
    if not analysis.report.has_errors:
        bundle = Bundle.from_bytes(analysis.bundle().to_bytes())
        assert bundle.plan == analysis.bundle().plan
        assert_works(bundle, {})


@seeds
def test_playbook_text(seed, tmp_path):
    chance, path = random.Random(seed), write_project(tmp_path, FULL)
    text = path.read_text()
    for _ in range(80):
        path.write_bytes(mutate_text(chance, text).encode())
        assert_refused_or_sound(path)


@seeds
def test_playbook_values(seed, tmp_path):
    chance, path = random.Random(seed), write_project(tmp_path).with_suffix(".json")
    playbook = merged(yaml.safe_load(fixture_files()[PLAYBOOK]), FULL)
    for _ in range(120):
        path.write_text(json.dumps(mutate_data(chance, playbook)))
        assert_refused_or_sound(path)


@seeds
@pytest.mark.parametrize("name", ["catalog/logins.sql", "catalog/schema.sql"])
def test_sql(name, seed, tmp_path):
    chance, files = random.Random(seed), {"catalog/logins.sql": SQL, "catalog/schema.sql": SCHEMA}
    path = write_project(tmp_path, {"baseline_catalog_refs": ["logins@1.0.0"]}, files)
    assert analyse(path).diagnostics == []
    for _ in range(40):
        (tmp_path / name).write_bytes(mutate_text(chance, files[name]).encode())
        assert_refused_or_sound(path)


@seeds
def test_bundles_with_a_fresh_digest(seed, tmp_path):
    generator = Generator(seed)
    content = json.loads(analyse(write_project(tmp_path, FULL, FILES)).bundle().to_bytes())
    del content["digest"]
    refused = 0
    for _ in range(250):
        edited = mutate_data(generator.random, content)
        canonical = json.dumps(edited, sort_keys=True, separators=(",", ":")).encode()
        edited["digest"] = "sha256:" + hashlib.sha256(canonical).hexdigest()
        try:
            bundle = Bundle.from_bytes(json.dumps(edited).encode())
        except BundleError as error:
            assert "digest" not in str(error)
            refused += 1
        else:
            assert_works(bundle, generator.evidence())
    assert 125 < refused < 250
