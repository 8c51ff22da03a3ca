"""`playbookc serve` on loopback: runs beside the same server's empty route, `/health`.

Name the parts to run, or none for all: no-query, histories, shadow, folder.
The clients share the cores with the server.
"""

import json
import os
import queue
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from http.client import HTTPConnection
from itertools import count, islice
from pathlib import Path

import bench_history
from harness import compile_files, write_files
from playbook_runtime import Runner, open_audit, open_evidence

ROOT = Path(__file__).parent.parent
REQUESTS, SECONDS, ROUNDS = 2000, 1.0, 3  # a round ends at whichever limit comes first
SENDERS = 48  # below the default --max-concurrent, so a request waits here and is not refused
CASE = {"upload_id": "up_critical"}
IDS = {"org_id": "o", "item_id": "up_critical", "item_type_id": "upload"}
ROUTES = {
    "empty route": ("/health", None),
    "run": ("/v1/playbooks/known_hash_match/runs", json.dumps({"inputs": CASE}).encode()),
    "job": ("/v1/queues/hash_matches/jobs", json.dumps({**IDS, "item_data": CASE}).encode()),
}
SHIPPED = (ROOT / "playbooks", "--db", ROOT / "examples" / "data")
NO_QUERY = """
use_case_id: payments
version: 1.0.0
input_context:
  - {field_name: id}
  - {field_name: country}
  - {field_name: note}
  - {field_name: amount, field_type: float}
  - {field_name: age_days, field_type: integer}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - {rule_id: huge, condition: input.amount > 10000, outcome: DECLINE}
    - {rule_id: embargo, condition: 'input.country in ["XA", "XB"]', outcome: DECLINE}
    - {rule_id: gift_cards, condition: input.note contains "gift card", outcome: DECLINE}
    - {rule_id: new_buyer, condition: input.age_days < 2 and input.amount > 500, outcome: DECLINE}
"""
PAYMENT = {"id": "p7", "country": "NZ", "note": "two tickets", "amount": 620.5, "age_days": 40}
PAYMENTS = "/v1/playbooks/payments/runs"


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "playbookc", "serve", *arguments, "--port", "0"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PLAYBOOKC_")}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=30))


def ask(connection, path, body):
    connection.request("POST" if body else "GET", path, body, {"content-type": "application/json"})
    response = connection.getresponse()
    text = response.read()
    assert response.status == 200 and (not body or b'"route":"auto"' in text), text
    return text


def client(port, path, body, most, seconds=SECONDS):
    """Send each request when the last has its answer, and return the latencies."""
    latencies, deadline = [], time.perf_counter() + seconds
    with connect(port) as connection:
        while len(latencies) < most and (started := time.perf_counter()) < deadline:
            ask(connection, path, body)
            latencies.append(time.perf_counter() - started)
    return latencies


def cpu_seconds():
    """Return the time that this thread's child processes have run for, where Linux tells it."""
    children = Path("/proc/thread-self/children")
    ids = children.read_text().split() if children.exists() else []
    files = [file for id in ids for file in Path("/proc", id).glob("task/*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def cost_of(port, route, clients, seconds):
    """Return the seconds that a request takes: by the clock, and of the server's CPU."""
    cpu, started = cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        jobs = [pool.submit(client, port, *route, REQUESTS, seconds) for _ in range(clients)]
    answered = sum(len(job.result()) for job in jobs)
    return (time.perf_counter() - started) / answered, (cpu_seconds() - cpu) / answered


def no_query(folder):
    """What the service itself adds to a request. Goal: 0.7 of the rate of /health."""
    files = {"p.playbook.yaml": NO_QUERY}
    cases = {"no rule matches": PAYMENT, "the last matches": PAYMENT | {"age_days": 1}}
    routes, runner = {"/health": ("/health", None)}, Runner(compile_files(files))
    with serving(write_files(folder, files)) as port, connect(port) as connection:
        for name, case in cases.items():
            routes[name] = PAYMENTS, json.dumps({"inputs": case}).encode()
            served = json.loads(ask(connection, *routes[name]))
            assert served["explanation"] == runner.run(case).explanation
        for clients in (1, 8):
            rounds = {name: [] for name in routes}
            for name, route in [*routes.items()] * 15:
                rounds[name].append(cost_of(port, route, clients, 0.15))
            best = {name: list(map(min, zip(*each, strict=True))) for name, each in rounds.items()}
            print(f"\nserve, four rules and no query, clients: {clients}")
            for name, (seconds, cpu) in best.items():
                rate = f"{1 / seconds:>8,.0f} a second{best['/health'][0] / seconds:>7.2f}x"
                by_cpu = (
                    f"{cpu * 1e6:>7.0f} µs of CPU{best['/health'][1] / cpu:>7.2f}x" if cpu else ""
                )
                print(f"  {name:<20}{rate}{by_cpu}")


def on_schedule(port, requests, rate):
    """Send requests at random moments, whether or not earlier ones have their answers.

    Each latency counts from when the request was due, so a delay in sending it is not hidden.
    """

    def send(due, request):
        connection = idle.get()
        try:
            ask(connection, *request)
        finally:
            idle.put(connection)
        return time.perf_counter() - due

    chance, idle, futures = random.Random(0), queue.LifoQueue(), []
    with ExitStack() as connections, ThreadPoolExecutor(SENDERS) as pool:
        for _ in range(SENDERS):
            idle.put(connections.enter_context(connect(port)))
        due = time.perf_counter()
        for request in requests:
            due += chance.expovariate(rate)
            time.sleep(max(0, due - time.perf_counter()))
            futures.append(pool.submit(send, due, request))
    return [future.result() for future in futures]


def payment(number):
    """Return the inputs and the clock of one of many different cases."""
    customer = number * 37 % 5000
    inputs = {"id": f"new{number}", "customer": f"c{customer}", "terminal": f"t{customer // 10}"}
    return inputs | {"amount": 20.0 + number % 200}, bench_history.NOW + timedelta(seconds=number)


def payment_request(number):
    inputs, now = payment(number)
    body = {"inputs": inputs, "now": now.isoformat(), "session_id": f"s{number}"}
    return PAYMENTS, json.dumps(body).encode()


def sustained(port, requests, clients, seconds):
    """Return how many requests a second are answered when the service is never idle."""

    def keep_asking(_):
        answered = 0
        with connect(port) as connection:
            while time.perf_counter() < started + seconds:
                ask(connection, *payment_request(next(requests)))
                answered += 1
        return answered

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(keep_asking, range(clients))) / (time.perf_counter() - started)


def histories(folder):
    """Latency at half load, with two histories and the audit store on PostgreSQL."""
    if (binaries := bench_history.find_binaries()) is None:
        print("PostgreSQL's server is not installed")
        return
    import psycopg

    with ExitStack() as stack:
        server = bench_history.PostgresServer(binaries)
        stack.callback(server.destroy)
        server.start()
        url = server.create_database(bench_history.TABLES.format(customers=5000))
        audit = server.create_database("SELECT 1")
        # The tests' server does not wait for the disk, but one that keeps an audit trail must.
        with psycopg.connect(audit, autocommit=True) as direct:
            for statement in (
                "CHECKPOINT",
                "ALTER SYSTEM SET fsync = on",
                "SELECT pg_reload_conf()",
            ):
                direct.execute(statement)
        playbook, numbers = write_files(folder, bench_history.FILES), count()
        port = stack.enter_context(serving(playbook, "--db", url, "--audit", audit))
        with connect(port) as connection, open_evidence(url) as store:
            runner = Runner(compile_files(bench_history.FILES), store)
            for number in islice(numbers, 20):
                served = json.loads(ask(connection, *payment_request(number)))
                own = runner.run(*payment(number)).to_dict()
                assert (served["label"], served["evidence"]) == (own["label"], own["evidence"])
        sustained(port, numbers, 8, 1)  # while its connections open
        most = max(sustained(port, numbers, clients, 3) for clients in (2, 4, 8))
        requests = [payment_request(each) for each in islice(numbers, int(most / 2 * 20))]
        latencies = on_schedule(port, requests, most / 2)
        with open_audit(audit) as trail:
            assert all(trail.find(f"s{number}") for number in range(next(numbers)))
    centiles = statistics.quantiles(latencies, n=100, method="inclusive")
    sizes = " and ".join(str(len(rows)) for rows in own["evidence"].values())
    print(f"\nserve, histories of about {sizes} rows and the audit store on PostgreSQL")
    print(f"  it sustains {most:,.0f} a second; {len(latencies):,} were sent at half of that")
    print("  ms: " + ", ".join(f"p{n} {centiles[n - 1] * 1000:.1f}" for n in (50, 90, 99)))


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


def paced(port, rate, seconds):
    return on_schedule(port, [ROUTES["run"]] * int(rate * seconds), rate)


def shadowing(folder):
    """The same arrivals, at half of what the service can do, with a candidate and without."""
    copy = shutil.copytree(ROOT / "playbooks", Path(folder, "candidates"))
    candidate = ["--shadow", copy / "known_hash_match.playbook.yaml"]
    with (
        serving(*SHIPPED, "--audit", Path(folder, "plain.db")) as plain,
        serving(*SHIPPED, "--audit", Path(folder, "shadowed.db"), *candidate) as shadowed,
        ThreadPoolExecutor(8) as pool,
    ):
        paced(shadowed, 10, 5)  # while the candidate's process starts
        most = sum(map(len, pool.map(lambda _: client(plain, *ROUTES["run"], REQUESTS), range(8))))
        rate, latencies = most / SECONDS / 2, {plain: [], shadowed: []}
        for port in [plain, shadowed] * 8:
            latencies[port] += paced(port, rate, 3)
            time.sleep(1.5)  # so that a candidate that is behind does not slow the other server
        with closing(HTTPConnection("127.0.0.1", shadowed)) as connection:
            connection.request("GET", "/metrics")
            counts = connection.getresponse().read().decode()
    without, beside = map(statistics.median, latencies.values())
    print(f"\nmedian latency at {rate:.0f} requests a second, which is half load")
    print(
        f"  {without * 1000:.2f} ms; with --shadow {beside * 1000:.2f} ms, {beside / without:.2f}x"
    )
    for result, cases in re.findall(r'shadow_cases_total.*result="(\w+)".* (\d+)', counts):
        print(f"  {result:<10}{cases:>6}")


def on_a_folder(folder):
    stores = {"no audit": [], "SQLite audit": ["--audit", folder / "audit.db"]}
    stores["no audit, 2 workers"] = ["--workers", "2"]
    for title, options in stores.items():
        with serving(*SHIPPED, *options) as port:
            for route in ROUTES.values():
                client(port, *route, 20)
            print(f"\nserve, 3 queries on DuckDB, {title} ({os.cpu_count()} cores)")
            print(f"{'clients':>24}{'requests':>10}{'a second':>10}{'p50 ms':>9}{'p99 ms':>9}")
            for clients in (1, 8):
                measure(port, clients)


PARTS = {"no-query": no_query, "histories": histories, "shadow": shadowing, "folder": on_a_folder}

if __name__ == "__main__":
    if not PARTS.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as temporary:
            PARTS[part](Path(temporary))
