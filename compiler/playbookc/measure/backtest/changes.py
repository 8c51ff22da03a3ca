"""Finds the cases that two versions treat differently, and says if that is for better or worse."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple, TypeVar

from playbook_runtime.plan import Plan
from playbookc.measure.backtest.deciding import Decided, listed_ids
from playbookc.measure.backtest.examples import EXAMPLES, FIRST_KEYS, Examples
from playbookc.measure.backtest.routes import Router
from playbookc.measure.backtest.weights import CaseWeights
from playbookc.reports.backtest import KINDS, Change, Comparison, Kind, Shift, Stake, Standing
from playbookc.reports.figures import counted
from playbookc.reports.shipping import NO_ANSWER, route_words

_Key = TypeVar("_Key", bound=Hashable)
_ALIKE = {
    "old_rule": "o.rule", "old_label": "o.label", "old_status": "o.status",
    "new_rule": "n.rule", "new_label": "n.label", "new_status": "n.status",
    "wanted": "coalesce(n.expected, o.expected)",  # a version that refuses a case has none
}  # fmt: skip
_FOR_THE_MODEL = {
    "prompt": "the prompt",
    "knowledge": "the knowledge",
    "queries": "the queries",
    "deep_dives": "the deep dives",
    "policy": "the request policy or the budget",
    "scoring": "the confidence settings",
    "contract": "the output contract",
    "evidence_types": "the required evidence",
}


class _Group(NamedTuple):
    """Cases that moved in just the same way. `cells` are their values of `_ALIKE`."""

    kind: Kind
    old_rule: str | None
    before: Standing
    new_rule: str | None
    after: Standing
    expected: str | None
    cases: int
    keys: list[int]
    cells: list[str | None]


class _Shifts:
    """Counts the cases that gained and that lost each tag, or each action."""

    def __init__(self) -> None:
        self._gained, self._lost = Counter[str](), Counter[str]()

    def add(self, old: list[str], new: list[str], cases: int) -> bool:
        """Count some cases, and say whether they gained or lost any."""
        self._gained.update(dict.fromkeys(set(new) - set(old), cases))
        self._lost.update(dict.fromkeys(set(old) - set(new), cases))
        return set(old) != set(new)

    def report(self) -> list[Shift]:
        names = sorted(self._gained | self._lost)
        return [{"id": x, "gained": self._gained[x], "lost": self._lost[x]} for x in names]


class Changes:
    """`moved` is SQL for the `pb_key`, `kind` and group `number` of each case that moved."""

    def __init__(self, new: Decided, old: Decided) -> None:
        self._new, self.old = new, old
        was, now, scratch = Router(old.cases.plan), Router(new.cases.plan), new.cases.scratch
        both = f"{old.table} AS o JOIN {new.table} AS n USING (pb_key)"
        self._groups, self._graded, asked = [], 0, 0
        for *cells, cases, keys in scratch.run(
            f"SELECT {', '.join(_ALIKE.values())}, count(*) AS cases, {FIRST_KEYS} FROM {both} "
            "GROUP BY ALL ORDER BY cases DESC, 1, 2, 3, 4, 5, 6, 7"
        ):
            before, after, expected = was.standing(*cells[:3]), now.standing(*cells[3:6]), cells[6]
            if expected and {before["status"], after["status"]}.isdisjoint(NO_ANSWER):
                self._graded += cases
            if before != after:
                kind = _kind(before, after, expected)
                group = _Group(
                    kind, cells[0], before, cells[3], after, expected, cases, keys, cells
                )
                self._groups.append(group)
            elif after["status"] == "model":
                asked += cases
        plans = old.cases.plan, new.cases.plan
        self._tags, self._actions = _Shifts(), _Shifts()
        self._ungraded = [
            *self._compare_treatments(both, was, now),
            *_ungraded_changes(*plans, asked),
        ]
        self._groups.sort(key=lambda group: KINDS.index(group.kind))
        groups = scratch.source(
            {"number": "INTEGER", "kind": "VARCHAR", **dict.fromkeys(_ALIKE, "VARCHAR")},
            ([number, group.kind, *group.cells] for number, group in enumerate(self._groups)),
        )
        same = " AND ".join(f"g.{name} IS NOT DISTINCT FROM {x}" for name, x in _ALIKE.items())
        self.moved = f"SELECT pb_key, kind, number FROM {both} JOIN {groups} AS g ON {same}"

    def _compare_treatments(self, both: str, was: Router, now: Router) -> Iterator[str]:
        """Count the tags and actions gained and lost, and warn of those that no move shows."""
        treated_otherwise = tagged_otherwise = 0
        for *cells, cases in self._new.cases.scratch.run(
            "SELECT o.rule, o.label, o.status, o.tags, n.rule, n.label, n.status, n.tags, count(*) "
            f"FROM {both} GROUP BY ALL"
        ):
            old, new = cells[:4], cells[4:]
            (old_actions, old_notice), (actions, notice) = was.treatment(*old), now.treatment(*new)
            has_other_tags = self._tags.add(listed_ids(old[3]), listed_ids(new[3]), cases)
            has_other_actions = self._actions.add(old_actions, actions, cases)
            if was.standing(*old[:3]) == now.standing(*new[:3]):
                if has_other_actions or was.meaning(old_notice) != now.meaning(notice):
                    treated_otherwise += cases
                if has_other_tags:
                    tagged_otherwise += cases
        changed = {"the actions or the notice": treated_otherwise, "the tags": tagged_otherwise}
        for what, count in changed.items():
            if count:
                yield f"{what} changed for {counted(count, 'case')} with the same label and route"

    def report(self, stakes: CaseWeights | None) -> Comparison:
        """Return the moves by kind, by effect, by rule and by standing."""
        groups, plan = self._groups, self._new.cases.plan
        new_examples, old_examples = Examples(self._new), Examples(self.old)
        rules = {rule.id: rule for rule in plan.rules + plan.shadow_rules}
        changes: list[Change] = [
            {
                "kind": group.kind,
                "old_rule": group.old_rule,
                "new_rule": group.new_rule,
                "from": group.before,
                "to": group.after,
                "expected_label": group.expected,
                **stake,
                # If no rule matches now, the old one's successor shows why it does not.
                "examples": new_examples(
                    group.keys, None if group.new_rule else rules.get(group.old_rule or "")
                ),
            }
            for group, stake in zip(groups, self._sum(id, stakes).values(), strict=True)
        ]
        earlier = [old_examples(group.keys) for group in groups]
        by_standing: dict[str, list[_Group]] = {}
        for group in groups:
            by_standing.setdefault(repr((group.before, group.after)), []).append(group)
        kinds = self._sum(lambda group: group.kind, stakes)
        counts = Counter({kind: stake["cases"] for kind, stake in kinds.items()})

        labels = {None, *(label.id for label in plan.labels + self.old.cases.plan.labels)}

        def effect(group: _Group) -> tuple[Kind, str, str]:
            if group.expected not in labels:  # it may be any text, and effects go to pull requests
                group = group._replace(expected="oddly labelled")
            return group.kind, *_effect(group, plan.default_label)

        pairs: dict[Hashable, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
        for group in groups:
            pairs[effect(group)][group.old_rule, group.new_rule] += group.cases
        report: Comparison = {
            "moved": counts.total(),
            "fixed": counts["fixed"],
            "broken": counts["broken"],
            "rerouted": counts["rerouted"],
            "other": counts["other"],
            "graded": self._graded,
            "ungraded_changes": self._ungraded,
            "tags": self._tags.report(),
            "actions": self._actions.report(),
            "totals": kinds,
            "effects": [
                {
                    "kind": kind,
                    "text": f"{counted(stake['cases'], noun)} {what}",
                    "rules": [[*pair] for pair, _ in pairs[kind, noun, what].most_common()],
                    **stake,
                }
                for (kind, noun, what), stake in self._sum(effect, stakes).items()
            ],
            "changes": changes,
            "moves": [
                {
                    "from": alike[0].before,
                    "to": alike[0].after,
                    "cases": sum(group.cases for group in alike),
                    "examples": new_examples(sorted(k for x in alike for k in x.keys)[:EXAMPLES]),
                }
                for alike in by_standing.values()
            ],
        }
        report["effects"].sort(key=lambda effect: (KINDS.index(effect["kind"]), -effect["cases"]))
        report["moves"].sort(key=lambda move: -move["cases"])
        new_examples.fill()
        old_examples.fill()
        for change, cases in zip(changes, earlier, strict=True):
            for example, was in zip(change["examples"], cases, strict=True):
                example["old_values"] = was["values"]
                example["expected_label"] = change["expected_label"]
        return report

    def _sum(self, key: Callable[[_Group], _Key], stakes: CaseWeights | None) -> dict[_Key, Stake]:
        """Add up the groups that share a key. Entities do not add, so SQL counts them afresh."""
        counts: Counter[_Key] = Counter()
        for group in self._groups:
            counts[key(group)] += group.cases
        if stakes is None:
            return {k: {"cases": n, "weight": None, "entities": None} for k, n in counts.items()}
        numbers = {each: number for number, each in enumerate(counts)}
        merged = [numbers[key(group)] for group in self._groups]
        found = stakes.by(f"SELECT pb_key, ({merged}::INT[])[number + 1] FROM ({self.moved})")
        return {each: found[number,] for each, number in numbers.items()}


def _kind(before: Standing, after: Standing, expected: str | None) -> Kind:
    if expected is not None and (before["label"] == expected) != (after["label"] == expected):
        return "fixed" if after["label"] == expected else "broken"
    is_rerouted = (before["route"], before["asks_model"]) != (after["route"], after["asks_model"])
    return "rerouted" if is_rerouted else "other"


def _effect(group: _Group, default: str) -> tuple[str, str]:
    """Say what befell a group, as a noun to count and the words after it."""
    before, after, noun = group.before, group.after, f"{group.expected} case"
    if after["status"] in NO_ANSWER and after["status"] != before["status"]:
        return noun if group.expected else "case", f"now {after['status']}"
    if group.kind == "fixed":
        if group.old_rule and group.expected == default:
            return "false alarm", "gone"
        return noun, "now caught" if group.new_rule and not group.old_rule else "put right"
    if group.kind == "broken":
        if group.new_rule and group.expected == default:
            return "false alarm", "added"
        return (
            noun,
            "lost" if group.old_rule and not group.new_rule else f"now called {after['label']}",
        )
    if group.kind == "rerouted":
        words = f"now {route_words(after)}, instead of {route_words(before)}"
        if before["label"] != after["label"] or after["status"] == "model":
            return "case", words
        # A mistake that no person will see any more is the one to hear of.
        grade = {None: "", after["label"]: "correct "}.get(group.expected, "wrong ")
        return f"{grade}{after['label']} decision", words
    if before["label"] == after["label"]:
        return "case", "given the same label in another way"
    graded = "wrong either way" if group.expected else "with no expected label"
    return "case", f"moved from {before['label']} to {after['label']}, {graded}"


def _on_failure(plan: Plan, other: Plan) -> object:
    """Return what a playbook does on a failure: in general, and in the rules that both have."""
    shared = {rule.id for rule in other.rules + other.tags}
    return plan.on_failure, {x.id: x.on_failure for x in plan.rules + plan.tags if x.id in shared}


def _ungraded_changes(old: Plan, new: Plan, asked: int) -> Iterator[str]:
    """Yield a warning for each change that matters to a run, but that the figures cannot show.

    `asked` cases are left to the model by both versions.
    """
    if asked:
        parts = [
            x for part, x in _FOR_THE_MODEL.items() if getattr(old, part) != getattr(new, part)
        ]
        if parts:
            yield (
                f"a change to {', '.join(parts)} may move the {counted(asked, 'case')} left to the "
                "model; `playbookc eval` measures that"
            )
    earlier = {label.id: label for label in old.labels}
    if new.unmatched == "ask":
        meant, means = Router(old).meaning, Router(new).meaning
        actions = {tag.id: tag.actions for tag in old.tags}
        for tag in (x for x in new.tags if actions.get(x.id, x.actions) != x.actions):
            yield f"the tag `{tag.id}` has other actions; cases left to the model are not counted"
        for label in new.labels:
            was = earlier.get(label.id, label)
            uncounted = "also when the model gives it; those cases are not counted"
            if was.review != label.review:
                needs = "now needs" if label.review else "no longer needs"
                yield f"`{label.id}` {needs} review, {uncounted}"
            if (was.actions, meant(was.notice)) != (label.actions, means(label.notice)):
                yield f"`{label.id}` has other actions or another notice, {uncounted}"
    if _on_failure(old, new) != _on_failure(new, old):
        yield "`on_failure` changed, which shows only in cases whose evidence fails"
    differ = (old.unmatched, old.evidence_types) != (new.unmatched, new.evidence_types)
    if differ and any(x.unmatched == "default" and x.evidence_types for x in (old, new)):
        yield (
            "a case given the default goes to review if it lacks a required type of evidence, "
            "but is counted as automatic"
        )
