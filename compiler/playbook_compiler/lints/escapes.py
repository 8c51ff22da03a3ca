"""Backslashes and line breaks that YAML or the language reads otherwise than was meant."""

import re

from playbook_compiler.diagnostics import Fix
from playbook_compiler.lints.pattern_tree import escape
from playbook_compiler.lints.uses import Finding, Literal, Use
from playbook_runtime.errors import shorten

_YAML_ESCAPES = {
    "b": "a backspace", "a": "a bell", "e": "an escape character", "f": "a form feed",
    "v": "a vertical tab", "t": "a tab", "n": "a line break", "r": "a carriage return",
    "N": "a line break", "L": "a line break", "P": "a line break", "_": "a no-break space",
}  # fmt: skip
_DRIVE = re.compile(r"(?<![\w\\])[A-Za-z]:\\(?=[A-Za-z]{3})")
_FOREIGN_ESCAPE = re.compile(
    r"\\(?:u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"
    r"|[ux]\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|U000([0-9a-fA-F]{5})|x([0-9a-fA-F]{2})|[nrt])"
)


def yaml_escape(use: Use, literal: Literal) -> Finding | None:
    """Find a backslash that YAML's double quotes, or JSON, turned into a control character."""
    if literal.scalar.style != '"' or literal.text.isprintable():
        return None
    source = literal.place.text
    is_path = _DRIVE.search(source)

    def is_misread(found: re.Match[str]) -> bool:
        starts_a_word = source[found.end() :][:1].isalpha()
        if found[1] in "nrt":
            return bool(is_path) and starts_a_word
        if found[1] in "NLP_" and not is_path:  # YAML libraries write these for rare spaces
            return use.is_pattern and found[1] in "P_"
        return found[1] == "b" or (found[1] in _YAML_ESCAPES and starts_a_word)

    escapes = r"\\(.)"
    first = next(filter(is_misread, re.finditer(escapes, source)), None)
    if first is None:
        return None
    # In a pattern, a path's backslash is doubled once for the pattern and once for the language.
    extra = "\\" * (7 if is_path and use.is_pattern else 1)
    mended = re.sub(escapes, lambda each: extra + each[0] if is_misread(each) else each[0], source)
    message = f"in double quotes, `{first[0]}` is read as {_YAML_ESCAPES[first[1]]}"
    help = f"write `{extra}{first[0]}`, or put the condition in a `>` block, which needs no escapes"
    return Finding("misread-escape", message, help, Fix(mended))


def wrapped_text(use: Use, literal: Literal) -> Finding | None:
    """Find a literal that goes on in the next line, and so gains a space or a line break."""
    scalar, text = literal.scalar, literal.text
    if literal.span is None or not (" " in text or "\n" in text):
        return None
    if scalar.source.text.find("\n", scalar.start, scalar.end) < 0:
        return None
    gaps = list(re.finditer(r"\s+", text))
    typed = list(re.finditer(r"\s+", literal.typed))
    mended, gained = text, None
    for gap, at in reversed(list(zip(gaps, typed, strict=False))):
        start = literal.span.start + at.start()
        if not re.search(r"(?<![\\\r])\r?\n", scalar.place_of(start, start + len(at[0]) + 2).text):
            continue
        around = text[gap.start() - 1 : gap.start()] + text[gap.end() : gap.end() + 1]
        in_a_phrase = around.isalnum() or not use.is_pattern
        if gap[0] != " " or not in_a_phrase or len(around) < 2:
            gained = "a line break" if "\n" in gap[0] else "a space"
            joint = " " if in_a_phrase and len(around) == 2 else ""
            mended = mended[: gap.start()] + joint + mended[gap.end() :]
    if gained is None:
        return None
    message = f"this text goes on in the next line, so it gains {gained} there"
    help = "keep it on one line, or split it into two tests"
    return Finding("wrapped-text", message, help, literal.becomes(mended))


def halved_backslash(use: Use, literal: Literal) -> Finding | None:
    r"""Find a `\\` that was meant as a pattern's backslash, but leaves only half of one."""
    text, typed = literal.text, literal.typed
    if "\\" not in text:
        return None
    runs = list(re.finditer(r"(\\+)(?![\\'\"])(\w*)", typed))
    doubled = [run for run in runs if len(run[1]) == 2 and run[2][:1].isalpha()]
    is_mixed = any(len(run[1]) == 1 for run in runs)
    if not use.is_pattern:
        if literal.span is None or not (is_mixed and doubled and doubled[0].start() == 0):
            return None
        message = f"`\\\\` is read as one backslash, so this is {shorten(text)}"
        return Finding("misread-escape", message, "for two, write four", literal.becomes(typed))
    # Many authors double every backslash, as other languages ask, and `\\d+` works as they expect.
    folders = [run for run in doubled if len(run[2]) >= 3 and not _is_usual_escape(typed, run)]
    if not (_DRIVE.search(text) or (folders and (is_mixed or len(folders) == len(runs)))):
        return None
    if is_mixed and folders:
        mended, found = typed, folders[0][2][0]
    else:
        mended = re.sub(r"\\(\\|(?=[A-Za-z]{2}))", r"\\\\", text)
        found = re.findall(r"\\([A-Za-z])", text)[0]
    message = f"the pattern gets `\\{found}` here, which is not a backslash and a letter"
    help = f"to find a backslash, write `\\\\\\\\` or use `contains`; for the escape, `\\{found}`"
    return Finding("misread-escape", message, help, literal.becomes(mended))


def escape_in_plain_text(use: Use, literal: Literal) -> Finding | None:
    r"""Find `\n` or `\u200b` outside a pattern, where it is just those letters."""
    text = literal.text
    if use.is_pattern or "\\" not in text or "\\\\" in literal.typed or _DRIVE.search(text):
        return None
    escapes = list(_FOREIGN_ESCAPE.finditer(text))
    if len(escapes) == 0 or "\\" in _FOREIGN_ESCAPE.sub("", text):
        return None  # other backslashes suggest a path
    if re.match(r"\\[nrt][a-z]{2}", text):
        return None  # as in `\temp`
    pattern, end = "", 0
    for found in escapes:
        pattern += escape(text[end : found.start()]) + _as_re2(found)
        end = found.end()
    first = escapes[0][0]
    message = f"only a pattern has escapes, so `{first}` is {len(first)} plain characters here"
    finding = use.as_pattern("misread-escape", message, literal, pattern + escape(text[end:]))
    return finding._replace(help=f"{finding.help}; if the backslash is meant, double it")


def _is_usual_escape(typed: str, run: re.Match[str]) -> bool:
    r"""Say whether this is the `\s` between two words, or the `\b` before one."""
    return run[2][0] == "s" or (run[2][0] == "b" and not typed[: run.start()][-1:].isalnum())


def _as_re2(found: re.Match[str]) -> str:
    codes = [int(group, 16) for group in found.groups() if group]
    if len(codes) == 2:  # JSON writes a rare character as two halves
        codes = [0x10000 + (codes[0] - 0xD800) * 0x400 + codes[1] - 0xDC00]
    return f"\\x{{{codes[0]:x}}}" if codes else found[0]
