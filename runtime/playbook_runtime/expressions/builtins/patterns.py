"""Functions that read what a pattern matches."""

from collections.abc import Iterator

from playbook_runtime.expressions.builtins.record import (
    BY_A_RUN,
    REGISTERED,
    TEXT,
    Builtin,
    Signature,
    usually,
)
from playbook_runtime.patterns import plain_matcher


def bad_pattern(pattern: str) -> str | None:
    """Say what is wrong with a pattern, if anything."""
    try:
        plain_matcher(pattern)
    except ValueError as error:
        return f"is not a valid pattern: {error}"
    return None


def _found(text: str, pattern: str) -> Iterator[str | None]:
    from playbook_runtime.patterns.finding import find_all

    return find_all(pattern, text)


_PATTERN = TEXT._replace(is_constant=True, is_pattern=True, problem=bad_pattern)

BUILTINS = (
    Builtin(
        op="count_matches",
        usage="count_matches(text, pattern)",
        doc="The number of matches that do not overlap.",
        signature=Signature((TEXT, _PATTERN), "integer"),
        apply=lambda text, pattern: sum(1 for _ in _found(text, pattern)),
        nulls="gives null",
        sql=usually(BY_A_RUN, sqlite=REGISTERED),
        examples=(("count_matches('aaaaa', 'aa')", "2"), ("count_matches('aaa', 'b')", "0")),
        gives="a count",
    ),
    Builtin(
        op="extract",
        usage="extract(text, pattern)",
        doc="The first match, or its first group if it has one; null if there is none.",
        signature=Signature((TEXT, _PATTERN), "string"),
        apply=lambda text, pattern: next(_found(text, pattern), None),
        nulls="gives null",
        sql=usually(BY_A_RUN, sqlite=REGISTERED),
        examples=(
            ("extract('at 12 or 3', '[0-9]+')", "'12'"),
            ("extract('id=7;', 'id=([0-9]+)')", "'7'"),
            ("extract('a', 'b')", "null"),
        ),
    ),
)
