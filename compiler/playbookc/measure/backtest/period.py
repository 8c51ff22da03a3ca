"""Keeps the cases of one period. The evidence is left whole, so each keeps its past."""

from datetime import UTC, datetime

from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import Plan
from playbookc.inputs.periods import Period
from playbookc.measure.backtest.given import GivenCases
from playbookc.measure.backtest.staging import Cases
from playbookc.project.services import own_histories
from playbookc.reports.figures import counted


def in_period(
    cases: Cases, period: Period, plans: list[Plan], has_now: bool
) -> tuple[GivenCases, list[str]]:
    """Return the given rows that are in a period, and any warning.

    With `has_now`, a case with no clock of its own has the one that the user gave.
    """
    since = _in_utc(period.since) or datetime.min
    until = _in_utc(period.until) or datetime.max
    if since >= until:
        raise PlaybookError("--since should be earlier than --until")
    scratch, given = cases.scratch, cases.given_cases
    [(valid,)] = scratch.run(f"SELECT count(*) {cases.valid}")
    blank = cases.count_without_clock()
    if not cases.has_clock or 0 < blank == valid:
        raise PlaybookError(
            "no case has a clock, so --since and --until cannot choose among them; give each case "
            "its time as `now`, or say where that is with --clock"
        )
    clocks = _clocks(cases, has_now)
    first, last, inside = scratch.run(
        f"SELECT min(pb_now), max(pb_now), count(*) FILTER (pb_now >= ? AND pb_now < ?) "
        f"FROM {clocks}",
        since,
        until,
    )[0]
    if first and not inside:
        raise PlaybookError(
            f"no case is in the period; their clocks go from {first:%Y-%m-%dT%H:%M:%SZ} to "
            f"{last:%Y-%m-%dT%H:%M:%SZ}"
        )
    if first and first < since and (names := [x for plan in plans for x in own_histories(plan)]):
        raise PlaybookError(
            f"--since would hide earlier cases from `{names[0]}`, a history of the playbook's own "
            "decisions; leave it out, and pick the period from the --out of a backtest"
        )
    # A refused case whose clock cannot be read may be of the period, so it is still reported.
    chosen = f"SELECT pb_key FROM {clocks} WHERE coalesce(pb_now >= ? AND pb_now < ?, true)"
    table = scratch.name("given_cases")
    scratch.run(
        f"CREATE TABLE {table} AS FROM {given.table} WHERE rowid IN ({chosen}) ORDER BY rowid",
        since,
        until,
    )
    left_out = f"the period leaves out {counted(blank, 'case')} with no clock"
    return given._replace(table=table), [left_out] if blank and not has_now else []


def _clocks(cases: Cases, has_now: bool) -> str:
    """Return a table with the clock of each valid case that has one, and of each refused case."""
    scratch, table = cases.scratch, cases.scratch.name("clocks")
    scratch.run(
        f"CREATE TABLE {table} AS SELECT pb_key, pb_now {cases.valid} AND (? OR pb_now <> ?)",
        has_now,
        _in_utc(cases.now),
    )
    refused = cases.read(f"SELECT pb_key FROM {cases.table} WHERE problem IS NOT NULL")
    if rows := [(x.key, x.own_clock and str(_in_utc(x.own_clock))) for x in refused]:
        source = scratch.source({"pb_key": "BIGINT", "pb_now": "TIMESTAMP"}, rows)
        scratch.run(f"INSERT INTO {table} FROM {source}")
    return table


def _in_utc(time: datetime | None) -> datetime | None:
    return time and time.astimezone(UTC).replace(tzinfo=None)
