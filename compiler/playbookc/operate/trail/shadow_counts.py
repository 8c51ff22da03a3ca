"""Counts of how a candidate playbook compared with the live one. They are not in the chain."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import SHADOW
from playbook_runtime.audit.facts import ticks

Kind = Literal["agreed", "disagreed", "failed", "skipped"]


class Side(NamedTuple):
    """What one version made of a case. With no `label`, it would leave the case to a model."""

    label: str | None
    route: str | None
    rule: str | None
    actions: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


class Comparison(NamedTuple):
    """One kind of result. `cause` says why a case failed or was skipped, and quotes no data."""

    playbook: str
    version: str
    bundle: str
    kind: Kind
    live: Side | None = None
    candidate: Side | None = None
    cause: str | None = None


class Compared(NamedTuple):
    """So many cases, up to this clock. `session` is the live session of one of them."""

    comparison: Comparison
    clock: datetime
    cases: int
    session: str | None = None


def save_comparisons(store: SqlAudit, counts: Iterable[Compared]) -> None:
    """Add counts. A session is kept as its place in the chain, as its id may be erased."""
    counts = list(counts)

    def work(connection: chain.Connection) -> None:
        ids = [each.session for each in counts if each.session is not None]
        places = {r.session_id: r.sequence for r in chain.among(connection, "session_id", ids)}
        rows = [
            (ticks(clock), json.dumps(comparison), cases, places.get(session or ""))
            for comparison, clock, cases, session in counts
        ]
        connection.executemany(f"INSERT INTO {SHADOW} VALUES (?, ?, ?, ?)", rows)

    store.write(work, side_tables=True)


def comparisons(
    store: SqlAudit, since: datetime, until: datetime, examples: int
) -> Iterator[tuple[Comparison, int, list[int]]]:
    """Yield each kind of result in a period, its cases, and the places of the latest few."""
    if not store.read(store.has_side_tables):
        return
    period = f"FROM {SHADOW} WHERE clock >= ? AND clock < ?"
    bounds = ticks(since), ticks(until)
    totals = store.rows(f"SELECT facts, sum(cases) {period} GROUP BY facts", *bounds)
    latest = f"SELECT sequence {period} AND facts = ? AND sequence IS NOT NULL ORDER BY clock DESC"
    for text, cases in Counter(dict(totals)).most_common():
        playbook, version, bundle, kind, live, candidate, cause = json.loads(text)
        sides = live and Side(*live), candidate and Side(*candidate)
        rows = store.rows(f"{latest} LIMIT {examples}", *bounds, text) if live else []
        comparison = Comparison(playbook, version, bundle, kind, sides[0], sides[1], cause)
        yield comparison, int(cases), [sequence for (sequence,) in rows]
