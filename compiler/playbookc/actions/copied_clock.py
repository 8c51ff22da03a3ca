"""Finds what an event calls the time that past cases are decided as of."""

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from playbook_compiler.dialect_names import SCHEMA_GUESSES
from playbook_runtime.plan import InputField
from playbookc.inputs.clocks import clock_field
from playbookc.project.settings import Settings, is_select


def clock_of_cases(settings: Settings, inputs: Sequence[InputField]) -> str | None:
    """Return the setting `clock`, or else the column that the cases' SELECT copies as `now`."""
    if settings.clock not in (None, "now"):
        return settings.clock
    columns = _columns(settings.cases) if settings.cases and is_select(settings.cases) else {}
    if (now := columns.pop("now", None)) is None:
        return None
    names = [name for name, value in columns.items() if value == now]
    if isinstance(now, exp.Column) and now.name.lower() not in {"now", *map(str.lower, columns)}:
        names.append(now.name)
    for name in names:
        with suppress(ValueError):  # that input holds no time
            clock_field(name, inputs, ())
            return name
    return None


def _columns(sql: str) -> dict[str, exp.Expr]:
    for guess in SCHEMA_GUESSES:
        with suppress(SqlglotError):
            if isinstance(tree := parse_one(sql, read=guess).unnest(), exp.Query):
                named = [(each.alias_or_name, each.unalias()) for each in tree.selects]
                return {"now" if name.lower() == "now" else name: x for name, x in named}
    return {}
