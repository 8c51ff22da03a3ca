"""Inputs taken from an event, and a playbook that needs no database."""

from datetime import UTC, datetime

import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import Bundle, InputError, Runner, ScriptedModel
from projects import merged

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: author, from: record.author.id}
  - {field_name: sent, field_type: epoch, required: false}
  - {field_name: first, from: langs.0, default: en}
  - {field_name: kind, from: 'record.app\\.type', required: false}
  - {field_name: langs, field_type: 'string[]', required: false, validation_pattern: '[a-z]+'}
  - field_name: links
    from: record.links
    required: false
    fields:
      - {field_name: url, from: target.uri}
      - {field_name: clicks, field_type: integer, required: false}
      - {field_name: target, from: label, required: false}
labels: [{label_id: REMOVE}, {label_id: OK}]
decision_logic:
  default_label: OK
  hard_rules:
    - {rule_id: r, condition: "links.clicks > 5 and links.url contains 'bad'", outcome: REMOVE}
"""
LINK = {"target": {"uri": "http://bad.example"}, "clicks": 6, "secret": "s"}
EVENT = {"record": {"author": {"id": "a1", "email": "s"}, "links": [LINK]}, "other": [[["s"]]]}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml"
    path.write_text(PLAYBOOK)
    return Bundle.from_bytes(compile_playbook(path).to_bytes())


def test_only_what_is_declared_is_taken(bundle):
    result = Runner(bundle).run(event=EVENT).to_dict()
    rows = [{"url": "http://bad.example", "clicks": 6, "target": None}]
    assert (result["label"], result["route"]) == ("REMOVE", "auto")
    assert result["evidence"] == {"links": rows}
    nulls = dict.fromkeys(["sent", "kind", "langs"])
    assert result["inputs"] == {"author": "a1", "first": "en", "links": rows, **nulls}


def test_its_inputs_give_the_same_result_again(bundle):
    event = merged(EVENT, {"sent": 1780315200.5, "langs": ["no"], "record": {"app.type": "post"}})
    first = Runner(bundle).run(event=event)
    assert first.inputs["sent"] == datetime(2026, 6, 1, 12, 0, 0, 500_000, tzinfo=UTC)
    assert (first.inputs["first"], first.inputs["kind"]) == ("no", "post")
    again = Runner(bundle).run(first.to_dict()["inputs"])
    assert (again.inputs, again.label) == (first.inputs, "REMOVE")


def test_a_missing_optional_list_has_no_rows(bundle):
    result = Runner(bundle).run(event=merged(EVENT, {"record": {"links": None}}))
    assert (result.label, result.evidence) == ("OK", {"links": []})


def test_a_model_is_shown_a_list_once(bundle):
    event = merged(EVENT, {"record": {"links": [LINK | {"clicks": 1}]}})
    result = Runner(bundle, model=ScriptedModel(["{}"])).run(event=event)
    assert result.exchanges[0].request.messages[0].content.count("bad.example") == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"record": {"author": None}}, "`author`, at `record.author.id`, is required"),
        ({"record": {"author": "a1"}}, "cannot be reached, as `record.author` is text"),
        ({"record": {"author": {"id": {}}}}, "at `record.author.id`, should be text"),
        ({"record": {"links": "[]"}}, "at `record.links`, should be a list, but is text"),
        ({"record": {"links": {"a": 1}}}, "at `record.links`, should be a list of objects"),
        ({"record": {"links": [LINK, 7]}}, "at `record.links.1`, should be an object"),
        ({"record": {"links": [LINK, {}]}}, "`links.url`, at `record.links.1.target.uri`, is req"),
        ({"record": {"links": [LINK | {"clicks": "x"}]}}, "at `record.links.0.clicks`, should"),
        ({"record": {"links": [LINK] * 10_001}}, "at `record.links`, has 10,001 items"),
        ({"langs": ["en", "E"]}, "`langs` should match the pattern"),
        ({"sent": 1780315200000}, "`sent` should be seconds since 1970"),
        ({"sent": True}, "`sent` should be a number"),
    ],
)
def test_a_bad_event_is_refused_by_its_path(bundle, change, said):
    with pytest.raises(InputError) as raised:
        Runner(bundle).run(event=merged(EVENT, change))
    assert said in str(raised.value)


def test_an_event_is_an_object_and_comes_alone(bundle):
    with pytest.raises(InputError, match="should be a JSON object, but is text"):
        Runner(bundle).run(event="{}")
    with pytest.raises(TypeError, match="not both"):
        Runner(bundle).run({"author": "a"}, event=EVENT)
