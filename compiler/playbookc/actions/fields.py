"""Lists everything that a playbook's rules can read. It needs no data, and copes with errors."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.scope import ERROR, Items, QueryInfo, Signals, Site
from playbook_runtime.expressions.describe import literal
from playbook_runtime.values import TYPE_WORDS, Type
from playbookc.reports.case_context import origin_of
from playbookc.reports.figures import counted

_ENTRIES = 4


class Field(NamedTuple):
    """`spelling` is as in a rule. `entries` are a few values that the playbook itself gives."""

    spelling: str
    kind: str
    description: str = ""
    formula: str = ""
    entries: tuple[str, ...] = ()


class FieldGroup(NamedTuple):
    """`has_many_rows` is None for a group that is not a query."""

    name: str
    description: str
    fields: list[Field]
    has_many_rows: bool | None = None

    def matching(self, search: str) -> "FieldGroup":
        """Keep the fields that have every word of a search, in any letter case."""
        words = search.casefold().split()

        def has_all(field: Field) -> bool:
            said = " ".join(
                [self.name, field.spelling, field.kind, field.description, field.formula]
            )
            return all(word in said.casefold() for word in words)

        return self._replace(fields=list(filter(has_all, self.fields)))


def fields_of(checked: Checked) -> list[FieldGroup]:
    """Return the inputs, then each query and history, then the definitions and the lists."""
    inputs = [
        Field(
            f"input.{x.name}", _kind(x.type) + ("" if x.required else ", optional"), x.description
        )
        for x in checked.scope.inputs.values()
        if x and not x.fields
    ]
    inputs.append(Field("now", _kind("datetime"), "The time of the case, in UTC."))
    queries = [_of_query(each, checked) for each in checked.scope.queries.values()]
    named = [
        FieldGroup("Definitions", "", list(_definitions(checked))),
        FieldGroup("Lists", "", list(_lists(checked))),
    ]
    return [FieldGroup("Inputs", "", inputs), *queries, *(each for each in named if each.fields)]


def _kind(kind: Type) -> str:
    return "of unknown type" if kind == "any" else TYPE_WORDS[kind]


def _of_query(query: QueryInfo, checked: Checked) -> FieldGroup:
    given = checked.scope.inputs.get(query.id) if query.origin == "event" else None
    notes = {each.name: each.description for each in given.fields} if given else {}
    fields = [
        Field(
            f"{query.id}.{column.name}",
            _kind(column.list_type or column.type),
            notes.get(column.name, ""),
            entries=tuple(map(str, list(column.values)[:_ENTRIES])),
        )
        for column in query.columns.values()
    ]
    said = [query.description or (query.entry.description if query.entry else "")]
    said += [origin_of(each) for each in checked.plan.queries if each.id == query.id]
    if not query.baseline:
        said.append("It is fetched only in a deep dive, or when the model asks.")
    if not query.all_columns_known:
        said.append("Its SQL may give other columns too.")
    sentences = [f"{each.strip().removesuffix('.')}." for each in said if each]
    return FieldGroup(query.id, " ".join(sentences), fields, not query.one_row)


def _definitions(checked: Checked) -> Iterator[Field]:
    for name, definition in checked.scope.definitions.items():
        value, body = checked.definitions.get(name, ERROR), definition.body
        if isinstance(body, Signals):
            signals = ", ".join(f"{each.id} {each.points:+}" for each in body.each)
            yield Field(name, "a score", formula=signals)
        elif isinstance(body, Site) and not isinstance(value, Items):
            yield Field(name, _kind(value.type), formula=body.text(body.tree))


def _lists(checked: Checked) -> Iterator[Field]:
    for name, items in checked.definitions.items():
        if isinstance(items, Items):
            noun = "table" if items.form == "table" else "list"
            size = counted(len(items.constants) + len(items.others), "entry", "entries")
            first = nsmallest(_ENTRIES, items.constants, key=str)
            yield Field(name, f"a {noun} of {size}", entries=tuple(map(_entry, first)))


def _entry(value: object) -> str:
    if isinstance(value, tuple):  # of a table
        return ": ".join(map(_entry, value))
    return value if isinstance(value, str) else literal(value)
