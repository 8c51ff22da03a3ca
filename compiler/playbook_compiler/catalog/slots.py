"""Finds the parameters and the readings of the clock in a query's tokens."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sqlglot.tokenizer_core import Token, TokenType

_Source = Literal["parameter", "now", "today", "time"]

_CLOCK_WORDS: dict[str, _Source] = {
    "current_timestamp": "now", "localtimestamp": "now", "sysdate": "now", "systimestamp": "now",
    "current_date": "today", "current_time": "time", "localtime": "time",
}  # fmt: skip
_CLOCK_FUNCTIONS: dict[str, _Source] = {
    **_CLOCK_WORDS,
    **dict.fromkeys(("now", "now64", "getdate", "getutcdate", "sysdatetime"), "now"),
    **dict.fromkeys(("utc_timestamp", "current_datetime", "get_current_timestamp"), "now"),
    **dict.fromkeys(("transaction_timestamp", "statement_timestamp", "clock_timestamp"), "now"),
    **dict.fromkeys(("current_localtimestamp", "sysutcdatetime"), "now"),
    **dict.fromkeys(("today", "curdate", "utc_date"), "today"),
}
# SQLite's time functions read the clock when given 'now', or nothing.
_TIME_FUNCTIONS = {"date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"}
_WORDS_BEFORE_A_VALUE = {
    "select", "where", "and", "or", "not", "on", "having", "when", "then", "else", "case", "in",
    "like", "ilike", "between", "limit", "offset", "is", "from", "by", "interval", "array",
}  # fmt: skip
_QUOTED = {TokenType.STRING, TokenType.IDENTIFIER}


class Found(NamedTuple):
    """A range of the SQL that the driver will bind."""

    start: int
    end: int
    source: _Source
    name: str
    prefix: str = ""  # SQL to add before it


def find_slots(sql: str, tokens: list[Token]) -> Iterator[Found]:
    """Yield each `:name` and clock reading. Strings, comments, casts and slices hold none."""
    words = [sql[token.start : token.end + 1].lower() for token in tokens] + [""] * 3
    openers: list[str] = []  # what opened each bracket that we are in: a function, or its kind
    for at, token in enumerate(tokens):
        word, before = words[at], words[at - 1]
        after_value = at > 0 and _ends_value(tokens[at - 1], before)
        if word in ("(", "[", "{"):
            subscript = word == "[" and after_value
            openers.append(before if word == "(" else "subscript" if subscript else word)
            if before in _TIME_FUNCTIONS - {"strftime"} and (word, words[at + 1]) == ("(", ")"):
                yield Found(token.end + 1, token.end + 1, "now", "now")
        elif word in (")", "]", "}"):
            if openers[-1:] == ["strftime"] and words[at - 3 : at - 1] == ["strftime", "("]:
                yield Found(token.start, token.start, "now", "now", ", ")
            del openers[-1:]
        elif word == ":" and token.token_type is TokenType.COLON:
            name = _word_at(sql, token.end + 1)
            inside = openers[-1] if openers else ""
            is_path = after_value and tokens[at - 1].end + 1 == token.start
            is_slice = inside == "subscript" and (after_value or before == "[")
            if name and not (is_path or is_slice or (inside == "{" and after_value)):
                source: _Source = "now" if name == "now" else "parameter"
                yield Found(token.start, token.end + 1 + len(name), source, name)
        elif word == "'now'":
            in_function = bool(openers) and openers[-1] in _TIME_FUNCTIONS and before in "(,"
            cast = words[at + 1] in ("::", "as") and words[at + 2].startswith(("timestamp", "date"))
            if in_function or cast:
                yield Found(token.start, token.end + 1, "now", "now")
        elif word in _CLOCK_FUNCTIONS and before not in (".", ":", "as"):
            last = at if word in _CLOCK_WORDS else None
            if words[at + 1] == "(":
                precision = words[at + 2].isdigit()
                last = at + 2 + precision if words[at + 2 + precision] == ")" else None
            if last is not None:
                yield Found(token.start, tokens[last].end + 1, _CLOCK_FUNCTIONS[word], "now")


def _ends_value(token: Token, word: str) -> bool:
    if token.token_type in _QUOTED or word in (")", "]"):
        return True
    is_word = word[-1:].isalnum() or word[-1:] == "_"
    return is_word and word.split()[-1] not in _WORDS_BEFORE_A_VALUE


def _word_at(sql: str, start: int) -> str:
    end = start
    while end < len(sql) and (sql[end].isalnum() or sql[end] == "_"):
        end += 1
    return "" if sql[start:end][:1].isdigit() else sql[start:end]
