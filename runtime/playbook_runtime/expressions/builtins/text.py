"""Functions and tests of text."""

import operator

from playbook_runtime.expressions.builtins.record import (
    REGISTERED,
    TEXT,
    Builtin,
    Signature,
    usually,
)


def lower(text: str) -> str:
    """Return text in small letters. Python alone would give Turkish `İ` a second dot."""
    return text.replace("İ", "i").lower()


BUILTINS = (
    Builtin(
        op="lower",
        usage="lower(text)",
        doc="The text in small letters.",
        signature=Signature((TEXT,), "string"),
        apply=lower,
        nulls="gives null",
        sql={
            "duckdb": "LOWER(_0)",
            "postgres": 'LOWER(_0 COLLATE "und-x-icu") COLLATE "default"',
            "sqlite": REGISTERED,
            "spark": "LOWER(_0)",
            "clickhouse": "lowerUTF8(_0)",
        },
        examples=(("lower('AbÉ')", "'abé'"),),
        is_obvious=True,
        unsure_text="[İΣ]",
    ),
    Builtin(
        op="length",
        usage="length(text)",
        doc="The number of characters, as Unicode code points.",
        signature=Signature((TEXT,), "integer"),
        apply=len,
        nulls="gives null",
        sql=usually("LENGTH(_0)", clickhouse="lengthUTF8(_0)"),
        examples=(("length('né🙂')", "3"),),
        is_obvious=True,
        gives="a count",
    ),
    Builtin(
        op="join",
        usage="join(a, b, ...)",
        doc="The texts that are not null, with a line break between them.",
        signature=Signature((TEXT, TEXT), "string", repeats=True),
        apply=lambda *texts: "\n".join([text for text in texts if text is not None]),
        nulls="is passed in",
        sql=usually("COALESCE(_0 || '\n' || _1, _0, _1)"),
        examples=(
            ("length(join('a', if(1 > 2, 'b', null), 'c'))", "3"),
            ("join('a', 'b') matches 'a\\nb'", "true"),
            ("join(if(1 > 2, 'a', null), if(1 > 2, 'b', null))", "''"),
        ),
        is_obvious=True,
    ),
    Builtin(
        op="concat",
        usage="concat(a, b, ...)",
        doc="The texts with nothing between them; null if any is null.",
        signature=Signature((TEXT, TEXT), "string", repeats=True),
        apply=lambda *texts: "".join(texts),
        nulls="gives null",
        sql=usually("(_0 || _1)"),
        examples=(
            ("concat('a', '@', 'b')", "'a@b'"),
            ("concat('a', if(1 > 2, 'b', null))", "null"),
        ),
        is_obvious=True,
    ),
    Builtin(
        op="contains",
        usage="text contains part",
        doc="Whether the part is anywhere in the text.",
        signature=Signature((TEXT, TEXT), "boolean"),
        apply=operator.contains,
        nulls="is false",
        sql={
            "duckdb": "STRPOS(_0, _1) > 0",
            "postgres": "STRPOS(_0, _1) > 0",
            "sqlite": "INSTR(_0, _1) > 0",
            "spark": "CONTAINS(_0, _1)",
            "clickhouse": "position(_0, _1) > 0",
        },
        examples=(("'casino' contains 'sin'", "true"), ("'casino' contains 'S'", "false")),
        is_obvious=True,
    ),
    Builtin(
        op="starts_with",
        usage="text starts_with part",
        doc="Whether the text starts with the part.",
        signature=Signature((TEXT, TEXT), "boolean"),
        apply=str.startswith,
        nulls="is false",
        sql=usually("SUBSTR(_0, 1, LENGTH(_1)) = _1", clickhouse="startsWith(_0, _1)"),
        examples=(("'casino' starts_with 'ca'", "true"), ("'casino' starts_with 'no'", "false")),
        is_obvious=True,
    ),
    Builtin(
        op="ends_with",
        usage="text ends_with part",
        doc="Whether the text ends with the part.",
        signature=Signature((TEXT, TEXT), "boolean"),
        apply=str.endswith,
        nulls="is false",
        sql=usually(
            "LENGTH(_0) >= LENGTH(_1) AND SUBSTR(_0, LENGTH(_0) - LENGTH(_1) + 1) = _1",
            clickhouse="endsWith(_0, _1)",
        ),
        examples=(("'casino' ends_with 'no'", "true"), ("'no' ends_with 'casino'", "false")),
        is_obvious=True,
    ),
)
