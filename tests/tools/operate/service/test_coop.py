"""Coop's spellings, and its signal plugin under Node against a real service."""

import json
import shutil
import socket
import subprocess

import pytest

from commands import DATA, NOW, ROOT, give_up, playbookc
from event_project import EVENT, POSTS, write
from projects import rules, write_project

pytestmark = pytest.mark.slow

# Loads and calls the plugin in the way that Coop's server does.
HOST = """
const [folder, text] = process.argv.slice(1), plugin = require(folder);
(async () => {
  for (const [config, value] of JSON.parse(text)) {
    const context = { integrationId: plugin.manifest.id, getCredential: async () => config };
    const [{ signal }] = plugin.createSignals(context);
    console.log((await signal.run({ value, orgId: 'o1', contentId: 'c1' })).score);
  }
})();
"""


def ask_plugin(cases, host=HOST):
    if not (node := shutil.which("node")):
        give_up("Node.js is not installed")
    command = [node, "-e", host, ROOT / "examples" / "coop", json.dumps(cases)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)


def test_the_model_card_has_the_sections_that_coops_loader_demands():
    host = "console.log(JSON.stringify(require(process.argv[1]).manifest.modelCard.sections))"
    sections = json.loads(ask_plugin([], host).stdout)
    assert {each["id"] for each in sections if each["title"] and each["fields"]} == {
        "trainingData", "policyAndTaxonomy", "annotationMethodology", "performanceBenchmarks",
        "biasAndLimitations", "implementationGuidance", "relevantLinks",
    }  # fmt: skip


def test_an_item_cannot_choose_coops_ids_or_hide_a_field(start, tmp_path):
    inputs = [
        {"field_name": "tenant", "catalog_parameter_name": "org_id"},
        {"field_name": "itemId"},
        {"field_name": "report_count", "field_type": "integer", "default": 0},
    ]
    condition = "input.tenant == 'o1' and input.itemId == 'c1'"
    patch = rules(condition, input_context=inputs, baseline_catalog_refs=["one@1.0.0"])
    files = {"catalog/one.sql": "-- catalog_id: one\n-- version: 1.0.0\nSELECT 1 AS n\n"}
    config = {"url": start(path=write_project(tmp_path, patch, files)).url}
    config["playbook"] = "sign_in_triage"
    items = [{"tenant": "other", "itemId": "sku9"}, {"reportCount": 9}]
    done = ask_plugin([[config, {"itemType": {"id": "t"}, "data": data}] for data in items])
    assert done.stdout.split() == ["REMOVE", "NEEDS_REVIEW"]


def test_the_plugin_gives_a_label_only_for_an_automatic_decision(start):
    server = start(token="a-long-token")
    config = {"url": server.url + "/", "token": "a-long-token", "playbook": "known_hash_match"}
    critical, review = {"type": "ID", "value": "up_critical"}, "NEEDS_REVIEW"
    item = {"itemType": {"id": "upload"}, "data": {"upload_id": "up_critical", "title": "é"}}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "seconds": "0.2"}
        cases = [
            ({}, critical, "REMOVE_AND_REPORT"),
            ({}, item, "REMOVE_AND_REPORT"),
            ({}, {"type": "RELATED_ITEM", "value": {"id": "up_critical"}}, "REMOVE_AND_REPORT"),
            ({}, {"type": "ID", "value": "up_critical_near"}, review),  # its route is `review`
            ({}, item | {"data": {}}, review),
            ({"token": "wrong"}, critical, review),
            ({"playbook": "other"}, critical, review),
            ({"url": None}, critical, review),
            (hanging, critical, review),
        ]
        done = ask_plugin([[config | change, value] for change, value, _ in cases])
    assert done.stdout.split() == [label for *_, label in cases]
    assert done.stderr.count("sent to review") == 5 and "a-long-token" not in done.stderr


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({}, 200),
        ({"queueId": "hash_matches"}, 200),
        ({"queueId": "other"}, 422),
        ({"org_id": "x"}, 422),
    ],
)
def test_a_job_may_have_coops_field_names(server, more, status):
    job = {"orgId": "o", "itemId": "i", "itemTypeId": "t", "itemData": {"upload_id": "up_critical"}}
    answer = server.post("/v1/queues/hash_matches/jobs", json=job | more)
    assert answer.status_code == status
    assert status == 422 or answer.json()["label"] == "REMOVE_AND_REPORT"


def test_coops_format_keeps_the_optional_parts_of_a_verdict(tmp_path):
    verdict = {"verdict": "SPAM", "rationale": "It sells followers.", "confidence_score": 4}
    verdict |= {"is_edge_case": True, "additional_outputs": {"language": "en"}}
    (tmp_path / "reply").write_text(json.dumps(verdict))
    run = ("run", ROOT / "playbooks/comment_spam.playbook.yaml", "--db", DATA, "--now", NOW)
    run += ("-i", "comment_id=c_disguised", "--reply", tmp_path / "reply", "--format", "coop")
    shaped = json.loads(playbookc(*run).stdout)["verdict"]
    assert (shaped["isEdgeCase"], shaped["additionalOutputs"]) == (True, {"language": "en"})


def test_the_plugin_finds_inputs_and_the_fields_of_lists_at_their_paths(start, tmp_path):
    config = {"url": start(path=write(tmp_path, POSTS), database=None).url, "playbook": "posts"}
    items = [EVENT, {"record": {"by": ["a"]}}, {"record": {"by": ["a"], "links": ["casino"]}}]
    done = ask_plugin([[config, {"itemType": {"id": "t"}, "data": data}] for data in items])
    assert done.stdout.split() == ["REMOVE", "OK", "NEEDS_REVIEW"]
