import pytest

from playbook_runtime import RecordedEvidence, Runner, ScriptedModel
from projects import check_project, compile_project

TEMPLATE = {"prompt_template": "brief.j2"}
REPLY = '{"verdict": "ALLOW", "rationale": "Fine.", "confidence_score": 4}'
INDEX = """---
schema: dense-catalog-v2
---
# Knowledge Index

## Entities

#### credential-stuffing [pattern·entity] · score 7/9
Failures > 10 and then a success suggest reused passwords.
→ botnet · ← takeover · #login #ato · src: review #12 | runbook
path: pattern/credential-stuffing.md

#### stuffing-question [question·—]
(no claim)
(no edges, no tags, no sources)
path: question/stuffing-question.md

#### stuffing-elsewhere [pattern·—]
(no claim)
(no edges, no tags, no sources)
path: ../../elsewhere.md
"""


def note(claim, *tags):
    return f"---\ntags: [{', '.join(tags)}]\nclaim: {claim}\n---\nThe whole story.\n"


def run(bundle, reason):
    evidence = RecordedEvidence({"reports": [{"reason": reason}]})
    return Runner(bundle, evidence, ScriptedModel([REPLY])).run({"account_id": "a1"})


def chosen(bundle, reason):
    return [(each["slug"], each["score"]) for each in run(bundle, reason).knowledge]


def test_the_prompt_holds_the_playbooks_words_as_text(tmp_path):
    policy = {
        "guidance": "Mind {{ 7 * 7 }} braces.",
        "trigger_deep_dive_if": "Many failures in a day",
    }
    logic = {"scoring_guidance": [{"description": "Travel is innocent."}]}
    bundle = compile_project(tmp_path, {"evidence_request_policy": policy, "decision_logic": logic})
    system = bundle.plan.prompt.system
    for words in (
        "{{ 7 * 7 }}",
        "Look deeper if: Many failures",
        "Travel is innocent.",
        "Clear abuse.",
    ):
        assert words in system


def test_an_echo_of_the_prompt_is_no_verdict(tmp_path):
    bundle = compile_project(tmp_path)
    [example] = [
        line for line in bundle.plan.prompt.system.split("\n") if line.startswith('{"verdict"')
    ]
    for echo in (example, bundle.plan.prompt.system):
        result = Runner(bundle, RecordedEvidence({}), ScriptedModel([echo] * 2)).run(
            {"account_id": "a1"}
        )
        assert result.verdict is None


def test_a_template_replaces_the_brief_but_not_the_contract(tmp_path):
    files = {"brief.j2": "\ufeffPick {{ labels | map(attribute='label_id') | join('/') }}.\r\n"}
    system = compile_project(tmp_path, TEMPLATE, files).plan.prompt.system
    assert system.startswith("Pick REMOVE/REVIEW/ALLOW.\n\n# The case")


@pytest.mark.parametrize(
    "text",
    [
        "{{ lables }}",
        "{% for x in labels %}",
        "{{ labels.__class__.__mro__ }}",
        "{{ 'x' * 999999999999 }}",
        "{{ 'x'.ljust(999999999999) }}",
        "{{ labels | random }}",
        "{% include 'case.playbook.yaml' %}",
        "{% for x in range(10) %}{% endfor %}",
    ],
)
def test_a_bad_template_is_an_error_at_its_line(tmp_path, text):
    [found] = check_project(tmp_path, TEMPLATE, {"brief.j2": f"Hello.\n{text}"})
    assert (found.code, found.line, found.path) == (
        "invalid-template",
        2,
        str(tmp_path / "brief.j2"),
    )


def test_a_template_must_be_inside_the_project(tmp_path):
    (tmp_path / "outside.j2").write_text("Hello.")
    [found] = check_project(tmp_path / "project", {"prompt_template": "../outside.j2"})
    assert found.code == "invalid-template"


def test_scores_and_the_gate(tmp_path):
    files = {
        "knowledge/gift-cards.md": note("Bought after a reset.", "voucher", "ato", "card-testing"),
        "knowledge/other.md": note("Voucher codes were bought in bulk after a reset."),
        "knowledge/data-retention.md": note("Keep it short."),
        "knowledge/fälschung.md": "# Fakes\r\n\r\nCopied logos.\r\n",
    }
    bundle = compile_project(tmp_path, None, files)
    assert chosen(bundle, "GIFT_CARDS bought") == [("gift-cards", 7)]
    assert chosen(bundle, "voucher codes bought in bulk") == [("gift-cards", 3)]
    assert chosen(bundle, "ATO, card testing") == [("gift-cards", 4)]
    assert chosen(bundle, "Eine Fälschung: logos") == [("fälschung", 4)]
    assert chosen(bundle, "voucher") == chosen(bundle, "data") == []


def test_five_at_most_and_no_word_that_most_notes_share(tmp_path):
    files = {f"knowledge/scam-{n}-{'parcel' if n < 6 else 'loan'}.md": note("x") for n in range(8)}
    bundle = compile_project(tmp_path, None, files)
    assert chosen(bundle, "scam") == []
    assert chosen(bundle, "parcel scam") == [(f"scam-{n}-parcel", 6) for n in range(5)]


def test_an_index(tmp_path):
    bundle = compile_project(tmp_path, None, {"knowledge/index.md": INDEX})
    [entry] = bundle.plan.knowledge.notes
    assert (entry.tags, entry.claim[:13]) == (("login", "ato"), "Failures > 10")
    assert chosen(bundle, "credential_stuffing") == [("credential-stuffing", 6)]


def test_knowledge_reaches_the_prompt_and_not_the_score(tmp_path):
    without = run(compile_project(tmp_path), "phishing")
    informed = run(
        compile_project(tmp_path, None, {"knowledge/phishing.md": note("Bad.")}), "phishing"
    )
    assert "The whole story." in informed.exchanges[0].request.messages[0].content
    assert informed.confidence == without.confidence


def test_bad_knowledge_warns_and_never_blocks(tmp_path):
    files = {
        "knowledge/latin.md": b"caf\xe9 scams",
        "knowledge/large.md": "x" * (8 * 2**20 + 1),
        "knowledge/broken.md": "---\ntags: [\n---\n",
    }
    patch = {"knowledge": {"paths": ["knowledge", "absent.md"]}}
    (tmp_path / "knowledge").mkdir()
    (tmp_path / "knowledge" / "link.md").symlink_to(tmp_path / "case.playbook.yaml")
    found = check_project(tmp_path, patch, files)
    assert [(each.code, each.severity) for each in found] == [("unusable-knowledge", "warning")] * 5
    assert not compile_project(tmp_path, patch, files).plan.knowledge.notes
