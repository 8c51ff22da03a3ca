"""Erasing, pruning, and columns that are never stored."""

import glob
import json
import subprocess
from datetime import UTC, datetime

import pytest

from commands import as_json, playbookc
from playbook_runtime import (
    RecordedEvidence,
    Runner,
    ScriptedModel,
    SessionConflictError,
    open_audit,
)
from projects import check_project, compile_project, errors, rules

EMAIL = "zoë.q@example.org"
TABLES = ("records", "bundles", "index", "keys", "shadow", "sign_ins")
ERASE = ("audit", "erase", "--reason", "a request", "--by", "dpo")
PRUNE = ("audit", "prune", "--by=cron", "--before")


def run(store, bundle, session, text="nothing", day=1, account="a1"):
    evidence = RecordedEvidence({"reports": [{"reason": text}]})
    clock = datetime(2026, 3, day, tzinfo=UTC)
    return Runner(bundle, evidence, audit=store).run({"account_id": account}, clock, session)


def everything(location, connect):
    """A SQLite store's files, byte for byte, or all the rows of a PostgreSQL one."""
    if "://" not in location:
        # By another process, because closing a file here would drop SQLite's locks on it.
        files = subprocess.check_output(["cat", *glob.glob(f"{location}*")])
        return files.decode(errors="ignore").lower()
    with connect(location) as connection:
        return str(
            [connection.execute(f"TABLE playbook_audit_{x}").fetchall() for x in TABLES]
        ).lower()


@pytest.mark.slow
def test_erasing_a_text_leaves_it_nowhere(location, bundle, connect):
    audit = ("--audit", location)
    holders = {
        "plain": f"by {EMAIL}", "loud": EMAIL.upper(), "long": "x " * 4500 + EMAIL,
        "json": json.dumps({"to": EMAIL}), "url": "/?to=zo%C3%AB.q%40example.org",
        f"id-{EMAIL}": "nothing",
    }  # fmt: skip
    with open_audit(location) as store:  # it stays open, as a service's would
        for n in range(70):
            run(store, bundle, f"other-{n}")
            for name, text in list(holders.items())[n : n + 1]:
                run(store, bundle, name, text, account="a7777777777")
        for name, note in (("plain", "fine"), ("other-3", f"see {EMAIL}"), ("other-4", "fine")):
            playbookc("audit", "resolve", name, "--label=ALLOW", "--by=kim", "--note", note, *audit)
        head = as_json("audit", "verify", *audit)["head"]
        command = (
            "audit",
            "erase",
            "--containing",
            EMAIL,
            "--reason",
            f"{EMAIL.title()} asked",
            *audit,
        )
        assert as_json(*command, "--dry-run")["erased"] == 7
        assert as_json("audit", "verify", *audit)["head"] == head
        assert as_json(*command, "--by=dpo")["erased"] == 7
        left = everything(location, connect)
        assert "example.org" not in left and "a7777777777" not in left and "[erased] asked" in left
        for name in holders:
            with pytest.raises(SessionConflictError, match="was erased"):
                run(store, bundle, name, account="a7777777777")
        run(store, bundle, "later")
    found = as_json("audit", "verify", "--head", head, *audit)
    assert (found["erased"], found["outcomes"]) == (7, 1)
    assert as_json("audit", "list", "-i", "account_id=a7777777777", *audit)["sessions"] == []
    assert len(as_json("audit", "list", *audit)["sessions"]) == 70
    assert "70 same, 7 erased" in playbookc("audit", "replay", *audit).stdout
    assert "erased by `dpo`" in playbookc("audit", "show", "plain", *audit, status=2).stderr
    with connect(location) as connection:
        indexed = "SELECT count(*) FROM playbook_audit_keys WHERE sequence = 2"
        assert connection.execute(indexed).fetchone() == (0,)
        with pytest.raises(Exception, match="insert-only"):
            connection.execute("UPDATE playbook_audit_records SET body = ''")


@pytest.mark.parametrize(
    "change",
    [
        """SET body = '{"version":2,"erased_by":6}' WHERE sequence = 3""",
        "SET body = '' WHERE sequence = 3",
        "SET session_id = 'free again' WHERE sequence = 2",
        "SET stored_at = '2020' WHERE sequence = 2",
        "SET body = replace(body, 'dpo', 'kim') WHERE sequence = 6",
        None,
    ],
)
def test_any_other_removal_is_still_detected(tmp_path, fill, connect, change):
    fill(location := tmp_path / "audit.db")
    playbookc(*ERASE, "s2", "--audit", location)
    with connect(location) as connection:
        for event in ("update", "delete"):
            connection.execute(f"DROP TRIGGER playbook_audit_records_no_{event}")
        cut = "DELETE FROM playbook_audit_records WHERE sequence = 6"
        connection.execute(f"UPDATE playbook_audit_records {change}" if change else cut)
    assert not as_json("audit", "verify", "--audit", location, status=1)["ok"]


def test_erasing_does_not_hide_an_edit(tmp_path, fill, connect):
    fill(location := tmp_path / "audit.db")
    with connect(location) as connection:
        connection.execute("DROP TRIGGER playbook_audit_records_no_update")
        connection.execute("UPDATE playbook_audit_records SET body = 'secret {' WHERE sequence = 2")
    assert as_json(*ERASE, "--containing", "secret", "--audit", location)["erased"] == 1
    [problem] = as_json("audit", "verify", "--audit", location, status=1)["problems"]
    assert (problem["kind"], problem["sequence"]) == ("edited", 2)


def test_the_words_of_the_format_are_not_content(tmp_path, fill):
    fill(location := tmp_path / "audit.db")
    for text in ("confidence", "REMOVE", "account_id"):
        done = as_json(*ERASE, "--containing", text, "--audit", location)
        assert done["erased"] == 0 and "stays in 5 records" in done["warnings"][0]
    assert (
        "at least 3" in playbookc(*ERASE, "--containing", " ", "--audit", location, status=2).stderr
    )


@pytest.mark.slow
def test_pruning_goes_by_the_clock(location, bundle):
    with open_audit(location) as store:
        for day in (5, 1, 3, 2):
            run(store, bundle, f"day-{day}", day=day)
    done = as_json(*PRUNE, "2026-03-03", "--include-pending", "--audit", location)
    assert (done["erased"], done["before"]) == (2, "2026-03-03T00:00:00+00:00")
    left = as_json("audit", "list", "--audit", location)["sessions"]
    assert [each["session_id"] for each in left] == ["day-5", "day-3"]
    assert as_json("audit", "verify", "--audit", location)["erased"] == 2


@pytest.mark.slow
def test_pruning_keeps_what_awaits_review_whatever_the_index_says(location, bundle, connect):
    audit = ("--audit", location)
    with open_audit(location) as store:
        for name, day in (("waiting", 1), ("answered", 1), ("new", 9)):
            assert run(store, bundle, name, day=day).route == "review"
        runner = Runner(bundle, RecordedEvidence({"logins": [{"failed": 12}]}), audit=store)
        automatic = runner.run({"account_id": "a1"}, datetime(2026, 3, 1, tzinfo=UTC))
        assert automatic.route == "auto"
    for name in ("answered", "new"):
        playbookc("audit", "resolve", name, "--label=ALLOW", "--by=kim", *audit)
    playbookc("audit", "index", *audit)
    with connect(location) as connection:
        connection.execute("UPDATE playbook_audit_index SET clock = NULL WHERE sequence = 4")
        connection.execute("UPDATE playbook_audit_index SET clock = 0 WHERE sequence = 3")
        connection.execute("DELETE FROM playbook_audit_keys WHERE sequence = 1")
    done = playbookc(*PRUNE, "2026-03-03", *audit)
    assert done.stdout.splitlines() == [
        "The cut-off is 2026-03-03T00:00:00+00:00",
        "2 sessions erased",
        "  1 with answers, which a feed's reader that is behind never gets",
    ]
    assert "1 older session kept" in done.stderr
    left = as_json("audit", "list", *audit)["sessions"]
    assert [each["session_id"] for each in left] == ["waiting", "new"]


@pytest.mark.parametrize(
    ("before", "help"),
    [("6m", "180d"), ("23h", "a day"), ("0.5d", "a day"), ("2999-01-01", "past")],
)
def test_a_cut_off_that_is_likely_a_slip(tmp_path, fill, before, help):
    fill(location := tmp_path / "audit.db")
    assert help in playbookc(*PRUNE, before, "--audit", location, status=2).stderr
    assert as_json(*PRUNE, "1d", "--audit", location)["erased"] == 0


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        ("account.age_days < 9", "same"),
        ("lower(account.email) == 'zoë.q@example.org'", "limited"),
        ("logins.seen < now", "limited"),
        ("account.age_days > 9", "limited"),  # left to the model, which quotes the address
    ],
)
def test_columns_that_are_never_stored(tmp_path, connect, condition, outcome):
    bundle = compile_project(
        tmp_path, rules(condition, never_store=["account.EMAIL", "logins.seen"])
    )
    rows = {"account": [{"email": EMAIL, "age_days": 2}], "logins": [{"seen": "2019-04-05"}]}
    reply = {
        "verdict": "REMOVE",
        "rationale": f"{EMAIL} is bad",
        "confidence_score": 0.9,
        "u_llm": 0.1,
    }
    location = str(tmp_path / "audit.db")
    with open_audit(location) as store:
        runner = Runner(bundle, RecordedEvidence(rows), ScriptedModel([json.dumps(reply)]), store)
        result, again = (runner.run({"account_id": "a1"}, session_id="s") for _ in range(2))
        wrong = RecordedEvidence({"logins": [{"seen": EMAIL}]})
        Runner(bundle, wrong, audit=store).run({"account_id": "a1"}, session_id="failed")
    assert (result.label, result.evidence["account"][0]["email"]) == ("REMOVE", EMAIL)
    assert (again.label, again.evidence["account"][0]["email"]) == ("REMOVE", "[not stored]")
    with connect(location) as connection:
        bodies = str(connection.execute("SELECT body FROM playbook_audit_records").fetchall())
    assert bodies.count("example.org") == condition.count("example.org") and "2019-04" not in bodies
    masked, failed = as_json("audit", "replay", "--audit", location)["sessions"]
    assert (masked["outcome"], failed["outcome"]) == (outcome, "same")
    assert "`account.email`" in masked["notes"][0]
    assert (
        "[not stored]"
        in playbookc("audit", "show", "s", "--audit", location, "--format=html").stdout
    )


def test_a_value_that_is_never_stored_does_not_come_by_another_table(tmp_path, connect):
    patch = rules("reports.weight > 1", never_store=["account.email", "account.home"])
    bundle = compile_project(tmp_path, patch)
    rows = {"account": [{"email": EMAIL, "home": "FR"}], "logins": [{"country": "FR"}]}
    rows["reports"] = [{"reason": EMAIL.upper(), "weight": 2, "ip": "10.1.2.3"}]
    with open_audit(location := str(tmp_path / "audit.db")) as store:
        runner = Runner(bundle, RecordedEvidence(rows), audit=store)
        _, again = (runner.run({"account_id": "a1"}, session_id="s") for _ in range(2))
    assert "example.org" not in everything(location, connect)
    assert again.evidence["reports"] == [{"reason": "[not stored]", "weight": 2, "ip": "10.1.2.3"}]
    assert again.evidence["logins"][0]["country"] == "FR"
    assert as_json("audit", "replay", "--audit", location)["same"] == 1


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("account.emial", "unknown-column"),
        ("acount.email", "unknown-query"),
        ("email", "invalid-value"),
        ("input.acount_id", "unknown-input"),
    ],
)
def test_a_column_that_would_be_stored_after_all_is_an_error(tmp_path, name, code):
    assert errors(check_project(tmp_path, {"never_store": [name]})) == [code]


@pytest.mark.parametrize(
    ("wanted", "stored"),
    [
        ("o'brien@example.org", "o'brien%40example.org"),
        ("ann+x@example.org", "mailto:ann%2Bx@example.org"),
        ("José García", "José%20García"),
        ("José García", "name=Jos%C3%A9+Garc%C3%ADa"),
        ("carl@example.org", "carl%2540example.org"),
        ("social.example/bob99", r"social.example\/bob99"),
        ("Smith & Sons", r"Smith \u0026 Sons"),
        ("Smith & Sons", "Smith &amp; Sons"),
        ("hi 😀", r'"{\"a\": \"hi \\ud83d\\ude00\"}"'),
        ("ibrahim kaya", "İbrahim Kaya"),
        ("AYŞE YILMAZ", "Ayşe Yılmaz"),
    ],
)
def test_a_text_is_found_however_it_was_escaped(tmp_path, bundle, wanted, stored):
    with open_audit(location := tmp_path / "audit.db") as store:
        run(store, bundle, "holds", f"see {stored}.")
        run(store, bundle, "lacks", f"see {stored[:3]} 100% &#{'9' * 5000}; \\u12")
    erased = as_json(*ERASE, "--containing", wanted, "--audit", location)["sessions"]
    assert [each["session_id"] for each in erased] == ["holds"]


ANN = "ann@x.example"


@pytest.mark.parametrize(
    ("wanted", "meant", "others"),
    [
        (
            ANN,
            [ANN, f"<{ANN}>", f"to {ANN}.", f"'{ANN}'", f"{ANN}'s", f"mailto:{ANN}?cc", f"_{ANN}_",
             f"jo{ANN},{ANN}", f"so...{ANN}--bye", f"请联系{ANN}谢谢", f"a\\n{ANN}\\nb",
             "q=mail+ann%40x.example+now", "an\u200bn@x.exam\u00adple", "ann%E2%80%8B@x.example",
             "ann\\u200d@x.example", "ａｎｎ@x.example", ANN.encode().hex(),
             f"to%20{ANN}", "0x" + b"to Ann@X.example!".hex()],
            [f"jo{ANN}", f"jo.{ANN}", f"jo_{ANN}", f"jo-{ANN}", f"jo+{ANN}", f"o'{ANN}", f"_{ANN}",
             f"7{ANN}", f"é{ANN}", f"{ANN}.org", f"{ANN}s", f"{ANN}-mail.org", f"jo\u200b{ANN}",
             f"jo&#46;{ANN}", f"{ANN}%2Eorg", "to=jo%2Bann%40x.example", "jo%252Bann%2540x.example",
             f"jo.{ANN}".encode().hex(), f"o’{ANN}", f"by jo&{ANN}", f"bounce={ANN}"],
        ),
        ("Ren", ["ren's", "@ren", "Ren: hi"], ["Renée", "Ren%C3%A9e", "Ren&eacute;e", "Karen"]),
        ("Ann Lee", ["ANN\u00a0 LEE", "Ann\nLee", "q=hi+Ann+Lee"], ["Joann Lee", "Ann Lee-Ray"]),
        ("user_12", ["/u/user_12/x", "(user_12)"], ["user_123", "user_12_b", "my_user_12"]),
        ("10.1.2.3", ["10.1.2.3:443", "from 10.1.2.3."], ["10.1.2.30", "110.1.2.3", "10.1.2.3.4"]),
        ("2001:db8::1", ["[2001:db8::1]:443", "src:2001:DB8::1", "2001:db8::1: refused"],
         ["2001:db8::1:5", "2001:db8::1:abcd/64", "2001:db8::15", "a:2001:db8::1"]),
        ("2001:db8::", ["2001:db8::/32"], ["2001:db8::1"]),
        ("Sean O'Neil", ["Sean O’Neil", "Sean O&#39;Neil", "Sean O&rsquo;Neil"], ["Sean O’Neill"]),
        ("O’Neil", ["O'Neil"], ["ONeil"]),
        ("nancy", [r"C:\users\nancy\notes"], ["tenancy"]),
        ("+4477001", ["tel+4477001"], ["+44770012"]),
        ("山田太郎", ["私は山田太郎です"], ["山田花子"]),
    ],
)  # fmt: skip
def test_only_whole_values_and_words_are_erased(tmp_path, bundle, wanted, meant, others):
    texts = meant + others
    with open_audit(location := tmp_path / "audit.db") as store:
        for number, text in enumerate(texts):
            run(store, bundle, f"s{number}", text)
    erased = as_json(*ERASE, "--containing", wanted, "--audit", location)["sessions"]
    assert [texts[each["sequence"] - 1] for each in erased] == meant


def test_what_was_spared_is_named_and_an_erased_id_keeps_nothing(tmp_path, bundle, connect):
    with open_audit(location := str(tmp_path / "audit.db")) as store:
        run(store, bundle, "appeal-a77001-2", account="a77001")
        run(store, bundle, "appeal-a770018-1", account="a770018")
    done = as_json(*ERASE, "--containing", "a77001", "--audit", location)
    assert done["sessions"] == [{"sequence": 1, "session_id": None}]
    assert "1 session kept" in done["warnings"][0] and "--after 1 " in done["warnings"][0]
    left = everything(location, connect)
    assert "a77001-" not in left and "appeal-a770018-1" in left


def test_a_session_that_is_chosen_by_a_note_is_listed(tmp_path, bundle):
    with open_audit(location := tmp_path / "audit.db") as store:
        for session in ("other", "appeal-17", "of Bob Ray"):
            run(store, bundle, session)
    for session in ("appeal-17", "of Bob Ray"):
        note = ("--label=ALLOW", "--by=kim", "--note=like Bob Ray")
        playbookc("audit", "resolve", session, *note, "--audit", location)
    shown = playbookc(*ERASE, "--containing=Bob Ray", "--dry-run", "--audit", location).stdout
    assert shown.splitlines()[:2] == ["     2  appeal-17", "     3  (its id holds the text)"]


def test_a_number_is_found_whole(tmp_path, bundle):
    with open_audit(location := tmp_path / "audit.db") as store:
        for weight in (4711, 47110, 4711.5, 0.4711):
            evidence = RecordedEvidence({"reports": [{"weight": weight}]})
            Runner(bundle, evidence, audit=store).run({"account_id": "a1"}, session_id=f"w{weight}")
    done = as_json(*ERASE, "--containing", "4711", "--audit", location)
    assert [each["sequence"] for each in done["sessions"]] == [1]


def test_an_address_in_a_session_id(tmp_path, bundle):
    with open_audit(location := tmp_path / "audit.db") as store:
        run(store, bundle, f"appeal-{ANN}-2")
        run(store, bundle, f"appeal-jo-{ANN}", f"jo-{ANN}")
        run(store, bundle, f"appeal-jo{ANN}")
    done = as_json(*ERASE, "--containing", ANN, "--audit", location)
    assert done["sessions"] == [{"sequence": 1, "session_id": None}]
