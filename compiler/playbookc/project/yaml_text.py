"""Spells values as YAML or JSON, so that every reader gives them back as they were."""

import io
import json
import textwrap
from datetime import date
from typing import Any

import yaml

from playbook_compiler.documents.tree import Unquoted

WIDTH = 100

_ANALYSER = yaml.SafeDumper(io.StringIO(), allow_unicode=True)


def inline(value: Any, *, in_brackets: bool = False, as_json: bool = False) -> str:
    """Return a value on one line. `Unquoted` text, such as a duration, stays bare if it can."""

    def inner(each: Any) -> str:
        return inline(each, in_brackets=True, as_json=as_json)

    if isinstance(value, dict):
        return "{" + ", ".join(f"{inner(str(k))}: {inner(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inner, value)) + "]"
    if isinstance(value, date):
        value = Unquoted(value.isoformat())
    if not isinstance(value, str):
        number = json.dumps(value)
        # Some readers take `1e-05` for text.
        return number.replace("e", ".0e") if type(value) is float and "." not in number else number
    if as_json:
        is_literal = isinstance(value, Unquoted) and not isinstance(value.resolve(), str)
        return json.dumps(Unquoted(value).resolve()) if is_literal else quoted(value)
    return value if can_be_bare(value, in_brackets) else quoted(value)


def can_be_bare(text: str, in_brackets: bool) -> bool:
    """Tell whether a text means the same without quotes."""
    if not text or not text.isprintable():
        return False
    found = _ANALYSER.analyze_scalar(text)
    if not (found.allow_flow_plain if in_brackets else found.allow_block_plain):
        return False
    if isinstance(text, Unquoted):
        return True
    tag = _ANALYSER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call, unused-ignore]
    return bool(tag.endswith(":str")) and isinstance(Unquoted(text).resolve(), str)


def quoted(text: str) -> str:
    """Return a text in double quotes, with characters that cannot be seen as escapes."""
    written = json.dumps(text, ensure_ascii=False)
    if written.isprintable():
        return written
    # YAML refuses the pairs with which JSON would escape the characters past U+FFFF.
    return "".join(x if x.isprintable() or x > "\uffff" else f"\\u{ord(x):04x}" for x in written)


def is_spread(value: Any, levels: int = 0) -> bool:
    """Tell whether a value gets lines of its own: if it is nested or long, or `levels` says so."""
    if not isinstance(value, dict | list | tuple) or not value:
        return False
    inside = value.values() if isinstance(value, dict) else value
    is_nested = any(isinstance(each, dict | list | tuple) for each in inside)
    return levels > 0 or is_nested or len(inline(value)) > WIDTH - 20


def block(value: Any, levels: int = 0) -> list[str]:
    """Return the lines of a mapping or a list. So many `levels` inside it are also spread."""
    lines = []
    if isinstance(value, dict):
        for key, each in value.items():
            if is_spread(each, levels):
                lines += [f"{inline(str(key))}:", *(f"  {x}" for x in block(each, levels - 1))]
            else:
                lines.append(f"{inline(str(key))}: {inline(each)}")
        return lines
    for each in value:
        first, *rest = block(each, levels - 1) if is_spread(each, levels) else [inline(each)]
        lines += [f"- {first}", *(f"  {line}" for line in rest)]
    return lines


def block_text(text: str, style: str) -> list[str]:
    """Return the header and the lines of a `|` or `>` text."""
    body = text.removesuffix("\n")
    chomping = "-" if body == text else ""
    if style == ">" and "\n" not in body:
        lines = textwrap.wrap(body, WIDTH - 12, break_long_words=False, break_on_hyphens=False)
        return [f">{chomping}", *(lines if " ".join(lines) == body else [body])]
    return [f"|{chomping}", *body.split("\n")]
