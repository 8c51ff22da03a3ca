"""Checks a playbook's `history`. Each entry becomes a query with many rows."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from playbook_compiler.catalog.catalog import Catalog, ColumnInfo, within
from playbook_compiler.catalog.headers import id_problem
from playbook_compiler.catalog.later_rows import later_rows_seen
from playbook_compiler.catalog.statement import span_of
from playbook_compiler.checker.references import approved_table
from playbook_compiler.checker.scope import QueryInfo, Scope
from playbook_compiler.checker.times import LONGEST_WINDOW
from playbook_compiler.diagnostics import Fix
from playbook_compiler.documents import tree
from playbook_compiler.documents.validation import Validated
from playbook_compiler.playbook import Playbook
from playbook_compiler.source import Place
from playbook_grammar import ParseError, nodes, parse_expression
from playbook_runtime import plan
from playbook_runtime.errors import closest, shorten
from playbook_runtime.values import NUMERIC, TYPE_WORDS, Type

DECISIONS = "decisions"
_MICROSECOND = timedelta(microseconds=1)

Keys = tuple[plan.Key, ...]


def declare_histories(document: Validated[Playbook], catalog: Catalog, scope: Scope) -> Scope:
    """Return `scope` with a query for each history."""
    block, queries = document.root.child("history"), dict(scope.queries)
    knows_all = scope.knows_all_queries and (
        isinstance(block, tree.Mapping) or document.is_sound("history")
    )
    for name, key in block.keys.items() if isinstance(block, tree.Mapping) else ():
        if found := id_problem(name):
            scope.report.add(found[0], key.place, *found[1:])
            knows_all = False
        elif name in scope.queries:
            message = f"`{name}` is already the id of a query"
            scope.report.add("duplicate-id", key.place, message, "give the history another name")
        else:
            query = QueryInfo(name, "", key.place, True, broken=True, is_history=True)
            if document.is_sound("history", name):
                query = _Checker(document, scope, query).check(catalog) or query
            queries[name] = query
    return replace(scope, queries=queries, knows_all_queries=knows_all)


class _Checker:
    """Checks one history. A method that finds a fault reports it, and clears `_is_sound`."""

    def __init__(self, document: Validated[Playbook], scope: Scope, query: QueryInfo) -> None:
        self._document, self._scope, self._query = document, scope, query
        self._node = document.root.at("history", query.id)
        self._given = document.value.history[query.id]
        self._columns: dict[str, ColumnInfo] = {}
        self._knows_columns = True
        self._row_id: str | None = None
        self._is_sound = True

    def check(self, catalog: Catalog) -> QueryInfo | None:
        reach = self._within()
        query = replace(self._query, broken=False, description=self._given.description)
        if self._given.of == DECISIONS:
            self._columns = self._columns_of_decisions()
            history = plan.History(DECISIONS, self._keys(), reach, "at")
            query = replace(query, origin="decisions")
        elif table := approved_table(self._document, catalog, self._scope, self._node.at("of")):
            history = self._of_table(table, reach)
            query = replace(query, version=table.version, entry=table.entry, checked=table.checked)
            query = replace(query, row_id=self._row_id)
        else:
            return None
        if self._is_sound and "same" not in self._given.model_fields_set:
            message = f"`{query.id}` has no `same`, so each case sees the rows of everyone"
            help = "name what rows share with the case, or write `same: []` if all are meant"
            self._scope.report.add("doubtful-history", query.place, message, help)
        return replace(query, columns=self._columns, history=history) if self._is_sound else None

    def _of_table(self, table: QueryInfo, reach: int) -> plan.History:
        entry, checked = table.entry, table.checked
        assert entry is not None and checked is not None
        self._columns, self._knows_columns = dict(table.columns), checked.all_columns_known
        for slot in checked.statement.slots:
            what = "a parameter" if slot.source == "parameter" else "the clock"
            help = "remove this test; a playbook's `same` and `within` say which rows a case sees"
            place = within(entry.sql, (slot.start, slot.end))
            self._fault("unbound-parameter", place, f"a history's SQL cannot use {what}", help)
        outer = (checked.statement.tree, checked.statement.tree.unnest())
        if any(each.args.get("limit") or each.args.get("offset") for each in outer):
            message = "this history has a LIMIT, which would cut the table and not a case's rows"
            self._fault("catalog-header", entry.place, message, "remove it; `within` bounds them")
        if entry.required:
            message = "a history cannot be `required`, as a first event has no past"
            self._fault("catalog-header", entry.place, message, "remove that header")
        keys = self._keys()
        time = known_at = own_row = None
        if entry.time is None:
            times = [x.name for x in self._columns.values() if x.type in ("date", "datetime")]
            help = f"name it above the SQL, like `-- time: {times[0] if times else 'created_at'}`"
            self._fault("missing-time", entry.place, "a history needs a column of times", help)
        else:
            time = self._time(entry.time)
        if entry.known_at is not None:
            known_at = self._time(entry.known_at)
        if entry.row_id and (column := self._column(entry.row_id.text, entry.row_id)):
            self._row_id, own_row = column.name, self._own_row(column, table.id, keys)
        clocks = [self._columns[name.lower()] for name in (time, known_at) if name]
        later = later_rows_seen(checked.statement.tree, clocks, self._row_id) if time else ()
        for node, what in later:
            message = f"this {what} reads the whole table, so a backtest would see later rows"
            help = "select the plain rows, and work this out in the playbook's conditions"
            self._scope.report.add("sql-pitfall", within(entry.sql, span_of(node)), message, help)
        return plan.History(table.id, keys, reach, time or "", known_at, own_row)

    def _own_row(self, column: ColumnInfo, table: str, keys: Keys) -> plan.Key | None:
        """Find the input that has the case's own id. Warn if it seems to have another name."""
        place, wanted = self._node.at("of").place, column.name.lower()
        name = next((name for name in self._scope.inputs if name.lower() == wanted), None)
        if name is not None:
            if plan.Key(column.name, name) in keys:
                message = f"`{name}` is the id of a row, and a case never sees its own row"
                help = "in `same`, name what rows share, like a customer; or mend the `id` header"
                self._fault("invalid-value", self._node.at("same").place, message, help)
            return self._key(column, name, place)
        usual = {"id", "event_id", f"{table}_id", f"{table.removesuffix('s')}_id"}
        for field in filter(None, self._scope.inputs.values()):
            own = field.name.lower()
            is_alike = own in usual or wanted == field.parameter.lower()
            if (is_alike or closest(own, [wanted], 0.85)) and all(
                key.input != field.name for key in keys
            ):
                message = (
                    f"no input is called `{column.name}`, as the `id` of `{table}` is, "
                    "so a case that is already stored may count itself"
                )
                help = f"if `{field.name}` is that id, give it the column's name"
                self._scope.report.add("ignored-header", place, message, help)
                break
        return None

    def _columns_of_decisions(self) -> dict[str, ColumnInfo]:
        playbook, place = self._document.value, self._node.at("of").place
        labels = tuple(label.label_id for label in playbook.labels)
        rules = tuple(rule.rule_id for rule in playbook.decision_logic.hard_rules)
        own = [
            ColumnInfo("at", "datetime", place),
            ColumnInfo("label", "string", place, values=labels),
            ColumnInfo("rule", "string", place, values=rules),
            ColumnInfo("route", "string", place, values=("auto", "review")),
            ColumnInfo("tags", "string[]", place),
            ColumnInfo("outcome", "string", place, values=labels),
        ]
        columns = {column.name: column for column in own}
        self._knows_columns = self._scope.knows_all_inputs
        for field in self._scope.inputs.values():
            if field is None or field.fields or field.never_store:
                continue
            if field.name.lower() in columns:
                message = f"decisions have a column `{field.name.lower()}`, which is also an input"
                help = f"rename the input, and add `from: {field.name}` to say where it is"
                self._fault("duplicate-id", place, message, help)
            columns[field.name.lower()] = ColumnInfo(field.name, field.type, place)
        return columns

    def _keys(self) -> Keys:
        same, node = self._given.same, self._node.at("same")
        if isinstance(same, Mapping):
            pairs = [(x, node.key_place(x), same[x], node.at(x).place) for x in same]
        elif isinstance(same, str):
            pairs = [(same, node.place, same, node.place)]
        else:
            pairs = [(x, node.at(at).place, x, node.at(at).place) for at, x in enumerate(same)]
        keys = []
        for name, place, input_name, input_place in pairs:
            if self._given.of == DECISIONS and not self._is_stored_input(name, place):
                continue
            if column := self._column(name, place):
                keys.append(self._key(column, input_name, input_place))
        return tuple(dict.fromkeys(key for key in keys if key))

    def _is_stored_input(self, name: str, place: Place) -> bool:
        field = self._scope.inputs.get(name)
        if field and field.never_store:
            message = f"`{name}` is never stored, so earlier decisions cannot be found by it"
            help = "send a keyed hash of it as another input, and use that here"
            self._fault("invalid-value", place, message, help)
        elif name.lower() in self._columns.keys() - map(str.lower, self._scope.inputs):
            message = f"`same` finds decisions by their inputs, and {shorten(name)} is not one"
            help = f"test it in the condition, like `count({self._query.id} where ...)`"
            self._fault("invalid-value", place, message, help)
        else:
            return True
        return False

    def _key(self, column: ColumnInfo, name: str, place: Place) -> plan.Key | None:
        inputs, name = self._scope.inputs, name.removeprefix("input.")
        if (field := inputs.get(name)) is None:
            if name not in inputs and self._scope.knows_all_inputs:
                message = f"there is no input {shorten(name)} to compare `{column.name}` with"
                help = f"add it to `input_context`, or write `same: {{{column.name}: INPUT}}`"
                near = closest(name, inputs)
                fix = Fix(near) if near and place.text == name != column.name else None
                self._fault(
                    "unknown-input", place, message, f"did you mean `{near}`?" if fix else help, fix
                )
            self._is_sound = False
            return None
        if field.type.endswith("[]") or column.type.endswith("[]"):
            message = "a list cannot be the key of a history"
            self._fault("type-mismatch", place, message, "use one item, like `from: ids.0`")
        elif column.type != "any" and _kind(column.type) != _kind(field.type):
            message = (
                f"the column `{column.name}` is {TYPE_WORDS[column.type]}, "
                f"but the input `{name}` is {TYPE_WORDS[field.type]}"
            )
            wanted = "float" if column.type == "number" else column.type
            help = f"give the input `field_type: {wanted}`, or cast the column in the history's SQL"
            self._fault("type-mismatch", place, message, help)
        return plan.Key(column.name, name)

    def _time(self, header: Place) -> str | None:
        if (column := self._column(header.text, header)) is None:
            return None
        if column.type == "any":
            self._columns[column.name.lower()] = replace(column, type="datetime")
        elif column.type not in ("date", "datetime"):
            message = f"`{column.name}` should be a time, but is {TYPE_WORDS[column.type]}"
            help = f"convert it in the SQL, and declare `{column.name} datetime` in `-- columns:`"
            self._fault("missing-time", header, message, help)
        return column.name

    def _column(self, name: str, place: Place) -> ColumnInfo | None:
        if column := self._columns.get(name.strip('"`').lower()):
            return column
        if not self._knows_columns and name.isidentifier():
            return self._columns.setdefault(name.lower(), ColumnInfo(name, place=place))
        message = f"`{self._given.of.partition('@')[0]}` has no column {shorten(name)}"
        names = [each.name for each in self._columns.values()]
        self._scope.report.unknown("unknown-column", place, message, name, names, "columns")
        self._is_sound = False
        return None

    def _within(self) -> int:
        place = self._node.at("within").place
        try:
            parsed = parse_expression(self._given.within)
        except ParseError:
            parsed = None
        if not (isinstance(parsed, nodes.Literal) and isinstance(parsed.value, timedelta)):
            message = f"`within` should be a duration, but is {shorten(self._given.within)}"
            self._fault(
                "invalid-value", place, message, "write it like `90s`, `15m`, `24h` or `30d`"
            )
            return 0
        if not parsed.value:
            self._fault("invalid-value", place, "this history is always empty", "lengthen it")
        elif parsed.value > LONGEST_WINDOW:
            message = "this is past the limit of 36,500 days"
            self._fault("limit-exceeded", place, message, "shorten it")
        return parsed.value // _MICROSECOND

    def _fault(
        self, code: str, place: Place, message: str, help: str, fix: Fix | None = None
    ) -> None:
        self._scope.report.add(code, place, message, help, fix)
        self._is_sound = False


def _kind(kind: Type) -> Type:
    return "number" if kind in NUMERIC else kind
