"""A runner's use of an audit store: store before returning, and answer a repeat from the record."""

import hashlib
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from playbook_runtime.audit.body import has_inputs, read_body, restore_result, write_body
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.audit.record import AuditRecord, AuditStore
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import (
    AuditError,
    InputError,
    SessionConflictError,
    describe_exception,
    shorten,
)
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import Model
from playbook_runtime.run.case import Case
from playbook_runtime.run.inputs import validate_inputs, validate_session_id
from playbook_runtime.run.result import Result
from playbook_runtime.tracing import traced
from playbook_runtime.values import to_exact_json

if TYPE_CHECKING:
    from playbook_runtime.audit.decisions import Past, Turn

# Who asked for the runs of this thread or task. Each record holds the name.
caller: ContextVar[str | None] = ContextVar("playbook_caller", default=None)


class Trail:
    """The sessions of one runner. Whatever the store raises becomes an AuditError."""

    def __init__(
        self, store: AuditStore, bundle: Bundle, model: dict[str, Any] | None, second_look: float
    ) -> None:
        self._store = store
        self._bundle = bundle
        self._bundles = StoredBundles(store)
        self._model = model
        self._second_look = second_look
        self.keep = traced("playbook.store", self._keep, lambda *_: {})

    def recall(self, session_id: str, case: Case) -> Result | None:
        """Return the stored result of this session, if it ran before."""
        record = find_record(self._store, session_id)
        return None if record is None else self._repeat(record, case)

    def _keep(
        self, result: Result, case: Case, turn: "Turn | None" = None, past: "Past | None" = None
    ) -> Result:
        """Store a result and return it, or the one that a twin of this run stored first."""
        try:
            marks = self._marks(result) | ({"decisions": past.sources} if past else {})
            body = write_body(result, case, self._model, **marks)
            record = (turn or self._store).append(result.session_id, self._bundle, body)
            is_ours = record.body == body
        except AuditError:
            raise
        except Exception as error:
            raise AuditError(f"cannot store the session: {describe_exception(error)}") from error
        return result if is_ours else self._repeat(record, case)

    def _marks(self, result: Result) -> dict[str, Any]:
        marks: dict[str, Any] = {} if (name := caller.get()) is None else {"caller": name}
        if self._second_look and result.route == "auto":
            # By the id and not by chance, so that every replica would mark the same sessions.
            draw = int.from_bytes(hashlib.sha256(result.session_id.encode()).digest()[:6])
            if draw < self._second_look * 2**48:
                marks["second_look"] = True
        return marks

    def _repeat(self, record: AuditRecord, case: Case) -> Result:
        body, name = read_body(record), f"session {shorten(record.session_id)}"
        if record.bundle_digest == self._bundle.digest:
            if has_inputs(body, case.inputs):
                return replace(restore_result(body, case.plan), repeated=True)
            other = "other inputs"
        elif body["result"]["playbook_id"] != case.plan.id:
            other = "another playbook"
        elif (earlier := self._of_other_version(record, body, case)) is None:
            other = "another build of the playbook, and other inputs"
        else:
            is_rebuilt = earlier.playbook_version == case.plan.version
            other = "another build of this" if is_rebuilt else "another"
            error = SessionConflictError(
                f"{name} is already stored with {other} playbook version "
                f"({earlier.playbook_version}), which gave `{earlier.label}`; use that result, as "
                "a new session id would decide the case twice"
            )
            error.result = earlier
            raise error
        raise SessionConflictError(
            f"{name} is already stored with {other}; if this is another case, give it a new "
            "session id"
        )

    def _of_other_version(
        self, record: AuditRecord, body: dict[str, Any], case: Case
    ) -> Result | None:
        """Return the stored result, if it is about the same case as this run."""
        bundle = self._bundles.open(record.bundle_digest)
        if isinstance(bundle, str):
            raise AuditError(f"session {shorten(record.session_id)} is stored, but {bundle}")
        earlier = restore_result(body, bundle.plan)
        # The versions may differ in their inputs, and in the defaults of those that are left out.
        shared = [field for field in bundle.plan.inputs if field.name in case.inputs]
        defaults = {f.name: f.default for f in case.plan.inputs}
        for field in shared:
            value, was = case.inputs[field.name], to_exact_json(earlier.inputs[field.name])
            if was == field.default and to_exact_json(value) == defaults[field.name]:
                continue
            try:
                if not has_inputs(body, validate_inputs([field], case.inputs)):
                    return None
            except InputError:
                return None
        # An input may have been renamed, so those that only one version has must agree too.
        gone = _own_values(bundle.plan, earlier.inputs, case.inputs)
        new = _own_values(case.plan, case.inputs, earlier.inputs)
        if gone != new and (not shared or (gone and new)):
            return None
        return replace(earlier, repeated=True)


def _own_values(plan: Plan, inputs: dict[str, Any], others: dict[str, Any]) -> list[str]:
    """Return the values, defaults aside, of the inputs that `others` lacks."""
    values = [
        (to_exact_json(inputs[x.name]), x.default) for x in plan.inputs if x.name not in others
    ]
    return [str(value) for value, default in values if value != default]


def describe_model(model: Model | None, always_ask: bool, budget: int) -> dict[str, Any] | None:
    """Return what a record says about the model, and about how it was asked."""
    if model is None:
        return None
    # Only our own adapters are known to keep keys out of their `repr`.
    name = repr(model) if hasattr(model, "_has_safe_repr") else getattr(model, "name", None)
    return {
        "adapter": type(model).__name__,
        "name": name if isinstance(name, str) else None,
        "recorded": bool(getattr(model, "recorded", False)),
        "always_ask": always_ask,
        "evidence_budget": budget,
    }


def find_record(store: AuditStore, session_id: str) -> AuditRecord | None:
    """Return a session's record, or None. An id that no run accepts never reaches the store."""
    try:
        validate_session_id(session_id)
    except InputError:
        return None
    try:
        return store.find(session_id)
    except AuditError:
        raise
    except Exception as error:
        raise AuditError(f"cannot read the audit store: {describe_exception(error)}") from error
