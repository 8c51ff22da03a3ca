"""Words and names as people disguise and misspell them."""

from collections.abc import Collection
from typing import Any

from playbook_runtime.expressions.builtins.prepared import Entries, automaton, prepared
from playbook_runtime.expressions.builtins.record import (
    BY_A_RUN,
    REGISTERED,
    TEXT,
    Builtin,
    Signature,
    usually,
)
from playbook_runtime.numbers import Exact
from playbook_runtime.text.folding import fold, spellings_of_word, stands_alone

_WORDS = TEXT._replace(
    takes_list=True, problem=lambda entry: None if fold(entry) else "has no visible character"
)

# SQL folds ASCII, and the no-break spaces and byte-order marks that are common in pasted text.
_FOLDED = "TRIM(REGEXP_REPLACE(TRANSLATE({}, '\t\n\r\xa0\ufeff', '    '), ' +', ' '{}))"


@prepared
def _words(entries: Collection[str]) -> Any:
    return automaton(
        [(word, (len(word), each)) for each in sorted(entries) for word in spellings_of_word(each)]
    )


@prepared
def _disguises(entries: Collection[str]) -> Any:
    from playbook_runtime.text.lookalikes import Disguises

    return Disguises(entries)


def _word(text: str, entries: Entries) -> str | None:
    text = fold(text)
    for last, (size, entry) in _words(entries)(text):
        if stands_alone(text, last + 1 - size, last):
            return str(entry)
    return None


def _lookalike(text: str, entries: Entries) -> str | None:
    return _word(text, entries) or _disguises(entries).find(text)


def _similarity(first: str, second: str) -> float:
    from polyleven import levenshtein

    first, second = fold(first), fold(second)
    longer = max(len(first), len(second), 1)
    return Exact(longer - levenshtein(first, second), longer)


BUILTINS = (
    Builtin(
        op="fold",
        usage="fold(text)",
        doc="The text without case, accents, styled letters, invisible characters or extra space.",
        signature=Signature((TEXT,), "string"),
        apply=fold,
        nulls="gives null",
        sql={
            "duckdb": _FOLDED.format("LOWER(_0)", ", 'g'"),
            "postgres": _FOLDED.format('LOWER(_0 COLLATE "C")', ", 'g'") + ' COLLATE "default"',
            "sqlite": REGISTERED,
            "spark": _FOLDED.format("LOWER(_0)", ""),
            "clickhouse": "TRIM(replaceRegexpAll(replaceAll(LOWER(_0), '\ufeff', ''), "
            "'[ \t\n\r\xa0]+', ' '))",
        },
        examples=(
            ("fold(' Ca \u00a0Si\ufeffno  x ')", "'ca sino x'"),
            ("fold(' Ｓtraße  É')", "'strasse e'"),
        ),
        unsure_text="[^ -~\t\n\r\xa0\ufeff]",
    ),
    Builtin(
        op="has_word",
        usage="has_word(text, words)",
        doc="Whether an entry stands in the text as a whole word or phrase, both folded.",
        signature=Signature((TEXT, _WORDS), "boolean"),
        apply=lambda text, entries: _word(text, entries) is not None,
        nulls="is false",
        sql=BY_A_RUN,
        examples=(
            ("has_word('A CASINO!', ['casino'])", "true"),
            ("has_word('pass', 'ass')", "false"),
        ),
        entry=_word,
    ),
    Builtin(
        op="has_lookalike",
        usage="has_lookalike(text, words)",
        doc="As `has_word`, or in disguise, like `c4s1no`, `caaasino` or `c.a.s.i.n.o`.",
        signature=Signature((TEXT, _WORDS), "boolean"),
        apply=lambda text, entries: _lookalike(text, entries) is not None,
        nulls="is false",
        sql=BY_A_RUN,
        examples=(
            ("has_lookalike('c4s1no', 'casino')", "true"),
            ("has_lookalike('as', 'ass')", "false"),
        ),
        entry=_lookalike,
    ),
    Builtin(
        op="similarity",
        usage="similarity(text, text)",
        doc="From 0 to 1: one minus the edit distance over the longer length, both folded.",
        signature=Signature((TEXT, TEXT), "float"),
        apply=_similarity,
        nulls="gives null",
        sql=usually(BY_A_RUN, sqlite=REGISTERED),
        examples=(("similarity('JOHN', 'Jon')", "0.75"), ("similarity('', ' ')", "1")),
        bounds=(0, 1),
    ),
)
