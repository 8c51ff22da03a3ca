"""Where a run would send a case, as far as the rules alone can say."""

from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan
from playbook_runtime.run.decision import treat
from playbookc.measure.backtest.deciding import listed_ids
from playbookc.reports.backtest import Standing


class Router:
    """Asks `run/decision.py` about the outcomes of one playbook's backtest."""

    def __init__(self, plan: Plan) -> None:
        self._asking = {rule.id for rule in plan.rules if not rule.bypass_model}
        self._asks_unmatched = plan.unmatched == "ask"
        self._labels = {label.id: label for label in plan.labels}
        self._rules = {rule.id: rule for rule in plan.rules}
        self._tags = {tag.id: tag for tag in plan.tags}
        self._plan = plan

    def standing(self, rule: str | None, label: str | None, status: str) -> Standing:
        """Return the standing of a case with this outcome. A refused case has no route."""
        if status == "refused" or label is None:
            return {"label": label, "status": status, "route": None, "asks_model": False}
        route, _, _ = treat(self._labels[label], None, status == "undecided")
        asks = rule in self._asking if rule else self._asks_unmatched
        return {
            "label": label,
            "status": status,
            "route": "model" if status == "model" else route,
            "asks_model": asks,
        }

    def treatment(
        self, rule: str | None, label: str | None, status: str, tags: str
    ) -> tuple[list[str], str | None]:
        """Return a case's actions and notice, or none if the rules do not settle its label."""
        if label is None or status not in ("rule", "default"):
            return [], None
        held = [self._tags[tag] for tag in listed_ids(tags)]
        return treat(self._labels[label], self._rules.get(rule or ""), False, held)[1:]

    def meaning(self, notice: str | None) -> object:
        """Return all that a notice rests on, as a value may change while its spelling does not."""
        plan = self._plan
        for text, fragments, values in plan.notices:
            if text == notice:
                leaves = {node.value for node in walk(*values) if node.op == "input"}
                read = frozenset().union(*[value.reads for value in values])
                inputs = [(x.name, x.path, x.default) for x in plan.inputs if x.name in leaves]
                queries = [(x.id, x.sql, x.history) for x in plan.queries if x.id in read]
                return fragments, values, inputs, queries
        return notice
