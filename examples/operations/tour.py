"""Goes once round the life of a playbook, with two replicas on one PostgreSQL database.

    python examples/operations/tour.py postgresql://USER@HOST/AN_EMPTY_DATABASE

The accounts and reports are invented, and so are the reviewers' answers.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psycopg

URL = sys.argv[1]
PLAYBOOKC = [sys.executable, "-m", "playbookc"]
PLAYBOOK = Path("reported.playbook.yaml")
NOW = datetime.now(UTC)
EMAIL = "reporter@example.org"
DAYS, A_DAY = 4, 40


def playbookc(*arguments, status=0):
    """Run a command, and return what it prints as JSON."""
    done = subprocess.run([*PLAYBOOKC, *arguments, "--format", "json"], capture_output=True)
    if done.returncode != status:
        sys.exit(
            f"playbookc {' '.join(arguments)} exited {done.returncode}: {done.stderr.decode()}"
        )
    return json.loads(done.stdout)


def make_token(name, *scopes):
    """Add a token to the settings, and return the header that sends it."""
    made = playbookc("token", name, *[f"--scope={scope}" for scope in scopes])
    with open("playbookc.toml", "a") as settings:
        settings.write(made["toml"])
    return {"Authorization": f"Bearer {made['token']}"}


@contextmanager
def replica(*options):
    """Start a service, and yield a client of it."""
    command = [*PLAYBOOKC, "serve", PLAYBOOK, "--port", "0", *options]
    with (
        open("service.log", "a") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            url = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                client.process = process
                client.get("/ready").raise_for_status()
                yield client
        finally:
            process.terminate()


def add_accounts(day, word):
    """Of every four accounts, one is a new scammer. `word` is what their report is called."""
    with psycopg.connect(URL) as database:
        for n in range(A_DAY):
            name, is_scam = f"a{day}-{n}", n % 4 == 0
            database.execute("INSERT INTO accounts VALUES (%s, %s)", (name, 2 if is_scam else 400))
            if is_scam:
                reporter = EMAIL if n == 0 else f"user{n}@example.org"
                report = (name, word, reporter, NOW - timedelta(days=DAYS - day, hours=2))
                database.execute("INSERT INTO reports VALUES (%s, %s, %s, %s)", report)


def decide(client, token, account, **more):
    """Send a case. Its session id makes a retry safe."""
    body = {"inputs": {"account_id": account}, "session_id": f"case-{account}", **more}
    return client.post("/v1/playbooks/reported/runs", json=body, headers=token)


def act_on_answers(client, token, after, suspended):
    """Bring a set of suspended accounts up to date, and return the cursor for next time."""
    while True:
        response = client.get("/v1/outcomes", params={"after": after, "limit": 4}, headers=token)
        page = response.raise_for_status().json()
        for entry in page["outcomes"]:
            account = entry["inputs"]["account_id"]
            if "suspend" in entry["actions"]:
                suspended.add(account)
            elif not entry["escalated"]:
                suspended.discard(account)
        after = page["next"]
        if page["caught_up"]:
            return after


def wait_for(ask):
    """Return the first true answer."""
    for _ in range(300):
        if answer := ask():
            return answer
        time.sleep(0.2)
    sys.exit(f"gave up waiting; the service's log says:\n{Path('service.log').read_text()[-2000:]}")


def tour(stack):
    """Print a line for each step."""
    with psycopg.connect(URL) as database:
        database.execute(Path("tables.sql").read_text())
    app, reviewer = (
        make_token("app", "decide", "read", "set-the-clock"),
        make_token("desk", "read", "review"),
    )
    first, second = stack.enter_context(replica()), stack.enter_context(replica())

    # On the last day, the reporting form starts to say `fraud` where it said `scam`.
    for day in range(DAYS):
        add_accounts(day, "fraud" if day == DAYS - 1 else "scam")
        clock = (NOW - timedelta(days=DAYS - 1 - day, hours=1)).isoformat()
        for n in range(A_DAY):
            decide((first, second)[n % 2], app, f"a{day}-{n}", now=clock).raise_for_status()
    print(f"decide: {len(playbookc('audit', 'list')['sessions'])} sessions")

    pending = second.get("/v1/sessions?pending=true", headers=reviewer).json()["sessions"]
    for case in pending:
        route, answer = (
            f"/v1/sessions/{case['session_id']}/outcome",
            {"label": "SUSPEND", "seen": 0},
        )
        first.post(route, json=answer, headers=reviewer).raise_for_status()
    left = playbookc("audit", "list", "--pending")["sessions"]
    print(f"review: {len(pending)} answered, {len(left)} left")

    suspended = set()
    cursor = act_on_answers(second, app, 0, suspended)
    at_first = len(suspended)
    # The last of them wins an appeal.
    first.post(route, json={"label": "ALLOW", "seen": 1}, headers=reviewer).raise_for_status()
    act_on_answers(first, app, cursor, suspended)
    restored = at_first - len(suspended)
    print(f"act: {at_first} accounts suspended, and {restored} restored after a correction")

    for alarm in playbookc("health", status=1)["alarms"]:
        print(f"health: {alarm['rule']} {alarm['kind']}")

    print(f"export: {playbookc('audit', 'export', '--out', 'reviewed.csv')['cases']} cases")
    fixed = PLAYBOOK.read_text().replace("== 'scam'", "in ['scam', 'fraud']")
    candidate = Path("candidate.playbook.yaml")
    candidate.write_text(fixed.replace("version: 1.0.0", "version: 1.1.0"))
    rule = playbookc("backtest", str(candidate), "--cases", "reviewed.csv")["rules"][0]
    print(f"backtest: the fixed rule decides {rule['decided']} of them")

    second.process.terminate()
    second = stack.enter_context(replica("--shadow", candidate))
    add_accounts(DAYS, "fraud")
    for n in range(8):
        decide(second, app, f"a{DAYS}-{n}").raise_for_status()

    def compared():
        found = playbookc("health", status=1)["shadow"]
        return found and found[0]["agreed"] + found[0]["disagreed"] == 8 and found[0]

    [change] = wait_for(compared)["disagreements"]
    print(f"shadow: {change['cases']} of 8 go from {change['live']['label']}", end=" ")
    print(f"to {change['candidate']['label']}")

    def reload(client):
        client.process.send_signal(signal.SIGHUP)
        wait_for(lambda: '"1.1.0"' in client.get("/v1/playbooks", headers=app).text)

    shutil.copy(candidate, PLAYBOOK)
    reload(first)
    label = decide(first, app, f"a{DAYS}-8").json()["label"]
    retried = decide(second, app, f"a{DAYS}-8", on_conflict="stored").json()
    reload(second)
    print(f"reload: {label}, and a retry on the old replica gets {retried['label']}")

    erased = playbookc(
        "audit", "erase", "--containing", EMAIL, "--reason", "request 17", "--by=dpo"
    )
    print(f"erase: {erased['redacted']} sessions stay, without the reporter")

    found = playbookc("audit", "verify")
    print(f"verify: {found['problem_count']} problems, {found['erased']} erased")


if __name__ == "__main__":
    os.environ |= {"PLAYBOOKC_DATABASE": URL, "PLAYBOOKC_AUDIT": URL}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.chdir(shutil.copytree(Path(__file__).parent, Path(folder, "project")))
        tour(stack)
