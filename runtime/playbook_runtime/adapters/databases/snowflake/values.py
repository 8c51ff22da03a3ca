"""Values on their way to Snowflake, and back."""

import json
import re
from datetime import timedelta
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.parameters import Binder, slot_values, without_zone
from playbook_runtime.plan import Sql
from playbook_runtime.sql.lexing import mask

# The session is in UTC, so a time with no zone compares rightly with all three kinds of timestamp.
_CASTS = {"boolean": "BOOLEAN", "float": "FLOAT", "date": "DATE", "datetime": "TIMESTAMP_NTZ"}
_CLOCK_CASTS = {"now": "TIMESTAMP_NTZ", "today": "DATE", "time": "TIME"}


def binder(sql: Sql) -> Binder:
    """Return a binder that writes the slots as `:1`, `:2` and so on, which the server fills in."""
    if own := re.search(r"\?|(?<![\w:\]')]):[0-9]+", mask(" ".join(sql.fragments), "snowflake")):
        raise EvidenceError(f"`{own[0]}` is not an input; write parameters as `:name`")
    # Repeats share a number, so that GROUP BY recognises an expression from SELECT.
    slots = list(dict.fromkeys(sql.slots))
    text = sql.fragments[0]
    for slot, after in zip(sql.slots, sql.fragments[1:], strict=True):
        cast = _CLOCK_CASTS.get(slot.source) or _CASTS.get(slot.type)
        if slot.type == "integer" and "*" in (text.rstrip()[-1:], after.lstrip()[:1]):
            cast = "BIGINT"  # only here, since LIMIT takes no cast
        mark = f":{slots.index(slot) + 1}"
        text += (f"CAST({mark} AS {cast})" if cast else f" {mark} ") + after
    get_values = slot_values(slots, _adapt)
    # The connector knows a value by its exact class.
    return lambda parameters, now: (
        text,
        [float(each) if isinstance(each, float) else each for each in get_values(parameters, now)],
    )


def from_variant(text: str) -> Any:
    """Return the value that a VARIANT, an OBJECT or an ARRAY holds, given its text."""
    # An array's SQL nulls are written `undefined`, which is not JSON.
    return json.loads(re.sub(r'("(?:[^"\\]|\\.)*")|undefined', lambda f: f[1] or "null", text))


def _adapt(value: Any) -> Any:
    if isinstance(value, timedelta):  # the connector would send it as a time of day
        raise EvidenceError("Snowflake takes no duration; use DATEADD with a whole number")
    return without_zone(value)
