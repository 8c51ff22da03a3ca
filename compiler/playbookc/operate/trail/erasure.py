"""Chooses sessions and blanks them. A chained record says who and why, without the erased text."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, NotRequired, TypedDict

from playbook_runtime import AuditError, AuditRecord
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS, SHADOW, SIGN_INS
from playbook_runtime.audit.facts import DAMAGED, FOR_A_PERSON, entry_of, ticks
from playbook_runtime.audit.markers import erased_by, hidden_id, is_note, is_whole
from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.copies import redact_sessions, sources_of, without_text
from playbookc.operate.trail.escalations import settles
from playbookc.operate.trail.holds import prune_holds
from playbookc.operate.trail.lookup import record_of
from playbookc.operate.trail.losses import pending_and_answered
from playbookc.operate.trail.needles import Needle, texts_in
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.upkeep import upkeep_of
from playbookc.reports.figures import counted

_SHORTEST = 3  # characters to search for
_SHORTEST_VALUE = 6  # of a session's own values, to be kept out of the reason
_MOST_LISTED = 1000
_PAGE = 100
_MARK = "[erased]"

Progress = Callable[[str, int, int | None], None]
_MOST_AT_ONCE = 500  # sessions in one transaction, so that writers do not wait long


class Erasure(TypedDict):
    """What was erased, or would be. `sessions` names the first few, where that repeats nothing."""

    dry_run: bool
    erased: int
    pending: int  # this and the next two count among the erased
    answered: int
    only_in_evidence: int  # in no input, id or note, so the case may be someone else's
    redacted: int  # other sessions that stay, without some rows of their histories
    sessions: list[dict[str, Any]]
    warnings: list[str]
    before: NotRequired[str]  # the cut-off of a pruning


class Eraser:
    """Each method erases, or with `dry_run` only reports."""

    def __init__(
        self, store: SqlAudit, by: str, reason: str, dry_run: bool, progress: Progress
    ) -> None:
        self._store = store
        self._by, self._reason = by, reason
        self._dry_run = dry_run
        self._progress = progress
        self._warnings: list[str] = []
        self._in_rows: dict[int, Needle] = {}  # sessions that lose only the rows that hold it

    def session(self, session_id: str) -> Erasure:
        """Erase one session."""
        record = record_of(self._store, session_id, erased=True)
        if erased_by(record) is not None:
            self._warnings.append("that session was already erased")
            return self._erase({}, after=record.sequence)
        body = _parsed(record)
        result = body.get("result") if isinstance(body, dict) else None
        values = texts_in([result.get("inputs"), result.get("evidence")] if result else [])
        long = {text for text in values if len(text.strip()) >= _SHORTEST_VALUE}
        for text in sorted(long - {session_id, self._by}, key=len, reverse=True):
            if text.casefold() in self._reason.casefold():
                self._reason = self._without(self._reason, Needle(text))
        return self._erase({record.sequence: session_id}, after=record.sequence)

    def containing(self, text: str) -> Erasure:
        """Erase every session whose content, id or reviewers' notes hold this text, whole.

        One that has it only from rows of its histories is another case, and loses just those.
        """
        needle = Needle(text.strip())
        if len(needle.folded) < _SHORTEST:
            raise PlaybookError(f"--containing needs at least {_SHORTEST} characters")
        self._by, self._reason = (self._without(x, needle) for x in (self._by, self._reason))
        chosen: dict[int, str | None] = {}
        in_id, in_part, elsewhere = set[int](), set[int](), set[int]()
        in_evidence, named = set[int](), set[int]()
        bundles = list(Plans(self._store).every())
        plans = {bundle.digest: bundle.plan for bundle in bundles}
        for record in self._records():
            key, is_blank = str(record.session_id), erased_by(record) is not None
            ids = [] if key.startswith("\t") else [key]
            body = None if is_blank else _parsed(record)
            if not needle.is_in(texts_in([ids, body])):
                continue
            owner = notes.session_of(record)
            if needle.is_in(ids):
                in_id.add(owner)
            content = list(texts_in(_content(body)))
            # If the content has a longer address, the id `case-jo-ann@x.example` means that one.
            is_named = any(map(needle.is_a_field_of, ids)) and not needle.is_in(content)
            if is_blank or is_named or needle.is_whole_in(ids + content):
                if any(map(needle.may_have_built, ids)) or needle.is_whole_in(_said(body)):
                    named.add(owner)
                elif rest := self._redacted(record, plans.get(record.bundle_digest), needle):
                    self._in_rows[owner] = needle
                    if needle.is_in(texts_in([ids, _content(rest)])):
                        in_part.add(owner)
                    continue
                elif needle.is_whole_in(texts_in(_part(body, "result", "evidence"))):
                    in_evidence.add(owner)
                if owner not in chosen:
                    session = record if ids else next(self._store.records(owner - 1), record)
                    is_shown = owner not in in_id and not is_note(session)
                    chosen[owner] = session.session_id if is_shown else None
            elif needle.is_in(ids + content):
                in_part.add(owner)
            # A session that has the text from one that is erased will lose it too.
            elif needle.is_whole_in(texts_in(body)) and not sources_of(record) & chosen.keys():
                elsewhere.add(owner)
        if spared := sorted(in_part - chosen.keys()):
            self._warnings.append(
                f"{counted(len(spared), 'session')} kept, where the text is only a part of a "
                f"longer word, id or address; to see the first, run `playbookc audit list --after "
                f"{spared[0] - 1} --limit 1`"
            )
        if kept := elsewhere - chosen.keys():
            self._warnings.append(
                f"the text stays in {counted(len(kept), 'record')}, from record {min(kept)}, but "
                "only as a name or a label, or in a rule or the reason for an earlier erasure"
            )
        hidden: set[str] = set()
        for bundle in bundles:
            plan = bundle.plan
            hidden |= {f"`input.{field.name}`" for field in plan.inputs if field.never_store}
            hidden |= {f"`{x.id}.{name}`" for x in plan.queries for name in x.never_store}
            if needle.is_whole_in(texts_in(json.loads(bundle.to_bytes()))):
                self._warnings.append(
                    f"the text is in the playbook `{bundle.plan.id}` {bundle.plan.version} itself, "
                    "which stays in the store"
                )
        if hidden and not (chosen or self._in_rows):
            self._warnings.append(
                f"no session can be found by what is never stored: {', '.join(sorted(hidden))}; "
                "to erase a person's sessions, search for an id that is stored"
            )
        # A caller may build an id from the text, so an erased session's id holds none of it.
        return self._erase(chosen, in_id, only_in_evidence=len(in_evidence - named))

    def _redacted(
        self, record: AuditRecord, plan: Plan | None, needle: Needle
    ) -> dict[str, Any] | None:
        """Return a session's body without the text, if to take rows of its histories is enough."""
        if plan is None or is_note(record) or erased_by(record) is not None:
            return None
        histories = [query.id for query in plan.queries if query.history]
        if not histories or needle.is_whole_in(texts_in(_content(_parsed(record), histories))):
            return None
        # An erasure does not vouch for a record that was edited.
        if not (record.is_intact() or self._store.read(partial(notes.is_sound, record=record))):
            return None
        return without_text(record, plan, needle)

    def before(self, moment: datetime, include_pending: bool) -> Erasure:
        """Erase the sessions whose clock is before a time, but for those that await review."""
        old, pending, damaged = dict[int, None](), set[int](), 0
        plans = Plans(self._store)
        # The records are read, and not the index: the chain does not protect that from edits.
        for record in self._records():
            if notes.is_outcome(record) and (session := notes.session_of(record)) in old:
                pending.discard(session)
                if not (include_pending or settles(record, plans)):
                    pending.add(session)
            clock, _, keys = entry_of(record)
            damaged += DAMAGED in keys
            if clock is not None and clock < ticks(moment):
                old[record.sequence] = None
                if FOR_A_PERSON in keys and not include_pending:
                    pending.add(record.sequence)
        if damaged:
            count = counted(damaged, "damaged record")
            self._warnings.append(f"{count} could not be dated; run `playbookc audit verify`")
        if pending:
            self._warnings.append(
                f"{counted(len(pending), 'older session')} kept, as they still await review; "
                "`playbookc audit list --pending` shows them, and --include-pending erases them too"
            )
        self._warnings += _histories_cut_short(plans, moment)
        if not self._dry_run:
            _prune_side_tables(self._store, moment)
        done = self._erase({sequence: None for sequence in old if sequence not in pending})
        done["before"] = moment.isoformat()
        return done

    def _records(self, after: int | None = None) -> Iterator[AuditRecord]:
        for done, record in enumerate(self._store.records(after)):
            if not done % 1000:
                self._progress("Searching", done, None)
            yield record

    def _holders(self, chosen: Collection[int], after: int | None) -> list[int]:
        """Return the sessions that stay, and hold the text or a copy of a chosen or blank one."""
        found = set(self._in_rows).difference(chosen)
        queries = (each for bundle in Plans(self._store).every() for each in bundle.plan.queries)
        if not any(query.origin == "decisions" for query in queries):
            return sorted(found)
        records = self._records(after)
        while page := {x.sequence: sources_of(x) for x in islice(records, _PAGE)}:
            sources = set[int]().union(*page.values())
            gone = {each for each in sources if each in chosen}
            gone |= self._store.read(partial(chain.erased_among, sequences=sources - gone))
            found |= {at for at, held in page.items() if held & gone and at not in chosen}
        return sorted(found)

    def _redact(self, holders: list[int]) -> int:
        damaged = []
        for start in range(0, len(holders), _PAGE):
            self._progress("Redacting", start, len(holders))
            part = holders[start : start + _PAGE]
            damaged += redact_sessions(self._store, part, self._in_rows, self._by, self._reason)
        if damaged:
            self._warnings.append(
                f"copies stay in {counted(len(damaged), 'damaged session')}, from record "
                f"{damaged[0]}; `playbookc audit verify` names them, so that you can erase them too"
            )
        return len(holders) - len(damaged)

    def _erase(
        self,
        chosen: dict[int, str | None],
        hide: Iterable[int] = (),
        after: int | None = None,
        only_in_evidence: int = 0,
    ) -> Erasure:
        store, sequences, erased = self._store, sorted(chosen), 0
        listed = [{"sequence": at, "session_id": chosen[at]} for at in sequences[:_MOST_LISTED]]
        pending, answered = pending_and_answered(store, sequences)
        done = Erasure(
            dry_run=self._dry_run,
            erased=len(chosen),
            pending=pending,
            answered=answered,
            only_in_evidence=only_in_evidence,
            redacted=0,
            sessions=listed,
            warnings=self._warnings,
        )
        if self._dry_run:
            done["redacted"] = len(self._holders(chosen, after))
            return done
        hidden, upkeep = set(hide), upkeep_of(store)
        try:
            for start in range(0, len(sequences), _MOST_AT_ONCE):
                self._progress("Erasing", start, len(sequences))
                part = sequences[start : start + _MOST_AT_ONCE]
                erased += blank_sessions(store, part, self._by, self._reason, hidden)
            # Only now, as no run stores a copy of a session that is blank.
            redacted = self._redact(self._holders(chosen, after))
            self._progress("Scrubbing", 0, None)
            upkeep.scrub()  # even if nothing was found, as an earlier try may have stopped here
        except AuditError as error:
            raise AuditError(
                f"{error}. The erasure is not complete ({erased:,} of "
                f"{counted(len(sequences), 'session')} blanked); mend that, and run it again"
            ) from None
        if (erased or redacted) and upkeep.left_behind:
            self._warnings.append(upkeep.left_behind)
        done["erased"], done["redacted"] = erased, redacted
        return done

    def _without(self, text: str, needle: Needle) -> str:
        if not needle.is_in([text]):
            return text
        self._warnings.append(f"the record of this erasure says {_MARK} in place of erased text")
        text = re.sub(re.escape(needle.text), _MARK, text, flags=re.IGNORECASE)
        return _MARK if needle.is_in([text]) else text


def _parsed(record: AuditRecord) -> Any:
    try:
        return json.loads(record.body)
    except (ValueError, TypeError, RecursionError):
        return str(record.body)  # damaged, and searched as it is


def _part(body: Any, *path: str) -> Any:
    """Return what stands there, or None if the body is of another kind or is damaged."""
    for key in path:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def _said(body: Any) -> list[str]:
    """Return the texts that a caller or a reviewer gave: inputs, or an outcome's note."""
    inputs = [_part(body, "result", "inputs"), _part(body, "exact_inputs")]
    values = [list(each.values()) for each in inputs if isinstance(each, dict)]
    return list(texts_in([values, _part(body, "outcome", "note")]))


def _content(body: Any, but_for: Collection[str] = ()) -> Any:
    """Return the parts of a body that came from the case, and not from the playbook or from us.

    The rows of the queries in `but_for` are left out.
    """
    try:
        if "erasure" in body and "result" not in body and isinstance(body, dict):
            return []
        if "outcome" in body:
            return [body["outcome"]["note"]]
        result = body["result"]
        # The rows of earlier decisions are those sessions' content, and go when they do.
        verdict, copied = result["verdict"] or {}, {*body.get("decisions", ())}
        copied |= {query for query in but_for if isinstance(result["evidence"].get(query), list)}
        evidence = [rows for query, rows in result["evidence"].items() if query not in copied]
        rows = [row for each in evidence for row in (each if isinstance(each, list) else [each])]
        return [
            [
                list(each.values())
                for each in (*rows, result["inputs"], body.get("exact_inputs", {}))
            ],
            [tagged[1] for query, *_, tagged in body["exact_values"] if query not in copied],
            [value for name, value in verdict.items() if name not in ("verdict", "citations")],
            result["model_problems"],
            # A prompt shows the case as it is above. The rest of it is the playbook's.
            [[each["error"], (each["reply"] or {}).get("text")] for each in body["exchanges"]],
        ]
    except (LookupError, TypeError, AttributeError, ValueError):
        return body  # damaged, so any part of it may be content


def blank_sessions(
    store: SqlAudit, sequences: Sequence[int], by: str, reason: str, hide: Collection[int] = ()
) -> int:
    """Erase sessions and their outcomes, all or none, and return how many were not yet erased.

    Those in `hide` lose their session id too. Call `Upkeep.scrub` afterwards.
    """

    def work(connection: chain.Connection) -> int:
        sessions = [
            record
            for record in chain.among(connection, "sequence", sequences)
            if erased_by(record) is None or record.sequence in hide
        ]
        head = notes.head_of(connection)
        if not sessions or head is None:
            return 0
        answers = notes.outcomes_of(connection, [record.sequence for record in sessions])
        records = sessions + [record for each in answers.values() for record in each]
        place, seals, rows = head[0] + 1, {}, []
        for record in records:
            blank = notes.blanked(record, place)
            if record.sequence in hide:
                blank = blank._replace(session_id=hidden_id(record.session_id))
            # An erasure does not vouch for a record that was edited, so `verify` still names it.
            if notes.is_sound(connection, record):
                seals[str(record.sequence)] = notes.seal(blank)
            rows.append((blank.session_id, blank.body, blank.sequence))
        with upkeep_of(store).updating(connection):
            update = f"UPDATE {RECORDS} SET session_id = ?, body = ? WHERE sequence = ?"
            connection.executemany(update, rows)
            if store.has_side_tables(connection):
                _unindex(connection, sessions)
        content = {"by": by, "reason": reason, "sessions": len(sessions), "records": seals}
        body, digest = notes.write_note("erasure", content), sessions[0].bundle_digest
        chain.insert(connection, AuditRecord.after(head, notes.erasure_key(place), digest, body))
        return len(sessions)

    return store.write(work)


def _histories_cut_short(plans: Plans, moment: datetime) -> list[str]:
    """Name each history of decisions that still counts sessions from before the cut-off."""
    kept_us = ticks(datetime.now(UTC)) - ticks(moment)
    cut_short = {
        (bundle.plan.id, query.id): bundle.plan.version
        for bundle in plans.every()
        for query in bundle.plan.queries
        if query.origin == "decisions" and query.history and query.history.within_us > kept_us
    }
    return [
        f"the history `{history}` of `{playbook}` {version} looks back past the cut-off, and "
        "pruned sessions no longer count in it; to keep strikes and limits whole, prune only "
        "what is older than its `within`"
        for (playbook, history), version in sorted(cut_short.items())
    ]


def _prune_side_tables(store: SqlAudit, before: datetime) -> None:
    """Delete the shadow counts from before a time, and the holds and sign-ins that had ended."""

    def work(connection: chain.Connection) -> None:
        if store.has_side_tables(connection):
            connection.execute(f"DELETE FROM {SHADOW} WHERE clock < ?", (ticks(before),))
            prune_holds(connection, before)
            ended = f"SELECT cookie FROM {SIGN_INS} GROUP BY cookie HAVING max(expires) < ?"
            connection.execute(
                f"DELETE FROM {SIGN_INS} WHERE cookie IN ({ended})", (ticks(before),)
            )

    store.write(work)


def _unindex(connection: chain.Connection, sessions: list[AuditRecord]) -> None:
    keys = [(key, record.sequence) for record in sessions for key in entry_of(record).keys]
    connection.executemany(f"DELETE FROM {KEYS} WHERE key = ? AND sequence = ?", keys)
    # The keys that a damaged record once had are not known, so the whole table is searched.
    damaged = [(x.sequence,) for x in sessions if erased_by(x) is None and not is_whole(x)]
    connection.executemany(f"DELETE FROM {KEYS} WHERE sequence = ?", damaged)
    these = f"sequence IN ({', '.join(str(int(record.sequence)) for record in sessions)})"
    connection.execute(f"UPDATE {INDEX} SET clock = NULL, facts = NULL WHERE {these}")
    connection.execute(f"UPDATE {SHADOW} SET sequence = NULL WHERE {these}")
