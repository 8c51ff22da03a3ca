"""Paths with `*`, which stands for each item of a list."""

import json

import pytest
from jsonschema import Draft202012Validator

from commands import json_lines
from playbook_compiler import compile_playbook
from playbook_runtime import InputError, Runner, open_audit
from playbookc.operate.service.schemas import run_schema

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: links, field_type: 'string[]', from: links.*.uri, default: []}
  - field_name: facets
    from: facets.*.features
    required: false
    fields: [{field_name: tag, required: false}, {field_name: who, from: by.id, required: false}]
  - {field_name: people, field_type: 'string[]', from: facets.*.features.*.by.id, default: []}
never_store: [facets.who]
labels: [{label_id: OK}]
decision_logic: {default_label: OK, unmatched: default}
tags:
  - {tag_id: three, when: count(facets) == 3}
  - {tag_id: linked, when: "input.links contains 'b'"}
"""
EVENT = {
    "links": [{"uri": "a"}, {}, {"uri": "b"}],
    "facets": [
        {"features": [{"tag": "x"}, {"by": {"id": "me"}}]},
        {},
        {"features": [{"tag": "shown"}]},
    ],
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml"
    path.write_text(PLAYBOOK)
    return path


def test_the_items_of_every_inner_list_are_read_and_hidden(path, tmp_path):
    bundle = compile_playbook(path)
    with open_audit(tmp_path / "a.db") as audit:
        result = Runner(bundle, audit=audit).run(event=EVENT)
        [stored] = [str(record.body) for record in audit.records()]
    assert result.tags == ["three", "linked"]
    assert (result.inputs["links"], result.inputs["people"]) == (("a", "b"), ("me",))
    assert '"me"' not in stored and '"shown"' in stored
    schema = Draft202012Validator(run_schema(bundle.plan))
    assert schema.is_valid({"event": EVENT})
    assert not schema.is_valid({"event": {"links": {"uri": "a"}}})


@pytest.mark.parametrize(
    ("event", "said"),
    [
        ({"links": {"uri": "a"}}, "`links` is an object"),
        ({"links": [{}, "a"]}, "`links.1` is text"),
        ({"facets": [{"features": [{}] * 5001}] * 2}, "has 10,002 items"),
    ],
)
def test_another_shape_or_too_many_items_are_refused(path, event, said):
    with pytest.raises(InputError, match=said):
        Runner(compile_playbook(path)).run(event=event)


def test_a_case_may_be_an_event_or_give_its_lists_by_name(path, tmp_path):
    named = {"links": ["b"], "facets": [{"tag": "x"}] * 3}
    cases = [EVENT, named, {"links": [{}], "facets": [{"index": 1}] * 3}]
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, cases)))
    results = json_lines("run", path, "--cases", tmp_path / "c.jsonl")
    assert [each["tags"] for each in results] == [["three", "linked"]] * 2 + [[]]
