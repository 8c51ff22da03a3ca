"""A query and its values on their way to MySQL."""

import math
import re
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.numbers import spelling
from playbook_runtime.parameters import Binder, positional, without_zone
from playbook_runtime.plan import Sql
from playbook_runtime.sql.lexing import mask, with_backticks


def binder(sql: Sql) -> Binder:
    """Return a binder for a session in which `||` joins text and "this" is text.

    So a query that is written for MySQL has its `||` spelt `OR`, and any other has its "names" in
    backticks. Each then means what the compiler took it to mean.
    """
    respell = _with_or if sql.dialect == "mysql" else partial(with_backticks, dialect="mysql")
    return positional(sql._replace(fragments=(*map(respell, sql.fragments),)), "%s", without_zone)


def literal(value: Any) -> str:
    """Write a value as SQL. Text goes in hexadecimal, which no `sql_mode` can misread."""
    if value is None:
        return " NULL "
    if isinstance(value, str):
        return f" _utf8mb4 X'{value.encode().hex()}' "
    if isinstance(value, int):
        return f" {value} "
    if isinstance(value, float) and math.isfinite(value):
        return f" {spelling(value)} "  # with no exponent it is exact, as a DECIMAL column is
    if isinstance(value, date | time):
        kind = "TIMESTAMP" if isinstance(value, datetime) else type(value).__name__
        return f" {kind} '{value}' "
    if isinstance(value, timedelta):
        return f" INTERVAL {value // timedelta(microseconds=1)} MICROSECOND "
    raise EvidenceError(f"MySQL has no value like {value}")


def _with_or(text: str) -> str:
    for found in reversed([*re.finditer(r"\|\|", mask(text, "mysql"))]):
        text = f"{text[: found.start()]} OR {text[found.end() :]}"
    return text
