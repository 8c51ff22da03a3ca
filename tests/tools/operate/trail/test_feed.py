"""Reviewers' answers as a feed, and the commands that show them and what waits."""

import json
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

from commands import ROOT, as_json, eventually, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import Runner, open_audit
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import ErasedError
from playbookc.operate.trail import notes
from playbookc.operate.trail.erasure import blank_sessions
from playbookc.operate.trail.feed import BeyondHeadError, DamagedError, Feed
from playbookc.operate.trail.holds import Reviewer
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import build_index

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: kind, field_type: string}
labels:
  - {label_id: ALLOW, description: Fine., severity: INFO, actions: [restore]}
  - {label_id: REMOVE, description: Harmful., severity: CRITICAL, actions: [hide, strike]}
  - {label_id: UNSURE, description: Ask., severity: LOW, review: true, actions: [never]}
decision_logic:
  hard_rules:
    - {rule_id: bad, condition: "input.kind == 'bad'", outcome: REMOVE, actions: [report]}
    - {rule_id: odd, condition: "input.kind == 'odd'", outcome: UNSURE}
  default_label: ALLOW
"""
ACTIONS = {"ALLOW": ["restore"], "REMOVE": ["hide", "strike"], "UNSURE": []}
RECORDS = "playbook_audit_records"


@pytest.fixture(scope="module")
def playbooks(tmp_path_factory):
    def build(text):
        path = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml"
        path.write_text(text)
        return compile_playbook(path)

    newer = PLAYBOOK.replace("1.0.0", "2.0.0").replace("hide, strike", "delete")
    texts = {"posts": PLAYBOOK, "newer": newer, "other": PLAYBOOK.replace("posts", "other")}
    return {name: build(text) for name, text in texts.items()}


@pytest.fixture
def store(location):
    with open_audit(location) as store:
        yield store


@pytest.fixture
def add(store, playbooks):
    """Stores a case and its answers, and returns its sequence."""

    def add(name, *labels, kind="odd", playbook="posts", now=None):
        Runner(playbooks[playbook], audit=store).run({"kind": kind}, now, name)
        sequence = store.find(name).sequence
        record_outcomes(store, [Answer(sequence, label, "kim") for label in labels])
        return sequence

    return add


@pytest.fixture
def alter(location, connect):
    def alter(statement):
        with connect(location) as connection:
            if "://" in location:
                connection.execute("SET session_replication_role = replica")
                for table in (RECORDS, "playbook_audit_bundles"):
                    connection.execute(f"ALTER TABLE {table} DISABLE TRIGGER ALL")
            else:
                triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
                for (name,) in connection.execute(triggers).fetchall():
                    connection.execute(f"DROP TRIGGER {name}")
            connection.execute(statement)

    return alter


@pytest.fixture
def audit(location):
    return "--audit", location


only_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def feed_of(store, playbook=None):
    return Feed(store, Plans(store), playbook)


def sessions_in(page):
    return [entry["session_id"] for entry in page["outcomes"]]


def answer_unindexed(store, case, label, by, note):
    """Answer as a writer that cannot use the index does."""

    def work(connection):
        [session] = chain.among(connection, "sequence", [case])
        if not session.is_intact():
            raise ErasedError("erased")
        key = notes.outcome_key(case, len(chain.outcomes_of(connection, [case]).get(case, [])) + 1)
        body = notes.write_note("outcome", {"label": label, "by": by, "note": note, "caller": None})
        head = notes.head_of(connection)
        chain.insert(connection, AuditRecord.after(head, key, session.bundle_digest, body))

    store.write(work)


def test_a_reader_sees_each_answer_once_while_others_write_correct_and_erase(
    location, store, add, playbooks, monkeypatch
):
    monkeypatch.setattr(notes, "_PAGE", 7)
    cases = {add(f"s{n}"): f"s{n}" for n in range(24)}
    # The test's own record. Writers race, so it has the ticks between which each answer was stored.
    given, erased, seen, ticks = {}, {}, [], iter(range(10**9))
    has_read = threading.Semaphore(0)

    def write(seed):
        chance, by = random.Random(seed), f"writer {seed}"
        with open_audit(location) as own:
            for step in range(45):
                if step % 5 == 0:  # so that the reader is among them, however threads are run
                    assert has_read.acquire(timeout=30)
                roll, case = chance.random(), chance.choice(list(cases))
                label, note, began = chance.choice(list(ACTIONS)), f"{seed}/{step}", next(ticks)
                if roll < 0.04:
                    blank_sessions(own, [case], "dpo", "asked")
                    erased.setdefault(cases[case], next(ticks))
                elif roll < 0.1:
                    list(build_index(own, rebuild=True))
                elif roll < 0.2:
                    Runner(playbooks["posts"], audit=own).run({"kind": "odd"})
                else:
                    with suppress(ErasedError):
                        if roll < 0.4:
                            answer_unindexed(own, case, label, by, note)
                        else:
                            record_outcomes(own, [Answer(case, label, by, note)])
                        given[note] = (cases[case], label, by), began, next(ticks)

    chance, cursor = random.Random(28), 0
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, seed) for seed in range(4)]
        while True:
            is_last, asked = all(each.done() for each in writers), next(ticks)
            page = feed_of(store).page(cursor, chance.randint(1, 4), chance.choice([0, 5]))
            assert not any(erased.get(name, asked) < asked for name in sessions_in(page))
            seen, cursor = seen + page["outcomes"], page["next"]
            has_read.release()
            if is_last and page["caught_up"]:
                break
        for each in writers:
            each.result()

    standing = {note for note, ((session, *_), *_) in given.items() if session not in erased}
    order = [entry["note"] for entry in seen]
    assert len(standing) > 60 and len(given) - len(standing) > 5
    assert len(set(order)) == len(order) and standing <= set(order)
    last, latest_start = {}, -1
    for entry in seen:
        said, began, ended = given[entry["note"]]
        assert (entry["session_id"], entry["label"], entry["by"]) == said
        assert entry["actions"] == ACTIONS[entry["label"]]
        assert ended > latest_start  # or it was stored before one that came ahead of it
        latest_start = max(latest_start, began)
        before = last.get(entry["session_id"], {"number": 0, "note": None})
        assert entry["number"] == before["number"] + 1
        assert (entry["supersedes"] or {"note": None})["note"] == before["note"]
        last[entry["session_id"]] = entry
    again = feed_of(store).page(0, 1000, 60)
    assert again["outcomes"] == [entry for entry in seen if entry["note"] in standing]


def test_an_entry_has_what_is_needed_to_act_and_to_undo(store, add):
    add("old", "ALLOW", "REMOVE", kind="bad")
    add("new", "UNSURE", "REMOVE", playbook="newer")
    first, second, third, fourth = feed_of(store).page(0)["outcomes"]
    assert datetime.fromisoformat(second.pop("at")) <= datetime.now(UTC)
    answer = {"by": "kim", "note": "", "caller": None}
    assert second == answer | {
        "sequence": 3, "session_id": "old", "playbook_id": "posts", "playbook_version": "1.0.0",
        "inputs": {"kind": "bad"}, "label": "REMOVE", "number": 2, "actions": ["hide", "strike"],
        "escalated": False,
        "supersedes": answer
        | {"label": "ALLOW", "at": first["at"], "number": 1, "actions": ["restore"]},
        "was_in_force": {"label": "ALLOW", "actions": ["restore"], "number": 1},
        "decision": {"label": "REMOVE", "route": "auto", "actions": ["hide", "strike", "report"]},
    }  # fmt: skip
    assert (third["escalated"], third["actions"], third["supersedes"]) == (True, [], None)
    assert (fourth["escalated"], fourth["actions"]) == (False, ["delete"])


@pytest.mark.parametrize("kind", ["bad", "odd"])
def test_a_reader_with_no_memory_undoes_what_was_in_force_before_escalations(store, add, kind):
    labels = ["UNSURE", "REMOVE", "UNSURE", "UNSURE", "ALLOW", "UNSURE", "REMOVE", "ALLOW"]
    case = add("case", kind=kind)
    record_outcomes(store, [Answer(case, label, f"r{at}") for at, label in enumerate(labels)])
    done = {"bad": ["hide", "strike", "report"], "odd": []}[kind]
    cursor, numbers = 0, []
    for label in labels:
        [entry] = feed_of(store).page(cursor, 1)["outcomes"]
        assert entry["was_in_force"]["actions"] == done
        done = done if label == "UNSURE" else ACTIONS[label]
        cursor, numbers = entry["sequence"], [*numbers, entry["was_in_force"]["number"]]
    assert numbers == [0, 0, 2, 2, 2, 5, 5, 7]


def test_a_stretch_with_nothing_to_give_moves_the_cursor(store, add):
    blank_sessions(store, [add("gone", "ALLOW", "REMOVE")], "dpo", "asked")
    add("theirs", "ALLOW", "REMOVE", playbook="other")
    add("ours", "ALLOW")
    add("unanswered")
    feed, pages = feed_of(store, "posts"), [{"next": 0, "caught_up": False}]
    while not pages[-1]["caught_up"]:
        pages.append(feed.page(pages[-1]["next"], seconds=0))
    assert [(page["next"], sessions_in(page)) for page in pages[1:]] == [
        (2, []), (3, []), (6, []), (7, []), (9, ["ours"]), (10, []),
    ]  # fmt: skip
    assert feed.page(10) == {"outcomes": [], "next": 10, "caught_up": True, "warnings": []}
    with pytest.raises(BeyondHeadError, match="ends at record 10"):
        feed.page(11)
    misspelt = feed_of(store, "post").page(0)
    assert misspelt["next"] == 0 and "`posts`" in misspelt["warnings"][0]


BLANK = '{"version":2,"erased_by":8}'


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (f"UPDATE {RECORDS} SET body = replace(body, 'kim', 'lee') WHERE sequence = 4", "answer"),
        (f"UPDATE {RECORDS} SET body = '{BLANK}' WHERE sequence = 4", "that answer"),
        (f"UPDATE {RECORDS} SET session_id = 'x' WHERE sequence = 4", "that answer"),
        (f"DELETE FROM {RECORDS} WHERE sequence = 4", "missing"),
        (f"UPDATE {RECORDS} SET body = '{BLANK}' WHERE sequence = 3", "session .record 3"),
        (f"DELETE FROM {RECORDS} WHERE sequence = 3", "session .record 3"),
        ("UPDATE playbook_audit_bundles SET body = '' WHERE body LIKE '%delete%'", "playbook"),
    ],
)  # fmt: skip
def test_damage_stops_the_feed_after_what_came_before(store, add, alter, damage, named):
    for name, playbook in (("a", "posts"), ("b", "newer"), ("c", "posts")):
        add(name, "ALLOW", playbook=playbook)
    blank_sessions(store, [add("gone")], "dpo", "asked")
    alter(damage)
    page = feed_of(store).page(0)
    assert (sessions_in(page), page["caught_up"]) == (["a"], False)
    with pytest.raises(DamagedError, match=f"record 4, as .*{named}"):
        feed_of(store).page(page["next"])
    assert sessions_in(feed_of(store).page(4)) == ["c"]


@only_sqlite
def test_erasing_a_damaged_answer_clears_the_way(store, add, alter):
    case = add("a", "ALLOW")
    add("b", "ALLOW")
    alter(f"UPDATE {RECORDS} SET body = 'x' WHERE sequence = 2")
    blank_sessions(store, [case], "dpo", "asked")
    assert sessions_in(feed_of(store).page(0)) == ["b"]


@pytest.mark.parametrize(
    "name", ["audit-v1.sqlite", "operations-v1/audit.sqlite", "operations-v3/audit.sqlite"]
)
def test_released_stores(name, tmp_path, connect):
    path = shutil.copy(ROOT / "tests" / "fixtures" / name, tmp_path / "audit.db")
    with connect(path) as connection:
        rows = connection.execute(f"SELECT sequence, body FROM {RECORDS} ORDER BY 1").fetchall()
    bodies = [(sequence, json.loads(body)) for sequence, body in rows]
    stored = [(at, body["outcome"]["label"]) for at, body in bodies if "outcome" in body]
    assert len(stored) == (2 if "v3" in name else 0)
    page = as_json("audit", "outcomes", "--audit", path)
    assert [(each["sequence"], each["label"]) for each in page["outcomes"]] == stored
    assert page["next"] == len(rows)
    pending = as_json("audit", "list", "--pending", "--audit", path)["sessions"]
    assert as_json("audit", "queue", "--audit", path)["waiting"] == len(pending)
    case = as_json("audit", "list", "--audit", path)["sessions"][0]
    answer = (case["session_id"], "--label", case["label"], "--by=new")
    playbookc("audit", "resolve", *answer, "--audit", path)
    [new] = as_json("audit", "outcomes", "--after", page["next"], "--audit", path)["outcomes"]
    assert (new["session_id"], new["inputs"]) == (case["session_id"], case["inputs"])


@only_sqlite
def test_the_command_keeps_its_cursor_up_to_any_damage(audit, add, alter, tmp_path):
    command = ("audit", "outcomes", "--cursor", cursor := tmp_path / "cursor", *audit)
    add("a", "UNSURE", "REMOVE")
    first, second, total = playbookc(*command).stdout.splitlines()
    assert first.endswith("posts  kind=odd  UNSURE by kim (escalated)")
    assert second.endswith("REMOVE by kim  actions: hide, strike  supersedes UNSURE by kim")
    assert (total, cursor.read_text()) == ("2 outcomes; --after 3 gives later ones", "3\n")
    for name in "bcd":
        add(name, "ALLOW")
    alter(f"UPDATE {RECORDS} SET body = 'x' WHERE sequence = 7")
    stopped = playbookc(*command, "--format=json", status=1)
    assert (sessions_in(json.loads(stopped.stdout)), cursor.read_text()) == (["b"], "5\n")
    assert "give --after 7" in stopped.stderr
    assert [sessions_in(as_json(*command, "--after=7")) for _ in range(2)] == [["d"], []]


@only_sqlite
@pytest.mark.parametrize("content", [b"", b"-1", b"2\n3", b"1.0", b"\xff", b"\0\0", b"99"])
def test_a_bad_cursor_is_never_a_new_start(audit, add, tmp_path, content):
    add("a", "ALLOW")
    (cursor := tmp_path / "cursor").write_bytes(content)
    said = playbookc("audit", "outcomes", "--cursor", cursor, "--format=json", *audit, status=2)
    assert "cursor" in said.stderr and (said.stdout, cursor.read_bytes()) == ("", content)


@contextmanager
def following(*options):
    command = [sys.executable, "-m", "playbookc", "audit", "outcomes", "--follow", "--format=json"]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, *map(str, options)], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@only_sqlite
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what is left in a pipe")
def test_answers_that_are_left_in_a_closed_pipe_come_again(audit, add, tmp_path):
    add("a", "ALLOW", "REMOVE")
    (cursor := tmp_path / "cursor").write_text("0")
    with following("--cursor", cursor, *audit) as process:
        assert json.loads(process.stdout.readline())["label"] == "ALLOW"
        assert process.stdout.read(1) == b"{"  # so the second is in the pipe
        process.stdout.close()
        assert process.wait(30) == 141
    assert cursor.read_text() == "0"


@pytest.mark.slow
@pytest.mark.parametrize("location", ["postgres"], indirect=True)
def test_following_outlasts_a_restart_of_the_database(audit, add, tmp_path, postgres_server):
    add("a", "ALLOW")
    with following("--cursor", cursor := tmp_path / "cursor", *audit) as process:
        assert json.loads(process.stdout.readline())["session_id"] == "a"
        assert b"does not exist yet" in process.stderr.readline()
        postgres_server.stop()
        try:
            assert b"trying again" in process.stderr.readline()
        finally:
            postgres_server.start()
        add("b", "REMOVE")
        assert json.loads(process.stdout.readline())["session_id"] == "b"
        assert b"is back; going on after record 2" in process.stderr.readline()
        eventually(lambda: cursor.read_text() == "4\n")
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stdout.read()) == (130, b"")


def test_the_queue_counts_what_waits(audit, store, add):
    old = datetime.now(UTC) - timedelta(hours=5, minutes=1)
    held = add("held", now=old)
    add("passed on", "UNSURE")
    add("appealed", "UNSURE", kind="bad")
    add("settled", "UNSURE", "ALLOW")
    add("theirs", playbook="other")
    Inbox(store, Plans(store)).take(held, Reviewer("1", "kim"))
    assert playbookc("audit", "queue", *audit).stdout.splitlines() == [
        "playbook  severity  waiting  held  escalated    longest wait",
        "other     LOW             1     0          0  under a minute",
        "posts     CRITICAL        1     0          1  under a minute",
        "posts     LOW             2     1          1         5 hours",
        "4 cases waiting, of which 1 held by a reviewer and 2 escalated",
    ]
    found = as_json("audit", "queue", "--playbook=posts", *audit)
    assert (found["waiting"], found["held"], found["escalated"]) == (3, 1, 2)
    assert datetime.fromisoformat(found["queue"][1]["oldest"]) == old
    assert "`posts`" in playbookc("audit", "queue", "--playbook=post", *audit).stderr


@only_sqlite
def test_an_escalated_case_is_marked_and_is_no_label(audit, add, tmp_path):
    add("a")
    add("b", "UNSURE", "ALLOW")
    resolve = ("audit", "resolve", "a", "--label=UNSURE", "--by=kim", *audit)
    assert "a: escalated, and still pending" in playbookc(*resolve).stdout
    assert as_json(*resolve)["outcomes"][0]["escalated"]
    lines = playbookc("audit", "list", *audit).stdout.splitlines()
    assert ["(escalated)" in line for line in lines[:2]] == [True, False]
    assert ["escalated" in playbookc("audit", "show", x, *audit).stdout for x in "ab"] == [1, 0]
    assert [as_json("audit", "show", x, *audit)["escalated"] for x in "ab"] == [True, False]
    exported = as_json("audit", "export", "--out", tmp_path / "cases.csv", *audit)
    assert (exported["cases"], exported["escalated"]) == (1, 1)
    (playbook := tmp_path / "posts.playbook.yaml").write_text(PLAYBOOK)
    golden = playbookc("golden", playbook, "--out", out := tmp_path / "set.jsonl", *audit)
    assert "left out 1 escalated session" in golden.stderr
    assert [json.loads(line)["id"] for line in out.read_text().splitlines()] == ["b"]
