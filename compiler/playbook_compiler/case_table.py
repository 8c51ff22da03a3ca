"""The table of cases that a backtest's statement reads, and the answer that it gives for each.

`sqlgen/` writes the statement, and the tools fill the table and read the answers. Both take the
names and the forms from here.
"""

from collections.abc import Iterable

from playbook_runtime.plan import InputField, Plan, Rule

KEY, NOW = "pb_key", "pb_now"  # a case's position from 0, and its clock
HITS, UNSURE = "pb_hits", "pb_unsure"
ANSWER = {KEY: "BIGINT", HITS: "VARCHAR", UNSURE: "INTEGER"}

Hits = tuple[int, ...]  # the position in `all_tried` of each rule or tag that matches


def all_tried(plan: Plan) -> tuple[Rule, ...]:
    """Return the live rules, the shadow rules and the tags, in that order."""
    return plan.rules + plan.shadow_rules + plan.tags


def input_columns(plan: Plan) -> dict[str, InputField]:
    """Return each input, by the name of its column."""
    return {f"pb_input_{at}": field for at, field in enumerate(plan.inputs)}


def write_hits(hits: Iterable[int]) -> str:
    """Return the text for `HITS`, such as `0,3,`. It is text because not every engine has lists."""
    return "".join(f"{position}," for position in hits)


def read_hits(text: str) -> Hits:
    """Undo `write_hits`."""
    return tuple(int(position) for position in text.split(",")[:-1])
