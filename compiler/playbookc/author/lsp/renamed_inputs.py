"""An input's name is also how an event, SQL and a history find it. A rename must keep all that."""

import json
import re

from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.source import Place
from playbook_runtime.expressions.tree import walk as walk_expressions
from playbookc.author.lsp.symbols import Index, Symbol, walk

Change = tuple[Place, str]


def why_it_must_stay(index: Index, symbol: Symbol) -> str | None:
    """Return why no edit of the playbook could make up for a new name."""
    for query in index.scope.queries.values():
        if (history := query.history) is None:
            continue
        if symbol.kind == "input" and history.own_row and history.own_row.input == symbol.name:
            return f"`{query.id}` leaves out the case's own row only while the input has that name"
        if query.origin == "decisions" and _is_looked_up(index, symbol, query.id):
            return f"`{query.id}` would no longer find the decisions that are stored with it"
    return None


def _is_looked_up(index: Index, symbol: Symbol, history: str) -> bool:
    checked, query = index.analysis.checked, index.scope.queries[history]
    if symbol.kind == "input" and query.history:
        is_a_key = any(key.input == symbol.name for key in query.history.same)
        return is_a_key or bool(index.of(Symbol("column", symbol.name.lower(), history)))
    if symbol.kind != "label" or checked is None:
        return False
    readers = [each for each in checked.conditions.values() if history in each.reads]
    return any(
        symbol.name in (node.value if node.op == "list" else [node.value])
        for node in walk_expressions(*readers)
        if node.op in ("const", "list")
    )


def keeping_its_meaning(
    index: Index, symbol: Symbol, name: str, changes: list[Change]
) -> list[Change]:
    """Return `changes`, and those that spell out what the old name stood for."""
    assert index.root is not None
    declared = next(each.scalar for each in index.of(symbol) if each.declares)
    for path, node in walk(index.root):
        if isinstance(node, Mapping) and node.child("field_name") is declared:
            keys = ["from", "catalog_parameter_name"] if _is_in_sql(index, symbol) else ["from"]
            if lacking := [key for key in keys if node.child(key) is None]:
                changes = [*changes, _with_keys(node, declared, lacking)]
        is_a_key = symbol.kind == "input" and len(path) == 3 and path[::2] == ("history", "same")
        if is_a_key and (spelt_out := _as_a_map(node, symbol.name, name)):
            outside = [x for x in changes if not node.start <= x[0].start < node.end]
            changes = [*outside, spelt_out]
    return changes


def _is_in_sql(index: Index, symbol: Symbol) -> bool:
    return symbol.kind == "input" and any(
        slot.source == "parameter" and slot.name == symbol.name
        for query in index.scope.queries.values()
        if query.checked
        for slot in query.checked.statement.slots
    )


def _with_keys(field: Mapping, old: Scalar, keys: list[str]) -> Change:
    """Add keys to a field, each with its old name as the value."""
    source, first = field.source, field.keys["field_name"]
    spell = json.dumps if first.style else str
    pairs = [f"{spell(key)}: {json.dumps(old.text) if old.style else old.text}" for key in keys]
    if re.match(r"(&\S+\s+)?\{", field.place.text):
        return Place(source, old.end, old.end), "".join(f", {pair}" for pair in pairs)
    end = old.end + len(re.split(r"[\r\n]", source.text[old.end :], maxsplit=1)[0])
    new_line = "\r\n" if "\r\n" in source.text else "\n"
    indent = new_line + " " * (source.position(first.start)[1] - 1)
    return Place(source, end, end), "".join(indent + pair for pair in pairs)


def _as_a_map(same: Node, old: str, new: str) -> Change | None:
    """A `same` that names a column and an input at once must now tell the two apart."""
    listed = same.items if isinstance(same, Sequence) else [same]
    columns = [each for each in listed if isinstance(each, Scalar)]
    if all(each.text != old for each in columns):
        return None
    spell = json.dumps if columns[0].style else str
    pairs = [f"{spell(x.text)}: {spell(new if x.text == old else x.text)}" for x in columns]
    end = same.end if same.place.text.startswith("[") else columns[-1].end
    return Place(same.source, same.start, end), "{" + ", ".join(pairs) + "}"
