"""Alarms whose cause has left both periods, and the dates that `health` gives."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from commands import as_json, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbook_runtime.audit.facts import Facts, ticks
from playbookc.operate.trail.health import check_health
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.search import Search, Summary, build_index
from playbookc.operate.trail.tallies import Periods
from projects import compile_project, fixture_files, rules

QUIET = {"logins": [{"failed": 0}], "reports": [{"weight": 1}], "account": [{"age_days": 5}]}
HIT = QUIET | {"logins": [{"failed": 12}]}
TAG = {"tag_id": "guessing", "when": "logins.failed >= 10"}


def june(day, minute=0):
    return datetime(2026, 6, 1, tzinfo=UTC) + timedelta(days=day - 1, minutes=minute)


def usual(day, n):
    return HIT if n % 2 == 0 else QUIET


def stops(day, n):
    """The last hit is at 00:11 on 10 June."""
    return usual(day, n) if day <= 10 else QUIET


class Trail:
    """Twelve cases a day, a minute apart."""

    def __init__(self, folder, location=None):
        self.folder, self.location = folder, location or folder / "audit.db"

    def fill(self, days, evidence, rule=None, indexed=True, files=None, **patch):
        patch = rules("logins.failed >= 10", **patch)
        patch["decision_logic"]["hard_rules"][0] |= rule or {}
        bundle = compile_project(self.folder / "project", patch, files)
        with open_audit(self.location) as store:
            for day in days:
                for n in range(12):
                    runner = Runner(bundle, RecordedEvidence(evidence(day, n)), audit=store)
                    runner.run({"account_id": f"a{day:03}{n:03}"}, june(day, n + 1))
            if indexed:
                list(build_index(store))

    def options(self, day):
        return "health", "--audit", self.location, "--now", june(day + 1).isoformat()

    def health(self, day, *more, alarms=()):
        """Return the report at the end of a day, which must have just these alarms."""
        report = as_json(*self.options(day), *more, status=int(bool(alarms)))
        assert [(x["kind"], x["rule"] or x["query"]) for x in report["alarms"]] == list(alarms)
        return report

    def audit(self, *arguments):
        playbookc("audit", *arguments, "--audit", self.location)


@pytest.fixture
def trail(tmp_path):
    return Trail(tmp_path)


STOPPED = [("stopped", "r0")]
SILENT = [("stopped", None)]


def remembers(trail, indexed=True):
    # The later days are stored first, as when old cases are decided afterwards.
    trail.fill([*range(9, 22), 6, 7, 8], stops, indexed=indexed, tags=[TAG])
    for day in (12, 14, 17, 18, 21):
        report = trail.health(day, alarms=[*STOPPED, ("stopped", "guessing")])
        assert "2026-06-10 00:11" in report["alarms"][0]["message"]
        for each in report["rules"] + report["tags"]:
            assert (each["last_hit"], each["too_rare"]) == ("2026-06-10T00:11:00Z", False)
    assert "133 cases ago" in report["alarms"][0]["message"]
    assert "30 of 59 " in report["alarms"][0]["message"]
    assert trail.health(8)["rules"][0]["last_hit"] == "2026-06-08T00:11:00Z"


@pytest.mark.parametrize("indexed", [True, False])
def test_a_dead_rule_and_tag_stay_alarms_with_the_date_of_the_last_hit(trail, indexed):
    remembers(trail, indexed)


@pytest.mark.slow
def test_they_do_on_postgresql_too(tmp_path, postgres_server):
    trail = Trail(tmp_path, postgres_server.create_database())
    remembers(trail)
    trail.fill(range(22, 31), lambda day, n: usual(day, n) | {"reports": []}, tags=[TAG])
    trail.audit("erase", "--containing", "a007001", "--reason", "asked")
    trail.health(30, alarms=[("empty", "reports")])
    trail.health(60, alarms=SILENT)
    with open_audit(trail.location) as store:
        record_outcomes(store, [Answer(1, "ALLOW", "kim")])
    assert as_json(*trail.options(1)[:-2], status=1)["rules"][0]["overturned"] == 1


def test_dates_are_in_the_terminal_and_on_the_page(trail, visit):
    trail.fill(range(7, 15), stops)
    page = trail.folder / "health.html"
    text = playbookc(*trail.options(14), "--report", page, status=1).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    head = lines.index("hits from 00:00 on " + " ".join(f"{day} Jun" for day in range(7, 15)))
    assert lines[head + 2] == "r0 6 6 6 6 0 0 0 0"
    assert any(line.startswith("r0 live 2026-06-10 00:11 ") for line in lines)
    shown = visit(page.read_text())
    assert shown.inner_text("[data-name='Last hit']") == "2026-06-10 00:11"
    assert shown.inner_text(".dated small").split() == ["7", "Jun", "14", "Jun"]


@pytest.mark.parametrize(
    ("evidence", "change", "alarms"),
    [
        (usual, {}, []),  # and to be back at its old rate is no surge
        (lambda day, n: HIT, {}, [("surged", "r0")]),
        (lambda day, n: QUIET if n else HIT, {"condition": "logins.failed >= 11"}, []),
        (stops, {"condition": "logins.failed >= 11"}, STOPPED),  # a mend that did not work
        (lambda day, n: QUIET if n else HIT, {"condition": "(logins.failed>=10)"}, STOPPED),
        (stops, {"status": "shadow"}, []),
        (stops, {"status": "off"}, []),
        (stops, {"expires": "2026-06-20"}, []),
        (stops, {"description": "Only its words are new", "expires": "2999-01-01"}, STOPPED),
        (lambda day, n: QUIET if n else HIT, {}, STOPPED),  # one stray hit mends nothing
    ],
)
def test_what_ends_the_alarm(trail, evidence, change, alarms):
    trail.fill(range(8, 20), stops)
    trail.fill([20], evidence, change, version="1.1.0")
    report = trail.health(20, alarms=alarms)
    assert not (alarms and report["rules"][0]["too_rare"])
    is_unproven = "condition" in change and evidence is stops
    assert ("no hit of `r0`" in str(report["warnings"])) == is_unproven


def test_a_rule_that_its_rewriting_killed_stays_an_alarm(trail):
    trail.fill(range(7, 11), usual)
    trail.fill(range(11, 21), usual, {"condition": "logins.failed >= 100"}, version="1.1.0")
    for day in (16, 20):
        [alarm] = trail.health(day, alarms=STOPPED)["alarms"]
        assert f"the {12 * (day - 10)} cases since it was rewritten" in alarm["message"]


@pytest.mark.parametrize(("found_on", "alarms"), [(None, [("empty", "reports")]), (8, [])])
def test_a_querys_new_version_is_held_to_the_old_until_it_finds_a_row(trail, found_on, alarms):
    def evidence(day, n):
        return usual(day, n) | ({} if (day, n) == (found_on, 0) else {"reports": []})

    [(name, sql)] = [x for x in fixture_files().items() if "catalog_id: reports" in x[1]]
    trail.fill([1, 2], usual)
    trail.fill([8, 19, 20], evidence, files={name: sql.replace("WHERE", "WHERE weight > 9 AND")})
    trail.health(20, alarms=alarms)


def test_a_pause_that_comes_every_week_is_no_alarm(trail):
    trail.fill([1, 2, 3, 8, 9, 10, 15, 16, 17, 22], usual)
    for day in (18, 19, 21):
        trail.health(day)
    # The first pauses set no habit, and that from the 22nd on began two days early.
    for day in (6, 13, 24, 27, 28, 34):
        trail.health(day, alarms=SILENT)


def test_a_shadow_rule_has_the_date_of_its_last_match(trail):
    trail.fill([10, 20], stops, {"status": "shadow"})
    for day in (10, 20):
        [rule] = trail.health(day)["rules"]
        assert (rule["last_hit"], rule["last_shadow_match"]) == (None, "2026-06-10T00:11:00Z")
    assert "2026-06-10 00:11 in shadow" in playbookc(*trail.options(20)).stdout


@pytest.mark.parametrize("hits", [1, 12])
def test_a_stray_hit_or_one_burst_long_ago_is_no_alarm(trail, hits):
    trail.fill(range(1, 25), lambda day, n: HIT if day == 4 and n < hits else QUIET)
    assert trail.health(24)["rules"][0]["last_hit"] == f"2026-06-04T00:{hits:02}:00Z"


def test_a_trickle_is_still_a_stop(trail):
    trail.fill(range(6, 30), lambda day, n: HIT if day % 9 == n == 0 else stops(day, n))
    [alarm] = trail.health(29, alarms=STOPPED)["alarms"]
    assert "2 of 229" in alarm["message"] and "last hit was at 2026-06-27 00:01" in alarm["message"]


def test_the_end_of_an_attack_is_no_lasting_alarm(trail):
    def evidence(day, n):
        return HIT if day in (8, 9, 10, 11) or day % 6 == n == 0 else QUIET

    trail.fill(range(1, 31), evidence)
    trail.health(30)


def test_a_slow_decline_is_named(trail):
    trail.fill(range(1, 16), lambda day, n: HIT if n < max(3, 13 - day) else QUIET)
    [warning] = trail.health(15)["warnings"]
    assert "faded: it hit 3 of 12" in warning and "against 12 of 12" in warning


def test_a_playbook_with_no_cases_is_an_alarm_until_it_is_retired(trail, monkeypatch):
    trail.fill(range(7, 11), usual)
    trail.fill(range(38, 41), usual, use_case_id="other")
    for day in (12, 40):
        report = trail.health(day, alarms=SILENT)
        assert "since 2026-06-10 00:12" in report["alarms"][0]["message"]
        assert report["playbooks"][-1]["last_case"] == "2026-06-10T00:12:00Z"
        assert report["rules"][-1]["last_hit"] == "2026-06-10T00:11:00Z"
    trail.health(40, "--playbook=other")
    trail.health(40, "--retired=sign_in_triage")
    (trail.folder / "playbookc.toml").write_text('retired = ["sign_in_triage"]')
    monkeypatch.chdir(trail.folder)
    assert playbookc(*trail.options(40)).stdout.endswith("No alarms\n")
    assert playbookc(*trail.options(12)).stdout.endswith("Nothing was checked\n")


def test_traffic_that_has_all_but_stopped_is_named(trail):
    trail.fill(range(1, 10), usual)
    report = as_json(*trail.options(9)[:-1], june(10, 12).isoformat())
    assert "only 1 recent case, where the baseline suggests 12" in str(report["warnings"])


def test_an_empty_trail_is_not_said_to_have_no_alarms(trail):
    open_audit(trail.location).close()
    assert playbookc(*trail.options(1)).stdout.endswith("Nothing was checked\n")


@pytest.mark.parametrize("one_in", [1, 4])
def test_what_has_long_been_assumed_stays_an_alarm(trail, one_in):
    def evidence(day, n):
        return QUIET if n % one_in else QUIET | {"logins": {"error": "gone"}}

    skip = {"on_failure": "skip"}
    trail.fill(range(1, 13), evidence, skip, tags=[TAG | skip])
    expected = [("assumed", "r0"), ("assumed", "guessing"), ("failing", "logins")]
    trail.health(12, "--recent=4d", "--baseline=4d", alarms=expected)


@pytest.mark.parametrize(("good_days", "alarms"), [(2, [("empty", "reports")]), (0, [])])
def test_a_query_that_has_long_been_empty_is_an_alarm_if_it_once_was_not(trail, good_days, alarms):
    days = [1, 2, *range(90, 100)]
    trail.fill(days, lambda day, n: usual(day, n) | ({"reports": []} if day > good_days else {}))
    assert "was empty in all" in str(trail.health(99, "--baseline=8d", alarms=alarms)["warnings"])


@pytest.mark.parametrize("indexed", [True, False])
def test_erased_hits_are_not_taken_for_a_stop(trail, indexed):
    def evidence(day, n):
        spammer = {"reports": [{"weight": 987654}]} if day > 8 and n % 2 == 0 else {}
        return usual(day, n) | spammer

    trail.fill(range(6, 20), evidence, indexed=indexed)
    trail.audit("erase", "--containing", "987654", "--reason", "asked")
    for day in (12, 19):
        assert "erased sessions may be why" in str(trail.health(day)["warnings"])


def test_the_pending_cases_that_pruning_keeps_are_not_taken_for_the_usual(trail):
    labels = [{"label_id": "REMOVE", "review": True}, {"label_id": "ALLOW"}]
    trail.fill(
        range(1, 31),
        lambda day, n: HIT if day in (4, 8, 12, 16, 20) and n < 1 else QUIET,
        labels=labels,
    )
    trail.audit("prune", "--before", june(21).isoformat())
    assert trail.health(30)["rules"][0]["last_hit"] == "2026-06-20T00:01:00Z"


def test_an_escalated_answer_is_no_overturn(trail):
    labels = [{"label_id": x, "review": x == "ESCALATE"} for x in ("REMOVE", "ESCALATE", "ALLOW")]
    trail.fill([1, 2], usual, labels=labels)
    with open_audit(trail.location) as store:
        record_outcomes(store, [Answer(n, "ESCALATE", "kim") for n in range(1, 20, 2)])
        record_outcomes(store, [Answer(1, "ALLOW", "lee")])
    [rule] = trail.health(2)["rules"]
    assert (rule["reviewed"], rule["overturned"]) == (1, 1)


@pytest.mark.parametrize("indexed", [True, False])
def test_an_answer_counts_when_it_was_given_however_old_its_case(trail, indexed):
    today = (datetime.now(UTC) - june(1)).days + 1
    trail.fill([today - 11, today - 10, today - 1], usual, indexed=indexed)
    with open_audit(trail.location) as store:
        record_outcomes(store, [Answer(n, "ALLOW", "kim") for n in range(1, 28, 2)])
        record_outcomes(store, [Answer(1, "REMOVE", "lee")])
    [rule] = trail.health(today + 1, "--recent=3d", alarms=[("overturned", "r0")])["rules"]
    assert (rule["reviewed"], rule["overturned"]) == (14, 13)
    # Before the answers were given, only the two whose cases are in the periods count.
    assert trail.health(today - 1)["rules"][0]["reviewed"] == 2
    assert trail.health(today + 10, alarms=SILENT)["rules"][0]["reviewed"] == 0


def spam_on(*days):
    return lambda day, n: usual(day, n) | ({"reports": [{"weight": 987654}]} if day in days else {})


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize(("erased", "alarms"), [((7, 8, 9), SILENT), ((11, 12), [])])
def test_only_sessions_erased_after_the_last_case_excuse_a_silence(trail, indexed, erased, alarms):
    trail.fill([12], usual, indexed=indexed, use_case_id="other")  # a later clock, stored first
    trail.fill(sorted({*range(4, 11), *erased}), spam_on(*erased), indexed=indexed)
    trail.audit("erase", "--containing", "987654", "--reason", "asked")
    report = trail.health(12, alarms=alarms)
    assert ("erased sessions may be why" in str(report["warnings"])) == (not alarms)


def test_too_few_erased_sessions_excuse_no_silence(trail):
    trail.fill([*[10] * 20, *[11] * 5], spam_on(11))  # 240 cases, and then 60 that are erased
    trail.audit("erase", "--containing", "987654", "--reason", "asked")
    trail.health(19, alarms=SILENT)


def test_sessions_erased_before_a_rules_last_hit_do_not_excuse_its_stop(trail):
    trail.fill([14], usual, use_case_id="other")
    trail.fill(range(3, 15), lambda day, n: spam_on(3, 4)(day, n) if day < 11 else QUIET)
    trail.audit("erase", "--containing", "987654", "--reason", "asked")
    trail.health(14, alarms=STOPPED)


def test_a_case_at_midnight_counts_in_the_day_that_it_starts(trail):
    bundle = compile_project(trail.folder, rules("logins.failed >= 10"))
    with open_audit(trail.location) as store:
        for day in (1, 2, 2, 9, 9, 9, 10, 10, 10, 10):
            Runner(bundle, RecordedEvidence(HIT), audit=store).run({"account_id": "a1"}, june(day))
    [whole] = trail.health(9)["playbooks"]
    assert (whole["trend"], whole["cases"]) == ([2, 0, 0, 0, 0, 0, 0, 3], 3)


@pytest.mark.parametrize("change", [{"status": "shadow"}, {"status": "off"}])
def test_a_rule_is_live_while_any_version_that_runs_has_it_live(trail, change):
    trail.fill(range(7, 15), stops)
    patch = rules("logins.failed >= 10", version="1.1.0")
    patch["decision_logic"]["hard_rules"][0] |= change
    old = compile_project(trail.folder / "old", rules("logins.failed >= 10"))
    new = compile_project(trail.folder / "new", patch)
    with open_audit(trail.location) as store:
        for n, bundle in enumerate([old, old, new] * 5 + [new] * 10):
            runner = Runner(bundle, RecordedEvidence(QUIET), audit=store)
            runner.run({"account_id": "a1"}, june(14, 100 + n))
    for after in (14, 15):  # a case of the old version, and one of the new
        trail.health(14, f"--now={june(14, 100 + after).isoformat()}", alarms=STOPPED)
    trail.health(14)


def test_steady_rare_rules_seldom_raise_a_lasting_alarm(trail, monkeypatch):
    bundle = compile_project(trail.folder, rules(*[f"logins.failed == {n}" for n in range(8)]))
    weights = [0.2 / 2**n for n in range(8)]  # from two hits a day to one in two months
    kinds = [
        Facts(bundle.digest, "REMOVE", "auto", rule, *[()] * 5)
        for rule in [*(f"r{n}" for n in range(8)), None]
    ]
    clocks = [ticks(june(1, 144 * n)) for n in range(1, 901)]
    sessions = []

    def summaries(self, wanted, after=0):
        since = ticks(wanted.since) if wanted.since else 0
        return [] if wanted.reviewed else [each for each in sessions if each.clock >= since]

    monkeypatch.setattr(Search, "summaries", summaries)
    chance, alarmed = random.Random(28), 0
    periods = Periods(june(91), timedelta(days=1), timedelta(days=7))
    with open_audit(trail.location) as store:
        Runner(bundle, RecordedEvidence(QUIET), audit=store).run({"account_id": "a1"})
        for _ in range(150):
            drawn = chance.choices(kinds, [*weights, 1 - sum(weights)], k=len(clocks))
            sessions[:] = map(Summary, range(1, 901), clocks, drawn)
            alarmed += bool(check_health(store, periods, None, 0.2)["alarms"])
        assert alarmed <= 150 * 0.04
        # The same trail does show the stop of a rule that hit only every other day.
        sessions[:] = [
            Summary(n, clock, kinds[2 if n % 20 == 0 and n < 500 else -1])
            for n, clock in enumerate(clocks, 1)
        ]
        assert [x["rule"] for x in check_health(store, periods, None, 0.2)["alarms"]] == ["r2"]
