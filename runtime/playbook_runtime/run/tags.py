"""Tries every tag of a playbook, whatever the label."""

from typing import NamedTuple

from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.case import Case
from playbook_runtime.run.doubts import Doubt, Doubts
from playbook_runtime.run.failures import counts_as


class Tagging(NamedTuple):
    """The tags that hold, in order. The rest is as for rules."""

    held: list[Rule]
    undecided: list[str]
    waiting: list[str]
    assumed: list[str]
    doubts: list[Doubt]


class Tags:
    """The tags of one playbook. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self._tags = plan.tags
        self._conditions = [tag.condition for tag in plan.tags]
        self._doubts = Doubts(plan, plan.tags)

    def apply(self, case: Case, seen: Interpreter) -> Tagging:
        """Try each tag on all of a case's evidence."""
        found = Tagging([], [], [], [], list(self._doubts.about_each(seen)))
        for tag, holds in zip(self._tags, seen.truths(self._conditions), strict=True):
            truth = Truth.TRUE if holds else Truth.FALSE
            if not holds and seen.blocked(tag.condition):
                truth = seen.truth(tag.condition)
            if truth is Truth.UNDECIDED and (truth := counts_as(tag, case)) is not Truth.UNDECIDED:
                found.assumed.append(tag.id)
            if truth is Truth.TRUE:
                found.held.append(tag)
            elif truth is Truth.UNDECIDED:
                found.undecided.append(tag.id)
            elif truth is Truth.WAITING:
                found.waiting.append(tag.id)
        return found
