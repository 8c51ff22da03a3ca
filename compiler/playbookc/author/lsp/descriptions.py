"""Describes a symbol or a key in Markdown, for hover and completion."""

from datetime import timedelta
from pathlib import Path

from lsprotocol import types

from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.checker.scope import ERROR, Items, QueryInfo, Signals, Site
from playbook_compiler.documents.tree import Mapping
from playbook_compiler.source import Place
from playbook_runtime.expressions.describe import literal
from playbook_runtime.values import TYPE_WORDS
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.symbols import Index, Symbol, field_at, walk

VARIABLES = {
    "now": "The time at which the run started, in UTC.",
    "c_ground": "The weighted sum of the four factors, from 0 to 1.",
    "alpha": "The setting `llm_uncertainty_alpha`.",
    "u_llm": "The model's doubt, from 0 to 1.",
    "evidence_completeness": "How much evidence is there, from 0 to 1.",
    "signal_strength": "How strong the evidence is, from 0 to 1.",
    "signal_agreement": "How well the evidence agrees, from 0 to 1.",
    "data_quality": "How sound the evidence is, from 0 to 1.",
}


def hover(editor: Editor, path: Path, params: types.HoverParams) -> types.Hover | None:
    """Describe what is under the cursor."""
    index, offset = editor.index(path), editor.offset(path, params.position)
    mention = index.at(offset)
    found = (describe(index, mention.symbol), mention.place) if mention else _key(index, offset)
    if found is None or not found[0]:
        return None
    content = types.MarkupContent(types.MarkupKind.Markdown, found[0])
    return types.Hover(content, editor.range(found[1]))


def _key(index: Index, offset: int) -> tuple[str, Place] | None:
    if not index.root:
        return None
    for path, node in walk(index.root):
        if not isinstance(node, Mapping):
            continue
        for name, key in node.keys.items():
            if key.start <= offset <= key.end and (field := field_at((*path, name))):
                return f"`{name}`\n\n{field.description}", key.place
    return None


def describe(index: Index, symbol: Symbol) -> str:
    """Return a heading and any details, or nothing for an unknown symbol."""
    return "\n\n".join(filter(None, _paragraphs(index, symbol)))


def _paragraphs(index: Index, symbol: Symbol) -> list[str]:
    name, scope = symbol.name, index.scope
    match symbol.kind:
        case "function":
            return [text for usage, doc in FUNCTIONS[name] for text in (f"`{usage}`", doc)]
        case "variable":
            return [f"`{name}`", VARIABLES.get(name, "")]
        case "input" if field := scope.inputs.get(name):
            optional = "" if field.required else ", optional"
            heading = f"`{name if field.fields else f'input.{name}'}`: {TYPE_WORDS[field.type]}"
            source = f"From `{'.'.join(field.path)}` in the event." if field.path else ""
            fields = "\n".join(f"- `{each.name}`: {each.type}" for each in field.fields)
            return [heading + optional, field.description, source, fields]
        case "history" if name in scope.queries:
            return _history(scope.queries[name])
        case "column" if column := index.column(symbol):
            kind = "of unknown type" if column.type == "any" else TYPE_WORDS[column.type]
            entry = scope.queries[symbol.within].entry
            return [f"`{symbol.within}.{column.name}`: {kind}", entry.description if entry else ""]
        case "query":
            return _query(index, symbol)
        case "definition" if name in scope.definitions:
            return _definition(index, name)
        case "label" if index.analysis.document:
            for label in index.analysis.document.value.labels:
                if label.label_id == name:
                    facts = ["label", label.severity, "always reviewed" if label.review else None]
                    heading = f"`{name}`: {', '.join(filter(None, facts))}"
                    return [heading, label.description or label.display_name]
    return []


def _history(query: QueryInfo) -> list[str]:
    if (history := query.history) is None:
        return [f"`{query.id}`: a history"]
    source = (
        "this playbook's decisions" if query.entry is None else f"`{history.of}@{query.version}`"
    )
    reach = literal(timedelta(microseconds=history.within_us))
    tests = [f"`{history.time}` is in the last {reach}"]
    tests += [f"`{column}` is `input.{name}`" for column, name in history.same]
    if history.known_at:
        tests.append(f"`{history.known_at}` has passed")
    if own := history.own_row:
        tests.append(f"`{own.column}` is not `input.{own.input}`")
    return [
        f"`{query.id}`: a history of {source}",
        query.description or (query.entry.description if query.entry else ""),
        f"The rows where {', and '.join(tests)}.",
        "\n".join(f"- `{each.name}`: {each.type}" for each in query.columns.values()),
    ]


def _query(index: Index, symbol: Symbol) -> list[str]:
    if (entry := index.entry(symbol)) is None:
        return []
    title, query = f"`{entry.id}@{entry.version}`", index.scope.queries.get(entry.id)
    if entry.members is not None:
        members = ", ".join(f"`{member.text}`" for member in entry.members)
        return [f"{title}: a bundle of {members}", entry.description]
    if entry.is_history:
        return [f"{title}: a table's past, for the `of` of a history", entry.description]
    if query is None or query.entry is not entry:
        return [title, entry.description]
    columns = "\n".join(f"- `{each.name}`: {each.type}" for each in query.columns.values())
    return [f"{title}: {'one row' if query.one_row else 'many rows'}", entry.description, columns]


def _definition(index: Index, name: str) -> list[str]:
    assert index.analysis.checked is not None
    value, body = index.analysis.checked.definitions[name], index.scope.definitions[name].body
    if isinstance(value, Items):
        noun = "table" if value.form == "table" else "list"
        kind = f"a {noun} of {len(value.constants) + len(value.others):,}"
    else:
        kind = "a definition" if value is ERROR else TYPE_WORDS[value.type]
    text = f"```\n{body.scalar.text.strip()}\n```" if isinstance(body, Site) else ""
    if isinstance(body, Signals):
        kind = "a score"
        text = "\n".join(
            f"- {x.points:+} `{x.id}`: `{x.site.text(x.site.tree)}`" for x in body.each
        )
    return [f"`{name}`: {kind}", text]
