"""Takes the copies of erased sessions out of the later ones that had them as rows of a history.

Those later sessions stay, and go on counting. A record's `decisions` says whose each row is.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from playbook_runtime import AuditRecord
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import RECORDS
from playbook_runtime.audit.body import encode_body, read_body
from playbook_runtime.audit.markers import redacted
from playbook_runtime.audit.masking import NOT_STORED, mask_exchange, mask_what_is_derived
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.upkeep import upkeep_of


def sources_of(record: AuditRecord) -> set[int]:
    """Return the sequences of the sessions of which a record holds a copy."""
    if '"decisions":{"' not in str(record.body):
        return set()
    try:
        lists = json.loads(record.body)["decisions"].values()
        return {each for sequences in lists for each in sequences if type(each) is int}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return set()


def redact_sessions(store: SqlAudit, sequences: Sequence[int], by: str, reason: str) -> list[int]:
    """Redact these sessions in one transaction, and return those that were too damaged for it."""
    plans = {bundle.digest: bundle.plan for bundle in Plans(store).every()}

    def work(connection: chain.Connection) -> list[int]:
        head = notes.head_of(connection)
        assert head is not None
        place, changed, damaged = head[0] + 1, [], []
        for record in chain.among(connection, "sequence", sequences):
            if not (gone := chain.erased_among(connection, sources_of(record))):
                continue
            # An erasure does not vouch for a record that was edited.
            if record.bundle_digest in plans and notes.is_sound(connection, record):
                body = _without(read_body(record), gone, plans[record.bundle_digest])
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


def _without(body: dict[str, Any], gone: Collection[int], plan: Plan) -> dict[str, Any]:
    """Return a body without those sessions' values. Their times stay, as in their own records."""
    result, sources = body["result"], body["decisions"]
    places = {(q, at) for q in sources for at, source in enumerate(sources[q]) if source in gone}
    evidence, lacking = result["evidence"], dict[tuple[str, str], None]()
    for query, at in sorted(places):
        row = evidence[query][at]
        names = [name for name, value in row.items() if name != "at" and value is not None]
        lacking.update(dict.fromkeys((query, name) for name in names))
        row.update(dict.fromkeys(names, NOT_STORED))
        sources[query][at] = None
    for shown in (result["explanation"] or {}).get("rows", ()):
        if (shown["query"], shown["index"]) in places:
            shown["row"] = evidence[shown["query"]][shown["index"]]
    before = body.get("not_stored", [])
    return {name: value for name, value in body.items() if name not in ("redacted_by", "check")} | {
        "result": mask_what_is_derived(result, plan, lacking),
        "exact_values": [each for each in body["exact_values"] if tuple(each[:2]) not in places],
        "exchanges": list(map(mask_exchange, body["exchanges"])),
        "not_stored": before + [list(each) for each in lacking if list(each) not in before],
    }
