"""Keeps the inputs and columns that a playbook lists under `never_store` out of a record."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan
from playbook_runtime.run.rows import NO_REQUIRED_ROW, OWN_VALUES, is_too_many_rows

NOT_STORED = "[not stored]"
INPUT = "input"  # the inputs count as the one row of a query of this id, which no query has
_SHORTEST_REPEAT = 6  # characters; two columns may well share a shorter text, such as `FR`
_KINDS_OF_FAILURE = {
    "could not reach the database": (
        r"^(cannot (connect to|open) |lost the connection|the database is locked"
        r"|the (source `\w+`|default database) is |\w*(Connection|Timeout)\w*Error: )"
    ),
    "the database lacks a table, column or right": (
        r"(?i)no such (table|column)|(does not|doesn't) exist|unknown (table|column|expression)"
        r"|permission denied|command denied|^the result has no column|referenced column"
    ),
    "a stored value cannot be read": r" has (`|empty text)|, but is ",
}

Columns = Collection[Iterable[str]]  # pairs of a query and a column


def hides_anything(plan: Plan) -> bool:
    """Say whether a playbook has a `never_store`."""
    return any(x.never_store for x in plan.queries) or any(x.never_store for x in plan.inputs)


def mask_body(body: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """Return a body of JSON data without those values. `not_stored` lists what it lacks."""
    result, lacking = mask_result(body["result"], plan)
    exact = [x for x in body["exact_values"] if [x[0], x[2]] not in lacking]
    masked = body | {"result": result, "exact_values": exact}
    if "exact_inputs" in body:
        masked["exact_inputs"] = mask_inputs(body["exact_inputs"], lacking)
    if lacking:
        masked |= {"exchanges": list(map(mask_exchange, body["exchanges"])), "not_stored": lacking}
    return masked


def mask_inputs(
    inputs: Mapping[str, Any], lacking: Columns, mark: Any = NOT_STORED
) -> dict[str, Any]:
    """Return inputs with `mark` for each of these values that is not null."""
    masked = dict(inputs)
    for query, name in lacking:
        if query == INPUT:
            masked = _marked(masked, name, mark)
        elif isinstance(rows := masked.get(query), list | tuple):
            masked[query] = [_marked(x, name, mark) if isinstance(x, dict) else x for x in rows]
    return masked


def _marked(row: dict[str, Any], name: str, mark: Any) -> dict[str, Any]:
    return row if row.get(name) is None else row | {name: mark}


def mask_result(result: dict[str, Any], plan: Plan) -> tuple[dict[str, Any], list[list[str]]]:
    """Return a masked `Result.to_dict()`, and each `[query, column]` that had a value."""
    hidden, lacking = hidden_columns(plan, result), dict[tuple[str, str], None]()

    def mask_row(query: str, row: dict[str, Any]) -> dict[str, Any]:
        names = [n for n in row if n.lower() in hidden.get(query, ()) and row[n] is not None]
        lacking.update(dict.fromkeys((query, name) for name in names))
        return row | dict.fromkeys(names, NOT_STORED)

    evidence = {
        query: [mask_row(query, row) for row in rows]
        if isinstance(rows, list)
        else {"error": _mask_error(rows["error"]) if hidden else rows["error"]}
        for query, rows in result["evidence"].items()
    }
    mask_row(INPUT, result["inputs"])
    masked = result | {"evidence": evidence}
    if not lacking:
        return masked, []
    masked["inputs"] = mask_inputs(result["inputs"], lacking)
    if why := result["explanation"]:
        rows = [each | {"row": mask_row(each["query"], each["row"])} for each in why["rows"]]
        masked["explanation"] = why | {"rows": rows}
    return mask_what_is_derived(masked, plan, lacking), [list(each) for each in lacking]


def _mask_error(text: str) -> str:
    """Keep only the kind of a failure, as its message may quote any cell that the query reads."""
    if text.startswith(OWN_VALUES):
        return OWN_VALUES + NOT_STORED
    if text == NO_REQUIRED_ROW or text.startswith("timed out") or is_too_many_rows(text):
        return text
    for kind, signs in _KINDS_OF_FAILURE.items():
        if text.startswith(kind) or re.search(signs, text):  # a replay masks it again
            return f"{kind}: {NOT_STORED}"
    return f"failed: {NOT_STORED}"


def mask_what_is_derived(result: dict[str, Any], plan: Plan, lacking: Columns) -> dict[str, Any]:
    """Return a result without the values and the words that may be made from these columns."""
    masked = result | {"notice": mask_notice(result, plan, lacking)}
    if result["explanation"]:
        why = masked["explanation"] = dict(result["explanation"])
        if reads_any((r.condition for r in plan.rules if r.id == why["rule_id"]), lacking):
            why["values"] = dict.fromkeys(why["values"], NOT_STORED)
            if "found" in why:
                why["found"] = [each | {"text": NOT_STORED} for each in why["found"]]
    if result.get("unknowns") and reads_any(plan.expressions(), lacking):
        masked["unknowns"] = [each | {"problem": NOT_STORED} for each in result["unknowns"]]
    # A model may put a value in its own words, so none of its text is kept.
    if verdict := result["verdict"]:
        lists = ("supporting_evidence", "contradicting_evidence")
        masked["verdict"] = verdict | {name: [NOT_STORED] * len(verdict[name]) for name in lists}
        masked["verdict"] |= {
            "rationale": NOT_STORED,
            "additional_outputs": {},
            "citations": [each for each in verdict["citations"] if each in result["evidence"]],
        }
    masked["model_problems"] = [NOT_STORED] * len(result["model_problems"])
    return masked


def mask_notice(result: Mapping[str, Any], plan: Plan, lacking: Columns) -> Any:
    """Return a result's notice, with none of its values if any is made from these columns."""
    texts = [rule.notice for rule in plan.rules if rule.id == result["hard_rule_triggered"]]
    texts += [label.notice for label in plan.labels if label.id == result["label"]]
    written = next(filter(None, texts), None)
    for notice in plan.notices:
        if notice.text == written and reads_any(notice.values, lacking):
            return NOT_STORED.join(notice.fragments)
    return result["notice"]


def columns_read(conditions: Iterable[Expr]) -> set[tuple[str, str]]:
    """Return each column and input that these read, with its name in small letters."""
    leaves = [node for node in walk(*conditions) if node.op in ("column", "input")]
    pairs = [node.value if node.op == "column" else (INPUT, node.value) for node in leaves]
    return {(query, name.lower()) for query, name in pairs}


def reads_any(conditions: Iterable[Expr], columns: Columns) -> bool:
    """Say whether any of these conditions reads any of these `(query, column)` pairs."""
    read = columns_read(conditions)
    return any((query, name.lower()) in read for query, name in columns)


def hidden_columns(plan: Plan, result: dict[str, Any]) -> dict[str, set[str]]:
    """Return the columns to mask, by query: those listed, and any that repeats one of their texts.

    The compiler lists every column that the SQL shows to be the same. A view, another table or a
    store of the user's own can repeat a value unseen.
    """
    hidden = {q.id: {name.lower() for name in q.never_store} for q in plan.queries if q.never_store}
    if inputs := {field.name.lower() for field in plan.inputs if field.never_store}:
        hidden[INPUT] = inputs
    if not hidden:
        return hidden
    lists = {field.name for field in plan.inputs if field.fields}
    plain = {name: value for name, value in result["inputs"].items() if name not in lists}
    cells = [
        (query, name.lower(), text)
        for query, rows in (result["evidence"] | {INPUT: [plain]}).items()
        if isinstance(rows, list)
        for row in rows
        for name, value in row.items()
        for text in telling_texts(value)
    ]
    secrets = [(query, text) for query, name, text in cells if name in hidden.get(query, ())]
    texts = {text for _, text in secrets}
    # An input is hidden only for repeating a part of the same event, and not if later cases are
    # counted by it: whoever sends the event could then slip past a limit.
    of_the_event = {text for query, text in secrets if query == INPUT or query in lists}
    for query, name, text in cells:
        if query != INPUT and text in texts:
            hidden.setdefault(query, set()).add(name)
        elif text in of_the_event and name not in inputs and name not in _counted_by(plan):
            hidden.setdefault(INPUT, set()).add(name)
    return hidden


def telling_texts(value: Any) -> Iterator[str]:
    """Yield what a cell holds that is long enough to tell one person from another."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from telling_texts(item)
    elif isinstance(value, str | int) and len(text := str(value)) >= _SHORTEST_REPEAT:
        yield text.casefold()


def _counted_by(plan: Plan) -> set[str]:
    """Return the inputs, in small letters, that a later case reads from this one's decision."""
    found = {q.id: q.history for q in plan.queries if q.origin == "decisions" and q.history}
    keys = {key.column.lower() for history in found.values() for key in history.same}
    read = columns_read(plan.expressions() + plan.reported()) if found else ()
    return keys | {name for query, name in read if query in found}


def mask_exchange(exchange: dict[str, Any]) -> dict[str, Any]:
    """Return a stored call to a model without its texts."""
    reply = exchange["reply"]
    return exchange | {
        "messages": [message | {"content": NOT_STORED} for message in exchange["messages"]],
        "reply": reply and reply | {"text": NOT_STORED, "fault": reply["fault"] and NOT_STORED},
        "error": exchange["error"] and NOT_STORED,
    }
