"""`init --events`: projects that decide an event as it arrives. Counts are worked out by hand."""

import csv
import json
import re
import shlex
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pytest
import yaml

from commands import as_json, playbookc

pytestmark = pytest.mark.usefixtures("in_scratch")

# Payment 1 is known as a fraud from 8 January at 09:00, which only payments 4 and 5 can know.
SCRIPT = """
CREATE TABLE pay (id INTEGER, "at" TIMESTAMP, card TEXT, amount INTEGER, verdict TEXT,
    reported TIMESTAMP NULL, sent BIGINT, paid_on DATE, paid_hour TEXT);
INSERT INTO pay VALUES
(2, '2026-01-01 10:00:00', NULL, NULL, NULL, NULL, 1767261600, '2026-01-01', '10:00:00'),
(1, '2026-01-01 09:00:00', 'a', 900, 'fraud', '2026-01-08 09:00:00', 1767258000, '2026-01-01', '09:00:00'),
(2, '2026-01-01 10:00:00', 'a', 5, 'ok', NULL, 1767261600, '2026-01-01', '10:00:00'),
(3, '2026-01-08 08:59:59', 'a', 6, 'ok', NULL, 1767862799, '2026-01-08', '08:59:59'),
(4, '2026-01-08 09:00:00', 'a', 7, 'ok', NULL, 1767862800, '2026-01-08', '09:00:00'),
(5, '2026-01-08 10:00:00', 'a', 8, 'ok', NULL, 1767866400, '2026-01-08', '10:00:00'),
(6, '2026-01-09 10:00:00', NULL, 9, 'ok', NULL, 1767952800, '2026-01-09', '10:00:00');
"""  # noqa: E501
PAY = ("--id", "id", "--label", "verdict", "--entity", "card")


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(source, *options, project="p"):
    """Start a project that must be sound, and return all that was said of it."""
    notes = as_json("init", project, "--from", source, *options)["inferred"]
    for command in (("check", "--strict"), ("test",), ("fmt", "--check")):
        playbookc(*command, project)
    return "\n".join(notes)


def playbook(project="p"):
    [path] = Path(project).glob("*.playbook.yaml")
    return path


def matches(*conditions, project="p"):
    """Return, for each case, the number of the first condition that holds, or `-`."""
    path = playbook(project)
    label = yaml.safe_load(path.read_text())["labels"][-1]["label_id"]
    with open(path, "a") as file:
        for n, condition in enumerate(conditions):
            file.write(f"  - rule_id: r{n}\n    condition: {condition}\n    outcome: {label!r}\n")
    summary = as_json("backtest", path, "--out", "out.csv")
    assert summary["leaks"] == []
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    return "".join(row["hard_rule_triggered"][1:] or "-" for row in rows)


def inputs():
    return {x["field_name"]: x for x in yaml.safe_load(playbook().read_text())["input_context"]}


def decide(event, now):
    Path("event.json").write_text(json.dumps(event))
    return as_json("run", playbook(), "--event", "event.json", "--now", now)


def pay_folder():
    Path("d").mkdir()
    with duckdb.connect() as own:
        own.execute(f"{SCRIPT} COPY pay TO 'd/pay.csv'")
    return "d"


def check_known_labels(source, time, *late):
    start(source, *PAY, "--time", time, *late, project=time)
    known = "count(card_outcomes) == 2", "any(card_outcomes.is_fraud)", "count(card_pay) == 2"
    assert matches(*known, project=time) == "--210-"


@pytest.mark.parametrize(
    "engine",
    [
        "folder",
        "sqlite",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("postgres", "mariadb", "clickhouse", "snowflake")
        ),
    ],
)
def test_a_label_is_known_to_the_second_in_each_engine(engine, request, monkeypatch):
    script = SCRIPT.replace('"', "`") if engine == "mariadb" else SCRIPT
    if engine == "clickhouse":
        script = script.replace("TEXT);", "TEXT) ENGINE MergeTree ORDER BY id;")
        script = script.replace("card TEXT", "card TEXT NULL")
        script = script.replace("TIMESTAMP", "DateTime('UTC')")
    if engine == "folder":
        source = pay_folder()
    elif engine == "sqlite":
        with closing(sqlite3.connect(source := "pay.db")) as connection:
            connection.executescript(script)
    else:
        source = request.getfixturevalue(f"{engine}_server").create_database(script)
        monkeypatch.setenv("PLAYBOOKC_DATABASE", source)
    check_known_labels(source, "sent", "--label-time", "reported")
    check_known_labels(source, "paid_on", "--label-delay", "168h")
    tried = as_json("try", "paid_on", "count(card_outcomes within 7d) > 0")
    assert any("known only 7d or more" in each for each in tried["warnings"])


def test_the_rules_in_the_comments_compile_and_a_bare_event_is_decided():
    said = start(pay_folder(), *PAY, "--time", "at", "--label-time", "reported")
    assert "`ok` has no `reported` in 5 rows; it is assumed to be known after 7d" in said
    assert not {"reported", "verdict"} & inputs().keys()
    head, rest = playbook().read_text().split("like these:\n")
    rules = rest.removesuffix("  hard_rules:\n").replace("  # ", "  ")
    playbook().write_text(f"{head}\n  hard_rules:\n{rules}")
    assert len(yaml.safe_load(playbook().read_text())["decision_logic"]["hard_rules"]) == 3
    playbookc("check", "p", "--strict")
    event = {"amount": 90000, "sent": 1767952800, "paid_on": "2026-01-09", "paid_hour": "10:00"}
    assert decide(event | {"card": "a"}, "2026-01-10")["hard_rule_triggered"] == "unusual"
    result = decide(event | {"card": None}, "2026-01-10")
    assert (result["label"], result["route"]) == ("ok", "auto")


def test_with_no_delay_there_are_no_labels_and_with_no_flag_entities_are_named():
    assert "add --label-delay" in start(pay_folder(), *PAY, "--time", "at")
    assert "verdict" not in Path("p/catalog/pay.sql").read_text()
    assert [*yaml.safe_load(playbook().read_text())["history"]] == ["card_pay"]
    Path("my.csv").write_text("id,Buyer ID,t\n1,a,2026-01-01\n2,b,2026-01-02\n3,a,2026-01-03\n")
    said = start("my.csv", "--id", "id", "--time", "t", project="q")
    playbookc(*shlex.split(said.partition("run: ")[2])[1:])
    assert matches("count(buyer_my) == 1", project="q_events") == "--0"


def nested_event(n, extra):
    card = {"id": "k", "expires": "2030-01-01"}
    links = [{"Target": {"uri": f"u{n}"}, "clicks": n}]
    charge = {"id": f"c{n}", "amount": 10 * n, "card": card, "tags": ["x"], "links": links}
    charge |= {"refunded_at": "2026-03-01T00:00:00Z" if n == 1 else None, **extra}
    return {"created": 1767258000 + 60 * n, "data": {"object": charge}, "meta": {"bad": n == 1}}


@pytest.mark.parametrize("kind", ["structs", "json", "parquet"])
def test_nested_events(kind):
    extra = {"metadata": {}} if kind == "json" else {}  # DuckDB has no struct with no keys
    Path(source := "log.jsonl").write_text(
        "".join(json.dumps(nested_event(n, extra)) + "\n" for n in (1, 2, 3))
    )
    if kind == "parquet":
        duckdb.sql(f"COPY (FROM 'log.jsonl') TO '{(source := 'log.parquet')}'")
        Path("log.jsonl").unlink()
    options = "--id", "data.object.id", "--time", "created", "--label", "meta.bad"
    said = start(source, *options, "--entity", "data.object.card.id", "--label-delay", "90s")
    assert "`log.data.object.refunded_at` is left out" in said
    assert inputs()["created"]["field_type"] == "epoch"
    assert inputs()["expires"]["known_ahead"]
    conditions = (
        "any(card_outcomes.is_bad) and sum(card_log.amount) >= 30",
        "any(links.clicks == 2 and links.uri == 'u2') and input.tags contains 'x'",
    )
    assert matches(*conditions) == "-10"
    new = nested_event(9, extra)
    del new["meta"], new["data"]["object"]["id"]
    assert decide(new, "2026-01-02")["hard_rule_triggered"] == "r0"


def test_awkward_names_and_a_time_in_milliseconds():
    names = ["in", "from", "now", "label", "Order Total", "order_total", "a.b"]
    rows = [[n, "ann", 1767258000000 + n, "abc"[n], 1, 2, "it's"] for n in range(3)]
    events = [dict(zip(names, row, strict=True)) for row in rows]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, events)))
    options = "--id", "in", "--entity", "from", "--time", "now", "--label", "label"
    start("t.jsonl", *options, "--label-delay", "0s")
    conditions = (
        "last(from_outcomes.label) == 'b'",
        "count(from_t) == 1 and input.order_total == 2 and input.order_total_2 == 1",
    )
    assert matches(*conditions) == "-10"
    assert decide(events[1] | {"in": 8}, "2026-01-01T09:00:00.001Z")["hard_rule_triggered"] == "r1"


def test_other_tables_become_histories():
    pay_folder()
    Path("d/disputes.csv").write_text(
        "card_id,paid,filed,closed,result\n"
        "a,2026-01-01 09:00,2026-01-08 09:30,2026-02-01 10:00,lost\n"
        "b,2026-01-01 09:00,2026-01-03 09:30,,\nc,2026-01-01 09:00,2026-01-03 09:30,,\n"
    )
    Path("d/plans.csv").write_text("card,plan\na,gold\n")
    said = start("d", *PAY, "--time", "at")
    assert "`plans` is left out: it has no time" in said
    assert not re.search("closed|result", Path("p/catalog/disputes.sql").read_text())
    assert matches("count(card_disputes) == 1") == "----0-"


def test_a_busy_entity_gets_a_shorter_window_or_none():
    times = (datetime(2026, 1, 1) + timedelta(hours=6 * n, minutes=1) for n in range(120))
    rows = (f"{n},{t},s,u{n % 10},{'xy'[n < 60]}\n" for n, t in enumerate(times))
    Path("t.csv").write_text("id,t,shop,user,kind\n" + "".join(rows))
    for project, most in (("p", 40), ("q", 1)):
        Path(project).mkdir()
        Path(project, "playbookc.toml").write_text(f"max_rows = {most}\n")
    options = "--id", "id", "--time", "t", "--entity", "shop,user"
    assert "`shop_t` looks back only 7d" in start("t.csv", *options)
    assert matches("count(shop_t) == 28 and count(user_t) > 0") == "-" * 28 + "0" * 92
    assert "there is no `shop_t`" in start("t.csv", *options, project="q")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--entity", "card"), "--entity needs --time"),
        (("--time", "at", "--entity", "card", "--label-delay", "7d"), "needs --label"),
        (("--label", "verdict", "--events", "--label-delay", "7d"), "needs --entity"),
        (("--label-delay", "7d", "--label-time", "reported"), "not both"),
        (("--label-delay", "7"), "a duration like 7d"),
        (("--time", "at", "--entity", "crad"), "did you mean `card`?"),
        (("--time", "at", "--id", "amount", "--entity", "amount"), "no two events share it"),
        (("--time", "at", "--entity", "card,"), "commas between"),
        (("--time", "at", "--label", "verdict", "--entity", "verdict"), "a column of its own"),
        ((*PAY[2:], "--time", "at", "--label-time", "sent"), "is never later than `at`"),
    ],
)
def test_a_mistake_writes_nothing(options, message):
    ran = playbookc("init", "p", "--from", pay_folder(), "--id", "id", *options, status=2)
    assert message in " ".join(ran.output.split())
    assert not Path("p").exists()


# The rest holds with and without --events.

BOTH = pytest.mark.parametrize("events", [False, True])


@BOTH
def test_a_date_is_joined_to_its_time_and_zone(events):
    Path("t.csv").write_text(
        "n,Day,Clock,Zone,who\n1,03/14/2026,9:15 AM,PDT,a\n2,03/14/2026,12:20 PM,EDT,a\n"
        "3,03/14/2026,12:20 PM,PDT,a\n4,03/15/2026,4:25 AM,+09:00,a\n"
    )
    if events:
        start("t.csv", "--id", "n", "--time", "Day", "--entity", "who")
    else:
        start("t.csv", "--id", "who", "--time", "Clock")
    burst = "count(who_t within 10m) == 1" if events else "count(t within 10m) == 2"
    assert matches(burst) == "-0-0"


def test_a_zone_that_has_two_meanings_is_named():
    Path("t.csv").write_text("n,day,time,tz\n1,2026-03-14,09:15,IST\n")
    assert "`tz` is not used, as `IST`" in start("t.csv", "--id", "n", "--time", "day")


@BOTH
def test_midnights_are_days_and_a_late_row_waits(events):
    Path("d").mkdir()
    Path("d/t.csv").write_text("n,who,t\n1,a,2026-01-05 09:00\n2,a,2026-01-06 09:00\n")
    Path("d/bans.csv").write_text("who,banned\na,2026-01-05 00:00:00\n")
    Path("d/stats.csv").write_text("who,stored,of\na,2026-01-05 12:00,2026-01-04 10:00\n")
    options = ("--id", "n", "--entity", "who") if events else ("--id", "who")
    said = start("d", *options, "--time", "t")
    assert "always at midnight" in said
    bans, stats = ("who_bans", "who_stats") if events else ("bans", "stats")
    both, either = (f"count({bans}) > 0 {x} count({stats}) > 0" for x in ("and", "or"))
    assert matches(both, either) == "-0"


@BOTH
def test_the_lines_of_an_order_are_one_case(events):
    Path("t.csv").write_text(
        "order,who,total,placed,item,risk\nA,x,90,2026-03-02 10:00,lamp,high\n"
        "A,,,2026-03-02 10:00,desk,\nB,x,20,2026-03-03 10:00,mug,low\nB,,,,cup,\n"
        "C,x,5,2026-03-04 10:00,pen,low\nC,x,5,2026-03-04 10:00,ink,low\n"
    )
    more = ("--entity", "who", "--label-delay", "1h") if events else ()
    start("t.csv", "--id", "order", "--label", "risk", "--time", "placed", *more)
    if events:
        assert matches("sum(who_t.total) == 110 and count(who_outcomes) == 2") == "--0"
    else:
        assert matches("count(t) == 2") == "000"
    assert as_json("backtest", "p")["labelled"] == 3


@BOTH
def test_what_is_filled_in_later_is_left_out_whatever_its_name(events):
    lines = ["n,t,price,born,expires_on,x1,x2,x3,x4"]
    for n in range(30):
        later = f"2026-02-01 10:00,{n},{n + 1},gone" if n % 10 == 0 else ",,0,paid"
        lines.append(f"{n},2026-01-{n + 1:02} 10:00,{n % 7},2001-01-01,2030-01-01,{later}")
    Path("t.csv").write_text("\n".join(lines))
    said = start("t.csv", "--id", "n", "--time", "t", *["--events"] * events)
    assert re.findall(r"`t\.(\w+)` is left out", said) == ["x1", "x2", "x3", "x4"]
    written = playbook() if events else Path("p/catalog/t.sql")
    assert not re.search(r"x\d", written.read_text())
    row = "input" if events else "t"
    assert matches(f"{row}.price == 0 and {row}.expires_on > {row}.born") == ("0------" * 5)[:30]


@pytest.mark.parametrize("cell", ["soon", "2026-02-30"])
def test_a_bad_cell_is_named_with_its_line(cell):
    Path("t.csv").write_text(f"n,t\n1,2026-01-01\n2,\n3,{cell}\n4,2026-01-04\n")
    said = playbookc("init", "p", "--from", "t.csv", "--id", "n", "--time", "t", status=2).output
    assert re.search(f"`{cell}`.*line 4", " ".join(said.split()))
    assert not re.search("no times|no column", said)
    assert re.search(f"left out.*`{cell}`.*line 4", start("t.csv", "--id", "n"))


def write_events(**more):
    """Write 60 hourly events, of which each tenth is bad. `more` make cells of (n, seconds)."""
    with open("e.csv", "w", newline="") as file:
        rows = [["id", "zeit", "karte", "urteil", *more]]
        for n in range(60):
            at, seconds = datetime(2026, 1, 1) + timedelta(hours=n), 1767225600 + 3600 * n
            own = [n, at, f"k{n % 7}", "ok" if n % 10 else "bad"]
            rows.append(own + [cell(n, seconds) for cell in more.values()])
        csv.writer(file).writerows(rows)
    return start("e.csv", "--id", "id", "--time", "zeit", "--label", "urteil", "--entity", "karte")


def test_what_was_known_later_is_left_out_whatever_its_name():
    write_events(
        betrug=lambda n, _: "nein" if n % 10 else "ja",
        schaden=lambda n, _: 0 if n % 10 else 50 + n,
        storno=lambda n, seconds: 0 if n % 4 else seconds + 86400,
        telefon=lambda n, _: 1510000000 + n,
    )
    assert [*inputs()] == ["id", "zeit", "karte", "telefon"]
    assert inputs()["telefon"]["field_type"] == "integer"
    assert not re.search("betrug|schaden|storno", Path("p/catalog/e.sql").read_text())


def test_a_time_of_zero_is_the_same_live_as_in_a_backtest():
    write_events(seen_at=lambda n, seconds: seconds - 99 if n else 0)
    backtested = matches("input.seen_at is null")[0]
    live = decide({"karte": "k0", "seen_at": 0}, "2026-01-01T00:00:00Z")["hard_rule_triggered"]
    assert (backtested == "-") == (live is None)


def test_an_expiry_in_milliseconds_is_not_accused():
    write_events(expires_at=lambda _, seconds: (seconds + 86400) * 1000)
    assert set(matches("input.expires_at > 0")) == {"0"}


def write_rows(rows):
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


@pytest.mark.parametrize("entity", [(), ("--entity", "seller_id")])
def test_a_lifetime_total_is_named_and_in_no_sample_rule(entity):
    write_rows([
        {"id": n, "at": datetime(2026, 1, 1) + timedelta(hours=n), "seller_id": n % 20,
         "reports": 2 if n % 20 < 6 else 0, "age": n % 5, "amount": n % 7,
         "verdict": "scam" if n % 20 < 6 and n >= 160 else "ok"}
        for n in range(200)
    ])  # fmt: skip
    options = ("--id", "id", "--time", "at", "--label", "verdict", "--events", *entity)
    said = start("t.csv", *options)
    assert "the inputs are `id`, `at`, `seller_id`, `reports`, `age`, `amount`; check" in said
    assert re.findall(r"`(\w+)` never changes for one `seller_id`", said) == ["reports"]
    assert "input.reports" not in playbook().read_text()


@pytest.mark.parametrize("mode", [(), ("--events",)])
def test_a_real_column_that_parts_the_labels_is_kept(mode):
    write_rows([
        {"id": n, "at": (at := datetime(2026, 1, 1) + timedelta(hours=n)),
         "amount": 300 if (bad := n % 10 == 0) else 100 + n % 3,
         "country": "XX" if bad else ["US", "DE", "FR"][n % 3],
         "flag": "y" if bad else "n", "loss": n + 1 if bad else 0,
         "reported_at": at + timedelta(days=3) if bad else None,
         "verdict": "fraud" if bad else "ok"}
        for n in range(200)
    ])  # fmt: skip
    said = start("t.csv", "--id", "id", "--time", "at", "--label", "verdict", *mode)
    assert set(re.findall(r"`t.(\w+)` is left out", said)) == {"flag", "loss", "reported_at"}
    owner = "input" if mode else "t"
    assert matches(f"{owner}.country == 'XX' and {owner}.amount > 220").count("0") == 20
