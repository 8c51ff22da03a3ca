"""Finds the early cases, whose histories reach back to before the data begins.

They have too few rows and no known outcomes, as no later case will. Rules that fit them fit
nothing else, and an estimate that counts them is too low.
"""

from datetime import UTC, date, datetime, timedelta

from playbookc.measure.learning.evidence import Source

_ENOUGH = 1000  # cases of the label, and of the others, that are always kept
_PROBES = 100  # cases whose histories show when the data begins


def end_of_early_cases(source: Source, label: str) -> datetime | None:
    """Return the time before which cases are better left out, if there is one."""
    cases = source.cases
    histories = {x.id: x.history for x in cases.plan.queries if x.history}
    if not histories or not cases.has_clock:
        return None
    labelled = f"{cases.valid} AND expected IS NOT NULL"
    latest = cases.scratch.run(
        f"SELECT pb_now {labelled} "
        f"QUALIFY row_number() OVER (PARTITION BY expected = $1 ORDER BY pb_now DESC) = {_ENOUGH}",
        label,
    )
    if len(latest) < 2:
        return None
    keys = f"SELECT pb_key {labelled} ORDER BY md5(pb_key::TEXT) LIMIT {_PROBES}"
    probes = list(source.run(cases.plan, keys, "Fetching histories"))
    [(first,)] = cases.scratch.run(f"SELECT min(pb_now) {labelled}")
    times = [
        _in_utc(row[history.time])
        for name, history in histories.items()
        for case in probes
        for row in case.rows.get(name, ())
    ]
    longest = timedelta(microseconds=max(each.within_us for each in histories.values()))
    # The probes may all have missed the very first rows, so whole days are compared.
    begins = _in_utc(min([_in_utc(first), *times]).date())
    end = begins + min(longest, *[_in_utc(time) - begins for (time,) in latest])
    return end if end.date() > first.date() + timedelta(days=1) else None


def _in_utc(time: date) -> datetime:
    if isinstance(time, datetime):
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return datetime(time.year, time.month, time.day, tzinfo=UTC)
