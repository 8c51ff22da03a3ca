"""Finds evidence that no case had: a query with no rows, or a column with no values."""

from collections import Counter

from playbook_compiler.case_table import all_tried
from playbook_compiler.sqlgen.queries import is_a_total
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import TRUE, Expr, join, negate, walk
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.run.shadows import View
from playbook_runtime.values import NUMERIC
from playbookc.reports.figures import counted

_ZERO = Expr("const", "integer", value=0)


class UnseenEvidence:
    """Holds a condition for each sign of evidence, until some case meets it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._untried = Counter[str]()  # cases, by the shadow rule that lacked its evidence
        self._unmet: dict[tuple[str, str], Expr] = {}  # by query, and column if it is about one
        nodes = list(walk(*(rule.condition for rule in all_tried(plan))))
        read = frozenset().union(*(rule.condition.reads for rule in all_tried(plan)))
        for query in plan.queries:
            if query.baseline and query.id in read:
                columns = [n for n in nodes if n.op == "column" and n.value[0] == query.id]
                self._unmet[query.id, ""] = _has_rows(query, columns)
                if query.origin == "decisions":  # their columns are not the author's to mend
                    continue
                self._unmet |= {each.value: _some(query, _present(each)) for each in columns}
        self._views = {key: View(plan, [condition]) for key, condition in self._unmet.items()}

    def observe(self, case: Interpreter, undecided_shadow_rules: list[str]) -> None:
        """Take note of one case's evidence."""
        self._untried.update(undecided_shadow_rules)
        for key, condition in list(self._unmet.items()):
            if self._views[key].of(case).truth(condition) is not Truth.FALSE:
                self._unmet.pop(key, None)

    def as_plan(self) -> Plan | None:
        """Return a playbook whose rules are the conditions not yet met, if there are any."""
        rules = [Rule(".".join(key), each, "", "") for key, each in self._unmet.items()]
        return self._plan._replace(rules=tuple(rules), shadow_rules=(), tags=()) if rules else None

    def matched(self, positions: set[int]) -> None:
        """Take note of the rules of `as_plan` that some case matched."""
        self._unmet = {k: c for i, (k, c) in enumerate(self._unmet.items()) if i not in positions}

    def warnings(self) -> list[str]:
        """Name the shadow rules that lacked evidence, and what no case had."""
        provided = {x.id for x in self._plan.shadow_rules if x.on_failure != "review"}
        in_events = {query.id for query in self._plan.queries if query.origin == "event"}
        untried = [
            f"`{rule}` could not be decided on {counted(cases, 'case')}, as a query failed, a row "
            "was missing or a value could not be read; a live rule would send them to a person"
            + (", unless `on_failure` covers the cause" if rule in provided else "")
            for rule, cases in self._untried.items()
        ]
        unseen = []
        for query, column in self._unmet:
            if not column:
                said, advice = f"`{query}` was empty for every case", "the cases' ids and times"
            elif (query, "") not in self._unmet:
                said = f"`{query}.{column}` was null in every row"
                advice = "where the query reads it from"
            else:
                continue
            unseen.append(f"{said}; check {'its `from`' if query in in_events else advice}")
        return untried + unseen


def _has_rows(query: Query, columns: list[Expr]) -> Expr:
    if not (columns and is_a_total(query)):
        return _some(query, TRUE)
    # The totals of no rows are still a row, of zeros and nulls.
    signs = [
        _test(Expr("gt", "boolean", (Expr("abs", each.type, (each,)), _ZERO)))
        if each.type in NUMERIC
        else _present(each)
        for each in columns
    ]
    return _some(query, join("or", signs))


def _present(column: Expr) -> Expr:
    return _test(negate(Expr("is_null", "boolean", (column,))))


def _test(predicate: Expr) -> Expr:
    return Expr("test", "boolean", (predicate,))


def _some(query: Query, condition: Expr) -> Expr:
    return Expr("any", "boolean", (condition,), query.id)
