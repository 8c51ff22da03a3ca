"""Finds the rules that test what a condition tests, as they are the likeliest to cover it."""

from collections.abc import Sequence
from itertools import islice

from playbook_runtime.expressions.tree import CONDITIONS, Expr

_MOST_ALIKE = 6


class Alike:
    """A rule is like a condition if it compares nothing else, whatever its thresholds."""

    def __init__(self, conditions: Sequence[Expr]) -> None:
        self._subjects = [_subjects(each) for each in conditions]
        self._testing: dict[Expr, list[int]] = {}
        for position, subjects in enumerate(self._subjects):
            for subject in subjects:
                self._testing.setdefault(subject, []).append(position)

    def to(self, condition: Expr, before: int) -> set[int]:
        """Return a few positions below `before`: for each subject, the nearest."""
        subjects, found = _subjects(condition), set[int]()
        for subject in subjects:
            earlier = (at for at in reversed(self._testing.get(subject, ())) if at < before)
            found.update(islice((x for x in earlier if self._subjects[x] <= subjects), _MOST_ALIKE))
        return found


def _subjects(condition: Expr) -> set[Expr]:
    found, seen, stack = set(), {condition}, [condition]
    while stack:
        node = stack.pop()
        if node.op in CONDITIONS:
            stack += set(node.args) - seen
            seen.update(node.args)
        elif node.args:
            found.add(node.args[0] if node.args[-1].op in ("const", "list") else node)
    return found
