"""The functions that an author can call: the built-ins, and the few that are structure."""

from playbook_runtime.expressions.builtins import all_builtins
from playbook_runtime.expressions.builtins.record import Builtin

# How each is written, and what it gives.
_STRUCTURE = {
    "any": ("any(condition)", "Whether some row meets the condition."),
    "all": ("all(condition)", "Whether there are rows, and each meets the condition."),
    "none": ("none(condition)", "Whether no row meets the condition."),
    "if": ("if(condition, then, otherwise)", "One of two values."),
    "peak": (
        "peak(aggregate per keys within duration)",
        "The largest `count`, `count_distinct` or `sum` of any key's rows, in any window.",
    ),
    "sequence": (
        "sequence(step then step per keys within duration)",
        "Whether rows meet the steps in order of time. With `then no`, whether none followed.",
    ),
    "previous": (
        "previous(query.column where condition)",
        "That column in the row before, by time, of those that meet the condition.",
    ),
    "first": (
        "first(value where condition)",
        "The value in the earliest row where it is not null.",
    ),
    "last": ("last(value where condition)", "The value in the latest row where it is not null."),
    "at_least": ("at_least(n, a, b, ...)", "Whether n or more of the conditions hold."),
}
ACROSS_ROWS = ("peak", "sequence")  # they take clauses, in place of further arguments
_NAMED = [(each.name, each) for each in all_builtins() if each.name]


def overloads(name: str) -> list[Builtin]:
    """Return the built-ins of this name. `min` and `max` are both aggregates and functions."""
    return _OVERLOADS.get(name, [])


def overload_for(name: str, count: int) -> Builtin | None:
    """Return the built-in of this name that takes so many arguments."""
    return next((each for each in overloads(name) if each.signature.parameters_for(count)), None)


_OVERLOADS = {name: [each for own, each in _NAMED if own == name] for name, _ in _NAMED}
# For messages, the editor and the docs: each way to write a function, with what it gives.
FUNCTIONS = {name: [usage] for name, usage in _STRUCTURE.items()} | {
    name: [(each.usage, each.doc) for each in found] for name, found in _OVERLOADS.items()
}


def accepts(name: str, count: int) -> bool:
    """Say whether there is a function of this name that takes so many arguments."""
    if name in ACROSS_ROWS:
        return count > 0
    if name == "at_least":
        return count > 1
    if name in _STRUCTURE:
        return count == _STRUCTURE[name][0].count(",") + 1
    return overload_for(name, count) is not None
