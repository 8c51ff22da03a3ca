"""What a playbook's rules do, both as conditions to solve and as a real run to check against."""

from collections.abc import Collection
from functools import cache
from typing import Any

from playbook_compiler.availability import conditions_to_run, known
from playbook_compiler.lowering import lowering
from playbook_compiler.past_rows import Row, completed, in_time_order, misfits
from playbook_compiler.proofs.tables import ASKED
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime import InputError, RecordedEvidence
from playbook_runtime.expressions.tree import FALSE, Expr, join, negate
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.protocols import DEFAULT_MAX_ROWS, DEFAULT_TIMEOUT
from playbook_runtime.run.case import Case
from playbook_runtime.run.deep_dives import run_deep_dives
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.rules import RuleBook
from playbook_runtime.run.tags import Tags
from playbook_runtime.values import convert

NO_RULE = -1  # in place of a rule's index: the case falls to the model
TO_A_PERSON = -2  # likewise: a failed query sends the case to review


def switch(name: str) -> Expr:
    """Return the test of a made-up input, which stands for something that may happen in a run."""
    is_on = Expr("is_true", "boolean", (Expr("input", "boolean", value=name),))
    return Expr("test", "boolean", (is_on,))


def may_run_out_of_queries(plan: Plan) -> bool:
    """Say whether `max_queries` could keep a deep dive from running. Proofs then leave them out."""
    dived = {query for dive in plan.deep_dives for query in dive.queries}
    everything = dived.union(query.id for query in plan.queries if query.baseline)
    return plan.policy.max_queries is not None and plan.policy.max_queries < len(everything)


class Behaviour:
    """One playbook in a world. Its conditions are over what each query *would* return."""

    def __init__(self, plan: Plan, world: World) -> None:
        policy, dived = plan.policy, {query for dive in plan.deep_dives for query in dive.queries}
        if may_run_out_of_queries(plan):
            plan, dived = plan._replace(deep_dives=()), set()  # no dive can be relied on
        self.plan = plan._replace(policy=policy._replace(max_queries=None, max_duration_ms=None))
        self.world = world
        self._book = RuleBook(plan)
        self._positions = {rule.id: position for position, rule in enumerate(plan.rules)}
        self._defaults = {
            x.name: convert(x.default, x.type) for x in plan.inputs if not x.type.endswith("[]")
        }
        self._respelt, self._lowered = cache(self._respell), lowering()
        self.matches = cache(self._matches)
        self._ran = conditions_to_run(self.plan)
        can_ask = policy.max_additional_queries > 0 and policy.max_rounds > 1
        self._askable = {
            q.id for q in plan.queries if not q.baseline and (can_ask or q.id not in dived)
        }
        for query in self._askable:
            self._ran[query] = join("or", [self._ran[query], switch(ASKED + query)])

    def decides(self, targets: Collection[int], rivals: Collection[int]) -> Expr:
        """Return "one of `targets` decides", as if `rivals` were the only other rules."""
        positions = sorted({*targets, *rivals} - {NO_RULE})
        while positions and (positions[-1] in targets) == (NO_RULE in targets):
            positions.pop()
        matched, wins = self._first_among(positions, targets)
        return join("or", [wins, negate(matched)]) if NO_RULE in targets else wins

    def outcomes(self) -> list[int]:
        """Return all that `observe` can give for a case that runs."""
        return [*range(len(self.plan.rules)), NO_RULE]

    def holds(self, rule: Rule) -> Expr:
        """Return "this rule matches", or for a tag "it holds"."""
        return self.in_world(known(rule.condition, self._ran))

    def observe(self, witness: Witness) -> int | None:
        """Run a case for real, and return the rule that decides. None if it cannot be run."""
        if (case := self._gather(witness)) is None or case.errors:
            return None
        rule = self._book.apply(case).rule
        return NO_RULE if rule is None else self._positions[rule.id]

    def tags_on(self, witness: Witness) -> list[str]:
        """Run a case for real, and return its tags."""
        case = self._gather(witness)
        return [x.id for x in Tags(self.plan).apply(case, case.interpreter()).held] if case else []

    def as_given(self, witness: Witness) -> tuple[dict[str, Any], dict[str, list[Row]]] | None:
        """Return the inputs and rows as a run has them. None if no real run could have them."""
        plan, rows, now = self.plan, dict(witness.rows), witness.now
        lists = {field.name: rows.get(field.name, []) for field in plan.inputs if field.fields}
        try:
            inputs = validate_inputs(plan.inputs, witness.inputs | lists)
        except InputError:
            return None
        for query in plan.queries:
            if query.history and query.id in rows:
                past = completed(plan, query, rows[query.id], inputs, now)
                if any(any(misfits(query, row, inputs, now)) for row in past):
                    return None
                rows[query.id] = in_time_order(query, past)
        return inputs, rows | {name: list(inputs[name]) for name in lists}

    def _gather(self, witness: Witness) -> Case | None:
        if (given := self.as_given(witness)) is None:
            return None
        plan, (inputs, rows) = self.plan, given
        store = RecordedEvidence(
            rows | {query: witness.error_of(query) for query in witness.failed}
        )
        fetcher = Fetcher(plan.queries, store, DEFAULT_TIMEOUT, DEFAULT_MAX_ROWS)
        case = Case(plan, fetcher, inputs, witness.now)
        case.run_queries([query.id for query in plan.queries if query.baseline])
        run_deep_dives(case)
        case.run_queries(sorted((witness.asked & self._askable).difference(case.executed)))
        return case

    def _first_among(self, part: list[int], targets: Collection[int]) -> tuple[Expr, Expr]:
        """Return whether the search ends at some rule in `part`, and with a target's match."""
        if not part:
            return FALSE, FALSE
        if len(part) == 1:
            wins = self.matches(part[0]) if part[0] in targets else FALSE
            return self._ends_the_search(part[0]), wins
        early, early_wins = self._first_among(part[: len(part) // 2], targets)
        late, late_wins = self._first_among(part[len(part) // 2 :], targets)
        wins = join("or", [early_wins, join("and", [negate(early), late_wins])])
        return join("or", [early, late]), wins

    def _ends_the_search(self, position: int) -> Expr:
        return self.matches(position)

    def label(self, position: int) -> str | None:
        """Return a rule's label, or None for the model."""
        if position == NO_RULE:
            return self.plan.default_label if self.plan.unmatched == "default" else None
        return self.plan.rules[position].label

    def in_world(self, node: Expr) -> Expr:
        """Return a condition of this playbook as the solver takes it."""
        return self._lowered(self._respelt(node))

    def _matches(self, position: int) -> Expr:
        return self.holds(self.plan.rules[position])

    def _respell(self, node: Expr) -> Expr:
        """Spell columns as the world does, and give inputs this playbook's defaults."""
        if node.op == "column":
            query, name = node.value
            return Expr(
                "column", node.type, value=(query, self.world.columns[query, name.lower()].name)
            )
        leaf = node.args[0] if node.op == "midnight" else node
        if leaf.op == "input":
            if (default := self._defaults.get(leaf.value)) is None:
                return node
            fallback = Expr("const", node.type, value=convert(default, node.type))
            return Expr("coalesce", node.type, (node, fallback))
        args = tuple([self._respelt(arg) for arg in node.args])
        return node if args == node.args else Expr(node.op, node.type, args, node.value)
