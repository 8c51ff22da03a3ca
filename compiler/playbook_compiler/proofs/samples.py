"""Plausible texts for patterns. A sample is only a guess: its user must test it."""

import re
import string
import warnings
from functools import lru_cache
from importlib import import_module
from typing import Any

from playbook_runtime.errors import InputError
from playbook_runtime.plan import InputField
from playbook_runtime.run.inputs import validate_input

# Python's own parser of patterns reads most of RE2. It is private, so any failure means no sample.
_PARSER = import_module("re._parser")
_CHARACTERS = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + " _-.@/!"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_SCRIPTS = {
    "Han": "字",
    "Cyrillic": "д",
    "Greek": "δ",
    "Arabic": "ب",
    "Lu": "A",
    "N": "1",
    "Nd": "1",
}
_VARIANTS = 4


@lru_cache(maxsize=4096)
def samples(pattern: str) -> tuple[str, ...]:
    """Return a few short texts that probably match, by taking different alternatives."""
    readable = re.sub(r"\\p\{(\w+)\}|\\p(\w)", lambda m: _SCRIPTS.get(m[1] or m[2], "a"), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _PARSER.parse(readable.replace(r"\z", "$"))
        return tuple(dict.fromkeys(_spell(parsed, variant) for variant in range(_VARIANTS)))
    except (re.error, ValueError, TypeError, LookupError, RecursionError, OverflowError):
        return ()


def sample_input(field: InputField) -> Any:
    """Return a value for a required input that no condition reads."""
    usual = ["x1", "1", "true", "2026-06-01"] if field.type == "string" else ["1", "2026-06-01"]
    for text in [*usual, *samples(field.pattern or "")]:
        try:
            return validate_input(field, text)
        except InputError:
            continue
    return None


def _spell(items: Any, variant: int) -> str:
    text = ""
    for op, argument in items:
        match str(op):
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += "y" if argument == ord("x") else "x"
            case "IN":
                text += _member(argument, variant)
            case "BRANCH":
                text += _spell(argument[1][variant % len(argument[1])], variant)
            case "SUBPATTERN":
                text += _spell(argument[3], variant)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = argument
                text += _spell(body, variant) * min(least + variant // 2, most)
    return text


def _member(items: Any, variant: int) -> str:
    def holds(character: str, op: str, argument: Any) -> bool:
        if op == "CATEGORY":
            found = re.match(_CATEGORIES[str(argument).split("_")[-1]], character)
            return bool(found) != ("NOT" in str(argument))
        low, high = argument if op == "RANGE" else (argument, argument)
        return op != "NEGATE" and bool(low <= ord(character) <= high)

    parts = [(str(op), argument) for op, argument in items]
    own = [chr(a[0] if op == "RANGE" else a) for op, a in parts if op in ("RANGE", "LITERAL")]
    negated = parts[0][0] == "NEGATE"
    fitting = [c for c in [*_CHARACTERS, *own] if any(holds(c, *part) for part in parts) != negated]
    return fitting[variant % len(fitting)] if fitting else ""
