"""Completion, on text that is still being typed."""

import pytest
from lsprotocol import types

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

CONDITION = "logins.failed >= 10 and abroad"
COLUMNS = ["country", "failed", "ip", "risk", "vpn", "seen"]
RULE_KEYS = ["rule_id", "description", "condition", "outcome", "bypass_llm"]
RULE_KEYS += ["status", "expires", "rollout", "owner", "actions", "notice", "on_failure"]
REFERENCES = ["account@1.0.0", "devices@1.0.0", "logins@1.0.0", "reports@1.0.0"]


async def offers(editor, at):
    items = await editor.client.text_document_completion_async(types.CompletionParams(**at))
    return {item.label: item for item in items}


@pytest.mark.parametrize("was_sound", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (CONDITION, "logins.‸", COLUMNS),
        (CONDITION, "count(logins where logins.fa‸", COLUMNS),
        (CONDITION, "\"logins.ip == 'a' and logins.‸", COLUMNS),
        (CONDITION, "'logins.ip == ''a'' and logins.‸", COLUMNS),
        (CONDITION, ">\n        abroad and\n        logins.‸", COLUMNS),
        (CONDITION, "abroad and\r\n        input.‸", ["account_id"]),
        (CONDITION, "logins.ip == 'logins.‸", []),
        (CONDITION, "abroad # logins.‸", []),
        (CONDITION, "logins.risk > 0.‸", []),
        ("account.home", "account.‸", ["home", "age_days", "verified", "email"]),
        ("- rule_id: guessing", "- {rule_id: a, condition: logins.‸\n    - rule_id: b", COLUMNS),
        ("outcome: LOCK", "outcome: ‸", ["LOCK", "ALLOW"]),
        ("default_label: ALLOW", "default_label: 'A‸", ["LOCK", "ALLOW"]),
        ("outcome: LOCK", "outc‸", RULE_KEYS),
        ("outcome: LOCK", "outcome: LOCK\n    - ‸", RULE_KEYS),
        ("outcome: LOCK", "bypass_llm: ‸", ["true", "false"]),
        (
            "default_label: ALLOW",
            "‸",
            ["hard_rules", "scoring_guidance", "default_label", "unmatched", "on_failure"],
        ),
        ("HIGH}", "‸", ["CRITICAL", "HIGH", "MEDIUM", "LOW", "INFO"]),
        ("- logins@1.0.0", "- logins@‸", REFERENCES),
        ("labels:", "allowed_catalog_refs: [logins@1.0.0, ‸\nlabels:", REFERENCES),
        ("labels:", "allowed_catalog_refs:\n- ‸\nlabels:", REFERENCES),
        ("account, version: 1.0.0}", "account, version: ‸", ["1.0.0"]),
        ("account, version: 1.0.0}", "account, ‸", ["catalog_id", "version", "catalog_type"]),
        ("Stolen.", "logins.‸", []),
    ],
)
async def test_offers(editor, was_sound, old, new, expected):
    if was_sound:
        editor.write(editor.text)
        await editor.shows()
    assert list(await offers(editor, editor.edit(old, new))) == expected


async def test_names_in_a_condition(editor):
    found = await offers(editor, editor.edit(CONDITION, "not ‸"))
    assert list(found)[:6] == ["logins", "account", "abroad", "input", "now", "any"]
    assert "starts_with" in found


@pytest.mark.parametrize(
    ("old", "new", "label", "result"),
    [
        ("logins@1.0.0", "logins@1.‸", "logins@1.0.0", "logins@1.0.0"),
        ("logins.failed", "logins.fa‸", "failed", "logins.failed"),
        ("outcome: LOCK", "out‸", "outcome", "outcome: "),
        ("outcome: LOCK", "out‸: LOCK", "outcome", "outcome: LOCK"),
        ("labels:", "phase‸\nlabels:", "phase_budget", "phase_budget: \nlabels:"),
    ],
)
async def test_an_offer_replaces_what_was_typed(editor, old, new, label, result):
    item = (await offers(editor, editor.edit(old, new)))[label]
    assert editor.applied([item.text_edit]) == editor.text.replace(old, result, 1)


async def test_two_broken_lines(editor):
    text = editor.text.replace("HIGH}", "HIGH").replace(CONDITION, '"logins.‸')
    assert list(await offers(editor, editor.write(text))) == COLUMNS


async def test_json(editor):
    path = editor.folder / "other.playbook.json"
    start = '{\n"baseline_catalog_refs": ["logins@1.0.0"],\n"definitions": {\n"a": "1",\n'
    assert list(await offers(editor, editor.write(start + '"b": "logins.‸\n}}', path))) == COLUMNS


async def test_names_outlive_text_that_is_past_mending(editor):
    editor.write(editor.text)
    await editor.shows()
    text = "a: b: c\n" * 20 + editor.text.replace(CONDITION, "logins.‸")
    assert list(await offers(editor, editor.write(text))) == COLUMNS
