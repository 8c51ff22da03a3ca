"""A server that drops part of a prompt, and shows it only in its count of tokens."""

import json

import pytest

from model_servers import ANSWERS, openai_answer
from playbook_runtime import ModelReply, RecordedEvidence, Runner, ScriptedModel, open_audit
from playbook_runtime.protocols import Message, ModelRequest
from playbookc.operate.trail.replay import replay
from projects import compile_project, rules

PROSE = "The buyer paid for the order and then asked for a refund. " * 400  # about 5,200 tokens
VERDICT = json.dumps({"verdict": "ALLOW", "rationale": "Ordinary use.", "confidence_score": 4})


def is_cut(serve, provider, usage, text=PROSE):
    answer = ANSWERS[provider]()
    answer.body["usage"] = usage
    request = ModelRequest("policy", (Message("user", text),))
    return serve(provider, answer)[0].complete(request).prompt_cut


@pytest.mark.parametrize(
    ("provider", "usage", "cut"),
    [
        ("openai", {"prompt_tokens": 5200}, False),
        ("openai", {"prompt_tokens": 3000}, True),
        ("openai", {"prompt_tokens": 4090}, False),
        ("openai", {"prompt_tokens": 4096}, True),  # just what a usual context holds
        ("openai", {"prompt_tokens": 2048, "prompt_tokens_details": {"cached_tokens": 2000}}, True),
        ("openai", {"prompt_tokens": 80, "prompt_tokens_details": {"cached_tokens": 5120}}, False),
        ("openai", {"prompt_tokens": 80, "cache_read_input_tokens": 5120}, False),
        ("openai", {"prompt_tokens": 0}, False),
        ("openai", None, False),
        ("anthropic", {"input_tokens": 2048}, True),
        ("anthropic", {"input_tokens": 3, "cache_creation_input_tokens": 5197}, False),
        ("anthropic", {"input_tokens": 80, "cache_read_input_tokens": 5120}, False),
    ],
)
def test_the_count_includes_what_was_cached(serve, provider, usage, cut):
    assert is_cut(serve, provider, usage) is cut


@pytest.mark.parametrize(
    ("text", "tokens", "cut"),
    [
        ("=" * 20_000, 320, False),
        ("a" + " " * 20_000, 160, False),
        ("a1 b2 " * 1000, 2051, True),
        ("1," * 10_000, 5000, False),  # by a server that takes four bytes for a token
        ("这个买家付款之后又要求退款" * 2000, 3000, True),
    ],
    ids=["a line", "spaces", "half a context", "an estimate", "chinese"],
)
def test_text_of_other_kinds(serve, text, tokens, cut):
    assert is_cut(serve, "openai", {"prompt_tokens": tokens}, text) is cut


def test_the_case_goes_to_a_person_and_replays_so(serve, tmp_path):
    bundle = compile_project(tmp_path, rules(evidence_request_policy={"target_confidence": 0}))
    evidence = RecordedEvidence({"reports": [{"reason": PROSE}]})
    answer = openai_answer(VERDICT)
    answer.body["usage"] = {"prompt_tokens": 2048}
    # Only an adapter judges the count, so a reply that an earlier release stored stays as it was.
    models = serve("openai", answer)[0], ScriptedModel([ModelReply(VERDICT, 2048)])
    with open_audit(tmp_path / "audit.db") as store:
        cut, earlier = (
            Runner(bundle, evidence, x, store).run({"account_id": "a1"}) for x in models
        )
        assert [replay(record, bundle).differences for record in store.records()] == [[], []]
        assert "prompt_cut" not in store.find(earlier.session_id).body
    assert (cut.label, cut.decided_by) == ("ALLOW", "model")
    assert (cut.review_reasons, earlier.review_reasons) == (["missing_evidence"], [])
    assert "read only 2,048 tokens" in cut.model_problems[0]
