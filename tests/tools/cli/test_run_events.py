import json
import socket
import sqlite3

import pytest
from click.testing import CliRunner

from commands import as_json, json_lines, playbookc
from event_project import BAD_EVENTS, EVENT, LIMIT, PAYMENTS, POSTS, write
from playbook_runtime import Queues, Runner
from playbookc.cli import cli
from playbookc.project.workspace import load_playbook


@pytest.fixture
def posts(tmp_path):
    (tmp_path / "event.json").write_text(json.dumps(EVENT))
    return write(tmp_path, POSTS)


@pytest.fixture
def port():
    """A port of our own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_an_event_flat_inputs_a_case_and_a_job_give_one_result(posts, tmp_path):
    links = 'links=[{"url": "casino.example"}]'
    queues = Queues({"q": Runner(load_playbook(posts, print))})
    for result in (
        as_json("run", posts, "--event", tmp_path / "event.json"),
        as_json("run", posts, "--cases", tmp_path / "event.json"),
        as_json("run", posts, "--input", "author=<b>ana", "at=60", 'topics=["a"]', links),
        queues.run_for_job("o", "q", "i", "t", EVENT).to_dict(),
    ):
        assert (result["tags"], result["notice"]) == (["linked"], "Sorry, <b>ana.")
        assert result["inputs"] == {
            "author": "<b>ana", "email": None, "score": 0, "at": "1970-01-01T00:01:00+00:00",
            "topics": ["a"], "links": [{"url": "casino.example"}],
        }  # fmt: skip


def test_a_piped_event_keeps_its_digits(posts):
    event = '{"record": {"by": ["a"], "score": 0.10000000000000000001}}'
    done = CliRunner().invoke(cli, ["run", str(posts), "--event", "-"], input=event)
    assert done.stdout.startswith("REMOVE")


@pytest.mark.parametrize(("event", "said"), BAD_EVENTS, ids=range(len(BAD_EVENTS)))
def test_a_bad_event_names_its_path_and_stores_nothing(posts, tmp_path, event, said):
    (tmp_path / "event.json").write_text(event)
    run = ("run", posts, "--event", tmp_path / "event.json", "--audit", tmp_path / "audit.db")
    message = playbookc(*run, status=2).stderr
    assert said in message and "hush" not in message
    assert not (tmp_path / "audit.db").exists()


@pytest.mark.parametrize(
    ("pair", "said"), [("topics=a,b", "JSON"), ('links=[{"urll": "a"}]', "did you mean `url`")]
)
def test_a_list_that_is_mistyped_says_how_to_write_it(posts, pair, said):
    assert said in playbookc("run", posts, "-i", "author=a", pair, status=2).stderr


def test_each_format_shows_tags_lists_and_the_notice_as_text(posts, tmp_path):
    run = ("run", posts, "--event", tmp_path / "event.json", "--format")
    text, page = playbookc(*run, "text").stdout, playbookc(*run, "html").stdout
    assert "tags       linked" in text and "links=[{url: 'casino.example'}]" in text
    assert "Tags:</span> linked" in page and "A list that came with the case" in page
    assert "Sorry, &lt;b&gt;ana." in page and "<b>ana" not in page
    assert json.loads(playbookc(*run, "coop").stdout)["tags"] == ["linked"]


@pytest.mark.parametrize(("policy", "counts"), [("skip", "not matching"), ("match", "matching")])
def test_a_server_that_is_down_leaves_it_to_on_failure_and_says_so(tmp_path, port, policy, counts):
    playbook = write(tmp_path, PAYMENTS.replace("skip", policy))
    run = (
        "run",
        playbook,
        "--db",
        f"postgresql://u@127.0.0.1:{port}/d",
        "-i",
        "card=c",
        "--format",
    )
    done = playbookc(*run, "text")
    assert "the database is down" in done.stderr and "route auto" in done.stdout
    said = f"stolen was not evaluated, because blocked failed; on_failure counts it as {counts}"
    assert said in done.stdout
    page = playbookc(*run, "html").stdout
    assert said in page.replace("<code>", "").replace("</code>", "")
    assert "rule that matched" not in page
    assert json.loads(playbookc(*run, "coop").stdout)["assumedRules"] == ["stolen", "listed"]


@pytest.mark.parametrize("scheme", ["postgresql", "mysql", "clickhouse"])
def test_a_named_source_that_is_down_is_warned_of(tmp_path, port, scheme):
    playbook, query = write(tmp_path, PAYMENTS), tmp_path / "catalog" / "blocked.sql"
    query.write_text("-- source: cards\n" + query.read_text())
    env = {"PLAYBOOKC_SOURCES_CARDS": f"{scheme}://u@127.0.0.1:{port}/d"}
    assert "the database is down" in playbookc("run", playbook, "-i", "card=c", env=env).stderr
    env = {"PLAYBOOKC_SOURCES_CARDS": str(tmp_path / "typo.db")}
    assert "no such file" in playbookc("run", playbook, "-i", "card=c", env=env).stderr


@pytest.mark.parametrize("location", ["typo.db", "sqlite:///typo.db", "postgresql://a@b@c/d"])
def test_on_failure_does_not_cover_a_mistyped_database(tmp_path, location):
    done = playbookc("run", write(tmp_path, PAYMENTS), "--db", location, "-i", "card=c", status=2)
    assert not done.stdout


def test_a_file_of_cases_says_how_many_were_left_to_on_failure(tmp_path):
    (tmp_path / "c.csv").write_text("card\na\nb\n")
    sqlite3.connect(tmp_path / "empty.db").execute("CREATE TABLE other (x)").connection.close()
    run = ("run", write(tmp_path, PAYMENTS), "--db", tmp_path / "empty.db")
    said = playbookc(*run, "--cases", tmp_path / "c.csv").stderr
    assert "`on_failure` settled a rule or a tag in 2 cases" in said


def test_a_rule_that_waits_for_a_person_needs_its_database_and_its_page_names_a_tag(tmp_path):
    run = ("run", write(tmp_path, PAYMENTS.replace("skip", "review")), "-i", "card=c")
    assert "no such file" in playbookc(*run, "--db", tmp_path / "absent.db", status=2).stderr
    (tmp_path / "rows.json").write_text('{"blocked": {"error": "down"}}')
    page = playbookc(*run, "--evidence", tmp_path / "rows.json", "--format", "html").stdout
    assert "the tag <code>listed</code> could not be decided without <code>blocked</code>" in page


def test_earlier_decisions_need_a_store_or_rows_by_name(tmp_path):
    run, rows = ("run", write(tmp_path, LIMIT), "-i", "card=c"), tmp_path / "rows.json"
    rows.write_text("{}")
    for more in ((), ("--evidence", rows)):
        assert "--audit" in playbookc(*run, *more, status=2).stderr
    rows.write_text('{"earlier": [{"card": "c"}, {"card": "c"}]}')
    assert as_json(*run, "--evidence", rows)["label"] == "DECLINE"
    assert as_json(*run, "--evidence", rows, "--audit", tmp_path / "a.db")["label"] == "DECLINE"


def test_cases_that_count_each_other_are_decided_in_the_files_order(tmp_path):
    (tmp_path / "c.jsonl").write_text(
        "".join(f'{{"data": {{"card": "{x}"}}}}\n' for x in "ab" * 10)
    )
    run = ("run", write(tmp_path, LIMIT), "--audit", tmp_path / "audit.db")
    results = json_lines(*run, "--cases", tmp_path / "c.jsonl", "--jobs", 8)
    assert [len(each["evidence"]["earlier"]) for each in results] == [n // 2 for n in range(20)]
    assert "`burst` bypasses" in playbookc(*run, "-i", "card=a", "--show-prompt").stdout
    page = playbookc(*run, "-i", "card=a", "--format", "html").stdout
    assert "10 rows, 10 counted" in page and "in the 1d before this case" in page


@pytest.mark.parametrize("command", ["run", "backtest"])
def test_a_key_that_has_an_inputs_name_comes_before_its_path_with_a_warning(posts, command):
    (cases := posts.parent / "c.jsonl").write_text(json.dumps(EVENT | {"author": "other"}))
    said = playbookc(command, posts, "--cases", cases).stderr
    assert "`author` is read from the column of that name, not from `record.by.0`" in said
