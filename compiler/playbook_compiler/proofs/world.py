"""The evidence and inputs that one or two playbooks can see, and one instance of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from playbook_compiler.proofs.row_facts import row_facts
from playbook_compiler.proofs.samples import sample_input
from playbook_runtime.expressions.tree import TRUE, Expr, join, negate, walk
from playbook_runtime.plan import Column, InputField, Plan
from playbook_runtime.run.rows import OVER_THE_LIMIT
from playbook_runtime.values import ITEM_TYPES, NUMERIC, Type

# These start the names of made-up inputs. No real name holds a space.
FAILED, FLOODED = "failed ", "flooded "
USUAL_NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Witness:
    """One case. `rows` is what each query would return, or a list holds, with nulls left out."""

    inputs: dict[str, Any] = field(default_factory=dict)
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    asked: frozenset[str] = frozenset()  # optional queries that ran though no deep dive ran them
    now: datetime = USUAL_NOW
    failed: frozenset[str] = frozenset()  # queries that fail, whatever they would return
    flooded: frozenset[str] = frozenset()  # of those, the ones that fail with too many rows

    def error_of(self, query: str) -> dict[str, str]:
        """Return a failed query as recorded evidence has it."""
        return {"error": f"{OVER_THE_LIMIT} rows" if query in self.flooded else "it fails"}


class World:
    """Names and types. Where two playbooks differ, only cases that both accept are considered."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.columns: dict[tuple[str, str], Column] = {}  # by query, and name in small letters
        self.inputs: dict[str, InputField] = {}
        self.one_row = {query.id for plan in plans for query in plan.queries if query.one_row}
        self.clashes: set[tuple[str, str]] = set()  # what has two types that share no values
        for plan in plans:
            for query in plan.queries:
                for column in query.columns:
                    key = query.id, column.name.lower()
                    first = self.columns.get(key, column)
                    self.columns[key] = first._replace(
                        type=self._shared(key, first.type, column.type)
                    )
            for given in (each for each in plan.inputs if not each.fields):
                known = self.inputs.get(given.name, given)
                self.inputs[given.name] = known._replace(
                    type=self._shared(("input", given.name), known.type, given.type),
                    required=_needed(known) or _needed(given),
                    default=None,
                    pattern=known.pattern or given.pattern,
                )
        queries = [query for plan in plans for query in plan.queries]
        self._required = sorted({query.id for query in queries if query.required})
        self._allowed = [(q.id, name, values) for q in queries for name, values in q.allowed]
        self.usual_inputs = {f.name: _sample(f) for f in self.inputs.values() if f.required}
        self._usual_fields: dict[str, dict[str, Any]] = {}  # by list of objects
        for given in (each for plan in plans for each in plan.inputs if each.fields):
            needed = {each.name: _sample(each) for each in given.fields if _needed(each)}
            self._usual_fields.setdefault(given.name, {}).update(needed)
        self._windows = [
            (query.id, query.history.time, timedelta(microseconds=query.history.within_us))
            for query in queries
            if query.history
        ]
        self._facts = [
            (query.id, *fact)
            for plan in plans
            for query in plan.queries
            for fact in row_facts(plan, query)
        ]

    def succeeding(self, goal: Expr) -> Expr:
        """Return `goal`, on rows that the queries that it reads could really return."""
        facts = [Expr("any", "boolean", (TRUE,), q) for q in self._required if q in goal.reads]
        read = set(walk(goal)) if self._allowed or self._facts else ()
        for query, name, values in self._allowed:
            name, kind = self.columns[query, name.lower()]
            cell = Expr("column", kind, value=(query, name))
            if cell in read and (query, name.lower()) not in self.clashes:
                listed = Expr("in", "boolean", (cell, Expr("list", kind, value=frozenset(values))))
                fits = join("or", [Expr("is_null", "boolean", (cell,)), listed])
                misfit = Expr("test", "boolean", (negate(fits),))
                facts.append(negate(Expr("any", "boolean", (misfit,), query)))
        for query, about, fact in self._facts:
            if about in read if about else query in goal.reads:
                misfit = Expr("test", "boolean", (negate(fact),))
                facts.append(negate(Expr("any", "boolean", (misfit,), query)))
        return join("and", [goal, *facts])

    def complete(self, witness: Witness) -> Witness:
        """Add the rows and fields that are required, and tell failures from real inputs."""
        lacking: dict[str, list[dict[str, Any]]] = {
            q: [{}] for q in self._required if not witness.rows.get(q)
        }
        for name, usual in self._usual_fields.items():
            if name in witness.rows:
                lacking[name] = [usual | row for row in witness.rows[name]]
        for name, time, length in self._windows:
            # The row that is made up for `previous` knows nothing of the window.
            start = witness.now - length
            if any(_is_before(row.get(time), start) for row in witness.rows.get(name, ())):
                lacking[name] = [
                    row | {time: start} if _is_before(row.get(time), start) else row
                    for row in witness.rows[name]
                ]
        switches = {name for name in witness.inputs if name.startswith((FAILED, FLOODED))}
        failed, flooded = (
            {x.removeprefix(start) for x in switches if x.startswith(start) and witness.inputs[x]}
            for start in (FAILED, FLOODED)
        )
        return replace(
            witness,
            inputs={name: x for name, x in witness.inputs.items() if name not in switches},
            rows=witness.rows | lacking,
            failed=witness.failed | failed,
            flooded=witness.flooded | flooded,
        )

    def _shared(self, key: tuple[str, str], first: Type, second: Type) -> Type:
        if first != second and {first, second} <= NUMERIC:
            return "integer" if "integer" in (first, second) else "number"
        if first != second:
            self.clashes.add(key)
        return first


def _needed(field: InputField) -> bool:
    """A list with a default is always spelt out, as the solver has no constant for one."""
    if field.default is not None:
        return field.type in ITEM_TYPES
    return field.required


def _is_before(time: object, start: datetime) -> bool:
    return isinstance(time, datetime) and time < start


def _sample(field: InputField) -> Any:
    return () if field.type in ITEM_TYPES else sample_input(field)
