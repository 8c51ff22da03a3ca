"""Positions are right in each encoding, whatever comes before them."""

import pytest
from lsprotocol import types

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("client", ["utf-8", "utf-16", "utf-32"], indirect=True)
async def test_after_emoji_and_line_ends(editor, end):
    text = editor.text.replace("Stolen.", '"a\u2028b"').replace("\n", end)
    condition = "logins.ip == '😀é😀' and logins.v‸pn and logins.faild"
    at = editor.write(text.replace("logins.failed", condition))
    hover = await editor.client.text_document_hover_async(types.HoverParams(**at))
    assert editor.covered(hover.range) == "vpn"
    [found] = await editor.shows("unknown-column")
    assert editor.covered(found.range) == "faild"


@pytest.mark.parametrize("client", ["utf-8", "utf-16", "utf-32"], indirect=True)
async def test_after_a_byte_order_mark(editor):
    editor.edit("use_case_id: case", "\ufeffuse_case_id: a/b")
    [found] = await editor.shows("invalid-value")
    assert editor.covered(found.range) == "a/b"
