"""Reviewers' answers in the order given, for a system that acts on them.

A cursor is a place in the chain. Writers take turns and only append, so no answer can turn up
behind a cursor later, and a correction is one more answer.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from time import monotonic
from typing import Any, TypedDict

from playbook_runtime import AuditError, AuditRecord
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, RECORDS
from playbook_runtime.audit.body import read_body
from playbookc.operate.trail import notes
from playbookc.operate.trail.escalations import escalates
from playbookc.operate.trail.lookup import unknown_names
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Wanted

Entry = dict[str, Any]
PAGE = 100
SECONDS = 2.0  # after which a page ends, however little it holds
_OUTCOME_BODY = notes.write_note("outcome", {}).rstrip("}")
_FIRST_REMOVED = f"""SELECT min(i.sequence + 0) FROM {INDEX} i
    WHERE i.clock IS NULL AND i.sequence > ? AND i.sequence <= ?
    AND (SELECT r.sequence FROM {RECORDS} r WHERE r.sequence = i.sequence) IS NULL"""


class Page(TypedDict):
    """Some answers. `next` is the cursor after them, and `caught_up` says that none was left."""

    outcomes: list[Entry]
    next: int
    caught_up: bool
    warnings: list[str]


class DamagedError(AuditError):
    """The answer at `sequence` cannot be given. A reader that takes it as its cursor goes past."""

    def __init__(self, sequence: int, cause: str) -> None:
        super().__init__(
            f"the feed stops at record {sequence}, as {cause}; run `playbookc audit verify`"
        )
        self.sequence = sequence


class BeyondHeadError(AuditError):
    """The cursor is not one of this chain's."""


class Feed:
    """The answers in one store, or those to one playbook's cases."""

    def __init__(self, store: SqlAudit, plans: Plans, playbook: str | None = None) -> None:
        self._store, self._plans, self._playbook = store, plans, playbook
        self._erasures = lru_cache(maxsize=16)(partial(notes.erasure_at, find=store.find))

    def page(self, after: int, limit: int = PAGE, seconds: float = SECONDS) -> Page:
        """Return the answers after a cursor. One that is damaged ends a page, or else raises."""
        deadline = monotonic() + seconds
        head = (self._store.read(notes.head_of) or (0,))[0]
        if after > head:
            raise BeyondHeadError(
                f"the cursor is {after}, but the audit trail ends at record {head}; either this is "
                "another store, or it was restored from a backup and has lost its later records"
            )
        page = Page(outcomes=[], next=after, caught_up=True, warnings=[])
        if after == head:
            return page
        if self._playbook is not None and self._playbook not in self._plans.names("id"):
            # The cursor stays, so that no answer is lost to a misspelt id.
            page["warnings"] = unknown_names(self._plans, Wanted(playbook=self._playbook))
            return page
        try:
            for reached, entry in self._steps(after, min(limit, PAGE)):
                page["next"] = reached
                if entry is not None:
                    page["outcomes"].append(entry)
                if reached >= head or len(page["outcomes"]) == limit or monotonic() > deadline:
                    break
        except DamagedError:
            if not page["outcomes"]:
                raise
        page["caught_up"] = page["next"] >= head
        return page

    def _steps(self, after: int, size: int) -> Iterator[tuple[int, Entry | None]]:
        """Yield each cursor that is safe to keep, with the answer that is at it, if any."""
        for reached, records in notes.notes_after(self._store, after, unfiltered=True):
            removed = self._first_removed(after, reached)
            answers = [
                x for x in records if _is_answer(x) and x.sequence < (removed or reached + 1)
            ]
            for start in range(0, len(answers), size):
                yield from self._entries(answers[start : start + size])
            if removed is not None:
                raise DamagedError(removed, "that record is missing, and may have been an answer")
            yield reached, None
            after = reached

    def _first_removed(self, after: int, reached: int) -> int | None:
        def look(connection: chain.Connection) -> int | None:
            if not self._store.has_side_tables(connection):
                return None
            [(first,)] = connection.execute(_FIRST_REMOVED, (after, reached)).fetchall()
            return None if first is None else int(first)

        return self._store.read(look)

    def _entries(self, answers: list[AuditRecord]) -> Iterator[tuple[int, Entry | None]]:
        wanted = [each for each in answers if not self._is_left_out(each)]
        earlier, sessions = (
            self._store.read(partial(_records_behind, wanted)) if wanted else ({}, {})
        )
        for answer in answers:
            session = sessions.get(notes.session_of(answer))
            if answer not in wanted or (session and notes.is_erased(session, self._erasures)):
                yield answer.sequence, None
            else:
                yield answer.sequence, self._entry(answer, session, earlier)

    def _is_left_out(self, answer: AuditRecord) -> bool:
        if not answer.is_intact():
            # To be blank is not enough, or anyone who can edit a record could hide an answer.
            return notes.is_erased(answer, self._erasures)
        plan = self._plans.find(answer.bundle_digest)
        return plan is not None and self._playbook not in (None, plan.id)

    def _entry(
        self, answer: AuditRecord, session: AuditRecord | None, earlier: dict[str, AuditRecord]
    ) -> Entry:
        plan = self._plans.find(answer.bundle_digest)
        part = "that answer"  # the one that is being read, for the error
        try:
            outcome = notes.read_outcome(answer)
            part = "the playbook that it belongs to"
            if plan is None:
                raise LookupError
            # As in a result, a label that asks for review gives no actions.
            actions = {x.id: [] if x.review else list(x.actions) for x in plan.labels}
            entry = outcome._asdict() | {"actions": actions[outcome.label], "supersedes": None}
            part = f"its session (record {notes.session_of(answer)})"
            if session is None:
                raise LookupError
            result = read_body(session)["result"]
            in_force = {"label": result["label"], "actions": result.get("actions", []), "number": 0}
            part = "the answer that it supersedes"
            for key in _keys_before(answer):
                before = notes.read_outcome(earlier[key])
                given = before._asdict() | {"actions": actions[before.label]}
                entry["supersedes"] = entry["supersedes"] or given
                if not escalates(plan, before.label):
                    in_force = {name: given[name] for name in in_force}
                    break
                part = "an earlier answer, which may still be in force,"
        except (AuditError, LookupError, ValueError):
            raise DamagedError(answer.sequence, f"{part} is damaged") from None
        return {
            "sequence": answer.sequence,
            "session_id": session.session_id,
            "playbook_id": plan.id,
            "playbook_version": plan.version,
            "inputs": result["inputs"],
            **entry,
            "escalated": escalates(plan, outcome.label),
            "was_in_force": in_force,
            "decision": {name: result.get(name, []) for name in ("label", "route", "actions")},
        }


def _is_answer(record: AuditRecord) -> bool:
    # Either may be the part that is damaged.
    return notes.is_outcome(record) or str(record.body).startswith(_OUTCOME_BODY)


def _keys_before(answer: AuditRecord) -> list[str]:
    """Return the keys of the same session's earlier answers, the latest first."""
    number = str(answer.session_id).rpartition(" ")[2]
    if not (answer.is_intact() and number.isdecimal()):
        return []
    session = notes.session_of(answer)
    latest = min(int(number) - 1, answer.sequence)  # a forged number may be of any size
    return [notes.outcome_key(session, each) for each in range(latest, 0, -1)]


def _records_behind(
    answers: list[AuditRecord], connection: chain.Connection
) -> tuple[dict[str, AuditRecord], dict[int, AuditRecord]]:
    """Return the answers before these, by key, and their sessions, by sequence."""
    keys = list({key for answer in answers for key in _keys_before(answer)})
    pages = (keys[start : start + PAGE] for start in range(0, len(keys), PAGE))
    earlier = [x for page in pages for x in chain.among(connection, "session_id", page)]
    # Sessions are read last, so that one shows any erasure that has emptied its answers meanwhile.
    sessions = chain.among(connection, "sequence", list(map(notes.session_of, answers)))
    return {x.session_id: x for x in earlier}, {x.sequence: x for x in sessions}
