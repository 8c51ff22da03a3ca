"""The statement for use on its own, over a table with a column for each input and for `now`."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from playbook_compiler.case_table import KEY, NOW, input_columns
from playbook_compiler.sqlgen.builder import Builder, Inexpressible, Tree
from playbook_compiler.sqlgen.joining import NotJoinable
from playbook_compiler.sqlgen.patterns import portable
from playbook_compiler.sqlgen.statement import USUAL_KINDS, Statement
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.values import Type, convert

_SQL_TYPES: dict[Type, str] = {
    "string": "TEXT", "integer": "BIGINT", "float": "DOUBLE", "boolean": "BOOLEAN",
}  # fmt: skip
_OFFER = "use `playbookc backtest`, which can go case by case"


def warehouse_sql(plan: Plan, dialect: str, table: str = "cases") -> str:
    """Return a statement that gives each case with `hard_rule_triggered`, `label` and `status`.

    It takes columns to have their declared types. An `unsure` or `refused` case has no label.
    A playbook that has tags gets `tags` too.
    """
    for field in plan.inputs:
        if field.type.endswith("[]"):
            raise Inexpressible(f"the input `{field.name}` is a list; {_OFFER}")
    sql = Builder(dialect)
    try:
        source = exp.to_table(table, dialect=dialect)
    except SqlglotError:
        raise PlaybookError(f"{shorten(table)} is not the name of a table") from None
    inputs = input_columns(plan)
    names = {column: field.name for column, field in inputs.items()} | {NOW: "now"}
    typed = {column: _given(sql, field) for column, field in inputs.items()}
    typed[NOW] = sql(
        "COALESCE(_0, CURRENT_TIMESTAMP)", _typed(sql, exp.column("now", "pb_source"), "datetime")
    )
    given = exp.select(*[exp.alias_(v, k) for k, v in typed.items()]).from_(source.as_("pb_source"))
    # Equal cases share a key, so it is the same however often an engine works it out.
    order = exp.Order(expressions=[exp.Ordered(this=exp.column(name)) for name in typed])
    key = exp.Window(this=exp.Anonymous(this="DENSE_RANK"), order=order)
    faults = [fault for column, field in inputs.items() for fault in _faults(sql, field, column)]
    refused = sql("CASE WHEN _0 THEN 1 ELSE 0 END", sql.chain("OR", faults, "FALSE"))
    keyed = exp.select("*", exp.alias_(key, KEY), exp.alias_(refused, "pb_refused")).from_(
        given.subquery("pb_typed")
    )
    valid = exp.select("*").distinct().from_("pb_given").where("pb_refused = 0")

    # A `float` may be stored as a decimal or in 4 bytes, and reading it as a decimal suits all.
    usual = USUAL_KINDS | {"float": "decimal"}
    kinds = {
        q.id: {c.name.lower(): usual.get(c.type, "other") for c in q.columns} for q in plan.queries
    }
    tried, live = plan._replace(rules=plan.rules + plan.tags), len(plan.rules)
    try:
        statement = Statement(tried, sql, "pb_cases", kinds, DEFAULT_MAX_ROWS)
    except NotJoinable as error:
        raise NotJoinable(f"{error}; {_OFFER}") from None
    first = exp.Case(
        ifs=[exp.If(this=statement.unsure, true=exp.Literal.number(-2))],
        default=exp.Literal.number(-1),
    )
    for position, matches in enumerate(statement.matches[:live]):
        first.append("ifs", exp.If(this=matches, true=exp.Literal.number(position)))
    found = {"pb_first": sql.nullable(first)}
    if plan.tags:
        held = [
            sql("CASE WHEN _0 THEN _1 ELSE '' END", holds, sql.literal(f", {tag.id}"))
            for tag, holds in zip(plan.tags, statement.matches[live:], strict=True)
        ]
        found["pb_tags"] = sql.chain("||", held, "''")
    decided = statement.select(found, ("pb_given", keyed), ("pb_cases", valid))

    outputs = {name: exp.column(column, "pb_given") for column, name in names.items()}
    rule_ids = {position: rule.id for position, rule in enumerate(plan.rules)}
    labels = {-1: plan.default_label} | {
        position: rule.label for position, rule in enumerate(plan.rules)
    }
    unmatched = "model" if plan.unmatched == "ask" else "default"
    status = (
        "CASE WHEN pb_first IS NULL THEN 'refused' WHEN pb_first = -2 THEN 'unsure' "
        f"WHEN pb_first = -1 THEN '{unmatched}' ELSE 'rule' END"
    )
    answers = {
        "hard_rule_triggered": _lookup(sql, rule_ids),
        "label": _lookup(sql, labels),
        "status": sql(status),
    }
    if plan.tags:
        answers["tags"] = sql("CASE WHEN pb_first > -2 THEN SUBSTRING(pb_tags, 3) END")
    # An input may have the name of an answer, as a post's own `tags` do.
    outputs = {f"case_{name}" if name in answers else name: x for name, x in outputs.items()}
    result = exp.select(
        *[exp.alias_(value, name, quoted=True) for name, value in (outputs | answers).items()]
    )
    result.set("with_", decided.args.pop("with_"))
    result = result.with_("pb_decided", decided, copy=False).from_("pb_given", copy=False)
    result.join("pb_decided", on=f"pb_decided.{KEY} = pb_given.{KEY}", join_type="left", copy=False)
    text = result.sql(dialect, pretty=True, copy=False)
    return f"{text}\nSETTINGS {quirks.settings}" if (quirks := sql.dialect.quirks) else text


def _typed(sql: Builder, value: Tree, kind: Type) -> Tree:
    forms = {"date": sql.dialect.as_date, "datetime": sql.dialect.as_time}
    return sql(forms.get(kind) or f"CAST(_0 AS {_SQL_TYPES[kind]})", value)


def _given(sql: Builder, field: InputField) -> Tree:
    value = _typed(sql, exp.column(field.name, "pb_source"), field.type)
    if field.default is None:
        return value
    default = convert(field.default, field.type)
    if field.type in ("date", "datetime"):
        default = str(default).removesuffix("+00:00")
    return sql("COALESCE(_0, _1)", value, _typed(sql, sql.literal(default), field.type))


def _faults(sql: Builder, field: InputField, column: str) -> list[Tree]:
    faults = [sql(f"{column} IS NULL")] if field.required else []
    if field.pattern is not None:
        if field.type not in ("string", "integer"):
            raise Inexpressible(
                f"engines spell the input `{field.name}` differently for its pattern"
            )
        pattern = sql.literal(portable(rf"\A(?:{field.pattern})\z", sql.dialect))
        faults.append(
            sql("NOT _0", sql(sql.dialect.matches, sql.cast(exp.column(column), "string"), pattern))
        )
    return faults


def _lookup(sql: Builder, texts: dict[int, str]) -> Tree:
    choices = [
        exp.If(this=exp.Literal.number(at), true=sql.literal(text)) for at, text in texts.items()
    ]
    return (
        exp.Case(this=exp.column("pb_first"), ifs=choices)
        if choices
        else sql.cast(exp.Null(), "string")
    )
