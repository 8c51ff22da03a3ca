"""JSON in which no key is repeated. The standard reader would keep the last value in silence."""

import json
from typing import Any

from playbook_runtime.errors import shorten
from playbook_runtime.numbers import from_spelling


class RepeatedKeyError(ValueError):
    """An object has one key twice."""

    def __str__(self) -> str:
        return f"the key {shorten(self.args[0])} is repeated"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise RepeatedKeyError(key)
            seen.add(key)
    return members


STRICT_JSON = json.JSONDecoder(object_pairs_hook=_object)
# For a case's inputs, where a number keeps the digits that a float would drop.
EXACT_JSON = json.JSONDecoder(object_pairs_hook=_object, parse_float=from_spelling)
