"""Which runs stay on the event loop, and that they are answered, logged and counted alike."""

import asyncio
import json
import math
import threading
from contextlib import closing
from datetime import date
from types import SimpleNamespace

import httpx
import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import PlaybookError, Runner
from playbook_runtime.plan import Query
from playbook_runtime.workers import DeadlineError
from playbookc.operate.service import log, quick
from playbookc.operate.service.answers import answer_with_result
from playbookc.operate.service.loading import Options, read_at_start
from playbookc.operate.service.quick import QuickRuns
from playbookc.operate.service.service import Service
from playbookc.project.services import Flags, Services

PLAYBOOK = """
use_case_id: notes
version: 1.0.0
input_context: [{field_name: note}]
labels: [{label_id: REMOVE}, {label_id: KEEP}]
decision_logic:
  default_label: KEEP
  unmatched: default
  hard_rules: [{rule_id: listed, condition: 'input.note in %s', outcome: REMOVE}]
"""


def write(folder, entries=2):
    path = folder / "notes.playbook.yaml"
    path.write_text(PLAYBOOK % json.dumps([f"word{n}" for n in range(entries)]))
    return path


@pytest.fixture
def plan(tmp_path):
    return compile_playbook(write(tmp_path)).plan


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(quick, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize("is_audited", [False, True])
def test_only_a_small_case_that_is_not_stored_stays_on_the_loop(
    tmp_path, monkeypatch, capfd, clock, is_audited
):
    on_the_loop, run = [], Runner.run

    def noting(*arguments, **options):
        on_the_loop.append(threading.current_thread() is threading.main_thread())
        return run(*arguments, **options)

    async def ask(service):
        transport = httpx.ASGITransport(service)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            for note, label in [("word1", "REMOVE"), ("long " * 1000, "KEEP")]:
                body = {"inputs": {"note": note}}
                answer = await client.post("/v1/playbooks/notes/runs", json=body)
                assert answer.json()["label"] == label
            return (await client.get("/metrics")).text

    monkeypatch.setattr(Runner, "run", noting)
    path, flags = write(tmp_path), Flags(audit=str(tmp_path / "audit.db") if is_audited else None)
    options = Options((path,), (), flags, 30, 64, None)
    with Service(options, read_at_start(options, Services(path, flags), print)) as service:
        service.start(print)
        metrics = asyncio.run(ask(service))
    assert on_the_loop == [not is_audited, False]
    assert 'playbookc_cases_total{playbook="notes",version="1.0.0"} 2.0' in metrics
    lines = map(json.loads, capfd.readouterr().err.splitlines())
    assert [line["label"] for line in lines] == ["REMOVE", "KEEP"]


def test_a_query_a_model_or_a_long_list_needs_a_thread(plan, tmp_path):
    assert QuickRuns(plan, 30, False).takes(100)
    assert not QuickRuns(plan, 30, True).takes(100)
    assert not QuickRuns(plan._replace(queries=(Query("q", "1.0.0"),)), 30, False).takes(100)
    assert not QuickRuns(compile_playbook(write(tmp_path, 1100)).plan, 30, False).takes(100)


def test_a_slow_run_misses_its_deadline_and_leaves_the_next_to_threads(plan, clock):
    runs = QuickRuns(plan, 0.01, False)
    with pytest.raises(DeadlineError):
        asyncio.run(runs.call(lambda: setattr(clock, "now", 0.02)))
    clock.now = 1
    assert not runs.takes(100)
    clock.now = 3
    assert runs.takes(100)


def test_an_exit_in_a_run_does_not_end_the_loop(plan):
    def leave():
        raise SystemExit("a panic")

    with pytest.raises(PlaybookError, match="a panic"):
        asyncio.run(QuickRuns(plan, 30, False).call(leave))


@pytest.mark.parametrize(("score", "sent"), [(1.5, 1.5), (math.inf, "inf")])
def test_an_answer_is_strict_json(tmp_path, score, sent):
    result = Runner(compile_playbook(write(tmp_path))).run({"note": "word1"})
    result.evidence = {"q": [{"day": date(2026, 6, 1), "map": {True: b"\x01"}}]}
    result.scores = {"risk": {"value": score}}
    answer = json.loads(answer_with_result(result, brief=False).body)
    assert answer["evidence"] == {"q": [{"day": "2026-06-01", "map": {"True": "01"}}]}
    assert answer["scores"] == {"risk": {"value": sent}}
    assert answer == result.to_dict()


def test_a_burst_of_lines_is_written_in_order_and_never_cut(monkeypatch):
    writes, lost = [], []
    written = SimpleNamespace(write=lambda _, data: writes.append(data) or len(data))
    monkeypatch.setattr(log, "os", written)
    lines = [f"{number} {'x' * 90}" for number in range(1000)]
    with closing(log.Log(lambda: lost.append(1))) as handler:
        handler.format = str
        for line in lines:
            handler.emit(line)
    assert b"".join(writes).decode().splitlines() == lines and not lost
    assert all(data.endswith(b"\n") and len(data) <= 4096 for data in writes)
