"""Checks what a playbook declares: ids, inputs, labels and the output contract."""

from collections.abc import Iterable, Iterator
from typing import Any

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.validation import BROKEN, KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_runtime.errors import shorten
from playbook_runtime.plan import Contract

# What RE2 says, and what an author can do about it.
_PATTERN_ADVICE = {
    "missing )": "add the `)`, or write `\\(` to mean the bracket itself",
    "missing ]": "add the `]`, or write `\\[` to mean the bracket itself",
    "unexpected )": "remove the `)`, or write `\\)` to mean the bracket itself",
    "no argument": "`*`, `+` and `?` repeat what is before them; for any text write `.*`, "
    "and for the sign itself put `\\` before it",
    "invalid escape sequence: \\u": "a character by its number is written like `\\x{200b}`",
    "invalid perl operator: (?#": "a pattern cannot hold a comment; move it to a YAML comment",
    "invalid perl": "patterns are RE2, which cannot look ahead or behind; use two tests instead",
}


def pattern_help(error: ValueError) -> str:
    """Say how to mend a pattern that RE2 refused."""
    known = (help for start, help in _PATTERN_ADVICE.items() if str(error).startswith(start))
    return next(known, "patterns are RE2, which has no lookaround and no backreferences")


def check_ids(document: Validated[Playbook], report: Report) -> None:
    """Report ids that occur twice in one list."""
    playbook = document.value
    logic, ontology = playbook.decision_logic, playbook.evidence_ontology
    lists: list[tuple[KeyPath, str, Iterable[object]]] = [
        (("input_context",), "field_name", playbook.input_context),
        (("labels",), "label_id", playbook.labels),
        (("decision_logic", "hard_rules"), "rule_id", logic.hard_rules),
        (("decision_logic", "scoring_guidance"), "guidance_id", logic.scoring_guidance),
        (("evidence_ontology", "evidence_types"), "evidence_id", ontology.evidence_types),
        (("deep_dive_modules",), "module_id", playbook.deep_dive_modules),
        (("tags",), "tag_id", playbook.tags),
        (("guarantees",), "guarantee_id", playbook.guarantees),
    ]
    for index, dive in enumerate(playbook.deep_dive_modules):
        for key in ("entry_conditions", "exit_conditions"):
            lists.append((("deep_dive_modules", index, key), "condition_id", getattr(dive, key)))
    for index, given in enumerate(playbook.input_context):
        lists.append((("input_context", index, "fields"), "field_name", given.fields or ()))
    for path, key, items in lists:
        first: dict[str, int] = {}
        for index, item in enumerate(items):
            name = getattr(item, key)
            if name in (None, BROKEN):
                continue
            # Replies and column headers are read in any letter case.
            earlier = first.setdefault(
                name.lower() if len(path) == 1 or key == "field_name" else name, index
            )
            if earlier != index:
                line = document.root.at(*path, earlier, key).place.line
                place = document.root.at(*path, index, key).place
                help = f"it is also on line {line}; rename or remove one"
                report.add(
                    "duplicate-id", place, f"the `{key}` {shorten(name)} is used twice", help
                )


def check_label(document: Validated[Playbook], path: KeyPath, name: str, report: Report) -> None:
    """Report a label that the playbook does not declare."""
    labels = [label.label_id for label in document.value.labels]
    if labels and name != BROKEN and name not in labels and BROKEN not in labels:
        place, message = document.root.at(*path).place, f"there is no label {shorten(name)}"
        report.unknown("unknown-label", place, message, name, labels, "labels")


def check_guaranteed_labels(document: Validated[Playbook], report: Report) -> None:
    """Report each unknown label in a guarantee, and a guarantee that lists none."""
    for index, guarantee in enumerate(document.value.guarantees):
        path = ("guarantees", index, "label")
        for at, name in enumerate(guarantee.labels()):
            check_label(document, (*path, at), name, report)
        if not guarantee.labels():
            place, help = document.root.at(*path).place, "name the label that such a case must get"
            report.add("invalid-value", place, "this guarantee allows no label", help)


def check_contract(document: Validated[Playbook], report: Report) -> Contract:
    """Check that the contract's schema is a JSON Schema that needs nothing from outside."""
    contract = document.value.output_contract
    if contract.json_schema is not None:
        for path, message in _schema_problems(contract.json_schema):
            place = document.root.at("output_contract", "schema", *path).place
            report.add("invalid-value", place, f"this is not a usable JSON Schema: {message}")
    return Contract(tuple(contract.required_fields), contract.json_schema)


def _schema_problems(schema: dict[str, Any]) -> Iterator[tuple[KeyPath, str]]:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        checker: Any = jsonschema.Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            checker = jsonschema.validators.validator_for(schema, checker)
        checker.check_schema(schema)
    except jsonschema.SchemaError as error:
        # Of several alternatives that all failed, one that lists its choices says the most.
        cause = next((each for each in error.context if each.validator == "enum"), error)
        yield tuple(error.absolute_path), cause.message[:200]
        return
    if isinstance(schema.get("required"), bool):  # as draft 3 has it
        yield ("required",), "`required` must be a list of names"
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    stack: list[tuple[KeyPath, Any]] = [((), schema)]
    while stack:
        path, value = stack.pop()
        if path[-1:] == ("$ref",) and isinstance(value, str):
            try:
                resolver.lookup(value)
            except (Unresolvable, ValueError):
                yield path, f"{shorten(value)} does not lead to a part of this schema"
        elif isinstance(value, dict | list):
            steps = value.items() if isinstance(value, dict) else enumerate(value)
            stack += [((*path, step), item) for step, item in steps]


def check_actions(document: Validated[Playbook], report: Report) -> None:
    """Warn of actions that go with a label which always needs review, and so are never given."""
    playbook = document.value
    reviewed = {label.label_id for label in playbook.labels if label.review}
    owners: list[tuple[KeyPath, str]] = [
        (("labels", at), label.label_id)
        for at, label in enumerate(playbook.labels)
        if label.actions
    ]
    rules = enumerate(playbook.decision_logic.hard_rules)
    owners += [(("decision_logic", "hard_rules", at), x.outcome) for at, x in rules if x.actions]
    for path, label in owners:
        if label in reviewed:
            message = f"these actions are never given, because {shorten(label)} always needs review"
            help = "a result has actions only if it is automatic; remove them, or `review: true`"
            report.add(
                "actions-never-given", document.root.key_place(*path, "actions"), message, help
            )
