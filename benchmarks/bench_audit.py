"""Audited runs against bare durable inserts, and the memory of `audit verify` on a long chain.

The files go in the temporary folder, so point TMPDIR at the disk to be measured. The long chain
takes about 2 GB; give a smaller number of records as the argument to save time.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import compile_files, race, report
from playbook_runtime import AuditRecord, RecordedEvidence, Runner, open_audit
from workload import make_rows, make_rules, playbook_files

CASE = {"id": "x"}
# The peak comes from Linux's /proc, because `ru_maxrss` would include this process's own.
VERIFY = """
import pathlib, re, sys
from playbookc.cli import cli
cli(["audit", "verify", "--audit", sys.argv[1]], standalone_mode=False)
status = pathlib.Path("/proc/self/status")
print(int(re.search("VmHWM:(.*)kB", status.read_text())[1]) >> 10 if status.exists() else "?")
"""


def bare_inserts(path, journal, body):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        "CREATE TABLE t (body TEXT)"
    )
    return lambda: connection.execute("INSERT INTO t VALUES (?)", (body,))


def writing(folder, bundle, rows):
    evidence = RecordedEvidence(make_rows(rows))
    with open_audit(folder / f"audit-{rows}.db") as store:
        plain, audited = Runner(bundle, evidence), Runner(bundle, evidence, audit=store)
        body = store.find(audited.run(CASE).session_id).body
        contenders = {
            "bare insert, write-ahead log": bare_inserts(folder / f"wal-{rows}.db", "WAL", body),
            "bare insert, default journal": bare_inserts(
                folder / f"bare-{rows}.db", "DELETE", body
            ),
            "run, not audited": lambda: plain.run(CASE),
            "append alone": lambda: store.append(os.urandom(16).hex(), bundle, body),
            "audited run": lambda: audited.run(CASE),
        }
        title = f"10 rules, 3 queries of {rows} rows, {len(body):,} bytes a record"
        report(title, race(contenders, seconds=0.1), against="bare insert, write-ahead log")


def verifying(path, bundle, count):
    with open_audit(path) as store:
        runner = Runner(bundle, RecordedEvidence(make_rows(1)), audit=store)
        first = store.find(runner.run(CASE).session_id)

    def chain(record):
        for number in range(1, count):
            head = record.sequence, record.hash
            yield (record := AuditRecord.after(head, f"{number:032}", bundle.digest, first.body))

    # One unsynced transaction, because a commit for each record would take many minutes.
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        insert = "INSERT INTO playbook_audit_records VALUES (?, ?, ?, ?, ?, ?, ?)"
        connection.executemany(insert, chain(first))
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", VERIFY, path], text=True).splitlines()
    seconds, size = time.perf_counter() - started, path.stat().st_size >> 20
    print(f"  {output[0]:<34}{size:>7,} MiB on disk{seconds:>7.1f} s{output[-1]:>5} MiB peak")


def main():
    bundle = compile_files(playbook_files(make_rules(10)))
    with tempfile.TemporaryDirectory() as name:
        for rows in (1, 10):
            writing(Path(name), bundle, rows)
        print("\naudit verify")
        for count in (10_000, int(sys.argv[1]) if sys.argv[1:] else 1_000_000):
            verifying(Path(name) / f"chain-{time.monotonic_ns()}.db", bundle, count)


if __name__ == "__main__":
    main()
