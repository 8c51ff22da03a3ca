"""The type of each operation's result. The checker builds by these rules, and loading verifies."""

from collections.abc import Sequence

from playbook_runtime.expressions.builtins import find
from playbook_runtime.expressions.tree import STRUCTURE
from playbook_runtime.values import ORDERED, Type, common_type


def result_type(op: str, args: Sequence[Type]) -> Type | None:
    """Return the type of `op` applied to these types, or None if it does not apply."""
    if op not in STRUCTURE:
        if (found := find(op)) is None:
            return None
        if found.is_aggregate:  # its second argument is its filter
            is_filtered = len(args) > 1 and args[1] == "boolean"
            return found.signature.result_of([args[0], *args[2:]]) if is_filtered else None
        return found.signature.result_of(args)
    match op, args:
        case "eq" | "in", [_, _] if common_type(args) is not None:
            return "boolean"
        case "lt" | "le" | "gt" | "ge", [_, _] if common_type(args) in ORDERED:
            return "boolean"
        case ("matches", ["string"]) | ("is_null", [_]):
            return "boolean"
        case "is_true" | "test" | "not" | "pick" | "any" | "all", ["boolean"]:
            return "boolean"
        case "and" | "or", [_, _, *_] if set(args) == {"boolean"}:
            return "boolean"
        case "if", ["boolean", then, otherwise]:
            return common_type((then, otherwise))
        case ("values", [item, "boolean"]) | ("first" | "last", [item, "boolean", "datetime"]):
            return item
        case "previous", [item, "date" | "datetime", "boolean"]:
            return item
        case "at_least", ["integer", *conditions] if set(conditions) == {"boolean"}:
            return "boolean"
        case ("events", ["boolean", "datetime", item, *_]) | (
            "previous",
            [item, "date" | "datetime"],
        ):
            return item
        case ("sequence", ["duration", _, _, *_]) | ("absence", ["duration", "datetime", _, _]):
            return "boolean"
    return None
