"""Says why text does not parse, in an author's words.

The parser tells us only where it stopped. What stands there, and just before, tells us which
habit from SQL, spreadsheets or word processors the author brought along.
"""

import re
from difflib import get_close_matches

from playbook_grammar.errors import ParseError

_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.]+|[=!<>~]+|[&|]+|\S""", re.S)
_CLOSERS = {"(": ")", "[": "]"}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_NEEDS_OPERAND = _COMPARISONS | {
    "and", "or", "not", "&&", "||", "!", "+", "-", "*", "/", ",", "(", "[", "where",
    "in", "contains", "starts_with", "ends_with", "matches", "then", "per", "within",
}  # fmt: skip
_OTHER_SPELLINGS = {
    "=": "==", "===": "==", "<>": "!=", "!==": "!=", "≠": "!=", "=>": ">=", "=<": "<=",
    "≥": ">=", "≤": "<=", "&": "and", "|": "or", "×": "*", "÷": "/", "−": "-", "–": "-",
    "startswith": "starts_with", "endswith": "ends_with", "equals": "==",
}  # fmt: skip
_WORD_OPERATORS = ("contains", "starts_with", "ends_with", "matches", "and")
_TEXT_TESTS = "use `contains`, `starts_with`, `ends_with` or `matches`"
_UNITS = "durations are written like `90s`, `15m`, `24h` or `7d`"
_LIKE = (
    "write `contains 'x'` for `'%x%'`, `starts_with` for `'x%'` and `ends_with` for `'%x'`; "
    "for other shapes use `matches`, and to ignore case put the text in `fold(...)`"
)
_GROUPS = "for the largest group, write it like `peak(count(payouts) per payouts.card) >= 3`"
_WINDOWS = (
    "for a sliding window, write it like `peak(count(payouts) within 10m) >= 3`; "
    "for the row before, `previous(payouts.amount)`"
)
_ORDER = "for events in order, write it like `sequence(changes then payouts within 1h)`"
_ABSENCE = (
    "`sequence(A then no B within 1h)` finds an A that no B followed; for a B with no A just "
    "before it, compare its time with `previous(events.at where A)`"
)
_RANGE = re.compile(
    r"(?i)\bin\s*[\[(]?\s*(-?\d+(?:\.\d+)?)\s*(?:\.\.\.?|to|-|:)\s*(-?\d+(?:\.\d+)?)"
)
_HABITS = {
    r"\bcase\s+when$": "to choose between two values, write `if(test, a, b)`",
    r"\bextract\s*\(\s*\w+\s+from$": "write it like `hour(logins.seen)` or `weekday(logins.seen)`",
    r"\w\[$": "read a table like `lookup(limits, account.home, 100)`",
}
_ADVICE = {
    **dict.fromkeys(["like", "ilike"], _LIKE),
    **dict.fromkeys(["group", "by", "partition"], _GROUPS),
    **dict.fromkeys(["over", "timespan", "maxspan"], _WINDOWS),
    **dict.fromkeys(["then", "followed", "after", "before"], _ORDER),
    "per": _GROUPS,
    "within": (
        "`within` follows an aggregate's first value and its `where`, as in "
        "`count(payouts within 1h)`; for the busiest hour, write `peak(count(payouts) within 1h)`"
    ),
    **dict.fromkeys(["rlike", "regexp", "=~", "~", "includes"], _TEXT_TESTS),
    **dict.fromkeys(["starts", "ends", "contain", "match"], _TEXT_TESTS),
    **dict.fromkeys(["seconds", "minutes", "hours", "hour", "days", "day", "weeks"], _UNITS),
    **dict.fromkeys(["s", "m", "h", "d"], _UNITS),
    **dict.fromkeys(["{", "}"], "lists go in square brackets, like `['US', 'CA']`"),
    **dict.fromkeys("$€£¥", "write an amount as a plain number, like `100`"),
    "between": "write two tests, like `x >= 1 and x <= 5`",
    "where": "`where` goes inside `count`, `sum` and the like; here, join the tests with `and`",
    "%": "write a percentage as a fraction: `0.5` for 50%; work out a remainder in the query",
    "^": "there is no power operator; multiply instead, like `x * x`",
    "?": "a test needs no `?`; to choose between two values, write `if(test, a, b)`",
    "#": "a comment cannot go inside a condition; put it above the line with `condition:`",
    "`": "text goes in straight quotes, like `'US'`; names need no quotes",
}


def explain_syntax_error(text: str, position: int) -> ParseError:
    """Return the error for `text`, which stopped making sense at `position`."""
    pieces = list(_PIECE.finditer(text))
    if not pieces:
        return ParseError(
            "this expression is empty", (0, 0), "write a test, like `logins.failed > 3`"
        )
    before = [piece for piece in pieces if piece.end() <= position]
    opened = []
    for piece in before:
        if piece[0] in _CLOSERS:
            opened.append(piece)
        elif piece[0] in _CLOSERS.values() and opened:
            opened.pop()
    if len(before) == len(pieces):
        return _ended_early(text, before[-1], opened)
    here = pieces[len(before)]
    for found in _RANGE.finditer(text):
        if found.start(1) <= position < found.end(2):
            help = f"write two tests, like `x >= {found[1]} and x <= {found[2]}`"
            return ParseError("`in` takes no range", (found.start(1), found.end(2)), help)
    if bare := re.compile(r"(\d+\.){3}\d+/\d+").match(text, here.start()):
        help = f"write it like `in_network(logins.ip, '{bare[0]}')`"
        return ParseError("a range of addresses is text, for `in_network`", bare.span(), help)
    return _bad_quote(text, here) or _misplaced(text, here, before, opened)


def _ended_early(text: str, last: re.Match[str], opened: list[re.Match[str]]) -> ParseError:
    if opened and (last[0].lower() not in _NEEDS_OPERAND or last[0] in ",(["):
        bracket = opened[-1]
        help = f"add a `{_CLOSERS[bracket[0]]}`"
        return ParseError(f"this `{bracket[0]}` is never closed", bracket.span(), help)
    if last[0].lower() == "is" or re.search(r"\bis\s+not\s*$", text, re.I):
        help = "`is null` asks whether a value is missing; to compare, use `==` or `!=`"
        return ParseError("`is` must be followed by `null` or `not null`", last.span(), help)
    return ParseError(
        f"something is missing after `{last[0]}`", last.span(), "finish it or remove it"
    )


def _bad_quote(text: str, here: re.Match[str]) -> ParseError | None:
    start = here.start()
    if here[0] in ("'", '"'):
        help = f"end it with `{here[0]}`; for a quote inside the text, write `\\{here[0]}`"
        return ParseError("this text has no closing quote", (start, len(text.rstrip())), help)
    if here[0] in "‘’“”„":
        curly = re.compile(r"""[‘’“”„]([^‘’“”'"\\]*)[‘’“”'"]""").match(text, start)
        return ParseError(
            "text must be in straight quotes, not curly ones",
            (curly or here).span(),
            "word processors change quotes as you type; use ' or \"",
            f"'{curly[1]}'" if curly else None,
            certain=True,
        )
    return None


def _misplaced(
    text: str, here: re.Match[str], before: list[re.Match[str]], opened: list[re.Match[str]]
) -> ParseError:
    found, word, span = here[0], here[0].lower(), here.span()
    previous = before[-1][0].lower() if before else ""
    if word in _OTHER_SPELLINGS and before:
        right = _OTHER_SPELLINGS[word]
        purpose = "to compare" if right == "==" else "instead"
        padded = f" {right} " if right.isalpha() and not text[span[0] - 1].isspace() else right
        message = f"`{found}` is not an operator here"
        return ParseError(message, span, f"use `{right}` {purpose}", padded, certain=True)
    if previous == "is" or [piece[0].lower() for piece in before[-2:]] == ["is", "not"]:
        help = "to compare with anything else, use `==` or `!=`"
        return ParseError("`is` must be followed by `null` or `not null`", span, help)
    if word in ("within", "per") and re.search(r"(?i)\bsequence\s*\([^()]*,", text[: span[0]]):
        return ParseError("steps are joined by `then`, and not by commas", span, _ORDER)
    if (
        previous == "no"
        and word not in _NEEDS_OPERAND - {"(", "not"}
        and "sequence" in text.lower()
    ):
        return ParseError("`no` can only stand after `then`", before[-1].span(), _ABSENCE)
    if word in _ADVICE:
        shown = "a backtick" if found == "`" else f"`{found}`"
        return ParseError(f"{shown} cannot be used here", span, _ADVICE[word])
    if found in _CLOSERS.values() and not (opened and _CLOSERS[opened[-1][0]] == found):
        help = f"the open bracket needs `{_CLOSERS[opened[-1][0]]}`" if opened else "remove it"
        return ParseError(f"this `{found}` closes nothing", span, help)
    if not found.isprintable() and len(found) == 1:
        message = f"there is an invisible character here (U+{ord(found):04X})"
        return ParseError(message, span, "delete it", "", certain=True)
    if found.endswith(".") and found[0].isalpha():
        help = "put it right after the dot, with no space; a condition takes no full stop"
        return ParseError(f"a column name is missing after `{found}`", span, help)
    if found.count(".") and found[0] not in "'\"" and not re.fullmatch(r"\w*\.\w+", found):
        help = "a column is `query.column`, a number is like `0.5`, and other text needs quotes"
        return ParseError(f"`{found}` is neither a column nor a number", span, help)
    if not (found[0].isalnum() or found[0] in "_.'\"()[],+-*/=!<>&|"):
        return ParseError(
            f"`{found}` cannot be used here", span, "if it is part of a text, add quotes"
        )
    if not before or previous in _NEEDS_OPERAND:
        return _missing_operand(here, previous)
    return _missing_operator(text, here, previous, opened)


def _missing_operand(here: re.Match[str], previous: str) -> ParseError:
    found = here[0]
    if (previous, found) == ("(", "*"):
        return ParseError(
            "`*` cannot be counted", here.span(), "name the query, like `count(logins)`"
        )
    if previous == "not" and (found in _COMPARISONS or found.lower() == "null"):
        return ParseError(
            f"`not` cannot go before `{found}`", here.span(), "use `!=` or `is not null`"
        )
    if previous == "not" and (misspelt := _misspelt_operator(here)):
        return misspelt
    if previous in ("and", "or"):
        help = "each test names its own column, like `logins.failed > 1 and logins.failed < 5`"
        return ParseError(f"a value is missing before `{found}`", here.span(), help)
    help = "add a column, a number or quoted text before it, or remove what is left over"
    return ParseError(f"a value is missing before `{found}`", here.span(), help)


def _missing_operator(
    text: str, here: re.Match[str], previous: str, opened: list[re.Match[str]]
) -> ParseError:
    found, span = here[0], here.span()
    if found in _COMPARISONS:
        help = "write two tests, like `1 < x and x < 5`"
        return ParseError("comparisons cannot be chained", span, help)
    if found == ",":
        if opened and re.search(r"\bin\s*$", text[: opened[-1].start()], re.I):
            whole = re.compile(r"\(([^()]*)\)").match(text, opened[-1].start())
            return ParseError(
                "a list goes in square brackets",
                (whole or opened[-1]).span(),
                "write it like `['US', 'CA']`",
                f"[{whole[1]}]" if whole else None,
            )
        help = "join tests with `and` or `or`, and write numbers without commas, like `1000`"
        return ParseError("a comma cannot go here", span, help)
    for habit, help in _HABITS.items():
        if re.search(habit, text[: span[1]], re.I):
            return ParseError(f"`{found[:40]}` cannot be used here", span, help)
    if previous == "distinct":
        word = text.lower().rfind("distinct", 0, span[0])
        help = "write it like `count_distinct(logins.ip)`"
        return ParseError("`distinct` cannot be used here", (word, word + len(previous)), help)
    if opened and opened[-1][0] == "[":
        help = "write a list like `['US', 'New Zealand']`"
        return ParseError(f"a comma or `]` is missing before `{found}`", span, help)
    if re.fullmatch(r"\s*+(?:[^\W\d]++\s++){2,}+[^\W\d]++\.?\s*", text):
        whole_text = (len(text) - len(text.lstrip()), len(text.rstrip()))
        help = "write a test, like `logins.failed >= 10`; sentences belong in `description`"
        return ParseError("this reads as a sentence, not as a condition", whole_text, help)
    if misspelt := _misspelt_operator(here):
        return misspelt
    help = "compare values with `==` or `>`, join tests with `and` or `or`, and put text in quotes"
    return ParseError(f"an operator is missing before `{found[:40]}`", span, help)


def _misspelt_operator(here: re.Match[str]) -> ParseError | None:
    word = here[0][:40]
    close = get_close_matches(word.lower(), _WORD_OPERATORS, 1, 0.75)
    if not (close and word.isidentifier()) or close[0] == word.lower():
        return None
    help = f"did you mean `{close[0]}`?"
    return ParseError(f"`{word}` is not an operator", here.span(), help, close[0])
