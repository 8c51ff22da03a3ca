"""The editor and `fmt` on histories, lists of objects, tags and values in notices."""

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from payments import CATALOG, PLAYBOOK

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

TESTS = """\
input: {amount: 1, links: [{url: a}]}
tests: [{name: a, evidence: {card: [{amount: 1}]}, expect: {route: auto}}]
"""


@pytest.fixture
def pay(editor):
    (editor.folder / "catalog" / "p.sql").write_text(CATALOG)
    editor.text = PLAYBOOK + "never_store: [links.url]\n"
    return editor


async def renamed(editor, at, name):
    params = types.RenameParams(new_name=name, **at)
    changes = (await editor.client.text_document_rename_async(params)).changes
    return editor.applied(changes[editor.path.as_uri()]), changes


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("any(links.clicks > 5)", "any(links.‸)", ["url", "clicks"]),
        ("{{ input.customer }}", "it's {{ links.‸", ["url", "clicks"]),
        ("{{ input.customer }}", "{{ 1 }} links.‸", []),
        ("of: decisions", "of: ‸", ["payments@1.0.0", "decisions"]),
        ("same: customer", "same: ‸", ["customer", "payment_id", "amount", "created", "flags"]),
        ("on_failure: skip", "on_failure: ‸", ["review", "skip", "match"]),
        ("[links.url]", "[‸]", ["links", "card", "earlier", "input"]),
        ("same: customer, within: 1d", "‸", ["of", "same", "within", "description"]),
    ],
)
async def test_completion(pay, old, new, expected):
    params = types.CompletionParams(**pay.edit(old, new))
    items = await pay.client.text_document_completion_async(params)
    assert sorted(item.label for item in items) == sorted(expected)


@pytest.mark.parametrize(
    ("new", "words", "declared"),
    [
        ("count(ca‸rd)", "`seen_at` has passed", "card: {of"),
        ("count(earl‸ier)", "this playbook's decisions", "earlier: {of"),
        ("count(li‸nks)", "a list of objects", "field_name: links"),
        ("max(links.cl‸icks)", "a whole number", "field_name: clicks"),
        ("max(earlier.am‸ount)", "a number", "field_name: amount"),
        ("input.am‸ount", "From `data.amount`", "field_name: amount"),
    ],
)
async def test_hover_and_definition_in_a_notice(pay, new, words, declared):
    at = pay.edit("{{ count(earlier) }}", "{{ " + new + " }}")
    hover = await pay.client.text_document_hover_async(types.HoverParams(**at))
    assert words in hover.contents.value
    found = await pay.client.text_document_definition_async(types.DefinitionParams(**at))
    assert declared in pay.text.splitlines()[found.range.start.line]


async def test_outline(pay):
    params = types.DocumentSymbolParams(pay.write(pay.text)["text_document"])
    found = {
        x.name: x.children for x in await pay.client.text_document_document_symbol_async(params)
    }
    assert [x.name for x in found["history"] + found["tags"]] == [
        "card",
        "earlier",
        "clicked",
        "flagged",
    ]
    assert [x.name for x in found["input_context"][-1].children] == ["url", "clicks"]


@pytest.mark.parametrize(
    ("same", "spelt_out"),
    [
        ("customer", "{customer: who}"),
        ("[amount, customer]", "{amount: amount, customer: who}"),
        ("{customer: input.customer}", "{customer: input.who}"),
    ],
)
async def test_a_renamed_input_is_still_the_key_of_its_history(pay, same, spelt_out):
    text = pay.text.replace("decisions, same: customer", "decisions").replace(
        "same: customer", "same: KEY"
    )
    text = text.replace("[links.url]", "[input.customer]")
    at = pay.write(text.replace("KEY", same).replace("input.customer }}", "input.cus‸tomer }}"))
    wanted = text.replace("input.customer", "input.who").replace("name: customer", "name: who")
    assert (await renamed(pay, at, "who"))[0] == wanted.replace("KEY", spelt_out)


@pytest.mark.parametrize(
    ("old", "new", "edits", "in_tests"),
    [
        (
            "input.flags",
            "input.fl‸ags",
            ["name: flags", "name: x, from: flags", "input.flags", "input.x"],
            None,
        ),
        (
            "(links.",
            "(li‸nks.",
            ["name: links", "name: x\n    from: links", "links.", "x."],
            "x: [{url",
        ),
        ("links.url", "links.u‸rl", ["name: url", "name: x", "links.url", "links.x"], "[{x: a}]"),
        ("card: {", "ca‸rd: {", ["card", "x"], "evidence: {x:"),
    ],
)
async def test_a_rename_keeps_the_place_in_the_event(pay, old, new, edits, in_tests):
    tests = pay.path.with_name("case.tests.yaml")
    tests.write_text(TESTS)
    text, changes = await renamed(pay, pay.edit(old, new), "x")
    wanted = pay.text
    for before, after in zip(edits[::2], edits[1::2], strict=True):
        wanted = wanted.replace(before, after)
    assert text == wanted
    assert (in_tests or TESTS) in pay.applied(changes.get(tests.as_uri(), []), tests)


async def test_a_renamed_input_keeps_its_name_in_sql(editor):
    text, _ = await renamed(editor, editor.edit("account_id", "acc‸ount_id"), "who")
    assert "who, from: account_id, catalog_parameter_name: account_id, description" in text


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("input.customer", "input.cus‸tomer", "no longer find the decisions"),
        ("label_id: DECLINE", "label_id: DEC‸LINE", "no longer find the decisions"),
        ("name: payment_id", "name: pay‸ment_id", "own row"),
        ("card.amount", "card.amo‸unt", "only labels"),
    ],
)
async def test_a_rename_that_would_change_the_past_is_refused(pay, old, new, reason):
    with pytest.raises(JsonRpcException, match=reason):
        await renamed(pay, pay.edit(old, new), "x")


async def test_formatting_reaches_tags_and_leaves_notices(pay):
    text = pay.text.replace("{{ count(earlier) }}", "{{COUNT( earlier )+1}} a>b")
    at = pay.write(text.replace("clicks > 5", "clicks>5"))
    params = types.DocumentFormattingParams(at["text_document"], types.FormattingOptions(2, True))
    assert pay.applied(await pay.client.text_document_formatting_async(params)) == text
