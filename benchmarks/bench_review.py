"""The review pages of `playbookc serve`, over HTTP, on a small store and on three large ones.

    python benchmarks/bench_review.py [CASES] [postgresql://AN_EMPTY_DATABASE]

With a URL, the stores are on that server.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import httpx

from bench_operations import URL, place
from harness import race, report, write_files
from playbook_compiler import compile_playbook
from playbook_runtime import AuditRecord, RecordedEvidence, Runner, open_audit
from playbook_runtime.audit.markers import outcome_key
from playbookc.operate.trail.notes import head_of, write_note
from playbookc.operate.trail.search import build_index

FEW, MANY = 1000, next((int(each) for each in sys.argv[1:] if each.isdigit()), 100_000)
# How many cases of each store are answered, automatic and pending.
STORES = {
    f"{FEW:,} pending": (0, FEW, FEW),
    f"{MANY:,} pending": (0, FEW, MANY),
    f"{FEW:,} pending, {MANY:,} answered": (MANY, FEW, FEW),
    f"{FEW:,} pending, {MANY:,} automatic": (0, MANY, FEW),
}
NOW, TOKEN = datetime(2026, 6, 1, 12, 34, 56, tzinfo=UTC), os.urandom(16).hex()
PLAYBOOK = """
use_case_id: orders
version: 1.0.0
input_context:
  - {field_name: account_id}
  - {field_name: shop_id}
  - {field_name: risk, field_type: integer}
labels:
  - {label_id: APPROVE, severity: INFO}
  - {label_id: URGENT, severity: HIGH, review: true}
  - {label_id: UNSURE, severity: LOW, review: true}
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - {rule_id: risky, condition: input.risk == 2, outcome: URGENT}
    - {rule_id: odd, condition: input.risk == 1, outcome: UNSURE}
"""
# Without the scope `read`, so that the automatic decisions are hidden from this reviewer.
SETTINGS = f"""
[tokens.reviewer]
sha256 = "{hashlib.sha256(TOKEN.encode()).hexdigest()}"
scopes = ["review"]
"""


def contents(bundle, answered, automatic, pending):
    """Yield each record's id and body. An account has ten cases, and a shop all of one kind."""
    with tempfile.TemporaryDirectory() as folder, open_audit(Path(folder, "a.db")) as store:
        runner, bodies = Runner(bundle, RecordedEvidence({}), audit=store), []
        for risk, shop in enumerate(["trusted", "busy", "busy"]):
            runner.run({"account_id": "ACCOUNT", "shop_id": shop, "risk": risk}, NOW, f"S{risk}")
            bodies.append(store.find(f"S{risk}").body.replace(f'"S{risk}"', '"SESSION"'))
    total = answered + automatic + pending
    answer = write_note("outcome", {"label": "APPROVE", "by": "team", "note": "", "caller": None})
    for n in range(total):
        body = bodies[0 if answered <= n < answered + automatic else 1 + n % 2]
        body = body.replace("ACCOUNT", f"a{(total - 1 - n) // 10}").replace("SESSION", f"s{n}")
        clock = NOW - timedelta(seconds=total - n)
        yield f"s{n}", body.replace(NOW.isoformat(), clock.isoformat())
        if n < answered:
            yield outcome_key(2 * n + 2, 1), answer


def fill(location, bundle, counts):
    insert = "INSERT INTO playbook_audit_records VALUES (?, ?, ?, ?, ?, ?, ?)"
    with open_audit(location) as store:
        first = {"account_id": "first", "shop_id": "first", "risk": 0}  # this stores the bundle
        Runner(bundle, RecordedEvidence({}), audit=store).run(first, NOW)
        head, rest = store.read(head_of), contents(bundle, *counts)
        while batch := list(islice(rest, 5000)):
            records = []
            for key, body in batch:
                records.append(record := AuditRecord.after(head, key, bundle.digest, body))
                head = record.sequence, record.hash
            store.write(lambda connection, rows=records: connection.executemany(insert, rows))
        list(build_index(store))
        store.write(lambda connection: URL and connection.execute("ANALYZE"))


@contextmanager
def serving(playbook, location):
    command = [sys.executable, "-m", "playbookc", "serve", playbook, "--audit", location]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PLAYBOOKC_")}
    with subprocess.Popen(
        [*command, "--port", "0"], env=environment, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
    ) as process:  # fmt: skip
        try:
            with httpx.Client(
                base_url=process.stdout.readline().split()[-1], trust_env=False, timeout=120,
                headers={"authorization": f"Bearer {TOKEN}"}, follow_redirects=True,
            ) as client:  # fmt: skip
                client.pid = process.pid
                yield client
        finally:
            process.terminate()


def page(client, address, expected, times=1):
    text = client.get(address).raise_for_status().text
    assert text.count(expected) >= times, text
    return text


def answer(client):
    """Answer the case on the screen, and be led to the page of the next."""
    address = re.search(r'<form method="post" action="(/review/cases/\d+)"', client.shown)[1]
    form = {"key": re.search('name="key" value="(.*?)"', client.shown)[1], "label": "APPROVE"}
    response = client.post(address, data=form).raise_for_status()
    client.shown = response.text
    assert response.url.path != address and "Saved" in client.shown and "Related" in client.shown


def usage(client):
    """Return a server's CPU seconds and its MiB, where Linux tells them."""
    folder = Path("/proc", str(client.pid))
    if not folder.exists():
        return 0, 0
    seconds = sum(int(x.read_text().split()[0]) for x in folder.glob("task/*/schedstat")) / 1e9
    return seconds, int(re.search(r"VmRSS:\s*(\d+)", (folder / "status").read_text())[1]) / 1024


def first_request(name, client, pending):
    page(client, "/review/search", "Search")  # so that loading the templates is not counted
    (cpu, memory), started = usage(client), time.perf_counter()
    page(client, "/review", f"{pending:,} cases")
    seconds, (cpu_now, memory_now) = time.perf_counter() - started, usage(client)
    print(f"  {name:<34}{seconds:>8.2f} s{cpu_now - cpu:>8.2f} s of CPU", end="")
    print(f"{memory_now - memory:>+7.0f} MiB", flush=True)
    client.shown = page(client, "/review/next", "Your answer")


def pages(address, expected, times=1):
    return partial(page, address=address, expected=expected, times=times)


TIMED = {
    "the inbox": pages("/review", "/review/cases/", 50),
    "an answer, and the next case's page": answer,
    "a search for an account": pages("/review/search?q=a3", "/review/cases/", 10),
    "a search for a value of every pending case": pages("/review/search?q=busy", "Waiting", 50),
    "a search for a value of every hidden case": pages("/review/search?q=trusted", "No case"),
    "my answers, of which there are few": pages("/review/answers", "It stands"),
}


def main(folder, stack):
    playbook = write_files(folder, {"orders.playbook.yaml": PLAYBOOK, "playbookc.toml": SETTINGS})
    bundle, clients = compile_playbook(playbook), {}
    print("the first inbox of a process, which reads the backlog")
    for number, (name, counts) in enumerate(STORES.items()):
        fill(location := place(folder, f"store_{number}"), bundle, counts)
        clients[name] = stack.enter_context(serving(playbook, location))
        first_request(name, clients[name], counts[2])
    for title, work in TIMED.items():
        before = {name: usage(client)[0] for name, client in clients.items()}
        # One call a round, so that every store is given as many answers.
        times = race({name: partial(work, x) for name, x in clients.items()}, 60, seconds=0)
        report(title, times, next(iter(STORES)))
        spent = [usage(client)[0] - before[name] for name, client in clients.items()]
        if spent[0]:
            print("  by the service's CPU:", ", ".join(f"{x / spent[0]:.2f}x" for x in spent))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        main(Path(name), stack)
