"""Finding a session and `health` in a small and a large store.

    python benchmarks/bench_operations.py [RECORDS] [postgresql://AN_EMPTY_DATABASE]

A million records take about 2 GB in the temporary folder. With a URL, they go to that server.
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote

from harness import compile_files, race, report
from playbook_runtime import AuditRecord, RecordedEvidence, Runner, open_audit
from playbookc.operate.trail.health import check_health
from playbookc.operate.trail.lookup import Listing
from playbookc.operate.trail.search import Wanted, build_index
from playbookc.operate.trail.tallies import Periods
from workload import make_rows, make_rules, playbook_files

SMALL, A_DAY = 10_000, 1000
NOW = datetime(2026, 6, 1, 12, 34, 56, tzinfo=UTC)
COUNT = next((int(each) for each in sys.argv[1:] if each.isdigit()), 1_000_000)
URL = next((each for each in sys.argv[1:] if "://" in each), None)


def place(folder, name):
    if URL is None:
        return str(folder / f"{name}.db")
    import psycopg

    with psycopg.connect(URL) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    return f"{URL}{'&' if '?' in URL else '?'}options={quote(f'-c search_path={name}', safe='')}"


def filled(location, bundle, count):
    """A store of so many sessions, a thousand a day, that ends now."""
    store = open_audit(location)
    runner = Runner(bundle, RecordedEvidence(make_rows(1)), audit=store)
    record = first = store.find(runner.run({"id": "the-case"}, NOW).session_id)
    insert = "INSERT INTO playbook_audit_records VALUES (?, ?, ?, ?, ?, ?, ?)"
    for start in range(1, count, 2000):
        records = []
        for n in range(start, min(start + 2000, count)):
            clock = NOW - timedelta(days=(count - n) / A_DAY)
            body = first.body.replace("the-case", f"case-{n}")
            body = body.replace(NOW.isoformat(), clock.isoformat())
            record = AuditRecord.after((n, record.hash), f"{n:032}", bundle.digest, body)
            records.append(record)
        store.write(lambda connection, rows=records: connection.executemany(insert, rows))
    list(build_index(store))
    store.write(lambda connection: URL and connection.execute("ANALYZE"))
    return store


def find(store):
    wanted = Wanted(inputs=(("id", "case-5000"),), playbook=PLAYBOOK.plan.id)
    assert len(list(Listing(store, wanted))) == 1


def health(store, days):
    periods = Periods(NOW, timedelta(days=1), timedelta(days=days - 1))
    [found] = check_health(store, periods, None, 0.2)["playbooks"]
    assert abs(found["cases"] + found["baseline_cases"] - min(COUNT, days * A_DAY)) <= 1


def reading(folder):
    small, large = (filled(place(folder, f"of_{n}"), PLAYBOOK, n) for n in (SMALL, COUNT))
    names = {f"{SMALL:,} records": small, f"{COUNT:,} records": large}
    first = next(iter(names))
    report("one input", race({name: partial(find, x) for name, x in names.items()}), first)
    weeks = {name: partial(health, store, 8) for name, store in names.items()}
    longer = {f"{COUNT:,} records, 80 days": partial(health, large, 80)}
    report("health over 8 days", race(weeks | longer, rounds=5), first)


PLAYBOOK = compile_files(playbook_files(make_rules(10)))

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        reading(Path(name))
