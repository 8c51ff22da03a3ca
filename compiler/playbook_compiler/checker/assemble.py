"""The last pass: puts the typed parts of a playbook together as a Plan."""

from collections.abc import Iterator, Mapping

from playbook_compiler.catalog.columns import breaks_ties
from playbook_compiler.catalog.facts import facts_of
from playbook_compiler.catalog.history_sql import history_sql
from playbook_compiler.checker import declarations
from playbook_compiler.checker.never_store import resolve_never_store
from playbook_compiler.checker.notices import assemble_notices
from playbook_compiler.checker.resolve import POLICY, RULES, Resolved
from playbook_compiler.checker.rule_life import Sides, sides_of
from playbook_compiler.checker.scope import ERROR, QueryInfo, Scope, Site
from playbook_compiler.documents.validation import KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_runtime import plan
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.values import Type

_LISTED: dict[Type, type] = {"string": str, "integer": int}  # the types that can list their values
_Conditions = Mapping[KeyPath, Expr]


def assemble(
    document: Validated[Playbook],
    resolved: Resolved,
    conditions: _Conditions,
    scoring: plan.Scoring,
    live: Scope,
) -> plan.Plan:
    """Run the pass. `live` has the columns as the live rules type them, and so as a run does.

    After an error, the plan is only fit for an editor.
    """
    playbook, scope = document.value, resolved.scope
    default = playbook.decision_logic.default_label
    declarations.check_label(document, ("decision_logic", "default_label"), default, scope.report)
    declarations.check_guaranteed_labels(document, scope.report)
    contract = declarations.check_contract(document, scope.report)
    dives = _deep_dives(playbook, resolved, conditions)
    dived = {query for dive in dives for query in dive.queries}
    rules = _rules(document, resolved, conditions, dived)
    hidden = resolve_never_store(document, scope)
    read_when_off = {
        query
        for index, rule in enumerate(playbook.decision_logic.hard_rules)
        if rule.status == "off"
        for query in conditions.get((*RULES, index, "condition"), ERROR).reads
    }
    declarations.check_actions(document, scope.report)
    return plan.Plan(
        id=playbook.use_case_id,
        version=playbook.version,
        inputs=tuple(field for field in scope.inputs.values() if field),
        queries=tuple(_query(q, scope, hidden.get(q.id, set())) for q in live.queries.values()),
        labels=tuple(
            plan.Label(
                x.label_id,
                x.review,
                x.severity,
                x.display_name,
                x.description,
                tuple(x.actions),
                x.notice,
            )
            for x in playbook.labels
        ),
        default_label=default,
        rules=tuple(filter(None, (live for live, _ in rules))),
        shadow_rules=tuple(filter(None, (shadow for _, shadow in rules))),
        tags=tuple(_tags(playbook, resolved, conditions, dived)),
        notices=assemble_notices(playbook, conditions),
        on_failure=playbook.decision_logic.on_failure,
        unmatched=playbook.decision_logic.unmatched,
        read_when_off=tuple(sorted(read_when_off)),
        policy=_policy(document, scope, conditions),
        scoring=scoring,
        contract=contract,
        deep_dives=dives,
        evidence_types=tuple(resolved.evidence_types),
        display_name=playbook.display_name,
        description=playbook.description,
    )


def _rules(
    document: Validated[Playbook], resolved: Resolved, conditions: _Conditions, dived: set[str]
) -> list[Sides]:
    report, rules = resolved.scope.report, []
    for index, rule in enumerate(document.value.decision_logic.hard_rules):
        path = (*RULES, index, "condition")
        declarations.check_label(document, (*RULES, index, "outcome"), rule.outcome, report)
        condition = conditions.get(path, ERROR)
        if rule.status != "off" and not report.has_errors:
            _check_optional(condition, resolved.conditions.get(path), resolved.scope, dived)
        node, usual = document.root.at(*RULES, index), document.value.decision_logic.on_failure
        rules.append(sides_of(rule, condition, node, resolved.scope, usual))
    return rules


def _tags(
    playbook: Playbook, resolved: Resolved, conditions: _Conditions, dived: set[str]
) -> Iterator[plan.Rule]:
    for index, tag in enumerate(playbook.tags):
        path = ("tags", index, "when")
        condition = conditions.get(path, ERROR)
        if not resolved.scope.report.has_errors:
            _check_optional(condition, resolved.conditions.get(path), resolved.scope, dived)
        yield plan.Rule(
            tag.tag_id, condition, "", tag.when.strip(), description=tag.description,
            actions=tuple(tag.actions),
            on_failure=tag.on_failure or playbook.decision_logic.on_failure,
        )  # fmt: skip


def _check_optional(condition: Expr, site: Site | None, scope: Scope, dived: set[str]) -> None:
    """Warn of a rule that may wait for ever for a query outside the baseline."""
    optional = {query for query in condition.reads if not scope.queries[query].baseline}
    if not optional or site is None:
        return
    code, place = "rule-needs-optional-query", site.place(site.tree.span)
    for query in sorted(optional - dived):
        message = f"this rule reads `{query}`, which runs only if the model asks for it"
        help = (
            f"add `{query}@{scope.queries[query].version}` to "
            "`baseline_catalog_refs`, or to a deep dive with an entry condition"
        )
        scope.report.add(code, place, message, help)
    for score in (node for node in walk(condition) if node.op == "score"):
        if (later := sorted(score.reads & optional & dived)) and score.reads - optional:
            message = f"`{score.value}` has no total unless a deep dive runs `{later[0]}`"
            help = "its other signals then count for nothing; put that query in the baseline"
            scope.report.add(code, place, message, help)


def _deep_dives(
    playbook: Playbook, resolved: Resolved, conditions: _Conditions
) -> tuple[plan.DeepDive, ...]:
    def under(*path: str | int) -> tuple[Expr, ...]:
        return tuple(each for at, each in conditions.items() if at[: len(path)] == path)

    dives = []
    for index, dive in enumerate(playbook.deep_dive_modules):
        if entries := under("deep_dive_modules", index, "entry_conditions"):
            exits = under("deep_dive_modules", index, "exit_conditions")
            dives.append(
                plan.DeepDive(dive.module_id, resolved.dive_queries[index], entries, exits)
            )
    return tuple(dives)


def _policy(document: Validated[Playbook], scope: Scope, conditions: _Conditions) -> plan.Policy:
    policy, budget = document.value.evidence_request_policy, document.value.phase_budget
    baseline = sum(query.baseline for query in scope.queries.values())
    if budget.max_queries is not None and budget.max_queries < baseline:
        scope.report.add(
            "budget-too-small",
            document.root.at("phase_budget", "max_queries").place,
            f"the baseline alone is {baseline} queries, and it always runs",
            f"raise `max_queries` to at least {baseline}",
        )
    return plan.Policy(
        max_rounds=policy.max_rounds,
        target_confidence=policy.target_confidence,
        max_additional_queries=policy.max_additional_queries,
        stop_if_no_new_evidence=policy.stop_if_no_new_evidence,
        dive_if=conditions.get((POLICY, "trigger_deep_dive_if")),
        stop_if=conditions.get((POLICY, "stop_investigation_if")),
        max_queries=budget.max_queries,
        max_model_calls=budget.max_llm_calls,
        max_duration_ms=budget.max_duration_ms,
    )


def _query(query: QueryInfo, scope: Scope, never_store: set[str]) -> plan.Query:
    sql, checked = _sql(query, scope), query.checked
    times = [x.name.lower() for x in query.columns.values() if x.type in ("datetime", "date")]
    has_an_order = bool(checked and times and breaks_ties(checked.statement.tree, times))
    if (history := query.history) and sql:
        history = history._replace(table=sql)
        inputs = {name: field for name, field in scope.inputs.items() if field}
        row_id = query.columns[query.row_id.lower()] if query.row_id else None
        sql = history_sql(history, query.columns, inputs, query.row_id)
        # Whole numbers are given out in order, but a text such as a UUID says nothing of time.
        has_an_order = row_id is not None and row_id.type == "integer"
    origin = query.origin if query.origin != "catalog" else "database" if sql else "custom"
    return plan.Query(
        origin=origin,
        history=history,
        id=query.id,
        version=query.version,
        sql=sql,
        facts=facts_of(sql) if sql else None,
        breaks_ties=has_an_order or origin == "decisions",
        columns=tuple(plan.Column(each.name, each.type) for each in query.columns.values()),
        all_columns_known=query.all_columns_known,
        one_row=query.one_row,
        baseline=query.baseline,
        description=query.description or (query.entry.description if query.entry else ""),
        required=query.entry is not None and query.entry.required,
        may_be_empty=query.entry is not None and query.entry.may_be_empty,
        source=query.entry.source_name if query.entry else None,
        never_store=tuple(sorted(never_store)),
        known_ahead=tuple(x.text.lower() for x in query.entry.known_ahead) if query.entry else (),
        allowed=tuple(
            plan.Allowed(column.name, tuple(sorted(column.values)))
            for column in query.columns.values()
            # An earlier version of the playbook may have had other labels and rules.
            if origin != "decisions" and {*map(type, column.values)} == {_LISTED.get(column.type)}
        ),
    )


def _sql(query: QueryInfo, scope: Scope) -> plan.Sql | None:
    if query.entry is None or query.checked is None:
        return None
    text, statement = query.entry.sql.text, query.checked.statement
    types: dict[str, Type] = {f.parameter: f.type for f in scope.inputs.values() if f}
    clock: dict[str, Type] = {"now": "datetime", "today": "date", "time": "string"}
    fragments, slots, start = [], [], 0
    for found in statement.slots:
        fragments.append(text[start : found.start] + found.prefix)
        kind = clock.get(found.source) or types.get(found.name, "any")
        slots.append(plan.Slot(found.source, found.name, kind))
        start = found.end
    fragments.append(text[start : statement.end])
    # The bundle must not depend on the line ends of a checkout.
    unix = tuple(each.replace("\r\n", "\n").replace("\r", "\n") for each in fragments)
    return plan.Sql(unix, tuple(slots), query.checked.dialect)
