"""Writes typed expressions as SQL. Each pass over a query's rows becomes a column of a group."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cache

from sqlglot import exp

from playbook_compiler.sqlgen import across
from playbook_compiler.sqlgen.builder import Builder, Inexpressible, Tree, sql_type, whole
from playbook_compiler.sqlgen.dialects.base import Dialect
from playbook_compiler.sqlgen.passes import COUNT, MAX, SUM
from playbook_compiler.sqlgen.past import Past, Reach, Way
from playbook_compiler.sqlgen.patterns import portable
from playbook_runtime.expressions.builtins import builtin, function
from playbook_runtime.expressions.builtins.record import BY_A_RUN, REGISTERED, NotInSql
from playbook_runtime.expressions.tree import (
    CONDITIONS,
    ENDS,
    STRUCTURE,
    TRUE,
    Expr,
    join,
    walk,
    without_row,
)
from playbook_runtime.values import NUMERIC, Type

INPUTS, ROW = "pb_inputs", "pb_row"
_MOST_JOINS = 24  # of peaks and sequences in one SELECT, since engines limit or choke on them
_SYMBOLS = {"eq": "=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@dataclass
class Group:
    """A table with a row for each case: one pass over a query, or else the final answer."""

    name: str
    query: str | None
    columns: dict[object, tuple[str, Tree]] = field(default_factory=dict)
    needs: dict[str, None] = field(default_factory=dict)  # other groups, and perhaps the inputs
    doubts: list[Tree] = field(default_factory=list)  # each about one row
    where: Tree | None = None  # if given, it keeps the rows that pass, and does not group them
    tables: across.Tables = field(default_factory=list)  # if given, these stand in its place
    is_common: bool = False  # it is worked out once, under the key 0, and holds for every case
    reach: Reach | None = None  # if given, it is no table: its query's `Past` has the totals


class Expressions:
    """`leaves` names the column of each leaf, in its query's rows or in the inputs.

    The `common` queries give every case the same rows. `pasts` has the histories whose totals
    need no join.
    """

    def __init__(
        self,
        sql: Builder,
        leaves: dict[Expr, str],
        numbers: dict[str, int],
        common: Set[str],
        pasts: Mapping[str, Past],
    ) -> None:
        self._pasts = pasts
        self._reach = cache(self._reach_of)
        self._sql = sql
        self.common = common
        self.leaves = leaves
        self._numbers = numbers
        self._level = cache(self._level_of)
        self._passes: dict[Expr, Group] = {}
        self._gathered: dict[Expr, Group] = {}  # the table through which a pass is read
        self._reaches: dict[tuple[str, Reach], str] = {}
        self.groups: dict[tuple[int, str], Group] = {}

    def group(self, query: str, level: int = 0) -> Group:
        """Return a query's group. It may use groups of lower levels only."""
        name = f"pb_pass_{self._numbers[query]}_{level}"
        return self.groups.setdefault((level, query), Group(name, query))

    def group_of(self, node: Expr) -> Group:
        """Return the group that computes a quantifier or an aggregate."""
        if node.op in ENDS:
            node = across.as_extreme(node)
        if reach := self._reach(node):
            return self._within(node.value, reach)
        return self.group(node.value, self._level(node))

    def every_row(self, query: str) -> Group:
        """Return the cheapest group that has all of a query's rows."""
        past = self._pasts.get(query)
        return self._within(query, past.whole) if past else self.group(query)

    def _reach_of(self, node: Expr) -> Reach | None:
        return self._pasts[node.value].reach_of(node) if node.value in self._pasts else None

    def _within(self, query: str, reach: Reach) -> Group:
        name = self._reaches.setdefault((query, reach), f"pb_reach_{len(self._reaches)}")
        return self.groups.setdefault((0, name), Group(name, query, reach=reach))

    def total(self, total: str, value: Tree, at: Group, way: Way = "pass") -> Tree:
        """Return an aggregate of a group's rows, in whose SQL `_0` is the value."""
        if at.reach is None:
            return self._sql(total, value)
        if moment := at.reach.moment:
            rows = self.group_of(moment)
            assert rows.reach is not None
            time = self.only_where(moment.args[1], self.value(moment.args[0], rows), rows)
            end = template_of(moment.op, self._sql.dialect)
            way = self._past_of(at).moment(end, time, rows.reach.length)
        return self._past_of(at).total(total, value, at.reach.length, way)

    def bound(self, sizes: Tree, at: Group) -> Tree:
        """Return at least the sum of some doubles, none of which is negative."""
        if at.reach is None:
            return self._sql(SUM, sizes)
        return self._past_of(at).sum(sizes, "float", at.reach.length, is_a_bound=True)

    def in_some_row(self, test: Tree, at: Group, way: Way = "pass") -> Tree:
        """Return 1 if a row of the group passes, and else 0 or null."""
        if at.reach is None:
            return self._sql(MAX, self._sql("CASE WHEN _0 THEN 1 ELSE 0 END", test))
        count = self.total(COUNT, self._sql("CASE WHEN _0 THEN 1 END", test), at, way)
        return self._sql("CASE WHEN _0 > 0 THEN 1 ELSE 0 END", count)

    def _past_of(self, group: Group) -> Past:
        assert group.query is not None
        return self._pasts[group.query]

    def read(self, group: Group, key: object, tree: Tree | None, reader: Group) -> Tree:
        """Return a group's column, after adding `tree` as that column if it is new."""
        if key not in group.columns:
            assert tree is not None
            group.columns[key] = f"pb_{len(group.columns)}_value", tree
        if group.reach:
            reader.needs[self._past_of(group).name] = None
            return group.columns[key][1].copy()
        reader.needs[group.name] = None
        return exp.column(group.columns[key][0], group.name)

    def row_count(self, query: str, reader: Group) -> Tree:
        """Return the number of a query's rows."""
        rows = self.every_row(query)
        new = self.total(COUNT, self._sql("1"), rows) if rows.reach else self._sql("COUNT(*)")
        count = self.read(rows, "rows", new, reader)
        return self._sql("COALESCE(_0, 0)", count)

    def condition(self, node: Expr, at: Group) -> Tree:
        """Return SQL that is true or false, and never null."""
        sql, args = self._sql, node.args
        if at.reach and node in at.reach.given:
            return exp.true()
        match node.op:
            case "const":
                return exp.Boolean(this=node.value)
            case "and" | "or":
                return sql.chain(node.op, [self.condition(arg, at) for arg in args], "NULL")
            case "not":
                return sql("NOT _0", self.condition(args[0], at))
            case "test":
                counts = [
                    self.row_count(query, at) for query in sorted(node.needs_row - {at.query})
                ]
                parts = [*(sql("_0 > 0", count) for count in counts), self.condition(args[0], at)]
                return sql.chain("AND", parts, "TRUE")
            case "pick" | "any" | "all":
                found = sql("COALESCE(_0 = 1, FALSE)", self._over_rows(node, at))
                rest = without_row(args[0], node.value) if node.op == "pick" else None
                if rest is None or (rest.op == "const" and not rest.value):
                    return found
                return sql("_0 OR _1", found, self.condition(rest, at))
            case "sequence":
                return sql(
                    "COALESCE(_0 <= _1, FALSE)", self._across(node, at), self.value(args[0], at)
                )
            case "absence":
                parts = [self._across(node, at), *(self.value(arg, at) for arg in args[:2])]
                return sql("COALESCE(_0 <= _2 - _1, FALSE)", *parts)
            case "at_least":
                held = sql.chain("+", [self.value(arg, at) for arg in args[1:]], "0")
                return sql("_0 >= _1", held, self.value(args[0], at))
            case "is_null":
                return sql("_0 IS NULL", self.value(args[0], at))
        if any(arg.type == "null" for arg in args):
            return exp.false()
        return sql("COALESCE(_0, FALSE)", self._predicate(node, at))

    def _predicate(self, node: Expr, at: Group) -> Tree:
        if node.op not in STRUCTURE:
            return self._call(node, at)
        sql, op, kind = self._sql, node.op, _shared_type(node.args)
        subject, other = self.value(node.args[0], at, kind), node.args[-1]
        if op == "is_true":
            return sql("_0 = 1", subject)
        if op == "matches":
            return sql(sql.dialect.matches, subject, sql.literal(portable(node.value, sql.dialect)))
        if other.op == "list":
            items = [self._constant(item, kind) for item in sorted(other.value)]
            return exp.In(this=exp.Paren(this=subject), expressions=items) if items else exp.false()
        if other.op == "values" and (table := self._common_values(other, kind)):
            return sql(f"_0 IN (SELECT pb_value FROM {table})", self._member(subject, kind))
        if other.op == "values":
            return sql(
                sql.dialect.member, self._member(subject, kind), self._over_rows(other, at, kind)
            )
        if op not in _SYMBOLS:
            raise Inexpressible(f"there is no SQL for `{op}`")
        return sql(f"_0 {_SYMBOLS[op]} _1", subject, self.value(other, at, kind))

    def _common_values(self, node: Expr, kind: Type) -> str | None:
        """Return a table of the values, if all cases share them, so that none needs a copy."""
        of_a_case = any(
            each.op in ("input", "now") or each.is_over_rows for each in walk(*node.args)
        )
        if of_a_case or not node.reads <= {node.value} & self.common:
            return None
        listed = Expr("values", kind, node.args, node.value)
        if listed not in self._passes:
            group = self._passes[listed] = Group(f"pb_common_{len(self._passes)}", node.value)
            value = self._member(self.value(node.args[0], group, kind), kind)
            present = self._sql("_0 IS NOT NULL", value.copy())
            group.where = self._sql("_0 AND _1", self.condition(node.args[1], group), present)
            group.columns, group.is_common = {"value": ("pb_value", value)}, True
            self.groups[-1, group.name] = group
        return self._passes[listed].name

    def _member(self, value: Tree, kind: Type) -> Tree:
        is_double = sql_type(kind) == "DOUBLE"
        return self._one_zero(value, kind) if is_double else self._sql.cast(value, kind)

    def _one_zero(self, value: Tree, kind: Type) -> Tree:
        """Make -0.0 into 0.0, which some engines keep apart in a set or a group."""
        return self._sql("_0 + 0", value) if sql_type(kind) == "DOUBLE" else value

    def _constant(self, value: object, kind: Type) -> Tree:
        as_float = isinstance(value, int) and sql_type(kind) == "DOUBLE"
        return self._sql.literal(float(str(value)) if as_float else value)

    def value(self, node: Expr, at: Group, wanted: Type | None = None) -> Tree:
        """Return SQL for a value, in the SQL type of `wanted` or else of its own type."""
        kind = wanted or node.type
        if node.type == "null":
            return self._sql.cast(exp.Null(), kind)
        if node.op == "const":
            return self._constant(node.value, kind)
        tree = self._compute(node, at)
        return tree if sql_type(kind) == sql_type(node.type) else self._sql.cast(tree, kind)

    def _compute(self, node: Expr, at: Group) -> Tree:
        sql, op = self._sql, node.op
        if op in CONDITIONS:
            return sql("CASE WHEN _0 THEN 1 ELSE 0 END", self.condition(node, at))
        if op in ("input", "now"):
            at.needs[INPUTS] = None
            return exp.column(self.leaves[node], INPUTS)
        if op in ENDS:
            return self._compute(across.as_extreme(node), at)
        if op == "peak":
            return sql.cast(sql("COALESCE(_0, 0)", self._across(node, at)), node.type)
        if op == "previous":
            return exp.column(self.leaves[node], ROW)
        if op == "column":
            cell, query = exp.column(self.leaves[node], ROW), node.value[0]
            return (
                cell
                if query == at.query
                else self.read(self.group(query), node, sql.nullable(sql("MAX(_0)", cell)), at)
            )
        if node.is_aggregate:
            # A case with no rows has no row in the group, and so would get null.
            total, nothing = (
                self._over_rows(node, at),
                builtin(op).apply([], *[x.value for x in node.args[2:]]),
            )
            return (
                total if nothing is None else sql("COALESCE(_0, _1)", total, sql.literal(nothing))
            )
        if op == "if":
            branches = [self.value(arg, at, node.type) for arg in node.args[1:]]
            return sql(
                "CASE WHEN _0 THEN _1 ELSE _2 END", self.condition(node.args[0], at), *branches
            )
        return self._call(node, at)

    def _call(self, node: Expr, at: Group) -> Tree:
        sql, template = self._sql, template_of(node.op, self._sql.dialect)
        if template == BY_A_RUN:
            return sql("NULL") if node.is_predicate else sql.cast(exp.Null(), node.type)
        args = self.arguments(node, at)
        if not builtin(node.op).signature.repeats:
            return self._typed(sql(template, *args), node)
        # Two at a time, nulls must give null, even if the whole call then gives something else.
        total, nothing = sql.fold(template, args), function(node.op)(*[None] * len(args))
        if nothing is not None:
            total = sql("COALESCE(_0, _1)", total, sql.literal(nothing))
        return self._typed(total, node)

    def arguments(self, node: Expr, at: Group) -> list[Tree]:
        """Return SQL for the arguments of a built-in. A list is null, as no template reads one."""
        sql, signature = self._sql, builtin(node.op).signature
        parameters, args = signature.parameters_for(len(node.args)) or (), []
        for parameter, given in zip(parameters, node.args, strict=True):
            arg = Expr("const", "null") if given.op == "list" else given
            if callable(signature.result) or signature.result == "alike":
                kind = node.type if parameter.alike or parameter.types is None else arg.type
            else:
                kind = arg.type
            value = self.value(arg, at, kind)
            # A small literal has only 32 bits. A cast of text would bring a collation back.
            args.append(value if kind in ("string", "any") else sql.cast(value, kind))
        return args

    def _across(self, node: Expr, reader: Group) -> Tree:
        """Return the `pb_result` of a peak or a sequence."""
        if node not in self._passes:
            name = f"pb_across_{len(self._passes)}"
            self._passes[node] = group = Group(name, None)
            steps = [arg for arg in node.args if arg.op == "events"]
            kinds = [_shared_type(keys) for keys in zip(*[x.args[3:] for x in steps], strict=True)]
            names = [self._events(x, f"{name}_step_{at}", kinds) for at, x in enumerate(steps)]
            keys = across.key_names(len(kinds))
            if node.op == "ties":
                group.tables = across.ties(name, names, keys)
            elif node.op == "peak":
                peak = across.running_peak if self._sql.dialect.quirks else across.peak
                group.tables = peak(name, node.value, names[0], keys, whole(node.args[0].value))
            elif node.op == "sequence":
                group.tables = across.sequence(name, names, keys)
            else:
                group.tables = across.absence(name, names, keys, whole(node.args[0].value))
            self.groups[self._level(node), f"~~{name}"] = group  # after the rest of its level
            if len(self._passes) > _MOST_JOINS:
                level, number = self._level(node), len(self._passes) // _MOST_JOINS
                new = Group(f"pb_results_{level}_{number}", None)
                self._gathered[node] = self.groups.setdefault((level, f"~~~{number}"), new)
        name = self._passes[node].name
        self._gathered.get(node, reader).needs[name] = None
        result = exp.column("pb_result", name)
        if node in self._gathered:
            return self.read(self._gathered[node], node, result, reader)
        return result

    def has_ties(self, node: Expr, reader: Group) -> Tree:
        """Say whether two rows of a sequence's steps have one time and one key."""
        by_query: dict[str, Expr] = {}  # a row that passes two steps is still one row
        for step in (arg for arg in node.args if arg.op == "events"):
            where = join("or", [step.args[0], by_query.get(step.value, step).args[0]])
            by_query[step.value] = Expr("events", step.type, (where, *step.args[1:]), step.value)
        ties = Expr("ties", "boolean", tuple(by_query.values()))
        return self._sql("_0 IS NOT NULL", self._across(ties, reader))

    def _events(self, node: Expr, name: str, kinds: list[Type]) -> str:
        sql, (where, time, item, *keys) = self._sql, node.args
        group = self.groups[self._level(node), f"~{name}"] = Group(name, node.value)
        values = {"pb_time": sql.cast(self.value(time, group), "datetime")}
        for column, key, kind in zip(across.key_names(len(keys)), keys, kinds, strict=True):
            values[column] = self._one_zero(self.value(key, group, kind), kind)
        present = [sql("_0 IS NOT NULL", value.copy()) for value in values.values()]
        group.where = sql.chain("AND", [self.condition(where, group), *present], "TRUE")
        values["pb_value"] = self._one_zero(self.value(item, group), item.type)
        group.columns = {column: (column, value) for column, value in values.items()}
        return name

    def _typed(self, result: Tree, node: Expr) -> Tree:
        """Give a result the SQL type that stands for its type, whichever the engine chose."""
        is_number = node.type in NUMERIC and builtin(node.op).gives != "an argument"
        return self._sql.cast(result, node.type) if is_number else result

    def _over_rows(self, node: Expr, reader: Group, kind: Type | None = None) -> Tree:
        group = self.group_of(node)
        new = None if (node, kind) in group.columns else self._aggregate(node, group, kind)
        return self.read(group, (node, kind), new, reader)

    def _aggregate(self, node: Expr, at: Group, kind: Type | None) -> Tree:
        sql, op = self._sql, node.op
        if not node.is_aggregate:
            holds = self.condition(node.args[0], at)
            if op != "all":
                return self.in_some_row(holds, at)
            if at.reach is None:
                return sql("MIN(CASE WHEN _0 THEN 1 ELSE 0 END)", holds)
            fails = self.in_some_row(sql("NOT _0", holds), at)
            return sql("CASE WHEN _0 > 0 THEN 1 - _1 END", self.row_count(node.value, at), fails)
        item, where, *constants = node.args
        value = self.value(item, at, kind)
        value = self.only_where(where, value, at)
        if op == "values":
            return self.total(sql.dialect.set, self._member(value, kind or item.type), at)
        if (template := template_of(op, sql.dialect)) == BY_A_RUN:
            return sql.cast(exp.Null(), node.type)
        if op == "count_distinct":
            value = self._one_zero(value, item.type)
        given = [self.value(x, at) for x in constants]
        if at.reach is None:
            total = sql(template, value, *given)
        elif op in ("sum", "avg"):
            total = self._past_of(at).sum(value, item.type, at.reach.length)
            if op == "avg":
                count = self.total(COUNT, value, at)
                total = sql("CAST(_0 AS DOUBLE) / NULLIF(_1, 0)", total, count)
        else:
            for index, constant in enumerate(given, 1):
                template = template.replace(f"_{index}", constant.sql(sql.dialect.name))
            total = self.total(template, value, at)
        return sql.nullable(self._typed(total, node))

    def only_where(self, where: Expr, value: Tree, at: Group) -> Tree:
        """Return a value that is null in the rows that fail an aggregate's filter."""
        if at.reach:  # so that windows of several lengths share the column
            parts = where.args if where.op == "and" else (where,)
            where = join("and", [x for x in parts if x not in at.reach.given])
        if where == TRUE:
            return value
        return self._sql("CASE WHEN _0 THEN _1 END", self.condition(where, at), value)

    def _level_of(self, node: Expr) -> int:
        """Return the level of the group that computes `node`, or else the highest that it uses."""
        if node.op in ENDS:
            return self._level(across.as_extreme(node))
        inner = max(map(self._level, node.args), default=-1)
        if not node.is_over_rows:
            return inner
        return max(inner, 0 if node.bare else -1) + 1


def template_of(op: str, dialect: Dialect) -> str:
    """Return a built-in's SQL in a dialect, or raise Inexpressible."""
    record = builtin(op)
    sql = record.sql
    if isinstance(sql, Mapping):
        sql = sql.get(dialect.name, NotInSql(f"has no SQL for {dialect.name}"))
    if isinstance(sql, NotInSql):
        raise Inexpressible(f"`{record.name or op}` {sql.why}")
    if sql == REGISTERED:
        arguments = (f"_{index}" for index in range(len(record.signature.parameters)))
        return f"playbook_{op}({', '.join(arguments)})"
    return sql


def _shared_type(args: tuple[Expr, ...]) -> Type:
    types = {arg.type for arg in args}
    return "number" if len(types) > 1 and types <= NUMERIC else args[0].type
