"""Trying one case, and keeping it as a test."""

import json
import random
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from playbook_runtime import PlaybookError
from playbookc.actions.listener import Listener
from playbookc.actions.one_case import decide_case
from playbookc.actions.tests import keep_case, run_own_tests
from playbookc.author.testing.editing import with_new_test, without_test
from playbookc.author.testing.running import run_tests
from playbookc.inputs.forms import (
    EVENT,
    PAST_ID,
    TIME,
    FormError,
    GivenCase,
    Question,
    texts_of,
)
from playbookc.project.workspace import analyse_playbook

EXAMPLES = Path(__file__).parents[3] / "examples" / "events"
BY_ID = """\
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: post_id}
  - {field_name: reports, field_type: integer, default: 0}
baseline_catalog_refs: [post@1.0.0]
labels: [{label_id: SPAM}, {label_id: FINE}]
decision_logic:
  default_label: FINE
  unmatched: default
  hard_rules:
    - {rule_id: pills, condition: "has_word(post.body, ['pills'])", outcome: SPAM, status: shadow}
    - {rule_id: cheap, condition: "has_word(post.body, ['cheap'])", outcome: SPAM}
    - {rule_id: reported, condition: input.reports > 2, outcome: SPAM}
    - {rule_id: retired, condition: input.reports > 1, outcome: SPAM, status: "off"}
    - {rule_id: lapsed, condition: input.reports > 0, outcome: SPAM, expires: 2020-01-01}
"""
POST = """\
-- catalog_id: post
-- version: 1.0.0
-- rows: one
-- required: true
-- columns: email string, body string
SELECT email, body FROM posts WHERE id = :post_id
"""
BURSTS = """\
use_case_id: bursts
version: 1.0.0
input_context: [{field_name: id}, {field_name: card}]
history:
  earlier: {of: decisions, same: card, within: 1d}
labels: [{label_id: STOP}, {label_id: GO}]
decision_logic:
  default_label: GO
  unmatched: default
  hard_rules:
    - {rule_id: burst, condition: count(earlier within 150s) >= 2, outcome: STOP}
"""


class Heard(Listener):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


@pytest.fixture
def posts(tmp_path):
    return project(tmp_path, {
        "posts.playbook.yaml": BY_ID,
        "catalog/post.sql": POST,
        "playbookc.toml": 'database = "data"\ncases = "cases.csv"\naudit = "audit.db"\n',
        "data/posts.csv": "id,email,body\np1,kim@mail.example,cheap pills\np2,al@mail.example,hi\n",
        "cases.csv": "post_id,now,expected_label\np1,2026-03-01 10:00,SPAM\np2,2026-03-02,SPAM\n",
    })  # fmt: skip


def form(**texts):
    keys = {"body": ("post", "body"), "time": TIME}
    return Question("form", {keys.get(name, ("input", name)): x for name, x in texts.items()})


def past(id):
    return Question("past", {PAST_ID: id})


def kept(path, answer, label, name="kept", **options):
    """Save the case as a test, and return that as another reader of YAML finds it."""
    test = keep_case(path, {}, answer, name, label, **options)
    old = test.path.read_text() if test.path.exists() else None
    test.path.write_text(with_new_test(test.path, old, test.keys))
    return yaml.safe_load(test.path.read_text())["tests"][-1]


def test_every_rule_is_accounted_for_in_the_playbooks_order(posts):
    answer = decide_case(posts, {}, form(post_id="p1", reports="3"))
    assert [(x.account.rule_id, x.account.kind, x.account.status) for x in answer.rules] == [
        ("pills", "shadow", "matched"),
        ("cheap", "rule", "matched"),
        ("reported", "rule", "shadowed"),
        ("retired", "rule", "off"),
        ("lapsed", "expired", "matched"),
    ]
    assert answer.rules[2].account.because == ["`input.reports > 2` is true: input.reports is 3"]
    assert not (posts.parent / "audit.db").exists()


def test_a_page_is_marked_for_the_rule_that_was_asked_about(posts):
    page = decide_case(posts, {}, GivenCase({"post_id": "p1"}), rule_id="pills").page
    assert "cheap <mark>pills</mark>" in page
    assert "<mark>cheap</mark> pills" not in page


def test_typed_values_lie_over_the_stored_row_and_need_no_database_without_an_id(posts):
    over = decide_case(posts, {}, form(post_id="p2", body="so cheap")).result
    assert over["evidence"]["post"] == [{"email": "al@mail.example", "body": "so cheap"}]
    shutil.rmtree(posts.parent / "data")
    made_up = decide_case(posts, {}, form(body="so cheap")).result
    assert (made_up["label"], made_up["route"]) == ("SPAM", "auto")
    with pytest.raises(PlaybookError, match="data"):
        decide_case(posts, {}, form(post_id="p2"))


def test_each_bad_field_is_named(posts):
    with pytest.raises(FormError) as raised:
        decide_case(posts, {}, form(reports="many", time="soon"))
    assert list(raised.value.problems) == [("input", "post_id"), ("input", "reports"), TIME]


def test_a_past_case_has_its_clock_and_label_and_as_a_test_needs_no_database(posts):
    answer = decide_case(posts, {}, past(" p2 "))
    assert (answer.result["label"], answer.expected_label) == ("FINE", "SPAM")
    with pytest.raises(PlaybookError, match="no past case has the id `p'3`"):
        decide_case(posts, {}, past("p'3"))
    shutil.rmtree(posts.parent / "data")
    assert kept(posts, answer, "SPAM") == {
        "name": "kept",
        "now": "2026-03-02T00:00:00+00:00",
        "input": {"post_id": "p2", "reports": 0},
        "evidence": {"post": [{"email": "al@mail.example", "body": "hi"}]},
        "expect": {"label": "SPAM"},
    }
    [failed] = run_own_tests(posts, {}).failed
    assert failed.failures == ["expected label SPAM, but got FINE"]
    mended = run_own_tests(posts, {posts: BY_ID.replace("['cheap']", "['hi']")})
    assert (mended.failed, mended.uncovered) == ([], ["reported", "lapsed"])
    with pytest.raises(PlaybookError, match="already a test called `kept`"):
        kept(posts, answer, "FINE")


def test_a_case_is_not_kept_once_the_playbook_decides_it_otherwise(posts):
    answer = decide_case(posts, {}, form(body="cheap"))
    with pytest.raises(PlaybookError, match="decides this case otherwise"):
        keep_case(posts, {posts: BY_ID.replace("['cheap']", "['hi']")}, answer, "a", "SPAM")


@pytest.mark.parametrize(
    "old", ["tests: [{name: a, input: {post_id: x}, expect: {route: review}}]\n", None]
)
def test_any_text_is_kept_exactly(posts, old):
    if old:
        posts.with_name("posts.tests.yaml").write_text(old)
    pieces = [*"\"'`\\#:,{}[]&*!|> \t\r\n\x1b\x85\xa0\u2028\u202e\ufeff😀\U000e0061", "null", "- "]
    texts = ["null", "007", "1e5", "".join(random.Random(1).choices(pieces, k=200))]
    for text in texts:
        test = kept(posts, decide_case(posts, {}, form(body=text)), "FINE", name=f"is {text!r}")
        assert test["evidence"]["post"][0]["body"] == text
    summary = run_tests([posts])
    assert summary.passed
    assert [x.result.evidence["post"][0]["body"] for x in summary.outcomes[-4:]] == texts


def test_what_is_never_stored_is_not_shown_and_is_kept_only_on_request(posts):
    posts.write_text(BY_ID + "never_store: [post.email]\n")
    answer = decide_case(posts, {}, past("p1"))
    assert "kim@" not in repr(answer._replace(recording=None))
    assert "kim@" not in repr(kept(posts, answer, "SPAM"))

    posts.write_text(BY_ID + "never_store: [post.body]\n")
    answer = decide_case(posts, {}, past("p1"), rule_id="pills")
    assert "cheap pills" not in repr(answer._replace(recording=None)).replace("<mark>", "")
    with pytest.raises(PlaybookError, match="never stored"):
        kept(posts, answer, "SPAM", "second")
    assert "cheap pills" in repr(kept(posts, answer, "SPAM", "second", with_hidden=True))


def test_a_past_case_sees_the_decisions_before_it_and_another_case_is_told_that_it_does_not(
    tmp_path,
):
    rows = "".join(f"e{minute},c,2026-03-01 10:{minute:02}\n" for minute in reversed(range(50)))
    path = project(tmp_path, {
        "bursts.playbook.yaml": BURSTS,
        "playbookc.toml": 'cases = "cases.csv"\n',
        "cases.csv": f"id,card,now\n{rows}",
    })  # fmt: skip
    answer = decide_case(path, {}, past("e40"))
    assert [x["label"] for x in answer.result["evidence"]["earlier"]] == ["GO"] * 2 + ["STOP"] * 38

    case = GivenCase({"id": "e40", "card": "c"}, datetime(2026, 3, 1, 10, 40, tzinfo=UTC))
    assert decide_case(path, {}, case, is_past=True).result["evidence"] == answer.result["evidence"]
    assert decide_case(path, {}, case, heard := Heard()).result["label"] == "GO"
    assert "sees no earlier decisions in `earlier`" in heard.warnings[0]

    assert len(kept(path, answer, "STOP")["evidence"]["earlier"]) == 10
    assert run_tests([path]).passed
    busy = "    - {rule_id: busy, condition: count(earlier) > 3, outcome: STOP, status: shadow}\n"
    path.write_text(BURSTS + busy)
    counted = decide_case(path, {}, past("e40"))
    assert len(kept(path, counted, "STOP", "all are counted")["evidence"]["earlier"]) == 40
    path.write_text(BURSTS)
    assert len(kept(path, answer, "GO", "wrong today")["evidence"]["earlier"]) == 40


def test_an_event_is_the_same_case_in_the_form_and_under_a_files_own_event(tmp_path):
    path = shutil.copytree(EXAMPLES / "posts", tmp_path / "posts") / "new_post.playbook.yaml"
    event = json.loads(path.with_name("post.json").read_text())
    del event["record"]["title"]
    answer = decide_case(path, {}, Question("event", {EVENT: json.dumps(event)}))
    assert answer.result["notice"] == "Your post links to a known scam. This is strike 1 of 3."
    texts = texts_of(analyse_playbook(path).bundle().plan, answer.recording.inputs, {}, ())
    assert (
        decide_case(path, {}, Question("form", texts)).result["inputs"] == answer.result["inputs"]
    )

    kept(path, answer, "REMOVE")
    summary = run_tests([path])
    assert summary.passed
    assert summary.outcomes[-1].result.to_dict()["inputs"] == answer.result["inputs"]


def test_a_model_is_named_but_never_opened(posts):
    posts.write_text(BY_ID.replace("  unmatched: default\n", ""))
    posts.with_name("playbookc.toml").write_text('model = "nobody:none"\n')
    assert decide_case(posts, {}, form(body="hi")).has_model
    assert not decide_case(posts, {}, form(body="cheap")).has_model


def test_tests_run_from_a_file_that_was_never_saved_and_one_can_be_removed(posts):
    path = posts.with_name("posts.tests.yaml")
    first = "tests:\n  - {name: a, input: {post_id: x}, expect: {route: review}}  # stays\n"
    both = first + "  - {name: b, input: {post: x}, expect: {route: review}}\n"
    assert [x.line for x in run_own_tests(posts, {path: both}).faults] == [3]
    assert without_test(path, both, "b") == first
    assert [(x.name, x.failures != []) for x in run_own_tests(posts, {path: first}).tests] == [
        ("a", False)
    ]
    assert without_test(path, first, "a") is None


PAYMENTS = """\
use_case_id: pay
version: 1.0.0
input_context:
  - {field_name: id, required: false}
  - {field_name: at, field_type: datetime, required: false}
  - {field_name: card}
  - {field_name: shop}
  - {field_name: note, required: false}
history:
  earlier: {of: paid@1.0.0, same: card, within: 1d}
definitions:
  words: [One, two, three, four, five, six, seven]
labels: [{label_id: STOP}, {label_id: GO}]
decision_logic:
  default_label: GO
  unmatched: default
  hard_rules:
    - {rule_id: again, condition: count(earlier) > 0, outcome: STOP}
    - rule_id: worded
      condition: has_word(input.note, words)
      outcome: STOP
      expires: 2999-01-01
      rollout: {percent: 0.001, by: id}
"""


@pytest.fixture
def payments(tmp_path):
    return project(tmp_path, {
        "pay.playbook.yaml": PAYMENTS,
        "catalog/paid.sql": "-- catalog_id: paid\n-- version: 1.0.0\n-- rows: history\n"
        '-- time: at\n-- columns: at datetime, card string\nSELECT "at", card FROM paid\n',
        "playbookc.toml": 'database = "data"\n'
        """cases = 'SELECT id, "at", card, shop, "at" AS now FROM paid'\n""",
        "data/paid.csv": "id,at,card,shop\np1,2018-08-15 08:00:00,c,s\n",
    })  # fmt: skip


def test_a_case_is_decided_as_of_the_time_that_past_cases_copy(payments):
    event = json.dumps({"card": "c", "shop": "s", "at": "2018-08-15T09:00:00"})
    for question in Question("event", {EVENT: event}), form(card="c", at="2018-08-15 09:00"):
        answer = decide_case(payments, {}, question, heard := Heard())
        assert (answer.result["label"], answer.time_from) == ("STOP", "the case's `at`")
        assert heard.warnings == []
    later = decide_case(payments, {}, Question("event", {EVENT: event, TIME: "2019-01-01"}))
    assert (later.result["label"], later.time_from) == ("GO", "the time that you gave")
    decide_case(payments, {}, form(card="c"), heard)
    assert "as of now, and all its histories are empty" in heard.warnings[0]


def test_only_an_input_that_nothing_reads_may_be_left_empty(payments):
    with pytest.raises(FormError) as raised:
        decide_case(payments, {}, form())
    assert list(raised.value.problems) == [("input", "card")]
    kept(payments, decide_case(payments, {}, form(card="c")), "GO")
    assert run_tests([payments]).passed


def test_a_rule_that_is_not_in_force_says_why_in_plain_words(payments):
    def because(**texts):
        return decide_case(payments, {}, form(card="c", **texts)).rules[1].account.because

    assert because(id="x", note="two\ufeff") == [
        "It matches, but this case is outside its roll-out to 0.001% by `id`.",
        "`has_word(input.note, words)` is true: input.note is 'two'",
    ]
    assert because(note="two")[0].startswith("It matches, but this case has no `id`")
    assert because(time="3000-01-01") == [
        "It cannot decide here, as it expired on 2999-01-01.",
        "`has_word(input.note, words)` is false: input.note has no value",
    ]


def test_an_unknown_id_is_answered_with_an_example(payments):
    with pytest.raises(PlaybookError, match="give a case's `id`, such as `p1`"):
        decide_case(payments, {}, past("212"))
