"""Where a run would send a case, as far as the rules alone can say."""

from playbook_runtime.plan import Plan
from playbook_runtime.run.decision import treat
from playbookc.reports.backtest import Standing


class Router:
    """Asks `run/decision.py` about the outcomes of one playbook's backtest."""

    def __init__(self, plan: Plan) -> None:
        self._asking = {rule.id for rule in plan.rules if not rule.bypass_model}
        self._asks_unmatched = plan.unmatched == "ask"
        self._labels = {label.id: label for label in plan.labels}
        self._rules = {rule.id: rule for rule in plan.rules}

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

    def treatment(self, rule: str | None, standing: Standing) -> tuple[set[str], str | None]:
        """Return a case's actions and notice, or none if the rules do not settle its label."""
        if standing["label"] is None or standing["status"] not in ("rule", "default"):
            return set(), None
        _, actions, notice = treat(
            self._labels[standing["label"]], self._rules.get(rule or ""), False
        )
        return set(actions), notice
