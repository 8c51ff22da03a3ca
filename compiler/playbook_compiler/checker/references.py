"""Resolves a playbook's catalog references to queries."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from playbook_compiler.catalog.catalog import Catalog, within
from playbook_compiler.catalog.headers import Entry, id_problem
from playbook_compiler.checker.scope import QueryInfo, Scope
from playbook_compiler.diagnostics import Fix, Report, listed
from playbook_compiler.documents.fields import version_problem
from playbook_compiler.documents.tree import Node, Scalar, Sequence
from playbook_compiler.documents.validation import KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_compiler.source import Place
from playbook_grammar import ParseError, parse_reference
from playbook_runtime.errors import closest, shorten


class _Reference(NamedTuple):
    id: str
    version: str
    id_place: Place
    version_place: Place
    kind: Node | None = None
    broken: bool = False


def declare_queries(
    document: Validated[Playbook], catalog: Catalog, scope: Scope
) -> tuple[Scope, tuple[tuple[str, ...], ...]]:
    """Return `scope` with the baseline and allowed queries, and the queries of each deep dive."""
    reader = _Reader(document, catalog, scope)
    for reference in reader.read(("baseline_catalog_refs",)):
        reader.declare(reference, baseline=True)
    if document.value.allowed_catalog_refs is not None:
        reader.read_allowed()
    reader.knows_all &= document.is_sound("baseline_catalog_refs")
    reader.knows_all &= document.is_sound("allowed_catalog_refs")
    queries = reader.queries
    unlisted = {
        name: [*versions] for name, versions in catalog.entries.items() if name not in queries
    }
    scope = replace(
        scope,
        histories={
            name: list(each)
            for name, each in catalog.entries.items()
            if any(entry.is_history for entry in each.values())
        },
    )
    scope = replace(scope, queries=queries, unlisted=unlisted, knows_all_queries=reader.knows_all)
    return scope, tuple(map(reader.of_deep_dive, range(len(document.value.deep_dive_modules))))


def approved_table(
    document: Validated[Playbook], catalog: Catalog, scope: Scope, node: Node
) -> QueryInfo | None:
    """Return the catalog query that the `of` of a history names. None means a reported fault."""
    reader = _Reader(document, catalog, scope)
    if (reference := reader.parse_item(node)) is None:
        return None
    reader.declare(reference, baseline=True, as_history=True)
    query = reader.queries[reference.id]
    if query.entry is None and not query.broken:
        _report_unknown(query, catalog, scope.report)
    return query if query.checked and not query.broken else None


def report_missing(
    document: Validated[Playbook], catalog: Catalog, scope: Scope, read: frozenset[str]
) -> None:
    """Report optional queries that have no SQL. `read` are those that expressions read."""
    queries = [q for q in scope.queries.values() if q.origin == "catalog" and not q.is_history]
    if catalog.is_empty and queries:
        scope.report.add(
            "no-catalog",
            document.root.key_place("baseline_catalog_refs"),
            "there is no SQL for this playbook, so its column names cannot be checked",
            "put its queries in a `catalog` folder beside it, unless your own evidence "
            "store serves them",
        )
        return
    for query in queries:
        if query.entry is not None or query.broken:
            continue
        if query.id in read:
            _report_unknown(query, catalog, scope.report)
        else:
            near = closest(query.id, catalog.entries)
            help = f"did you mean `{near}`?" if near else "add it there, or remove it here"
            message = f"`{query.id}` is not in the catalog, so it cannot run on a database"
            scope.report.add("query-not-in-catalog", query.place, message, help)


def _report_unknown(query: QueryInfo, catalog: Catalog, report: Report) -> str | None:
    """Return the query that was probably meant."""
    message = f"the catalog has no query `{query.id}`"
    return report.unknown(
        "unknown-query", query.place, message, query.id, catalog.entries, "queries"
    )


def _is_a_path_or_array(sql: str, span: tuple[int, int]) -> bool:
    """To PostgreSQL, `'{id}'` is a JSON path or an array in these places."""
    before, text, after = sql[max(0, span[0] - 80) : span[0]], sql[slice(*span)], sql[span[1] :]
    takes_one = r"(?i)(?:#>>?|#-|@>|<@|&&|\?[|&]|\b(?:any|all)\s*\(|\bjsonb_\w+\s*\([^()]*,)\s*$"
    is_cast = re.match(r"(?i)\s*(?:::|as\s)\s*\w+\s*\[\]", after)
    return bool(re.fullmatch(r"'\{[\w\s,]*\}'", text) and (is_cast or re.search(takes_one, before)))


class _Reader:
    def __init__(self, document: Validated[Playbook], catalog: Catalog, scope: Scope) -> None:
        self._document = document
        self._catalog = catalog
        self._scope = scope
        self._report = scope.report
        self.queries: dict[str, QueryInfo] = {}
        self.knows_all = True

    def of_deep_dive(self, index: int) -> tuple[str, ...]:
        """Return the ids of a deep dive's queries, which must be allowed."""
        ids = []
        for reference in self.read(("deep_dive_modules", index, "query_refs")):
            query = self.queries.get(reference.id)
            if query is not None and (query.version == reference.version or query.broken):
                ids.append(query.id)
            elif self.knows_all and not reference.broken:
                name = f"{reference.id}@{reference.version}"
                message = f"`{name}` is not among the allowed queries"
                help = f"add `{name}` to `allowed_catalog_refs`"
                if near := closest(reference.id, self.queries, 0.8):
                    help = f"did you mean `{near}@{self.queries[near].version}`? Else {help}"
                self._report.add("query-not-allowed", reference.id_place, message, help)
        return tuple(dict.fromkeys(ids))

    def read_allowed(self) -> None:
        allowed = list(self.read(("allowed_catalog_refs",)))
        names = {reference.id for reference in allowed}
        for reference in allowed:
            self.declare(reference, baseline=False)
        if not self._document.is_sound("allowed_catalog_refs") or not self.knows_all:
            return
        for query in self.queries.values():
            if query.id not in names and not query.broken:
                message = f"`{query.id}` is in the baseline, but not among the allowed queries"
                help = f"add `{query.id}@{query.version}` to `allowed_catalog_refs`"
                self._report.add("query-not-allowed", query.place, message, help)

    def read(self, path: KeyPath) -> Iterator[_Reference]:
        """Yield a list's references, with each bundle replaced by its members."""
        items, seen = self._document.root.at(*path), set()
        parent = self._document.root.at(*path[:-1])
        if not isinstance(items, Sequence) or items is parent:
            return
        for index, item in enumerate(items.items):
            reference = self.parse_item(item) if self._document.is_sound(*path, index) else None
            if reference is None:
                continue
            if (reference.id, reference.version) in seen:
                message = f"`{reference.id}` is listed twice"
                self._report.add("duplicate-id", reference.id_place, message, "remove one")
            seen.add((reference.id, reference.version))
            yield from self._expand(reference)

    def parse_item(self, item: Node) -> _Reference | None:
        if isinstance(item, Scalar):
            place = item.place_of(0, len(item.text))
            return self._parse_text(item.text, place)
        name, version = item.at("catalog_id"), item.at("version")
        assert isinstance(name, Scalar) and isinstance(version, Scalar)
        kind = item.child("catalog_type")
        return self._validate(_Reference(name.text, version.text, name.place, version.place, kind))

    def _parse_text(self, text: str, place: Place) -> _Reference | None:
        try:
            parsed = parse_reference(text)
        except ParseError as error:
            name = text.rstrip("@")
            if id_problem(name):
                self._report.add("syntax", place, error.message, error.help)
                self.knows_all = False
                return None
            versions = list(self._catalog.entries.get(name, ["1.0.0"]))
            help, fix = f"write `{name}@{versions[-1]}`", Fix(f"{name}@{versions[-1]}")
            self._report.add("floating-version", place, f"`{name}` has no version", help, fix)
            return _Reference(name, "", place, place, broken=True)
        name, version = parsed.catalog_id, parsed.version
        id_place = Place(place.source, place.start, min(place.end, place.start + len(name)))
        version_place = Place(place.source, max(place.start, place.end - len(version)), place.end)
        return self._validate(_Reference(name, version, id_place, version_place))

    def _validate(self, reference: _Reference) -> _Reference | None:
        if found := id_problem(reference.id):
            self._report.add(found[0], reference.id_place, *found[1:])
            self.knows_all = False
            return None
        if found := version_problem(reference.version):
            self._report.add(found[0], reference.version_place, *found[1:])
            return reference._replace(broken=True)
        return reference

    def _entry(self, reference: _Reference) -> Entry | None:
        return self._catalog.entries.get(reference.id, {}).get(reference.version)

    def _expand(self, first: _Reference) -> Iterator[_Reference]:
        stack: list[tuple[_Reference, tuple[str, ...]]] = [(first, ())]
        expanded = set()
        while stack:
            reference, inside = stack.pop()
            entry = self._entry(reference)
            kind = "query_bundle" if entry and entry.members is not None else "query"
            typed = reference.kind
            if entry and isinstance(typed, Scalar) and typed.data() not in (kind, None):
                message = f"`{entry.id}` is a `{kind}` in the catalog"
                self._report.add("invalid-value", typed.place, message, f"write `{kind}`")
            if entry is None or entry.members is None or entry.broken:
                yield reference
            elif entry.id in inside:
                message = f"the bundle `{entry.id}` includes itself"
                self._report.add("catalog-header", reference.id_place, message, "remove it here")
            elif id(entry) not in expanded:
                expanded.add(id(entry))
                self._catalog.check_lock(entry)
                members = [self._parse_text(place.text, place) for place in entry.members]
                stack += [(member, (*inside, entry.id)) for member in reversed(members) if member]

    def declare(self, reference: _Reference, baseline: bool, as_history: bool = False) -> None:
        if known := self.queries.get(reference.id):
            if known.version != reference.version and not (known.broken or reference.broken):
                message = f"`{known.id}` is already listed, with version {known.version}"
                help = "a playbook uses one version of each query, so keep one of the two"
                self._report.add("duplicate-id", reference.version_place, message, help)
            return
        entry = self._entry(reference)
        query = QueryInfo(reference.id, reference.version, reference.id_place, baseline, entry)
        versions = self._catalog.entries.get(query.id)
        if reference.broken or (entry.broken if entry else self._catalog.may_hide(query.id)):
            query = replace(query, broken=True)
        elif entry is not None and entry.is_history != as_history:
            self._report_other_kind(entry, reference.id_place)
            query = replace(query, broken=True)
        elif entry is not None:
            self._catalog.check_lock(entry)
            if checked := self._catalog.analyse(entry):
                query = replace(query, checked=checked, columns=checked.columns)
                if not as_history:
                    self._check_parameters(entry, query)
            query = replace(query, broken=checked is None)
        elif versions:
            message = f"the catalog has no version {query.version} of `{query.id}`"
            help, fix = f"use {listed(versions, 'or')}", Fix(list(versions)[-1])
            self._report.add("unknown-version", reference.version_place, message, help, fix)
            query = replace(query, broken=True)
        elif baseline and not self._catalog.is_empty:
            self.knows_all &= _report_unknown(query, self._catalog, self._report) is None
            query = replace(query, broken=True)
        if query.broken and any(each.members for each in (versions or {}).values()):
            self.knows_all = False
        self.queries[query.id] = query

    def _report_other_kind(self, entry: Entry, place: Place) -> None:
        if entry.is_history:
            message = f"`{entry.id}` is a table's whole past, so it cannot run as it is"
            named = f"NAME: {{of: {entry.id}@{entry.version}, same: COLUMN, within: 30d}}"
            help = f"remove it here, and under `history` add `{named}`"
        else:
            message = f"`{entry.id}` is not approved as a history"
            help = (
                "that is a SELECT with no parameter, under `-- rows: history` and `-- time: COLUMN`"
            )
        self._report.add("query-not-allowed", place, message, help)

    def _check_parameters(self, entry: Entry, query: QueryInfo) -> None:
        assert query.checked is not None
        inputs = self._document.value.input_context
        given = [x.catalog_parameter_name or x.field_name for x in inputs]
        lists = [x.parameter for x in self._scope.inputs.values() if x and x.type.endswith("[]")]
        for text, span in query.checked.statement.texts():
            if span and _is_a_path_or_array(entry.sql.text, span):
                continue
            for found in re.finditer(r"(?<![\w:]):(\w+)|\{\s*(\w+)\s*\}", text):
                if (name := found[1] or found[2]) in given:
                    message = f"this is in quotes, so it is plain text and not the input `{name}`"
                    help = f"write `:{name}` outside the quotes; the database adds its own"
                    help += ". If just these letters are meant, build them from two texts"
                    self._report.add("quoted-parameter", within(entry.sql, span), message, help)
        for slot in query.checked.statement.slots:
            if slot.source != "parameter":
                continue
            place = within(entry.sql, (slot.start, slot.end))
            if slot.name in lists:
                # Each driver would bind it in its own way, and some as one text.
                message = f"`:{slot.name}` is a list, but a parameter holds one value"
                help = "test the list in a condition, or give one item an input: `from: ids.0`"
                self._report.add("type-mismatch", place, message, help)
            elif slot.name not in given and self._scope.knows_all_inputs:
                playbook = self._document.root.source.path.name
                message = f"no input of {playbook} gives a value to {shorten(':' + slot.name)}"
                self._report.unknown(
                    "unbound-parameter", place, message, slot.name, given, "inputs"
                )
