"""The steps of a run, in order. A live run and a replay both take them."""

from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from playbook_runtime.bundle import Bundle
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import DEFAULT_EVIDENCE_BUDGET, DEFAULT_MODEL_TIMEOUT, Model
from playbook_runtime.recursion import room_to_recurse, with_room
from playbook_runtime.run.case import Case
from playbook_runtime.run.decision import Advice, Examiners, decide
from playbook_runtime.run.result import Result
from playbook_runtime.run.rules import RuleBook, Ruling

if TYPE_CHECKING:
    from playbook_runtime.advice.knowledge import Library, Withhold
    from playbook_runtime.advice.replies import ReplyReader
    from playbook_runtime.expressions.untyped import Compared


class Decider:
    """Takes a case from its queries to its result. Threads may share it."""

    def __init__(
        self,
        bundle: Bundle,
        model: Model | None,
        always_ask: bool,
        model_timeout: float = DEFAULT_MODEL_TIMEOUT,
        evidence_budget: int = DEFAULT_EVIDENCE_BUDGET,
        withhold: "Withhold | None" = None,
    ) -> None:
        self._bundle = bundle
        self._prepared = _PREPARED.get(bundle) or _PREPARED.setdefault(
            bundle, _Prepared(bundle.plan)
        )
        self.compared = self._prepared.compared  # what a `Case` must check its rows for
        self._model = model
        self._always_ask = always_ask
        self._model_limits = model_timeout, evidence_budget
        self._withhold = withhold
        self.decide = with_room(self._decide, self._prepared.height)

    def _decide(self, case: Case, session_id: str) -> Result:
        """Gather the evidence, apply the rules, and ask the model if it is needed."""
        ruling, advice = gather_and_rule(case, self._prepared.baseline, self._prepared.rules), None
        if self._model is not None and (ruling.rule or case.plan.unmatched == "ask"):
            ruling, advice = self._investigate(case, ruling, self._model)
        examiners = self._prepared.examiners
        return decide(case, examiners, ruling, advice, self._bundle.digest, session_id)

    def _investigate(self, case: Case, ruling: Ruling, model: Model) -> tuple[Ruling, Advice]:
        # Imported here, so that a run with no model loads none of this.
        from playbook_runtime.advice.conversation import Adviser
        from playbook_runtime.advice.investigation import Investigation

        prepared = self._prepared
        adviser = Adviser(model, prepared.reader, *self._model_limits)
        work = Investigation(case, prepared.rules, prepared.library, adviser, self._withhold)
        return work.run(ruling, self._always_ask), work.advice()


def gather_and_rule(case: Case, baseline: list[str], rules: RuleBook) -> Ruling:
    """Take the steps that need no model. A search for rules takes only these."""
    case.run_queries(baseline)
    if case.plan.deep_dives:
        from playbook_runtime.run.deep_dives import run_deep_dives

        run_deep_dives(case)
    return rules.apply(case)


class _Prepared:
    """What all runners of one bundle share, so that making another runner is cheap."""

    @room_to_recurse()
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.height = max((x.height for x in plan.expressions() + plan.reported()), default=0)
        self.examiners = Examiners(plan)
        self.rules = self.examiners.rules
        self.baseline = [query.id for query in plan.queries if query.baseline]
        self.compared: list[Compared] = []
        if any(column.type == "any" for query in plan.queries for column in query.columns):
            from playbook_runtime.expressions.untyped import compared_columns

            self.compared = compared_columns(plan.expressions())

    @cached_property
    def reader(self) -> "ReplyReader":
        from playbook_runtime.advice.replies import ReplyReader

        labels = [label.id for label in self._plan.labels]
        return ReplyReader(labels, self._plan.contract, self._plan.prompt.example_rationale)

    @cached_property
    def library(self) -> "Library":
        from playbook_runtime.advice.knowledge import Library

        return Library(self._plan.knowledge)


_PREPARED: WeakKeyDictionary[Bundle, _Prepared] = WeakKeyDictionary()
