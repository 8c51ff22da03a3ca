"""Works out what a query does with stored values, so that a store can check those values."""

from functools import lru_cache

from playbook_compiler.catalog.facts import clickhouse, sqlite
from playbook_compiler.catalog.facts.reading import Reading, read
from playbook_compiler.catalog.facts.uses import extremes, numeric_parameters, uses
from playbook_runtime.plan import Facts, Sql


@lru_cache(maxsize=1024)
def facts_of(sql: Sql) -> Facts | None:
    """Return the facts of a statement, or None if it cannot be parsed."""
    try:
        return None if (reading := read(sql)) is None else _facts(reading)
    except RecursionError:  # it is nested too deep to follow
        return None


def _facts(reading: Reading) -> Facts:
    found = [*uses(reading), *sqlite.uses(reading), *clickhouse.uses(reading)]
    return Facts(
        tables=tuple(dict.fromkeys(reading.tables())),
        columns=tuple(dict.fromkeys(reading.columns())),
        uses=tuple(dict.fromkeys(found)),
        numeric_parameters=tuple(sorted(set(numeric_parameters(reading)))),
        extremes=tuple(extremes(reading)),
        traps=tuple(dict.fromkeys(sqlite.traps(reading))),
    )
