"""What a playbook does when queries fail. It is asked only if some `on_failure` is not `review`."""

from collections.abc import Collection
from functools import cached_property

from playbook_compiler.proofs.behaviour import NO_RULE, TO_A_PERSON, Behaviour, switch
from playbook_compiler.proofs.tables import ASKED
from playbook_compiler.proofs.truths import Judge, Status, Truths, both, combined, either
from playbook_compiler.proofs.world import FAILED, FLOODED, Witness, World
from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, negate
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.run.failures import failures_that_count, queries_behind
from playbook_runtime.run.tags import Tags
from playbook_runtime.values import convert


def has_fallbacks(plan: Plan) -> bool:
    """Say whether a playbook may settle a case by itself after a failure."""
    settings = {plan.on_failure, *[rule.on_failure for rule in plan.rules + plan.tags]}
    return settings != {"review"} and any(query.origin != "event" for query in plan.queries)


class Failing(Behaviour):
    """Any query may fail. A rule decides a case only if no failure sends it to a person."""

    def __init__(self, plan: Plan, world: World) -> None:
        super().__init__(plan, world)
        self._fails = {
            query.id: FALSE if query.origin == "event" else switch(FAILED + query.id)
            for query in plan.queries
        }
        self._executed = {query.id: TRUE if query.baseline else FALSE for query in plan.queries}
        self._given_up = dict.fromkeys(self._executed, FALSE)
        self._run_deep_dives()
        for query in self._askable:
            self._executed[query] = either(self._executed[query], switch(ASKED + query))
        self._judge = self._judge_so_far()
        # A budget can cost a deep dive its queries, which leaves no error to count.
        is_limited = self.plan.deep_dives != plan.deep_dives or plan.policy.max_duration_ms
        dived = {query for dive in plan.deep_dives for query in dive.queries}
        self._may_be_cut = dived if is_limited else set()

    def some_query_fails(self) -> Expr:
        return either(*self._fails.values())

    def decides(self, targets: Collection[int], rivals: Collection[int]) -> Expr:
        chosen = {*targets} - {NO_RULE, TO_A_PERSON}
        if TO_A_PERSON in targets:
            others = set(self.outcomes()).difference(targets)
            return negate(self.decides(others, self.outcomes())) if others else TRUE
        positions = sorted({*chosen, *rivals} - {NO_RULE, TO_A_PERSON})
        matched, wins = self._first_among(positions, chosen)
        outcomes = [both(wins, negate(self._review_after_a_match))]
        if NO_RULE in targets:
            outcomes.append(both(negate(matched), negate(self._review_with_no_match)))
        return either(*outcomes)

    def outcomes(self) -> list[int]:
        return [*super().outcomes(), TO_A_PERSON]

    def comes_first(self, position: int, earlier: Collection[int]) -> Expr:
        """Return "this rule matches, and none of `earlier` matches or is left undecided"."""
        return self._first_among([*sorted(earlier), position], {position})[1]

    def holds(self, rule: Rule) -> Expr:
        truths = self._judge.truths(rule.condition)
        assumed = truths.undecided if rule.on_failure == "match" else FALSE
        return self.in_world(either(truths.true, assumed))

    def observe(self, witness: Witness) -> int | None:
        if (case := self._gather(witness)) is None or case.errors.keys() - witness.failed:
            return None
        ruling, seen = self._book.apply(case), case.interpreter()
        if (
            ruling.undecided
            or Tags(self.plan).apply(case, seen).undecided
            or failures_that_count(case.errors, self.plan, ruling.rule is not None, seen)
        ):
            return TO_A_PERSON
        return NO_RULE if ruling.rule is None else self._positions[ruling.rule.id]

    def label(self, position: int) -> str | None:
        return None if position == TO_A_PERSON else super().label(position)

    def _ends_the_search(self, position: int) -> Expr:
        return either(self.matches(position), self._is_left_open(self.plan.rules[position]))

    def _is_left_open(self, rule: Rule) -> Expr:
        if rule.on_failure == "match":
            return FALSE
        is_open = self._judge.truths(rule.condition).undecided
        if rule.on_failure == "skip":  # which does not cover too many rows
            floods = [
                both(self._executed[query], self._fails[query], switch(FLOODED + query))
                for query in sorted(queries_behind(rule, self.plan))
            ]
            is_open = both(is_open, either(*floods))
        return self.in_world(is_open)

    def _run_deep_dives(self) -> None:
        def any_of(conditions: tuple[Expr, ...]) -> Truths:
            return combined("or", map(self._judge_so_far().truths, conditions))

        executed, trigger = self._executed, any_of((self.plan.policy.dive_if or TRUE,))
        for dive in self.plan.deep_dives:
            entered = combined("and", [trigger, any_of(dive.entries)])
            going = entered.true
            for query in dive.queries:
                going = both(going, either(executed[query], negate(any_of(dive.exits).true)))
                executed[query] = either(executed[query], going)
                self._given_up[query] = either(self._given_up[query], entered.undecided)

    def _judge_so_far(self) -> Judge:
        statuses = {}
        for query, executed in self._executed.items():
            not_run, given_up = negate(executed), self._given_up[query]
            lost = either(both(executed, self._fails[query]), both(not_run, given_up))
            statuses[query] = Status(lost, both(not_run, negate(given_up)))
        return Judge(statuses)

    @cached_property
    def _review_after_a_match(self) -> Expr:
        return self._needs_review(has_match=True)

    @cached_property
    def _review_with_no_match(self) -> Expr:
        return self._needs_review(has_match=False)

    def _needs_review(self, has_match: bool) -> Expr:
        """Return when a case goes to a person though no rule is undecided."""
        errors = [
            both(self._executed[query.id], self._fails[query.id], self._counts(query, has_match))
            for query in self.plan.queries
            if query.id not in self._may_be_cut
        ]
        return either(self.in_world(either(*errors)), *map(self._is_left_open, self.plan.tags))

    def _counts(self, query: Query, has_match: bool) -> Expr:
        """Mirror `failures_that_count`."""
        plan, rules = self.plan, self.plan.rules + self.plan.tags
        if not has_match and plan.unmatched == "ask":
            return TRUE
        if has_match and not query.required:
            return FALSE
        readers = [rule for rule in rules if query.id in queries_behind(rule, plan)]
        causes = [_in_force(rule) for rule in readers if rule.on_failure == "review"]
        if plan.on_failure == "review" or query.required:
            causes.append(negate(either(*map(_in_force, readers))))
        is_for_shadows = query.id in plan.read_when_off or any(
            query.id in rule.condition.reads for rule in plan.shadow_rules
        )
        if query.required or not is_for_shadows or any(query.id in x.reads for x in plan.gates()):
            return either(*causes)
        is_read = either(*[_in_force(rule) for rule in rules if query.id in rule.condition.reads])
        return both(either(*causes), is_read)


def _in_force(rule: Rule) -> Expr:
    parts = rule.condition.args if rule.condition.op == "and" else (rule.condition,)
    tests = [x for x in parts if x.op == "test" and x.args[0].op == "in_rollout"]
    if rule.expires is not None:
        expiry = Expr("const", "datetime", value=convert(rule.expires, "datetime"))
        before = Expr("lt", "boolean", (Expr("now", "datetime"), expiry))
        tests.append(Expr("test", "boolean", (before,)))
    return both(*tests)
