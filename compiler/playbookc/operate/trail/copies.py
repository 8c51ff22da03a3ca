"""Takes rows out of sessions' histories: copies of erased sessions, and rows with an erased text.

Those sessions are other cases, so they stay and go on counting. A record's `decisions` says whose
each copy is.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from playbook_runtime import AuditError, AuditRecord
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import RECORDS
from playbook_runtime.audit.body import encode_body, read_body
from playbook_runtime.audit.markers import erased_by, redacted
from playbook_runtime.audit.masking import NOT_STORED, mask_exchange, mask_what_is_derived
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.needles import Needle, texts_in
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.upkeep import upkeep_of

_Place = tuple[str, int]  # a query, and the index of one of its rows


def sources_of(record: AuditRecord) -> set[int]:
    """Return the sequences of the sessions of which a record holds a copy."""
    if '"decisions":{"' not in str(record.body):
        return set()
    try:
        lists = json.loads(record.body)["decisions"].values()
        return {each for sequences in lists for each in sequences if type(each) is int}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return set()


def redact_sessions(
    store: SqlAudit, sequences: Sequence[int], needles: Mapping[int, Needle], by: str, reason: str
) -> list[int]:
    """Redact these sessions in one transaction, and return those that were too damaged for it.

    Each loses its copies of blank sessions. One with a needle also loses the rows that hold it.
    """
    plans = {bundle.digest: bundle.plan for bundle in Plans(store).every()}

    def work(connection: chain.Connection) -> list[int]:
        head = notes.head_of(connection)
        assert head is not None
        place, changed, damaged = head[0] + 1, [], []
        for record in chain.among(connection, "sequence", sequences):
            gone = chain.erased_among(connection, sources_of(record))
            text = needles.get(record.sequence)
            if erased_by(record) is not None or not (gone or text):
                continue
            # An erasure does not vouch for a record that was edited.
            if record.bundle_digest in plans and notes.is_sound(connection, record):
                body, plan = read_body(record), plans[record.bundle_digest]
                places = _copies_of(body, gone)
                if text:
                    places |= _rows_holding(body, plan, text)
                body = _without(body, places, plan)
                changed.append(redacted(record, encode_body(body), place))
            else:
                damaged.append(record.sequence)
        if changed:
            with upkeep_of(store).updating(connection):
                rows = [(record.body, record.sequence) for record in changed]
                connection.executemany(f"UPDATE {RECORDS} SET body = ? WHERE sequence = ?", rows)
            seals = {str(record.sequence): notes.seal(record) for record in changed}
            content = {"by": by, "reason": reason, "sessions": 0, "records": seals}
            note, digest = notes.write_note("erasure", content), changed[0].bundle_digest
            chain.insert(
                connection, AuditRecord.after(head, notes.erasure_key(place), digest, note)
            )
        return damaged

    return store.write(work)


def without_text(record: AuditRecord, plan: Plan, needle: Needle) -> dict[str, Any] | None:
    """Return the body that a redaction would leave, or None if that still holds the text."""
    try:
        body = read_body(record)
        body = _without(body, _rows_holding(body, plan, needle), plan)
    except (AuditError, LookupError, TypeError, ValueError, AttributeError):
        return None  # it cannot be taken apart, so it goes whole
    return None if needle.is_whole_in(texts_in(body)) else body


def _copies_of(body: dict[str, Any], gone: Collection[int]) -> set[_Place]:
    sources = body.get("decisions", {})
    return {(q, at) for q in sources for at, source in enumerate(sources[q]) if source in gone}


def _rows_holding(body: dict[str, Any], plan: Plan, needle: Needle) -> set[_Place]:
    values = {
        (query.id, at): list(row.values())
        for query in plan.queries
        if query.history and isinstance(rows := body["result"]["evidence"].get(query.id), list)
        for at, row in enumerate(rows)
    }
    for query, at, _, (_, exact) in body["exact_values"]:
        if (query, at) in values:
            values[query, at].append(exact)
    return {place for place, row in values.items() if needle.is_whole_in(texts_in(row))}


def _without(body: dict[str, Any], places: set[_Place], plan: Plan) -> dict[str, Any]:
    """Return a body without those rows' values, even the nulls. Their times stay."""
    result, sources = body["result"], body.get("decisions", {})
    times = {query.id: query.history.time.lower() for query in plan.queries if query.history}
    evidence, lacking = result["evidence"], dict[tuple[str, str], None]()
    for query, at in sorted(places):
        row = evidence[query][at]
        names = [name for name in row if name.lower() != times[query]]
        lacking.update(dict.fromkeys((query, name) for name in names))
        row.update(dict.fromkeys(names, NOT_STORED))
        if query in sources:
            sources[query][at] = None
    for shown in (result["explanation"] or {}).get("rows", ()):
        if (shown["query"], shown["index"]) in places:
            shown["row"] = evidence[shown["query"]][shown["index"]]
    before = body.get("not_stored", [])
    taken = [list(each) for each in lacking if list(each) not in before]
    return {name: value for name, value in body.items() if name not in ("redacted_by", "check")} | {
        "result": mask_what_is_derived(result, plan, lacking),
        "exact_values": [each for each in body["exact_values"] if tuple(each[:2]) not in places],
        "exchanges": list(map(mask_exchange, body["exchanges"])),
        "not_stored": before + taken,
        "erased": body.get("erased", []) + taken,
    }
