"""Compares the index with the records, as the chain's hashes do not cover it."""

from collections.abc import Iterator
from itertools import islice, takewhile

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS
from playbook_runtime.audit.facts import entry_of
from playbook_runtime.audit.record import AuditRecord
from playbookc.operate.trail import notes
from playbookc.operate.trail.verify import MOST_PROBLEMS, ChainFault

_PAGE = 100
_ADVICE = "run `playbookc audit index --rebuild`"
_ENTRIES = f"SELECT sequence, clock, facts FROM {INDEX} WHERE sequence BETWEEN ? AND ?"
# Writers may have indexed more meanwhile. A key beyond even that belongs to no entry.
_TOTALS = f"""SELECT (SELECT count(*) FROM {INDEX} WHERE sequence <= ?), count(*) FROM {KEYS}
    WHERE sequence <= ? OR sequence > (SELECT coalesce(max(sequence), 0) FROM {INDEX})"""


def index_faults(store: SqlAudit) -> list[ChainFault]:
    """Return the first ways in which the index differs from a chain that is itself intact."""
    if not store.read(store.has_side_tables):
        return []
    while True:
        head, _ = store.read(notes.head_of) or (0, "")
        faults = list(islice(_differences(store), MOST_PROBLEMS))
        # An erasure changes both, so one that came between our two readings proves nothing.
        if not (faults and any(map(notes.is_erasure, store.records(head)))):
            return faults


def _differences(store: SqlAudit) -> Iterator[ChainFault]:
    last = store.read(chain.last_indexed)
    records = takewhile(lambda record: record.sequence <= last, store.records())
    entries, keys, agrees = 0, 0, True
    while page := list(islice(records, _PAGE)):
        count, wrong = _compare(store, page)
        entries, keys, agrees = entries + len(page), keys + count, agrees and not wrong
        for record in wrong:
            message = (
                f"the index disagrees with record {record.sequence} ({notes.name_of(record)}), "
                f"so a search may miss it; {_ADVICE}"
            )
            yield ChainFault("index", record.sequence, record.session_id, message)
    if agrees and tuple(store.rows(_TOTALS, last, last)[0]) != (entries, keys):
        message = (
            "the index has entries of no record, so it was edited or the newest records were cut; "
            f"rule out a cut with --head, and then {_ADVICE}"
        )
        yield ChainFault("index", None, None, message)


def _compare(store: SqlAudit, page: list[AuditRecord]) -> tuple[int, list[AuditRecord]]:
    """Return how many keys these records have, and those that the index has wrong."""
    span = page[0].sequence, page[-1].sequence
    wanted = [entry_of(record) for record in page]
    entries = set(map(tuple, store.rows(_ENTRIES, *span)))
    listed = ", ".join(map(str, {0}.union(*(entry.keys for entry in wanted))))
    select = (
        f"SELECT key, sequence FROM {KEYS} WHERE key IN ({listed}) AND sequence BETWEEN ? AND ?"
    )
    keys = set(map(tuple, store.rows(select, *span)))
    wrong = [
        record
        for record, entry in zip(page, wanted, strict=True)
        if (record.sequence, entry.clock, entry.facts) not in entries
        or any((key, record.sequence) not in keys for key in entry.keys)
    ]
    return sum(len(entry.keys) for entry in wanted), wrong
