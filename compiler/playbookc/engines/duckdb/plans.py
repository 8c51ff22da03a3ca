"""Asks DuckDB how it would run a query, to learn what SQL for many cases at once may assume."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from playbook_runtime.adapters.databases.duckdb import DRIVER
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import mask, quote_text
from playbookc.engines.engine import UUID_PATTERN, whole_pattern

Ask = Callable[[str, list[Any]], Sequence[Any]]

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_MARK = "pb_input_"
_SCANS = {"GET", "FILTER", "PROJECTION", "LIMIT"}
# Steps and totals whose result is the same in whatever order their rows come.
_ORDERLESS = _SCANS | {
    "AGGREGATE_AND_GROUP_BY", "ORDER_BY", "DISTINCT", "UNION", "EXCEPT", "INTERSECT",
    "COMPARISON_JOIN", "ANY_JOIN", "CROSS_PRODUCT", "DELIM_JOIN", "DELIM_GET", "MATERIALIZED_CTE",
    "CTE_REF", "DUMMY_SCAN", "EXPRESSION_GET", "CHUNK_GET",
}  # fmt: skip
_ORDERLESS_TOTALS = re.compile("count|count_star|count_?if|min|max|bool_and|bool_or|median")
_SUMS = re.compile("sum|avg|mean")  # which are so unless they add up floats
_VOLATILE = re.compile("random|.*uuid.*|nextval|currval|setval")


class QueryPlan:
    """The plan of one query, in which each text input has its own name for a value."""

    def __init__(self, ask: Ask, request: EvidenceRequest) -> None:
        sql = request.query.statement
        names = {slot.name for slot in sql.slots if slot.type == "string"}
        self._marks = {_MARK + name: name for name in names & request.parameters.keys()}
        marked = {**request.parameters, **{name: mark for mark, name in self._marks.items()}}
        text, values = DRIVER._binder(sql)(marked, request.now)
        for found in reversed(list(re.finditer(r"(?<![\w$])\$(\d+)", mask(text)))):
            value = values[int(found[1]) - 1]
            literal = "NULL" if value is None else quote_text(str(value))
            text = text[: found.start()] + literal + text[found.end() :]
        self._nodes: list[dict[str, Any]] = []

        def note(node: dict[str, Any]) -> dict[str, Any]:
            self._nodes.append(node)
            return node

        [(plan,)] = ask("SELECT json_serialize_plan($1, optimize := false)", [text])
        json.loads(plan, object_hook=note)
        kinds = [str(node.get("type")) for node in self._nodes]
        self._steps = [kind.removeprefix("LOGICAL_") for kind in kinds if "LOGICAL_" in kind]

    @property
    def is_a_scan(self) -> bool:
        """Whether it only filters one table, and so gives its rows in the table's order."""
        return self._steps.count("GET") == 1 and {*self._steps} <= _SCANS

    def is_orderless(self, limits: int) -> bool:
        """Say whether its rows are the same in whatever order it works, but for so many LIMITs."""
        if not self._steps or {*self._steps} - _ORDERLESS or self._steps.count("LIMIT") != limits:
            return False
        for node in self._nodes:
            name = node.get("qname", {}).get("path", [""])[-1]
            if node.get("distinct_type") == "DISTINCT_ON" or node.get("collation"):
                return False
            if node.get("type") == "BOUND_AGGREGATE":
                has_floats = any(each["id"] in ("FLOAT", "DOUBLE") for each in node["arguments"])
                if not _ORDERLESS_TOTALS.fullmatch(name) and (
                    has_floats or not _SUMS.fullmatch(name)
                ):
                    return False
            elif _VOLATILE.fullmatch(name) or node.get("sample_options"):
                return False
        return True

    def safe_texts(self) -> set[tuple[str, str | None]]:
        """Return each text input that is cast, with a pattern of what is safe, if one is known.

        DuckDB casts text to the type beside it, so `007` would even find the rows of 7.
        """
        found = set()
        for node in self._nodes:
            kind = node.get("return_type", {}).get("id", "")
            if "CAST" in str(node.get("type")) and kind != "VARCHAR":
                value = (node.get("child") or node["children"][0]).get("value", {}).get("value")
                if isinstance(value, str) and value in self._marks:
                    found.add((self._marks[value], _safe_pattern(kind)))
        return found


def _safe_pattern(kind: str) -> str | None:
    if bits := _BITS.get(kind.removeprefix("U")):
        return whole_pattern(bits, signed=kind[0] != "U")
    return {"UUID": UUID_PATTERN, "DOUBLE": r"-?[0-9]{1,99}(\.[0-9]+)?"}.get(kind)
