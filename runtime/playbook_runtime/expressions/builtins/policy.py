"""What a playbook's tables, scores and roll-outs are compiled to."""

import hashlib
from typing import Any

from playbook_runtime.expressions.builtins.prepared import prepared
from playbook_runtime.expressions.builtins.record import (
    ALIKE,
    ANY,
    BY_A_RUN,
    NUMBER,
    REGISTERED,
    TEXT,
    Builtin,
    Signature,
)

_by_key = prepared(dict)
_HASHED = "MD5(_1 || ':' || CAST(_0 AS TEXT))"


def _in_rollout(value: Any, rule_id: str, limit: str) -> bool:
    # This must never change, or values would change sides. It is MD5 because every engine has it.
    text = f"{rule_id}:{value}".encode(errors="surrogatepass")
    return hashlib.md5(text, usedforsecurity=False).hexdigest() < limit


BUILTINS = (
    Builtin(
        op="lookup",
        usage="lookup(table, key, default)",
        doc="The table's value for a key, or the default if the key is null or missing.",
        signature=Signature((ALIKE, ANY, ALIKE), "alike"),
        apply=lambda table, key, default: _by_key(table).get(key, default),
        nulls="is passed in",
        sql=BY_A_RUN,  # for a large table; a small one is written out with `if`
        examples=(("lookup(limits, 'NO', 9)", "300"), ("lookup(limits, 'no', 9)", "9")),
        gives="an argument",
    ),
    Builtin(
        op="score",
        usage="",
        doc="The sum of a score's points. It needs no row, as each signal has its own.",
        signature=Signature((NUMBER,), lambda types: types[0]),
        apply=lambda total: total,
        nulls="gives null",
        sql="_0",
        examples=(("risk", "10"),),
        gives="an argument",
    ),
    Builtin(
        op="in_rollout",
        usage="",
        doc="Whether the hash of a rule's id and a value, in hexadecimal, is below a limit.",
        signature=Signature((ANY, TEXT, TEXT), "boolean"),
        apply=_in_rollout,
        nulls="is false",
        sql={
            "duckdb": f"{_HASHED} < _2",
            "postgres": f'{_HASHED} COLLATE "C" < _2',
            "sqlite": REGISTERED,
            "spark": f"{_HASHED} < _2",
            "clickhouse": f"LOWER(HEX({_HASHED})) < _2",
        },
        examples=(),  # no condition can spell it
    ),
)
