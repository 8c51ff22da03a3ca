"""Assembles the statement:

cases -> each query's rows, for all cases -> passes over those rows -> a row for each case
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import cast

from sqlglot import exp

from playbook_compiler.availability import conditions_to_run, known
from playbook_compiler.case_table import HITS, KEY, NOW, UNSURE, all_tried, write_hits
from playbook_compiler.lowering import lowering
from playbook_compiler.sqlgen.builder import Builder, Inexpressible, Tree
from playbook_compiler.sqlgen.conversion import convert_column, has_many_digits
from playbook_compiler.sqlgen.doubts import Doubts
from playbook_compiler.sqlgen.expressions import INPUTS, ROW, Expressions, Group
from playbook_compiler.sqlgen.joining import NotJoinable
from playbook_compiler.sqlgen.past import Past
from playbook_compiler.sqlgen.previous import with_previous
from playbook_compiler.sqlgen.queries import CASE, Cases, Projection, for_all_cases, has_one_row
from playbook_compiler.sqlgen.ranges import find_limits
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.tree import FALSE, Expr, walk
from playbook_runtime.expressions.untyped import compared_columns
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.run.shadows import own_columns
from playbook_runtime.values import Type

# By query and column, in small letters: the column's type in the engine.
Kinds = Mapping[str, Mapping[str, str]]
USUAL_KINDS: dict[Type, str] = {
    "boolean": "boolean", "integer": "integer", "float": "float", "number": "decimal",
    "string": "text", "any": "text", "date": "date", "datetime": "timestamp",
}  # fmt: skip
_ANY_CASE = "pb_any_case"
_TIMES = ("date", "datetime")
_ONLY_IN_A_RUN = {
    "event": "is a list of objects, which one statement cannot read",
    "decisions": "holds earlier decisions, so each case must wait for those before it",
}
_FLAG = "CASE WHEN _0 THEN 1 ELSE 0 END"


def queries_that_can_run(plan: Plan) -> list[Query]:
    """Return the queries that can run with no model."""
    ran = conditions_to_run(plan)
    return [query for query in plan.queries if ran[query.id] != FALSE]


def queries_needed(plan: Plan) -> list[Query]:
    """Return those of them whose rows or failure can matter to the rules."""
    conditions = [rule.condition for rule in all_tried(plan)] + plan.gates()
    read = frozenset().union(*[each.reads for each in conditions])
    can_fail = [query for query in plan.queries if query.origin != "event"]
    read |= {query.id for query in can_fail if query.required or plan.unmatched == "default"}
    return [query for query in queries_that_can_run(plan) if query.id in read]


def backtest_sql(
    plan: Plan, dialect: str, cases: str, kinds: Kinds, max_rows: int = DEFAULT_MAX_ROWS
) -> str:
    """Return a statement that answers each valid case in the table `cases`; see `case_table`."""
    tried = plan._replace(rules=all_tried(plan))
    statement = Statement(tried, Builder(dialect), cases, kinds, max_rows)
    sql = statement.sql
    hits = [
        sql(f"CASE WHEN _0 THEN '{write_hits([position])}' ELSE '' END", matches)
        for position, matches in enumerate(statement.matches)
    ]
    columns = {HITS: sql.chain("||", hits, "''"), UNSURE: sql(_FLAG, statement.unsure)}
    return statement.select(columns).sql(dialect, copy=False)


def plan_for_values(plan: Plan, values: Sequence[Expr]) -> Plan:
    """Return a playbook that works out these values for every case, and fetches no more."""
    read = frozenset().union(*[each.reads for each in values])
    tests = [Expr("test", "boolean", (Expr("is_null", "boolean", (x,)),)) for x in values]
    return plan._replace(
        queries=tuple(q._replace(baseline=q.id in read, required=False) for q in plan.queries),
        rules=tuple(Rule(describe(x), test, "", "") for x, test in zip(values, tests, strict=True)),
        shadow_rules=(),
        tags=(),
        deep_dives=(),
    )


def values_sql(
    plan: Plan,
    values: Sequence[Expr],
    dialect: str,
    cases: str,
    kinds: Kinds,
    max_rows: int = DEFAULT_MAX_ROWS,
    short: Set[str] = frozenset(),
) -> str:
    """Return a statement that gives each case `pb_key`, `pb_unsure`, and then these values.

    They have the types that builder.py names, so a sum of fractions may be rounded.
    The `short` histories have few rows to a case, which changes only the statement's speed.
    """
    statement = Statement(
        plan_for_values(plan, values), Builder(dialect), cases, kinds, max_rows, short
    )
    columns = {f"pb_value_{at}": statement.value(each) for at, each in enumerate(values)}
    unsure = statement.sql(_FLAG, statement.unsure)
    return statement.select({UNSURE: unsure, **columns}).sql(dialect, copy=False)


class Statement:
    """`matches` and `unsure` are conditions on one case, for use in `select`."""

    def __init__(
        self,
        plan: Plan,
        sql: Builder,
        cases: str,
        kinds: Kinds,
        max_rows: int,
        short: Set[str] = frozenset(),
    ) -> None:
        self.sql = sql
        self._plan = plan
        self._kinds = _without_mixtures(plan, kinds)
        self._cases = Cases.of(plan, cases)
        self._queries = queries_needed(plan)
        for query in self._queries:
            if why := _ONLY_IN_A_RUN.get(query.origin):
                raise NotJoinable(f"`{query.id}` {why}")
        self._own_columns = own_columns(plan, [rule.condition for rule in plan.rules])
        lower = lowering()
        ran = {query: lower(each) for query, each in conditions_to_run(plan).items()}
        conditions = [known(lower(rule.condition), ran) for rule in plan.rules]
        roots = [*conditions, *ran.values()]
        try:
            self._limits = find_limits(roots, max_rows)
        except Inexpressible:
            for rule in plan.rules:  # again, one at a time, to name the culprit
                with self._blaming(rule.id):
                    find_limits([lower(rule.condition)], max_rows)
            raise
        leaves = [node for node in walk(*roots) if node.op in ("column", "input", "now")]
        self._long = {
            leaf: Expr("column", "boolean", value=(leaf.value[0], f"{leaf.value[1]} is long"))
            for leaf in leaves
            if leaf.op == "column"
            and leaf.type in ("float", "number")
            and sql.dialect.loose_types is None
            and self._kind_of(*leaf.value) == "decimal"
        }
        before = [node for node in walk(*roots) if node.op == "previous"]
        for node in before:
            if is_long := self._long.get(node.args[0]):
                self._long[node] = Expr(
                    "previous", "boolean", (is_long, *node.args[1:]), node.value
                )
        leaves += [*self._long.values(), *before]
        self._leaves = {leaf: f"pb_{index}_cell" for index, leaf in enumerate(leaves)}
        self._numbers = {query.id: index for index, query in enumerate(plan.queries)}
        # A query with no parameter, such as a block list, is read once and not for each case.
        can_share = sql.dialect.for_each_case in ("lateral", "packed as JSON")
        self._common = {
            q.id for q in self._queries if can_share and q.origin == "database" and not q.slots
        }
        self._pasts = {
            q.id: Past(sql, f"pb_past_{self._numbers[q.id]}", q, self._kinds[q.id], q.id in short)
            for q in self._queries
            if Past.suits(sql, q, self._kinds.get(q.id, {}))
        }
        self._expressions = expressions = Expressions(
            sql, self._leaves, self._numbers, self._common, self._pasts
        )
        self._answer = answer = Group("", None)

        self.matches = [
            self._in_rule(rule.id, each) for rule, each in zip(plan.rules, conditions, strict=True)
        ]
        finder = Doubts(sql, expressions, self._long, max_rows)
        for root in roots:
            finder.find(root, answer)
        doubts = [sql(f"{INPUTS}.{UNSURE} = 1")]
        doubts += [sql("COALESCE(_0, FALSE)", doubt) for doubt in answer.doubts]
        tests = [rule.condition for rule in plan.rules] + plan.gates()
        bare = frozenset().union(*[each.bare for each in tests])
        for query in self._queries:
            needs_a_row = query.required or (query.id in bare and not query.may_be_empty)
            failed = self._fails(query, needs_a_row, max_rows)
            doubts.append(sql("_0 AND _1", expressions.condition(ran[query.id], answer), failed))
        if plan.policy.max_queries is not None and plan.deep_dives:
            runs = [sql(_FLAG, expressions.condition(each, answer)) for each in ran.values()]
            doubts.append(sql(f"_0 > {plan.policy.max_queries}", sql.chain("+", runs, "0")))
        for group in list(expressions.groups.values()):
            if group.doubts:
                doubt = sql.chain("OR", group.doubts, "")
                in_some_row = expressions.in_some_row(doubt, group, "rare")
                flag = expressions.read(group, "doubts", in_some_row, answer)
                doubts.append(sql("COALESCE(_0, 0) = 1", flag))
        self.unsure = sql.chain("OR", doubts, "FALSE")

    def value(self, node: Expr) -> Tree:
        """Return a value that some rule reads, for use in `select`."""
        return self._expressions.value(lowering()(node), self._answer)

    def select(self, columns: dict[str, Tree], *first: tuple[str, exp.Query]) -> exp.Select:
        """Return the whole statement, with these named tables before its own."""
        tables: list[tuple[str, exp.Query]] = [*first, (INPUTS, self._inputs())]
        if self._common:
            tables.append((_ANY_CASE, exp.select(f"0 AS {KEY}")))
        groups = [x for _, x in sorted(self._expressions.groups.items()) if x.reach is None]
        for query in self._queries:
            if past := self._pasts.get(query.id):
                tables += past.tables(self._cases, self._projection(query))
            if any(group.query == query.id for group in groups):
                tables.append((self._rows_name(query.id), self._rows(query)))
        common: set[str] = set()
        one_row = {q.id for q in self._queries if self._needs_no_grouping(q)}
        complete = {x.name for x in groups if x.query in one_row and x.where is None}
        for group in groups:
            if group.query is None and group.columns:
                tables = _gathered(tables, group)
                continue
            if group.query is None:
                tables += [(name, cast(exp.Query, self.sql(text))) for name, text in group.tables]
                continue
            source: Tree = exp.to_table(self._rows_name(group.query)).as_(ROW)
            if group.query in self._common:
                if group.is_common or (group.where is None and group.needs.keys() <= common):
                    common.add(group.name)
                else:
                    source = _for_each_case(source, dict(tables)[self._rows_name(group.query)])
            passed = _select(ROW, source, dict(group.columns.values()), group, common)
            if group.where is None and not (group.name in complete and _ungroup(self.sql, passed)):
                passed.group_by(exp.column(KEY, ROW), copy=False)
            tables.append((group.name, passed.where(group.where, copy=False)))
        self._answer.needs.pop(INPUTS, None)
        statement = _select(INPUTS, exp.to_table(INPUTS), columns, self._answer, common, complete)
        for name, table in tables:
            statement.with_(name, table, copy=False)
        return statement

    def _needs_no_grouping(self, query: Query) -> bool:
        """On the other engines, grouping also keeps a column from being worked out at each use."""
        windows = self.sql.dialect.windows
        if windows is None or windows.repeats_columns or query.id in self._common:
            return False
        return has_one_row(self.sql, query)

    def _fails(self, query: Query, needs_a_row: bool, max_rows: int) -> Tree:
        """Say whether a query has a row that cannot be read, or too few rows, or too many."""
        sql, expressions, answer = self.sql, self._expressions, self._answer
        past, rows = self._pasts.get(query.id), expressions.every_row(query.id)
        if past is None or self._previous_in(query):  # whose doubts only the joined rows have
            rows, flag = expressions.group(query.id), sql(f"MAX({ROW}.{UNSURE})")
        else:
            flag = expressions.in_some_row(sql(f"{ROW}.{UNSURE} = 1"), rows, "rare")
        unreadable = sql("COALESCE(_0, 0) = 1", expressions.read(rows, "unsure", flag, answer))
        if past and not needs_a_row:
            answer.needs[past.name] = None
            return sql("_0 OR _1", unreadable, past.has_too_many(max_rows))
        sizes = f"{int(needs_a_row)} AND {1 if query.one_row else max_rows}"
        count = expressions.row_count(query.id, answer)
        return sql(f"_0 OR _1 NOT BETWEEN {sizes}", unreadable, count)

    def _in_rule(self, rule_id: str, condition: Expr) -> Tree:
        with self._blaming(rule_id):
            return self._expressions.condition(condition, self._answer)

    @contextmanager
    def _blaming(self, rule_id: str) -> Iterator[None]:
        try:
            yield
        except Inexpressible as error:
            raise Inexpressible(
                f"on {self.sql.dialect.name}, in the rule `{rule_id}`: {error}"
            ) from None

    def _rows_name(self, query_id: str) -> str:
        return f"pb_rows_{self._numbers[query_id]}"

    def _kind_of(self, query_id: str, column: str) -> str:
        return self._kinds.get(query_id, {}).get(column.lower(), "other")

    def _converted(
        self, cells: list[tuple[Expr, Tree, str]], allowed: Mapping[object, tuple[object, ...]]
    ) -> dict[str, Tree]:
        """Return the leaves that are read, and a flag. Unread columns can fail a query too."""
        values: dict[str, Tree] = {}
        doubts = []
        for leaf, cell, kind in cells:
            # An engine with quirks has too few years, and a run fails on a time beyond them.
            may_fail = leaf.op == "column" or (self.sql.dialect.quirks and leaf.type in _TIMES)
            if leaf in self._leaves or (may_fail and leaf.type != "any"):
                if leaf in self._long:
                    values[self._leaves[self._long[leaf]]] = has_many_digits(self.sql, cell.copy())
                listed = allowed.get(leaf.value, ())
                value, unsure = convert_column(self.sql, cell, kind, leaf, self._limits, listed)
                if leaf in self._leaves:
                    values[self._leaves[leaf]] = value
                if unsure is not None:
                    doubts.append(unsure)
        return values | {UNSURE: self.sql(_FLAG, self.sql.chain("OR", doubts, "FALSE"))}

    def _inputs(self) -> exp.Select:
        cells: list[tuple[Expr, Tree, str]] = [
            (Expr("now", "datetime"), exp.column(NOW, CASE), "timestamp")
        ]
        for field in self._plan.inputs:
            cell = exp.column(self._cases.columns[field.parameter], CASE)
            kind = USUAL_KINDS.get(field.type, "other")  # a case that has a list is left to a run
            cells.append((Expr("input", field.type, value=field.name), cell, kind))
        return _select(CASE, self._cases.table(), self._converted(cells, {}), Group("", None))

    def _projection(self, query: Query) -> Projection:
        allowed: dict[object, tuple[object, ...]] = {
            (query.id, name): values for name, values in query.allowed
        }

        def project(cell: Callable[[str], Tree]) -> dict[str, Tree]:
            cells = [
                (
                    Expr("column", kind, value=(query.id, name)),
                    cell(name),
                    self._kind_of(query.id, name),
                )
                for name, kind in query.columns + self._own_columns.get(query.id, ())
            ]
            return self._converted(cells, allowed)

        return project

    def _previous_in(self, query: Query) -> list[Expr]:
        return [x for x in self._leaves if x.op == "previous" and x.value == query.id]

    def _rows(self, query: Query) -> exp.Select:
        cases = Cases(_ANY_CASE, {}) if query.id in self._common else self._cases
        rows = for_all_cases(self.sql, query, cases, self._projection(query))
        before = self._previous_in(query)
        return (
            with_previous(self.sql, self._expressions, query.id, rows, before) if before else rows
        )


def _without_mixtures(plan: Plan, kinds: Kinds) -> Kinds:
    """Leave to a run each untyped UUID that meets another kind, as it may fail the query."""
    kept = {query: dict(columns) for query, columns in kinds.items()}
    for columns, _ in compared_columns(plan.expressions()):
        met = {kinds.get(query, {}).get(name.lower()) for query, name in columns}
        if "uuid" in met and len(met) > 1:
            for query, name in columns:
                kept.setdefault(query, {})[name.lower()] = "other"
    return kept


def _gathered(tables: list[tuple[str, exp.Query]], group: Group) -> list[tuple[str, exp.Query]]:
    """Move some passes' tables inside one with their results, as a WITH can be only so long."""
    results = _select(INPUTS, exp.to_table(INPUTS), dict(group.columns.values()), group)
    starts, others = tuple(f"{name}_" for name in group.needs), []
    for name, table in tables:
        if f"{name}_".startswith(starts):
            results.with_(name, table, copy=False)
        else:
            others.append((name, table))
    return [*others, (group.name, results)]


def _for_each_case(source: Tree, rows: exp.Query) -> Tree:
    """Return a copy of some common rows for each case."""
    columns = [exp.column(name, INPUTS if name == KEY else ROW) for name in rows.named_selects]
    copies = exp.select(*columns, copy=False).from_(INPUTS).join(source, join_type="cross")
    return copies.subquery(ROW, copy=False)


def _ungroup(sql: Builder, passed: exp.Select) -> bool:
    """Replace each total of a single row by its value, and say whether all could be."""
    totals = [item.this for item in passed.selects[1:]]
    if not all(isinstance(x, exp.Max | exp.Min) or x == sql("COUNT(*)") for x in totals):
        return False
    for total in totals:
        total.replace(sql.cast(sql("1"), "integer") if isinstance(total, exp.Count) else total.this)
    return True


def _select(
    alias: str,
    source: Tree,
    columns: dict[str, Tree],
    group: Group,
    common: Set[str] = frozenset(),
    complete: Set[str] = frozenset(),
) -> exp.Select:
    """`complete` tables lack no case, so they get an inner join, which is the quicker."""
    columns = {KEY: exp.column(KEY, alias), **columns}
    named = [exp.alias_(value, name, copy=False) for name, value in columns.items()]
    select = exp.select(*named, copy=False).from_(source, copy=False)
    for name in group.needs:
        key = "0" if name in common else f"{alias}.{KEY}"
        kind = "inner" if name in complete else "left"
        select.join(name, on=f"{name}.{KEY} = {key}", join_type=kind, copy=False)
    return select
