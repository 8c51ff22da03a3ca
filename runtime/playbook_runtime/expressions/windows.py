"""The filter that `within D` becomes: `now - D <= time <= now`, as one `test`.

Back ends need know nothing of it. Its mark sets it apart from the same test written by hand,
since a row with no time leaves a `within` in doubt, and is simply false in any other test.
"""

from datetime import timedelta
from typing import NamedTuple

from playbook_runtime.expressions.tree import WITHIN, Expr, join

_NOW = Expr("now", "datetime")


class Window(NamedTuple):
    """The rows whose `time`, a column or a date's `midnight`, is at most `length` before now."""

    time: Expr
    length: timedelta

    @property
    def query(self) -> str:
        return min(self.time.bare)

    def as_test(self) -> Expr:
        """Return the test of one row."""
        start = Expr("sub", "datetime", (_NOW, Expr("const", "duration", value=self.length)))
        ends = Expr("ge", "boolean", (self.time, start)), Expr("le", "boolean", (self.time, _NOW))
        return Expr("test", "boolean", (Expr("and", "boolean", ends),), WITHIN)


def window_of(node: Expr) -> Window | None:
    """Return the window, if `node` is just the test of one."""
    if node.op != "test" or node.value != WITHIN:
        return None
    time, start = node.args[0].args[0].args
    return Window(time, start.args[1].value)


def split_window(condition: Expr) -> tuple[Window | None, Expr]:
    """Return the window of an aggregate's filter, or of a quantifier's test, and the rest of it.

    For an aggregate and for `any`, that is `rest and window`. `all(rest within D)` is compiled to
    `any(window) and all(rest or not window)`, and this takes the test of either.
    """
    parts = condition.args if condition.op in ("and", "or") else (condition,)
    for part in parts:
        if window := window_of(part.args[0] if part.op == "not" else part):
            rest = [each for each in parts if each is not part]
            return window, join("or" if part.op == "not" else "and", rest)
    return None, condition
