"""Hover, definitions, references, the outline and colours."""

import pytest
from lsprotocol import types

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


def cursor(editor, marked):
    return editor.edit(marked.replace("‸", ""), marked)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("logins.fa‸iled", "`logins.failed`: a whole number"),
        ("outcome: L‸OCK", "`LOCK`: label, HIGH\n\nStolen."),
        ("and ab‸road", "`abroad`: true or false\n\n```\nlogins.country != account.home\n```"),
        ("acc‸ount_id", "`input.account_id`: text\n\nWho signed in."),
        ("out‸come", "`outcome`\n\nThe label that the rule gives."),
        (
            "acc‸ount.home",
            "`account@1.0.0`: one row\n\n- `home`: string\n- `age_days`: integer\n"
            "- `verified`: boolean\n- `email`: string",
        ),
    ],
)
async def test_hover(editor, marked, expected):
    found = await editor.client.text_document_hover_async(
        types.HoverParams(**cursor(editor, marked))
    )
    assert found.contents.value == expected


@pytest.mark.parametrize(
    ("marked", "file", "line", "text"),
    [
        ("logins.fa‸iled", "catalog/logins.sql", 3, "failed"),
        ("log‸ins@1.0.0", "catalog/logins.sql", 0, "logins"),
        ("catalog_id: acc‸ount", "catalog/account.sql", 0, "account"),
        ("and abroad‸", "case.playbook.yaml", 11, "abroad"),
        ("default_label: ‸ALLOW", "case.playbook.yaml", 9, "ALLOW"),
    ],
)
async def test_definition(editor, marked, file, line, text):
    params = types.DefinitionParams(**cursor(editor, marked))
    found, path = await editor.client.text_document_definition_async(params), editor.folder / file
    assert (found.uri, found.range.start.line) == (path.as_uri(), line)
    assert editor.covered(found.range, path) == text


@pytest.mark.parametrize(
    ("marked", "declaration", "lines"),
    [("L‸OCK", True, [8, 16]), ("L‸OCK", False, [16]), ("log‸ins.failed", False, [5, 11, 15])],
)
async def test_references(editor, marked, declaration, lines):
    params = types.ReferenceParams(types.ReferenceContext(declaration), **cursor(editor, marked))
    found = await editor.client.text_document_references_async(params)
    assert [each.range.start.line for each in found] == lines


@pytest.mark.parametrize("stray", ["", "half a ke\n"])
async def test_outline(editor, stray):
    params = types.DocumentSymbolParams(editor.edit("labels:", stray + "labels:")["text_document"])
    found = await editor.client.text_document_document_symbol_async(params)
    assert {top.name: [each.name for each in top.children] for top in found if top.children} == {
        "input_context": ["account_id"],
        "labels": ["LOCK", "ALLOW"],
        "definitions": ["abroad"],
        "decision_logic": ["guessing"],
    }


async def test_semantic_tokens(editor):
    at = editor.edit("logins.failed >= 10", "lower(input.account_id) == '😀' or logins.risk > .5")
    params = types.SemanticTokensParams(at["text_document"])
    data = (await editor.client.text_document_semantic_tokens_full_async(params)).data
    legend = editor.client.started.capabilities.semantic_tokens_provider.legend.token_types
    line, column, found = 0, 0, []
    for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + down, right + (0 if down else column)
        span = types.Range(types.Position(line, column), types.Position(line, column + length))
        found += [f"{editor.covered(span)}:{legend[kind]}"] if line == 15 else []
    assert " ".join(found) == (
        "lower:function input:keyword account_id:parameter ==:operator '😀':string or:keyword "
        "logins:namespace risk:property >:operator .5:number and:keyword abroad:variable"
    )
