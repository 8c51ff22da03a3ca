"""`playbookc run --jobs` against a loopback model that answers in 200 ms. Start-up is included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from model_servers import ModelServer, openai_answer
from projects import write_project

CASES_PER_JOB = 50  # so that each run takes about as long, and start-up weighs the same
GOAL = 20
LOGIN = {"country": "FR", "failed": 2, "ip": "x", "risk": 0.5, "vpn": False, "seen": None}


def cases_per_second(playbook, url, jobs):
    count = jobs * CASES_PER_JOB
    cases, evidence = playbook.with_name("cases.csv"), playbook.with_name("evidence.json")
    cases.write_text("account_id\n" + "".join(f"a{number}\n" for number in range(count)))
    evidence.write_text(json.dumps({"logins": [LOGIN] * 10, "account": [], "reports": []}))
    command = [sys.executable, "-m", "playbookc", "run", playbook, "--format", "json"]
    command += ["--cases", cases, "--evidence", evidence]
    command += ["--model", "openai:m", "--base-url", url, "--jobs", str(jobs)]
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds = time.perf_counter() - started
    results = [json.loads(line) for line in output.splitlines()]
    assert [(each["decided_by"], each["model_calls"]) for each in results] == [("model", 1)] * count
    return count / seconds


def main():
    answer = replace(openai_answer(), delay=0.2)
    print(f"\nrun --cases, a model that answers in 200 ms ({os.cpu_count()} cores)")
    with tempfile.TemporaryDirectory() as folder, ModelServer(answer) as server:
        playbook = write_project(Path(folder))
        rates = {jobs: cases_per_second(playbook, server.url, jobs) for jobs in (1, 32)}
    for jobs, rate in rates.items():
        print(f"  --jobs {jobs:<27}{rate:>9.1f} cases/s{rate / rates[1]:>9.2f}x")
    print(f"  goal{GOAL:>56.2f}x")


if __name__ == "__main__":
    main()
