"""Finds each way in which two versions of a playbook's rules give different labels."""

from difflib import SequenceMatcher
from itertools import product
from typing import Literal, NamedTuple

from playbook_compiler.proofs.behaviour import NO_RULE, Behaviour
from playbook_compiler.proofs.plain_witness import guess
from playbook_compiler.proofs.search import Demand, Question, Search, Unknown
from playbook_compiler.proofs.shrink import shrink
from playbook_compiler.proofs.world import Witness, World
from playbook_runtime.expressions.tree import TRUE, join
from playbook_runtime.plan import Plan, Rule

_MOST_HINTS = 20
_MOST_TAKEN_WHOLE = 40  # rules


class Change(NamedTuple):
    """A case, and the rule that decides it in each version. None means that none matches."""

    before: Rule | None
    after: Rule | None
    witness: Witness


class OpenQuestion(NamedTuple):
    """A change of label that could be neither shown nor ruled out."""

    before: str | None
    after: str | None
    because: Unknown


def compare_rules(old: Plan, new: Plan) -> tuple[list[Change], list[OpenQuestion]]:
    """Return a witness for each pair of labels that some case moves between."""
    world = World([old, new])
    search, sides = Search(world), (Behaviour(old, world), Behaviour(new, world))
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
            witness = shrink(found, question)
            rules = [_deciding(side, witness) for side in sides]
            changes.append(Change(rules[0], rules[1], witness))
        elif found != "impossible":
            unsettled.append(OpenQuestion(before, after, found))
    return changes, unsettled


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


def _deciding(side: Behaviour, witness: Witness) -> Rule | None:
    position = side.observe(witness)
    return None if position is None or position == NO_RULE else side.plan.rules[position]


def _by_label(side: Behaviour) -> list[tuple[str | None, set[int]]]:
    groups: dict[str | None, set[int]] = {}
    for position in [*range(len(side.plan.rules)), NO_RULE]:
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
