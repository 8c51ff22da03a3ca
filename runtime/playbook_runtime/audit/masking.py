"""Keeps the columns that a playbook lists under `never_store` out of a record."""

from collections.abc import Iterable
from typing import Any

from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan
from playbook_runtime.run.rows import NO_REQUIRED_ROW, is_too_many_rows

NOT_STORED = "[not stored]"
_SHORTEST_REPEAT = 6  # characters; two columns may well share a shorter text, such as `FR`


def mask_body(body: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """Return a body of JSON data without those columns. `not_stored` lists what it lacks."""
    result, lacking = mask_result(body["result"], plan)
    hidden = _hidden(plan, body["result"]["evidence"])
    exact = [x for x in body["exact_values"] if x[2].lower() not in hidden.get(x[0], ())]
    masked = body | {"result": result, "exact_values": exact}
    if lacking:
        masked |= {"exchanges": list(map(_mask_exchange, body["exchanges"])), "not_stored": lacking}
    return masked


def mask_result(result: dict[str, Any], plan: Plan) -> tuple[dict[str, Any], list[list[str]]]:
    """Return a masked `Result.to_dict()`, and each `[query, column]` that had a value."""
    hidden, lacking = _hidden(plan, result["evidence"]), dict[tuple[str, str], None]()

    def mask_row(query: str, row: dict[str, Any]) -> dict[str, Any]:
        names = [n for n in row if n.lower() in hidden.get(query, ()) and row[n] is not None]
        lacking.update(dict.fromkeys((query, name) for name in names))
        return row | dict.fromkeys(names, NOT_STORED)

    def mask_error(text: str) -> str:
        # A database's message, and ours, may quote any cell that a query reads, returned or not.
        is_plain = text == NO_REQUIRED_ROW or text.startswith("timed out") or is_too_many_rows(text)
        return f"failed: {NOT_STORED}" if hidden and not is_plain else text

    evidence = {
        query: [mask_row(query, row) for row in rows]
        if isinstance(rows, list)
        else {"error": mask_error(rows["error"])}
        for query, rows in result["evidence"].items()
    }
    masked = result | {"evidence": evidence}
    if not lacking:
        return masked, []
    if why := result["explanation"]:
        rows = [each | {"row": mask_row(each["query"], each["row"])} for each in why["rows"]]
        why = masked["explanation"] = why | {"rows": rows}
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
            "citations": [each for each in verdict["citations"] if each in evidence],
        }
    masked["model_problems"] = [NOT_STORED] * len(result["model_problems"])
    return masked, [list(each) for each in lacking]


def reads_any(conditions: Iterable[Expr], columns: Iterable[Iterable[str]]) -> bool:
    """Say whether any of these conditions reads any of these `(query, column)` pairs."""
    wanted = {(query, name.lower()) for query, name in columns}
    read = (node.value for node in walk(*conditions) if node.op == "column")
    return any((query, name.lower()) in wanted for query, name in read)


def _hidden(plan: Plan, evidence: dict[str, Any]) -> dict[str, set[str]]:
    """Return the columns to mask, by query: those listed, and any that repeats one of their texts.

    The compiler lists every column that the SQL shows to be the same. A view, another table or a
    store of the user's own can repeat a value unseen.
    """
    hidden = {q.id: {name.lower() for name in q.never_store} for q in plan.queries if q.never_store}
    cells = [
        (query, name.lower(), value.casefold())
        for query, rows in evidence.items()
        if hidden and isinstance(rows, list)
        for row in rows
        for name, value in row.items()
        if isinstance(value, str) and len(value) >= _SHORTEST_REPEAT
    ]
    texts = {text for query, name, text in cells if name in hidden.get(query, ())}
    for query, name, text in cells:
        if text in texts:
            hidden.setdefault(query, set()).add(name)
    return hidden


def _mask_exchange(exchange: dict[str, Any]) -> dict[str, Any]:
    reply = exchange["reply"]
    return exchange | {
        "messages": [message | {"content": NOT_STORED} for message in exchange["messages"]],
        "reply": reply and reply | {"text": NOT_STORED, "fault": reply["fault"] and NOT_STORED},
        "error": exchange["error"] and NOT_STORED,
    }
