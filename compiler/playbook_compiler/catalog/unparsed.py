"""Lets through a query that sqlglot cannot parse, if its tokens show one read-only SELECT."""

import re
from itertools import accumulate

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from playbook_compiler.catalog.slots import find_slots
from playbook_compiler.catalog.statement import (
    READ_ONLY,
    WRITING_FUNCTION,
    Statement,
    StatementError,
    dialects_for,
)

# These patterns read a query's outline: its tokens in small letters, with a space on each side,
# `'` for a string, `"` for a quoted name and `:` for a parameter.
_START = re.compile(r"(?:select|with|from|\() ")
# Only `:name` is given a value. An engine might fill another placeholder with one meant for a name.
_STRAY_PLACEHOLDER = re.compile(r" (?:=|<|>|<=|>=|<>|!=|\(|,|like|limit) (?:\?|%|\$\d*|\{\{|@\w*) ")
_WRITE = re.compile(
    r"(?<!\.)(?<! as) (?:insert|update|delete|merge)(?= [\w\"])(?! (?:from \( |as |is |in ))"
    r"|(?<!\.) into(?= )| for (?:update|share|no key|key share)| lock in| next value for"
)


def accept_unparsed(
    sql: str, dialect: str | None, error: StatementError, has_columns: bool
) -> Statement:
    """Return a statement for SQL that gave `error`, or raise StatementError.

    Its tree is a stand-in that selects `*` from an unknown table, and keeps the LIMIT and strings.
    """
    tokens, name = tokens_of(sql, dialect)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    has_header = re.search(r"(?im)^--\s*catalog_id\s*:", sql)
    if error.code != "sql-syntax" or not tokens or has_header:
        raise error
    slots = tuple(find_slots(sql, tokens))
    inside = {slot.start + 1 for slot in slots if sql[slot.start : slot.start + 1] == ":"}
    kept = [token for token in tokens if token.start not in inside]
    words = _outline(sql, kept)
    if not _may_be_a_query(words):
        raise error
    if not has_columns:
        way_out = "if the SQL is right, a `-- columns:` header lets it through unchecked"
        raise StatementError(error.code, error.span, str(error), f"{error.help}; {way_out}")
    _require_read_only(kept, words)
    tree = exp.select("*").from_(exp.Table(this=exp.Anonymous(this="unparsed")))
    if limit := re.search(r" limit (\d{1,18})(?: offset \d+)?$", " ".join(words)):
        tree = tree.limit(int(limit[1]))
    strings = [token for token in kept if token.token_type is TokenType.STRING]
    texts = [exp.Literal.string(each.text).update_positions(each) for each in strings]
    tree.set("where", exp.Where(this=exp.Tuple(expressions=texts)))
    return Statement(tree, slots, name, tokens[-1].end + 1)


def tokens_of(sql: str, dialect: str | None) -> tuple[list[Token], str]:
    """Return a query's tokens and the dialect that gave them, or no tokens if a quote is open."""
    for guess in dialects_for(sql, dialect):
        try:
            return Dialect.get_or_raise(guess).tokenize(sql), guess
        except SqlglotError:
            continue
    return [], ""


def _outline(sql: str, tokens: list[Token]) -> list[str]:
    """Return a word for each token. Signs that touch, like `<<=`, all go to the first of them."""
    words: list[str] = []
    first = 0
    for at, token in enumerate(tokens):
        word = " ".join(sql[token.start : token.end + 1].lower().split())
        if token.token_type is TokenType.IDENTIFIER or token.token_type.name.endswith("STRING"):
            word = '"' if token.token_type is TokenType.IDENTIFIER else "'"
        touches = at > 0 and tokens[at - 1].end + 1 == token.start
        if touches and re.fullmatch(r"[-+*/<>=~!@#%^&|?]+", words[first] + word):
            words[first] += word
            word = ""
        else:
            first = at
        words.append(word)
    return words


def _may_be_a_query(words: list[str]) -> bool:
    depths = [*accumulate((word == "(") - (word == ")") for word in words)]
    if depths[-1] != 0 or min(depths) < 0:
        return False
    outline = " ".join(filter(None, words)) + " "
    return bool(_START.match(outline)) and not _STRAY_PLACEHOLDER.search(outline)


def _require_read_only(tokens: list[Token], words: list[str]) -> None:
    for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
        before = f" {words[at - 1]}" if at else ""
        if word == ";":
            message = "a second statement follows this `;`"
        elif WRITING_FUNCTION.fullmatch(token.text) and words[at + 1 : at + 2] == ["("]:
            message = f"`{token.text}` changes the database"
        elif _WRITE.match(f"{before} {' '.join(words[at : at + 4])} ", len(before)):
            message = "this query writes or locks"
        else:
            continue
        raise StatementError("sql-not-read-only", (token.start, token.end + 1), message, READ_ONLY)
