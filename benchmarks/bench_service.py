"""`playbookc serve` on loopback: runs beside the same server's empty route, `/health`.

Each client sends its next request when it has an answer, and shares the cores with the server.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).parent.parent
REQUESTS, SECONDS, ROUNDS = 2000, 1.0, 3  # a round ends at whichever limit comes first
CASE = {"upload_id": "up_critical"}
IDS = {"org_id": "o", "item_id": "up_critical", "item_type_id": "upload"}
ROUTES = {
    "empty route": ("/health", None),
    "run": ("/v1/playbooks/known_hash_match/runs", json.dumps({"inputs": CASE}).encode()),
    "job": ("/v1/queues/hash_matches/jobs", json.dumps({**IDS, "item_data": CASE}).encode()),
}


@contextmanager
def serving(*options):
    command = [sys.executable, "-m", "playbookc", "serve", ROOT / "playbooks", "--port", "0"]
    command += ["--db", ROOT / "examples" / "data", *options]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PLAYBOOKC_")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


def client(port, path, body, count):
    latencies, deadline = [], time.perf_counter() + SECONDS
    headers = {"content-type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        while len(latencies) < count and (started := time.perf_counter()) < deadline:
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            text = response.read()
            latencies.append(time.perf_counter() - started)
            assert response.status == 200 and (not body or b'"route":"auto"' in text), text
    return latencies


def measure(port, clients):
    latencies, seconds = {name: [] for name in ROUTES}, dict.fromkeys(ROUTES, 0.0)
    with ThreadPoolExecutor(clients) as pool:
        for name, route in [*ROUTES.items()] * ROUNDS:
            started = time.perf_counter()
            jobs = [pool.submit(client, port, *route, REQUESTS // clients) for _ in range(clients)]
            latencies[name] += [each for job in jobs for each in job.result()]
            seconds[name] += time.perf_counter() - started
    for name, times in latencies.items():
        times.sort()
        p50, p99 = (times[int(len(times) * share)] * 1000 for share in (0.5, 0.99))
        rate = len(times) / seconds[name]
        print(f"  {name:<14}{clients:>8}{len(times):>10,}{rate:>10,.0f}{p50:>9.2f}{p99:>9.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        stores = {"no audit": [], "SQLite audit": ["--audit", Path(folder, "audit.db")]}
        for title, options in stores.items():
            with serving(*options) as port:
                for route in ROUTES.values():
                    client(port, *route, 20)
                print(f"\nserve, 3 queries on DuckDB, {title} ({os.cpu_count()} cores)")
                print(f"{'clients':>24}{'requests':>10}{'a second':>10}{'p50 ms':>9}{'p99 ms':>9}")
                for clients in (1, 8):
                    measure(port, clients)


if __name__ == "__main__":
    main()
