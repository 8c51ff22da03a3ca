"""Says what the value at a path in a playbook stands for."""

from collections.abc import Iterator
from typing import Literal

from pydantic.fields import FieldInfo

from playbook_compiler.documents.tree import Mapping, Node, Sequence
from playbook_compiler.documents.validation import KeyPath, fields_of, section_at
from playbook_compiler.playbook import Playbook

Role = Literal[
    "condition", "formula", "label", "new label", "input", "new input",
    "reference", "catalog id", "catalog version", "query", "column",
]  # fmt: skip
_REFERENCE_LISTS = ("baseline_catalog_refs", "allowed_catalog_refs", "query_refs")


def role_of(path: KeyPath) -> Role | None:
    """Return the role of the text at `path`, if it holds names."""
    match path:
        case (
            ("decision_logic", "hard_rules", _, "condition")
            | ("evidence_request_policy", "trigger_deep_dive_if" | "stop_investigation_if")
            | ("deep_dive_modules", _, _, _, "expression")
            | ("guarantees", _, "when")
            | ("scores", _, _, "when")
        ):
            return "condition"
        case (
            ("definitions", _)
            | ("confidence_computation", "formula")
            | ("confidence_computation", "factors", _)
        ):
            return "formula"
        case (
            ("decision_logic", "hard_rules", _, "outcome")
            | ("decision_logic", "default_label")
            | ("guarantees", _, "label", *_)
            | ("output_contract", "schema", "properties", "verdict", "enum" | "const", *_)
        ):
            return "label"
        case ("decision_logic", "hard_rules", _, "rollout", "by"):
            return "input"
        case ("labels", _, "label_id"):
            return "new label"
        case ("input_context", _, "field_name"):
            return "new input"
        case ("evidence_ontology", *_, "sources", _, key):
            return "query" if key == "query" else "column"
        case (*_, key, int()) if key in _REFERENCE_LISTS:
            return "reference"
        case (*_, key, int(), "catalog_id" | "version" as part) if key in _REFERENCE_LISTS:
            return "catalog id" if part == "catalog_id" else "catalog version"
    return None


def field_at(path: KeyPath) -> FieldInfo | None:
    """Return the field of the playbook format that a path ends in."""
    return fields_of(section_at(Playbook, path[:-1])).get(str(path[-1])) if path else None


def walk(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
    """Yield a node and all below it, each with its path."""
    yield path, node
    if isinstance(node, Mapping):
        for key, value in node.values.items():
            yield from walk(value, (*path, key))
    elif isinstance(node, Sequence):
        for index, item in enumerate(node.items):
            yield from walk(item, (*path, index))
