"""Finds each way in which two versions of a playbook's rules give different labels."""

from difflib import SequenceMatcher
from itertools import product
from typing import Literal, NamedTuple

from playbook_compiler.proofs.behaviour import NO_RULE, Behaviour
from playbook_compiler.proofs.failing import Failing, has_fallbacks
from playbook_compiler.proofs.plain_witness import guess
from playbook_compiler.proofs.search import Demand, Question, Search, Unknown
from playbook_compiler.proofs.shrink import shrink
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, join, negate
from playbook_runtime.plan import Plan, Rule

_MOST_HINTS = 20
_MOST_TAKEN_WHOLE = 40  # rules


class Outcome(NamedTuple):
    """What one version does with a case. With no label, it is left to a model or a person."""

    label: str | None
    rule: Rule | None
    tags: list[str]


class Change(NamedTuple):
    """A case, and what each version does with it. With a `tag`, only one of them gives that."""

    before: Outcome
    after: Outcome
    witness: Witness
    tag: str | None = None


class OpenQuestion(NamedTuple):
    """A change of label, or of a tag, that could be neither shown nor ruled out."""

    before: str | None
    after: str | None
    because: Unknown
    tag: str | None = None
    on_failure: bool = False


Findings = tuple[list[Change], list[OpenQuestion]]
Sides = tuple[Behaviour, Behaviour]


def compare_rules(old: Plan, new: Plan) -> Findings:
    """Return a witness for each pair of labels that some case moves between, and for each tag."""
    world = World([old, new])
    search, sides = Search(world), (Behaviour(old, world), Behaviour(new, world))
    findings = _compare_labels(search, sides)
    _compare_tags(search, sides, TRUE, findings)
    if has_fallbacks(old) or has_fallbacks(new):
        _compare_on_failure(search, Failing(old, world), Failing(new, world), findings)
    return findings


def _compare_labels(search: Search, sides: Sides) -> Findings:
    world, new = sides[1].world, sides[1].plan
    edited = _edited(*sides)
    changes, unsettled = [], []
    for labels in product(*map(_by_label, sides)):
        (before, _), (after, _) = labels
        # Two unedited rules keep their order, so one of the two that decide must be an edited one.
        causes = [
            side.matches(position)
            for side, (_, positions), touched in zip(sides, labels, edited, strict=True)
            for position in sorted(positions & touched)
        ]
        if all(NO_RULE in positions for _, positions in labels):
            causes.append(TRUE)  # the label of a case that no rule matches has changed
        if before == after or not causes:
            continue
        outcomes = [
            Demand(side, positions) for side, (_, positions) in zip(sides, labels, strict=True)
        ]
        question = Question(join("or", causes), outcomes)
        found: Witness | Literal["impossible"] | Unknown | None = None
        if _is_long(new, len(causes)) and TRUE not in causes:
            found = _edit_by_edit(search, outcomes, edited)
        hints = (guess(cause, world) for cause in causes[:_MOST_HINTS])
        found = found or search.answer(question, list(hints))
        if isinstance(found, Witness):
            changes.append(_change(sides, found, question))
        elif found != "impossible":
            unsettled.append(OpenQuestion(before, after, found))
    return changes, unsettled


def _compare_tags(search: Search, sides: Sides, given: Expr, findings: Findings) -> None:
    """Add a case that loses each tag, and one that gains it, unless the tag is known to differ."""
    changes, unsettled = findings
    old, new = ({tag.id: side.holds(tag) for tag in side.plan.tags} for side in sides)
    shown = {change.tag for change in changes}
    for tag in old | new:
        was, now = old.get(tag, FALSE), new.get(tag, FALSE)
        if was == now or tag in shown:
            continue
        for one, other in ((was, now), (now, was)):
            any_case = [Demand(side, side.outcomes()) for side in sides]
            question = Question(join("and", [given, one, negate(other)]), any_case)
            found = search.answer(question, [guess(one, sides[0].world)], thorough=False)
            if isinstance(found, Witness):
                changes.append(_change(sides, found, question, tag))
            elif found != "impossible":
                unsettled.append(OpenQuestion(None, None, found, tag, given != TRUE))


def _compare_on_failure(search: Search, old: Failing, new: Failing, findings: Findings) -> None:
    """Add the changes that need a failed query. Being sent to a person counts as a label."""
    changes, unsettled = findings
    fails = join("or", [old.some_query_fails(), new.some_query_fails()])
    _compare_tags(search, (old, new), fails, findings)
    shown = {(x.before.label, x.after.label) for x in changes if x.tag is None}
    shown |= {(x.before, x.after) for x in unsettled if x.tag is None}
    # An edited condition nearly always differs on some failure too, which would say nothing new.
    if shown and _fallbacks(old.plan) == _fallbacks(new.plan):
        return
    groups = [dict(_by_label(side)) for side in (old, new)]
    for before, after in product(*groups):
        if before == after or (before, after) in shown:
            continue
        demands = [Demand(old, groups[0][before]), Demand(new, groups[1][after])]
        if _decides_alike(old, new, groups, before or after):
            continue
        question = Question(fails, demands)
        found = search.answer(question)
        if isinstance(found, Witness):
            changes.append(_change((old, new), found, question))
        elif found != "impossible":
            unsettled.append(OpenQuestion(before, after, found, on_failure=True))


def _decides_alike(
    old: Behaviour, new: Behaviour, groups: list[dict[str | None, set[int]]], label: str | None
) -> bool:
    """Say whether both versions give a label under the very same condition."""
    was, now = (
        side.decides(positions.get(label, ()), side.outcomes())
        for side, positions in zip((old, new), groups, strict=True)
    )
    return was == now


def _fallbacks(plan: Plan) -> tuple[str, dict[str, str]]:
    own = [rule for rule in plan.rules + plan.tags if rule.on_failure != plan.on_failure]
    return plan.on_failure, {rule.id: rule.on_failure for rule in own}


def _is_long(plan: Plan, edits: int) -> bool:
    return len(plan.rules) > max(_MOST_TAKEN_WHOLE, 4 * edits)


def _edit_by_edit(
    search: Search, outcomes: list[Demand], edited: tuple[set[int], set[int]]
) -> Witness | Literal["impossible"] | None:
    """Ask of each edited rule whether it can decide such a case. None if that settles nothing.

    These questions name few rules, where the whole one names all that have either label.
    """
    is_settled = True
    for (own, other), (touched, theirs) in zip(
        (outcomes, outcomes[::-1]), (edited, edited[::-1]), strict=True
    ):
        unedited = [at for at in range(len(other.behaviour.plan.rules)) if at not in theirs]
        for position in sorted(touched.intersection(own.targets)):
            # The unedited rules before it do not match, so they cannot decide the other version.
            passed = unedited[: position - sum(at < position for at in touched)]
            targets = set(other.targets).difference(passed)
            # First the wider question, whose "no" is a proof; then a narrower, for a witness.
            for wanted in (targets | {NO_RULE}, set(sorted(targets)[:_MOST_HINTS])):
                demands = [Demand(own.behaviour, {position}), Demand(other.behaviour, wanted)]
                hint = guess(own.behaviour.matches(position), own.behaviour.world)
                found = search.answer(Question(TRUE, demands), [hint], thorough=False)
                if isinstance(found, Witness) and other.behaviour.observe(found) in targets:
                    return found
                if found == "impossible" and wanted >= targets:
                    break
            else:
                is_settled = False
    return "impossible" if is_settled else None


def _change(sides: Sides, found: Witness, question: Question, tag: str | None = None) -> Change:
    witness = shrink(found, question)
    return Change(_outcome(sides[0], witness), _outcome(sides[1], witness), witness, tag)


def _outcome(side: Behaviour, witness: Witness) -> Outcome:
    position = side.observe(witness)
    assert position is not None
    rule = side.plan.rules[position] if position >= 0 else None
    return Outcome(side.label(position), rule, side.tags_on(witness))


def _by_label(side: Behaviour) -> list[tuple[str | None, set[int]]]:
    groups: dict[str | None, set[int]] = {}
    for position in side.outcomes():
        groups.setdefault(side.label(position), set()).add(position)
    return list(groups.items())


def _edited(old: Behaviour, new: Behaviour) -> tuple[set[int], set[int]]:
    """Return the rules of each version that are outside a sequence common to both."""
    first, second = (
        [(side.matches(at), rule.label) for at, rule in enumerate(side.plan.rules)]
        for side in (old, new)
    )
    edited = set(range(len(first))), set(range(len(second)))
    for a, b, size in SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks():
        edited[0].difference_update(range(a, a + size))
        edited[1].difference_update(range(b, b + size))
    return edited
