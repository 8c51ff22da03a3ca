"""One runner shared by 32 threads over 100,000 runs: the same answers, and flat memory."""

import gc
import resource
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

from harness import compile_files
from playbook_runtime import Runner, open_evidence
from workload import COLUMNS, QUERIES, make_rows, make_rules, matching, playbook_files

CASES, THREADS, BATCHES = 1000, 32, 100
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def fill(path, rules):
    with closing(sqlite3.connect(path)) as connection, connection:
        for query in QUERIES:
            connection.execute(f"CREATE TABLE {query} (id, {', '.join(COLUMNS)})")
            connection.execute(f"CREATE INDEX {query}_id ON {query} (id)")
        for case in range(CASES):
            rows = make_rows(10, seed=case)
            for query, table in (
                matching(rules[case % len(rules)], rows) if case % 3 else rows
            ).items():
                values = [(f"c{case}", *row.values()) for row in table]
                connection.executemany(f"INSERT INTO {query} VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def main():
    rules = make_rules(100)
    with tempfile.TemporaryDirectory() as folder:
        fill(f"{folder}/a.db", rules)
        with open_evidence(f"{folder}/a.db") as store, ThreadPoolExecutor(THREADS) as pool:
            runner = Runner(compile_files(playbook_files(rules)), store)

            def decide(case):
                return runner.run({"id": f"c{case}"}, NOW, "s").to_dict() | {"duration_ms": 0}

            alone = list(map(decide, range(CASES)))
            print(f"\n{THREADS} threads share a runner")
            for batch in range(1, BATCHES + 1):
                assert list(pool.map(decide, range(CASES))) == alone
                if batch in (10, BATCHES):
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                    gc.collect()
                    memory = f"{sys.getallocatedblocks():,} live objects, peak {peak:.0f} MiB"
                    print(f"  {batch * CASES:>7,} runs, the same answers; {memory}")


if __name__ == "__main__":
    main()
