"""The type of each operation's result. The checker builds by these rules, and loading verifies."""

from collections.abc import Iterable, Sequence

from playbook_runtime.values import NUMERIC, Type

ORDERED: frozenset[Type] = NUMERIC | {"datetime", "duration"}

_TIME_ARITHMETIC: dict[tuple[str, Type, Type], Type] = {
    ("add", "datetime", "duration"): "datetime",
    ("add", "duration", "datetime"): "datetime",
    ("add", "duration", "duration"): "duration",
    ("sub", "datetime", "duration"): "datetime",
    ("sub", "datetime", "datetime"): "duration",
    ("sub", "duration", "duration"): "duration",
    ("mul", "duration", "number"): "duration",
    ("mul", "number", "duration"): "duration",
    ("div", "duration", "number"): "duration",
    ("div", "duration", "duration"): "float",
}


def common_type(types: Iterable[Type]) -> Type | None:
    """Return the type that holds values of all these types, or None if they do not mix."""
    distinct = set(types) - {"null"}
    if len(distinct) <= 1:
        return next(iter(distinct), "null")
    return "number" if distinct <= NUMERIC else None


def result_type(op: str, args: Sequence[Type]) -> Type | None:
    """Return the type of `op` applied to these types, or None if it does not apply."""
    common = common_type(args)
    match op, args:
        case "eq" | "in", [_, _] if common is not None:
            return "boolean"
        case "lt" | "le" | "gt" | "ge", [_, _] if common in ORDERED:
            return "boolean"
        case "contains" | "starts_with" | "ends_with", ["string", "string"]:
            return "boolean"
        case ("matches", ["string"]) | ("is_null", [_]):
            return "boolean"
        case "is_true" | "test" | "not" | "pick" | "any" | "all", ["boolean"]:
            return "boolean"
        case "and" | "or", [_, _, *_] if set(args) == {"boolean"}:
            return "boolean"
        case "add" | "sub" | "mul" | "div", [left, right]:
            return _arithmetic(op, left, right)
        case "neg" | "abs", [only] if only in NUMERIC or only == "duration":
            return only
        case "lower", ["string"]:
            return "string"
        case ("length", ["string"]) | ("count" | "count_distinct", [_, "boolean"]):
            return "integer"
        case "midnight", ["date"]:
            return "datetime"
        case ("least" | "greatest", [_, _, *_]) | ("clamp", [_, _, _]) if common in ORDERED:
            return common
        case "coalesce", [_, _, *_]:
            return common
        case "if", ["boolean", then, otherwise]:
            return common_type((then, otherwise))
        case "sum" | "avg", [item, "boolean"] if item in NUMERIC:
            return "float" if op == "avg" else item
        case "min" | "max", [item, "boolean"] if item in ORDERED:
            return item
        case "values", [item, "boolean"]:
            return item
    return None


def _arithmetic(op: str, left: Type, right: Type) -> Type | None:
    if left in NUMERIC and right in NUMERIC:
        if op == "div" or "float" in (left, right):
            return "float"
        return "integer" if left == right == "integer" else "number"
    return _TIME_ARITHMETIC.get(
        (op, "number" if left in NUMERIC else left, "number" if right in NUMERIC else right)
    )
