"""The review pages that find cases: search, related cases and a reviewer's own answers."""

import html
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from commands import as_json
from playbook_compiler import compile_playbook
from playbook_runtime import AuditRecord, RecordedEvidence, Runner, open_audit
from playbook_runtime.adapters.databases.audit import chain
from playbookc.operate.trail.erasure import blank_sessions
from playbookc.operate.trail.holds import Reviewer
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import build_index
from tools.operate.service.conftest import running

pytestmark = pytest.mark.slow

PLAYBOOK = """
use_case_id: %s
version: 1.0.0
input_context:
  - {field_name: account_id}
  - {field_name: text}
  - {field_name: email}
never_store: [input.email]
labels:
  - {label_id: ALLOW}
  - {label_id: REMOVE, actions: [hide, warn]}
  - {label_id: UNSURE, review: true}
decision_logic:
  hard_rules: [{rule_id: odd, condition: "input.text contains 'odd'", outcome: UNSURE}]
  default_label: ALLOW
  unmatched: default
"""
HOSTILE = '"><script>alert(1)</script>&amp;\x00 odd '
CASES = [
    ("posts", "007", "odd"),  # 1: answered by kim, and changed by lee
    ("posts", "007", "fine"),  # 2: automatic
    ("names", "007", "fine"),  # 3: automatic, and answered by kim
    ("posts", "007", "odd one"),  # 4: waits
    ("posts", "007", "odd"),  # 5: erased
    ("posts", "007", "odd"),  # 6: escalated by kim, and held by lee
    ("posts", "7", "odd a=b"),  # 7
    ("posts", "YQ==", HOSTILE),  # 8
    *[("posts", "busy", "odd again")] * 60,  # 9 to 68
    ("posts", "trusted", "odd once"),  # 69
    ("posts", "trusted", "plain"),  # 70: automatic, and stored 2,200 more times
]
START = datetime(2026, 6, 1, tzinfo=UTC)


def repeat(record, times, connection):
    for number in range(times):
        head = record.sequence, record.hash
        record = AuditRecord.after(head, f"copy-{number}", record.bundle_digest, record.body)
        chain.insert(connection, record)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder, bundles = tmp_path_factory.mktemp("desk"), {}
    for name in ("posts", "names"):
        (folder / f"{name}.playbook.yaml").write_text(PLAYBOOK % name)
        bundles[name] = compile_playbook(folder / f"{name}.playbook.yaml")
    with open_audit(folder / "audit.db") as store:
        for number, (playbook, account, text) in enumerate(CASES, 1):
            inputs = {"account_id": account, "text": text, "email": "a@example.com"}
            runner = Runner(bundles[playbook], RecordedEvidence({}), audit=store)
            runner.run(inputs, START + timedelta(days=number), f"s-{number}")
        store.write(partial(repeat, store.find("s-70"), 2200))
        list(build_index(store))
        for answer in [
            (1, "ALLOW", "kim"), (3, "REMOVE", "kim"), (5, "ALLOW", "kim"), (1, "REMOVE", "lee"),
            (6, "UNSURE", "kim"),
        ]:  # fmt: skip
            record_outcomes(store, [Answer(*answer)])
        blank_sessions(store, [5], "kim", "asked")
        Inbox(store, Plans(store)).take(6, Reviewer("token lee", "lee"))
    scopes = {"kim": ["--scope=review"], "lee": ["--scope=review", "--scope=read"]}
    made = {name: as_json("token", name, *scopes[name]) for name in scopes}
    (folder / "playbookc.toml").write_text("".join(each["toml"] for each in made.values()))
    with running(folder, "--audit", folder / "audit.db", path=folder, database=None) as server:
        server.tokens = {name: each["token"] for name, each in made.items()}
        yield server


def get(desk, address, who="lee", status=200, **parameters):
    headers = {"authorization": f"Bearer {desk.tokens[who]}"}
    page = desk.get(address, params=parameters or None, headers=headers, follow_redirects=True)
    assert page.status_code == status
    return page.text.partition("<main")[2]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def rows(page):
    """Each row of cases, as its number and its words."""
    found = re.findall(
        r'<tr><th scope="row"><a href="/review/cases/(\d+)[^>]*>(.*?)</tr>', page, re.S
    )
    return [(int(number), words(row)) for number, row in found]


def numbers(page):
    return [number for number, _ in rows(page)]


def link(page, text):
    return html.unescape(re.search(f'href="([^"]*)">{text}</a>', page)[1])


@pytest.mark.parametrize(
    ("typed", "all_of_them", "without_read"),
    [
        ("007", [6, 4, 3, 2, 1], [6, 4, 3, 1]),
        (" account_id = 007\n", [6, 4, 3, 2, 1], [6, 4, 3, 1]),
        ("account_id=7", [7], [7]),
        ("#4", [4], [4]),
        ("\u200e s-2\t", [2], []),
        ("2", [2], []),
        ("s-5", [], []),
        ("5", [], []),
        ("odd a=b", [7], [7]),
        ("text=odd a=b", [7], [7]),
        ("YQ==", [8], [8]),
        (HOSTILE, [8], [8]),
        ("od", [], []),
        ("a@example.com", [], []),
        ("9" * 30, [], []),
    ],
)
def test_a_search_reads_what_was_typed_and_keeps_to_scopes(desk, typed, all_of_them, without_read):
    whole, part = (get(desk, "/review/search", who, q=typed) for who in ("lee", "kim"))
    assert (numbers(whole), numbers(part)) == (all_of_them, without_read)
    assert "are left out" in part and "are left out" not in whole and "<script>al" not in whole


def test_each_case_says_where_it_stands(desk):
    found = dict(rows(get(desk, "/review", input="account_id=007")))
    assert found[1].startswith("Case 1 2026-06-02 00:00 UTC posts: text odd")
    assert found[1].endswith("UNSURE rule odd Answered REMOVE by lee")
    assert found[2].endswith("ALLOW the default Automatic")
    assert "names" in found[3] and "Waiting" in found[4]
    assert found[6].endswith("Escalated UNSURE by kim held by you")
    assert "held by lee" in dict(rows(get(desk, "/review/search", "kim", q="s-6")))[6]
    assert numbers(get(desk, "/review/", input=["account_id=007", "text=fine"])) == [3, 2]
    assert numbers(get(desk, "/review/search", q="007", playbook="names")) == [3]


def test_a_search_that_stops_among_hidden_cases_says_so_and_can_go_on(desk):
    quick = get(desk, "/review/search", "kim", q="trusted")
    assert not rows(quick) and "No case so far" in words(quick)
    assert link(quick, "Search them all") == "/review/search?q=trusted&thorough=true"  # no count
    thorough = get(desk, link(quick, "Search them all"), "kim")
    assert numbers(thorough) == [69] and "Search them all" not in thorough
    case = get(desk, "/review/cases/69", "kim")
    assert numbers(get(desk, link(case, "Search them all"), "kim")) == [69]


def test_a_long_list_comes_in_pages(desk):
    first = get(desk, "/review/search", q="busy")
    second = get(desk, link(first, "Older"))
    assert numbers(first) + numbers(second) == list(range(68, 8, -1)) and "Older" not in second


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/review/search?q=email=a@example.com", 200, "email is never stored"),
        ("/review?input=email=a@example.com", 200, "email is never stored"),
        ("/review/search?q=acount_id=007", 200, "did you mean account_id"),
        ("/review?input=acount_id=007", 200, "did you mean account_id"),
        ("/review?label=ALLOW", 422, "label is not a parameter"),
        ("/review/search?q=007&pending=true", 422, "pending is not a parameter"),
        ("/review/answers?by=lee", 422, "by is not a parameter"),
        ("/review?show=mine", 422, "show should be all"),
        ("/review/answers?before=9", 200, "no older answers"),
        ("/review/search?q=1&q=2", 422, "q is given twice"),
        ("/review?input=007", 422, "should be NAME=VALUE"),
        ("/review/search?q=007&before=x", 422, "should be a whole number"),
        ("/review/search?like=4&same=email", 422, "no stored input email"),
        ("/review/search?like=2&same=text", 404, "no such case"),
        ("/review/search?like=5&same=text", 404, "no such case"),
    ],
)
def test_a_search_that_cannot_work_says_why(desk, address, status, said):
    page = get(desk, address, "kim", status)
    assert said in words(page) and not rows(page)


def test_a_case_shows_the_others_with_its_keys(desk):
    def related(case, who="lee"):
        page = get(desk, f"/review/cases/{case}", who)
        return re.search('id="related".*?</section>', page, re.S)[0]

    assert numbers(related(4, "kim")) == [3, 1, 6]
    later = [(number, "Later" in row) for number, row in rows(related(3))]
    assert later == [(2, False), (1, False), (4, True), (6, True), (2, False)]  # by id, then text
    assert numbers(get(desk, link(related(8), "text"))) == [8] and "email" not in related(8)
    assert numbers(related(67))[:6] == [66, 65, 64, 63, 62, 68]
    assert numbers(related(20))[:7] == [19, 18, 17, 16, 15, 67, 68]
    assert numbers(related(9))[:2] == [67, 68] and "There are more" in related(9)
    assert len(numbers(get(desk, link(related(67), "See them all")))) == 50


def test_the_inbox_names_the_rule_and_a_button_its_actions(desk):
    assert "sent by the rule odd" in dict(rows(get(desk, "/review")))[4]
    assert "REMOVE Actions: hide, warn" in words(get(desk, "/review/cases/1"))


def test_my_answers_say_what_has_become_of_them(desk):
    escalated, stands, changed = rows(get(desk, "/review/answers", "kim"))
    assert escalated[0] == 6 and re.search("UNSURE .* Escalated and still waiting$", escalated[1])
    assert stands[0] == 3 and re.search("REMOVE .* It stands$", stands[1])
    assert changed[0] == 1 and re.search("ALLOW .* Changed to REMOVE by lee", changed[1])
    assert numbers(get(desk, "/review/answers")) == [1]
