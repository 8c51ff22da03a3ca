"""Gives a stored session's inputs to a playbook, and says which of them are not known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from playbook_runtime.audit.masking import INPUT, NOT_STORED, columns_read, mask_inputs
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.inputs import validate_inputs


class PlayedInputs:
    """The inputs that `recorded` stored, for `plan`, which may be another version.

    `unknown` says why the record lacks an input or a field of a list, by `(query, name)`. Such a
    value is null in `values`, so nothing that reads it may be relied on.
    """

    def __init__(
        self,
        recorded: Plan,
        stored: Mapping[str, Any],
        lacking: Sequence[Sequence[str]],
        plan: Plan,
    ) -> None:
        self._plan = plan
        self._lacking = {(query, name) for query, name in lacking}
        self.unknown: dict[tuple[str, str], str] = {}
        self.notes: list[str] = []
        self._compare(INPUT, recorded.inputs, plan.inputs)
        known = {field.name for field in plan.inputs}
        self.values = {name: value for name, value in stored.items() if name in known}
        self.values = mask_inputs(self.values, self.unknown, None)
        for name in sorted(stored.keys() - known):
            if stored[name] is not None:
                self.notes.append(
                    f"the stored input `{name}` was left out, as this version lacks it"
                )

    def _compare(self, owner: str, old: Sequence[InputField], new: Sequence[InputField]) -> None:
        recorded = {field.name: field for field in old}
        for field in new:
            was, key = recorded.get(field.name), (owner, field.name)
            if was is None:
                # An event may have held it, whereas inputs given by name hold nothing else.
                if field.path or field.fields or owner != INPUT:
                    self.unknown[key] = "was not recorded"
            elif (was.path or owner != INPUT) and _path(was) != _path(field):
                self.unknown[key] = f"was recorded from `{_path(was)}`, not from `{_path(field)}`"
            elif key in self._lacking:
                self.unknown[key] = "is never stored"
            elif field.fields:
                self._compare(field.name, was.fields, field.fields)

    def typed(self) -> dict[str, Any]:
        """Return them for a run, or raise InputError if the playbook refuses them."""

        def relaxed(owner: str, field: InputField) -> InputField:
            if (owner, field.name) in self.unknown:
                return field._replace(required=False, default=None)
            return field._replace(fields=tuple(relaxed(field.name, x) for x in field.fields))

        return validate_inputs([relaxed(INPUT, x) for x in self._plan.inputs], self.values)

    def with_marks(self) -> dict[str, Any]:
        """Return `values` with a mark for each text that is required, but was never stored."""

        def marked(owner: str, fields: Sequence[InputField], row: dict[str, Any]) -> dict[str, Any]:
            row = dict(row)
            for field in fields:
                if (
                    (owner, field.name) in self._lacking
                    and field.required
                    and field.type == "string"
                ):
                    row[field.name] = NOT_STORED
                elif field.fields and row.get(field.name):
                    row[field.name] = [marked(field.name, field.fields, x) for x in row[field.name]]
            return row

        return marked(INPUT, self._plan.inputs, self.values)

    def read_by(self, conditions: Iterable[Expr]) -> list[str]:
        """Say which unknown values these conditions read, and why each is not known."""
        conditions = list(conditions)
        columns = columns_read(conditions) if self.unknown else set()
        lists = {query for condition in conditions for query in condition.reads}
        return [
            f"`{owner}.{name}` {why}"
            for (owner, name), why in self.unknown.items()
            if (owner, name.lower()) in columns or (owner == INPUT and self._is_list(name, lists))
        ]

    def _is_list(self, name: str, among: set[str]) -> bool:
        return name in among and any(x.name == name and x.fields for x in self._plan.inputs)


def _path(field: InputField) -> str:
    return ".".join(field.path or (field.name,))
