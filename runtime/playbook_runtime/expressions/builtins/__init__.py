"""The built-in functions, operators and aggregates: one record each, in the modules listed here."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from playbook_runtime.expressions.builtins.record import Builtin

# Each has a tuple `BUILTINS`. To save loading them all, an operation is first looked for in the
# module that has a word of its name here. A new one need not be listed.
_MODULES = {
    "aggregates": "count sum avg min max",
    "text": "lower length contains with join concat",
    "choices": "least greatest clamp coalesce midnight",
    "arithmetic": "add sub mul div neg abs",
    "policy": "score lookup rollout",
    "words": "fold word lookalike similarity",
    "lists": "any item",
    "web": "domain links network url",
    "patterns": "extract",
    "measures": "hour weekday distance round median percentile stddev",
}


def all_builtins(first: str = "") -> Iterator[Builtin]:
    """Yield every built-in, starting with the module that is likeliest to have `first`."""
    words = first.split("_")
    for module in sorted(_MODULES, key=lambda name: {*_MODULES[name].split()}.isdisjoint(words)):
        yield from import_module(f"{__name__}.{module}").BUILTINS


@lru_cache(maxsize=1024)
def find(op: str) -> Builtin | None:
    """Return the built-in with this name in bundles, if there is one."""
    return next((each for each in all_builtins(op) if each.op == op), None)


def builtin(op: str) -> Builtin:
    """As `find`, but an unknown operation raises LookupError, and is never guessed at."""
    if (found := find(op)) is None:
        raise LookupError(f"there is no operation `{op}`")
    return found


@cache
def function(op: str) -> Callable[..., Any]:
    """Return what a built-in does to its arguments, null ones included."""
    apply, nulls = builtin(op).apply, builtin(op).nulls
    if nulls in ("is passed in", "is skipped"):
        return apply
    on_null = None if nulls == "gives null" else False
    return lambda *args: on_null if None in args else apply(*args)
