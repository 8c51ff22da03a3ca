"""Checks that a plan keeps every invariant that the evaluators rely on.

The digest catches accidents. This catches a file that was edited and given a new digest, and a
fault in the compiler.
"""

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.signatures import result_type
from playbook_runtime.expressions.tree import (
    ACROSS,
    CONDITIONS,
    FORMULA_VARIABLES,
    SEVERAL,
    STRUCTURE,
    Expr,
    walk,
)
from playbook_runtime.expressions.windows import window_of
from playbook_runtime.patterns import plain_matcher
from playbook_runtime.plan import Plan, Query, Sql, Use
from playbook_runtime.values import NUMERIC, convert

_CONDITIONS = CONDITIONS | {"const"}


def verify(plan: Plan) -> None:
    """Raise ValueError, naming the first thing in `plan` that the compiler would not write."""
    _verify_references(plan)
    _require(_is_contract_schema(plan.contract.schema), "the contract's schema")
    conditions = [rule.condition for rule in plan.rules + plan.tags]
    conditions += plan.reported() + plan.gates()
    conditions += [] if plan.policy.stop_if is None else [plan.policy.stop_if]
    factors = [f.formula for f in plan.scoring.factors if f.formula is not None]
    factors += [score.total for score in plan.scores]
    formulas = factors + ([] if plan.scoring.formula is None else [plan.scoring.formula])
    _require(all(c.op in _CONDITIONS and c.type == "boolean" for c in conditions), "a condition")
    _require(all(f.type in NUMERIC and f.op not in ("list", "values") for f in formulas), "formula")
    shown = [value for notice in plan.notices for value in notice.values]
    fits = all(len(notice.fragments) == len(notice.values) + 1 for notice in plan.notices)
    _require(fits and not any(x.op in SEVERAL or x.is_predicate for x in shown), "a notice")

    queries = {query.id for query in plan.queries}
    many = {query.id for query in plan.queries if not query.one_row}
    leaves = {Expr("now", "datetime")}
    leaves |= {Expr("input", field.type, (), field.name) for field in plan.inputs}
    leaves |= {
        Expr("column", column.type, (), (query.id, column.name))
        for query in plan.queries
        for column in query.columns
    }
    # What is only reported on may give a column a type of its own.
    leaves |= {
        node for node in walk(*plan.reported()) if node.op == "column" and node.value[0] in queries
    }.difference(walk(*plan.expressions()) if plan.shadow_rules or plan.scores else ())
    for node in walk(*conditions, *factors, *shown):
        _verify_node(node, leaves, queries, many)
    leaves |= {Expr("variable", "float", (), name) for name in FORMULA_VARIABLES}
    for node in walk(*formulas[len(factors) :]):
        _verify_node(node, leaves, queries, many)
    _require(not any(root.bare & many for root in conditions + formulas + shown), "row binding")


def _verify_node(node: Expr, leaves: set[Expr], queries: set[str], many: set[str]) -> None:
    if not node.args and (node.op in ("const", "list", "table") or node in leaves):
        return
    fits = _has_fitting_arguments(node)
    for position, arg in enumerate(node.args):
        if (node.op in ("if", "events") and position == 0) or (node.is_aggregate and position == 1):
            fits &= arg.op in _CONDITIONS
        elif node.op == "at_least":
            fits &= arg.op in _CONDITIONS and not arg.bare & many if position else arg.op == "const"
        elif node.op in _CONDITIONS:
            fits &= arg.op in _CONDITIONS or arg.is_predicate
        else:
            fits &= not arg.is_predicate
    if node.is_over_rows:
        fits &= node.value in queries and not node.bare & many
    if not fits:
        raise ValueError(f"a `{node.op}` node is not valid")
    if node.op == "matches":
        _require(isinstance(node.value, str), "a pattern")
        plain_matcher(node.value)


def _has_fitting_arguments(node: Expr) -> bool:
    """Say whether a node has arguments of the types and forms that its operation takes."""
    args, types = node.args, [arg.type for arg in node.args]
    if node.op in ACROSS or node.op == "previous":
        from playbook_runtime.expressions.across import is_well_formed

        return is_well_formed(node)
    if result_type(node.op, types) != node.type:
        return False
    if node.op == "test" and node.value is not None:
        return _is_a_window(node)
    if node.op == "in":
        return args[0].op not in SEVERAL and args[1].op in ("list", "values")
    if node.op in STRUCTURE:
        return all(arg.op not in SEVERAL for arg in args)
    if node.op == "lookup":
        return args[0].op == "table" and all(arg.op not in SEVERAL for arg in args[1:])
    given = (args[0], *args[2:]) if node.is_aggregate else args
    parameters = builtin(node.op).signature.parameters_for(len(given)) or ()
    fits = len(given) >= len(builtin(node.op).signature.parameters)
    for parameter, arg in zip(parameters, given, strict=True):
        fits &= arg.op not in SEVERAL or (arg.op == "list" and parameter.takes_list)
        if parameter.is_constant:
            fits &= arg.op == ("list" if parameter.takes_list else "const")
            constants = arg.value if arg.op == "list" else [arg.value]
            fits = fits and not (parameter.problem and any(map(parameter.problem, constants)))
    return fits


def _is_a_window(node: Expr) -> bool:
    try:
        window = window_of(node)
    except (IndexError, ValueError):
        return False
    return window is not None and len(window.time.bare) == 1 and window.as_test() == node


def _verify_references(plan: Plan) -> None:
    for records in (
        plan.queries,
        plan.labels,
        plan.rules,
        plan.shadow_rules,
        plan.scores,
        plan.tags,
    ):
        _require(len({record.id for record in records}) == len(records), "a repeated id")
    labels = {label.id for label in plan.labels}
    _require(
        {plan.default_label, *(rule.label for rule in plan.rules + plan.shadow_rules)} <= labels,
        "a label",
    )
    columns = {q.id: {column.name: column.type for column in q.columns} for q in plan.queries}
    _require(all(q in columns for dive in plan.deep_dives for q in dive.queries), "a deep dive")
    for source in (source for kind in plan.evidence_types for source in kind.sources):
        types = columns.get(source.query)
        _require(
            types is not None
            and (
                source.observed_at is None or types.get(source.observed_at) in ("date", "datetime")
            )
            and (source.confidence is None or types.get(source.confidence) in NUMERIC),
            "an evidence source",
        )
    parameters = {field.parameter for field in plan.inputs}
    for query in plan.queries:
        _require("null" not in columns[query.id].values(), f"a column of `{query.id}`")
        _require(_has_its_origin(query, plan), f"the origin of `{query.id}`")
        for name, values in query.allowed:
            kind = columns[query.id].get(name)
            _require(kind in ("string", "integer") and bool(values), f"the values of `{name}`")
            wanted = str if kind == "string" else int
            _require(all(type(value) is wanted for value in values), f"the values of `{name}`")
        if query.sql is not None:
            named = {slot.name for slot in query.sql.slots if slot.source == "parameter"}
            fits = len(query.sql.fragments) == len(query.sql.slots) + 1 and named <= parameters
            _require(fits, f"the SQL of `{query.id}`")
            if query.facts:
                for use in query.facts.uses:
                    _require(_fits(use, query.sql), f"a fact about `{query.id}`")
    for field in [each for given in plan.inputs for each in (given, *given.fields)]:
        _require(field.type != "null", f"input `{field.name}`")
        convert(field.default, field.type)
        if field.pattern is not None:
            plain_matcher(field.pattern, whole=True)
    scoring = plan.scoring
    shares = [factor.weight for factor in scoring.factors] + [
        scoring.alpha,
        scoring.base_coverage_weight,
        scoring.additional_coverage_weight,
        scoring.missing_evidence_penalty,
        scoring.additional_query_bonus,
        plan.policy.target_confidence,
    ]
    _require(all(0 <= share <= 1 for share in shares), "a confidence setting")
    _require(len({factor.name for factor in scoring.factors}) == 4, "the list of factors")


def _has_its_origin(query: Query, plan: Plan) -> bool:
    inputs = {field.name: field for field in plan.inputs}
    if query.origin == "event":
        fields = inputs[query.id].fields if query.id in inputs else ()
        return bool(fields) and query.columns == tuple((x.name, x.type) for x in fields)
    if (history := query.history) is None:
        return query.origin != "decisions"
    return history.within_us > 0 and all(key.input in inputs for key in history.same)


def _fits(use: Use, sql: Sql) -> bool:
    if use.value is None:
        return use.kind != "time" and not use.span
    slots = {slot for slot in use.value.slots if slot.name}
    if len(use.value.fragments) != len(use.value.slots) + 1 or not slots <= {*sql.slots}:
        return False
    return not use.span or (len(use.span) == 3 and 0 <= use.span[0] < len(sql.fragments))


def _is_contract_schema(schema: object) -> bool:
    """Check the parts that a run reads itself. The validator answers for the rest."""
    if not isinstance(schema, dict):
        return schema is None
    required = schema.get("required", [])
    return (
        isinstance(schema.get("properties", {}), dict)
        and isinstance(required, list)
        and all(isinstance(name, str) for name in required)
    )


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is not valid")
