"""Fuzz targets for playbooks that decide events."""

import json
import re
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise, product

from fuzz import targets
from fuzz.by_the_manual import RefusedError, inputs_of, parts_of, steps_of
from fuzz.targets import Target, mutate_json
from playbook_compiler import compile_playbook
from playbook_grammar import ParseError, parse_expression, print_expression
from playbook_runtime import InputError, RecordedEvidence, Runner, open_evidence
from playbook_runtime.strict_json import EXACT_JSON
from playbookc.reports.case_context import context_of
from projects import PLAYBOOK, merged, rules, write_project

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
SECONDS = int(NOW.timestamp())
INPUTS = [
    {"field_name": "author", "from": "record.by.0"},
    {"field_name": "title", "from": r"record.dc\.title", "required": False},
    {"field_name": "n", "field_type": "integer", "required": False},
    {"field_name": "sent", "field_type": "epoch", "from": "record.at", "required": False},
    {"field_name": "topics", "field_type": "string[]", "from": "facets.*.tags", "required": False},
    {"field_name": "links", "from": "record.links", "required": False, "fields": [
        {"field_name": "url", "from": "target.uri"},
        {"field_name": "clicks", "field_type": "integer"},
        {"field_name": "seen", "field_type": "epoch"},
    ]},
]  # fmt: skip
LINKS = [
    {"target": {"uri": url}, "clicks": clicks, "seen": SECONDS - age}
    for url, clicks, age in [
        ("https://a.example/x/../y?q", 7, 3600), ("https://b.example/y", 0, 60),
        ("a.example/x", 3, 3601), ("https://c.example/", 9, 0),
    ]
]  # fmt: skip
EVENT = {
    "record": {"by": ["ana"], "dc.title": "{{ input.n }} #12 \\1!!", "at": 60.5, "links": LINKS},
    "facets": [{"tags": ["a", "b"]}, {}, {"tags": "c"}],
    "n": 3,
}
PAID = """-- catalog_id: paid
-- version: 1.0.0
-- rows: history
-- time: paid_at
-- known_at: known
-- id: n
-- columns: n integer, author string, shop string, amount float, paid_at datetime, known datetime
SELECT n, author, shop, amount, paid_at, known FROM paid
"""
AGES = [timedelta(seconds=each) for each in (86_400 * 7, 86_400, 3601, 3600, 60, 0, -1)]
PAYMENTS = [
    {"n": n, "author": author, "shop": shop, "amount": n / 4, "paid_at": NOW - age, "known": known}
    for n, (age, (author, shop), known) in enumerate(
        product(AGES, [("ana", "ana"), ("bo", "ana"), ("ana", None)], [NOW, NOW + AGES[4], None])
    )
]
BASE = {
    "use_case_id": "posts",
    "version": "1.0.0",
    "input_context": INPUTS,
    "labels": [{"label_id": "REMOVE"}, {"label_id": "ALLOW"}],
    "decision_logic": {"default_label": "ALLOW", "unmatched": "default", "hard_rules": []},
}
HISTORY = {"history": {"past": {"of": "paid@1.0.0", "same": "author", "within": "7d"}}}
PAST = {"past": PAYMENTS[:45:10]}
FAILED = {"past": {"error": "the database is down"}}


class EventTarget(Target):
    def __init__(self, folder):
        write_project(folder, files={"catalog/paid.sql": PAID})
        self.path = (folder / PLAYBOOK).with_suffix(".json")

    def write(self, patch):
        self.path.write_text(json.dumps(merged(BASE, patch)))
        return self.path


def decide(bundle, evidence):
    result = Runner(bundle, RecordedEvidence(evidence)).run(event=EVENT, now=NOW)
    context_of(bundle.plan, result.to_dict(), result)
    return result


def read_as_the_manual_says(runner, declared, text):
    """Run an event, and compare its inputs with the manual's. Return the result, or None."""
    try:
        event, plain = EXACT_JSON.decode(text), json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError, ArithmeticError):
        return None
    if event is None:  # to `run`, that is no event at all
        return None
    try:
        expected = inputs_of(declared, plain)
    except RefusedError:
        expected = None
    try:
        result = runner.run(event=event, now=NOW)
    except InputError as error:
        assert expected is None or "OPEN" in repr(expected), error
        str(error).encode()
        return None
    assert expected == result.inputs, (expected, result.inputs)
    # A retry and a replay give the stored inputs by name.
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))["inputs"]
    assert runner.run(stored, now=NOW).inputs == result.inputs
    return result


class Events(EventTarget):
    """An event's JSON. Tags put its values through the functions, and Python does the same."""

    def __init__(self, folder):
        super().__init__(folder)
        tags = [{"tag_id": f"t{at}", "when": when} for at, when in enumerate(truths(EMPTY))]
        self.runner = Runner(compile_playbook(self.write({"tags": tags})))

    def seeds(self):
        times = [0, -1.5, SECONDS, SECONDS * 1000, "2026-06-01T12:00:00Z", "60", 1e-7]
        records = [{"at": at, "links": LINKS[:n]} for at in times for n in (0, 2, 4)]
        records.append({"links": [*LINKS[:3], LINKS[3] | {"clicks": 1}]})
        others = [{"n": n, "record": {"dc.title": None}} for n in (None, "12", 12.0, 2**63, True)]
        return [json.dumps(merged(EVENT, x)) for x in [*({"record": r} for r in records), *others]]

    def mutate(self, chance, data):
        return mutate_json(chance, data) or super().mutate(chance, data)

    def run(self, data):
        result = read_as_the_manual_says(self.runner, INPUTS, data.decode(errors="replace"))
        if result is None:
            return
        links = result.inputs["links"] or ()
        if len({each["seen"] for each in links}) == len(links):  # or their order is not known
            expected = truths(result.inputs)
            assert [when for at, when in enumerate(expected) if f"t{at}" in result.tags] == [
                when for when, holds in expected.items() if holds
            ]


EMPTY = {"author": "", "title": None, "n": None, "topics": None, "links": None}


def truths(inputs):
    """Conditions, each with whether it holds for these inputs."""
    author, title, n = inputs["author"], inputs["title"], inputs["n"]
    links = sorted(inputs["links"] or (), key=lambda each: each["seen"])
    clicks = [each["clicks"] for each in links]
    recent = [x["clicks"] for x in links if NOW - timedelta(hours=1) <= x["seen"] <= NOW]
    clicked = [each for each in clicks if each > 0]
    number = re.search("#([0-9]+)", title or "")
    signals = [n is not None and n > 2, bool(links), "a" in (inputs["topics"] or ())]
    return {
        "count(links within 1h) == 3": len(recent) == 3,
        "first(links.clicks within 1h) == 7": recent[:1] == [7],
        "last(links.clicks where links.clicks > 0) == 7": clicked[-1:] == [7],
        "any(links.clicks > 0 and links.clicks < previous(links.clicks where links.clicks > 0))":
            any(later < earlier for earlier, later in pairwise(clicked)),
        "count_matches(join(input.author, input.title), '!') == 2":
            (author + (title or "")).count("!") == 2,
        "concat(input.author, input.title) starts_with 'ana{'":
            title is not None and (author + title).startswith("ana{"),
        "extract(input.title, '#([0-9]+)') == '12'": bool(number) and number[1] == "12",
        "at_least(2, input.n > 2, count(links) > 0, input.topics contains 'a')": sum(signals) >= 2,
    }  # fmt: skip


class Paths(EventTarget):
    """A path. Its first byte chooses the input's type."""

    KINDS = (
        {"field_type": "string"}, {"field_type": "string[]"}, {"field_type": "integer[]"},
        {"fields": [{"field_name": "url", "from": "target.uri", "required": False}]},
    )  # fmt: skip

    def seeds(self):
        paths = [
            "record.by.0", r"record.dc\.title", "facets.*.tags", "facets.0.tags.*", "record.links",
            "record.links.*.clicks", "record.links.*.target.uri", "record.links.9", "*.*", "n.x",
            "$.record['by'][0]", "/record/by", "facets[].tags", "record.by.-1", "a..b",
        ]  # fmt: skip
        return [f"{at}{path}" for path in paths for at in range(len(self.KINDS))]

    def run(self, data):
        kind, path = self.KINDS[sum(data[:1]) % len(self.KINDS)], data[1:].decode(errors="replace")
        declared = [{"field_name": "x", "from": path, "required": False, **kind}]
        if not (bundle := targets.check(self.write({"input_context": declared}))):
            return
        runner = Runner(bundle)
        read_as_the_manual_says(runner, declared, json.dumps(EVENT))
        # Whatever path is accepted finds a value that is put there.
        value = ("7", ["7"], [7], [{"target": {"uri": "7"}}])[self.KINDS.index(kind)]
        for step in reversed(steps := steps_of(path)):
            value = [value, value] if step == "*" else {step: value}
        if len(steps) < 10:
            assert "7" in str(read_as_the_manual_says(runner, declared, json.dumps(value)).inputs)


class Notices(EventTarget):
    """A notice, which is filled in with the evidence and without."""

    VALUES = (
        ("input.title", EVENT["record"]["dc.title"]), ("input.n", "3"), ("input.topics", "a, b, c"),
        ("count(links within 1h)", "3"), ("count(past)", "5"), ("input.n / 2", "1.5"),
        ("'{{'", "{{"), ('"}}"', "}}"), (r"'it\'s }}'", "it's }}"), ("last(links.clicks)", "9"),
        ("extract(input.title, 'z(.)')", ""), ("url_path(first(links.url within 1h))", "/y"),
        ("concat('@', input.author)", "@ana"), ("if(input.n > 1, 'many', 'one')", "many"),
        ("input.sent", "1970-01-01T00:01:00.500000+00:00"),
    )  # fmt: skip

    def seeds(self):
        forms = ["{{%s}}", "We saw {{ %s }} } and {{ input.author }}.\n", "{{ %s | round(2) }} {x}"]
        return [form % value for value, _ in self.VALUES for form in forms]

    def run(self, data):
        text = data.decode(errors="replace")
        patch = rules("input.n > 0", **HISTORY)
        patch["decision_logic"]["hard_rules"][0]["notice"] = text
        if not (bundle := targets.check(self.write(patch))) or not text.strip():
            return
        for evidence, unknown in [(PAST, {}), (FAILED, {"count(past)": "[unknown]"})]:
            known, pattern = dict(self.VALUES) | unknown, ""
            for at, part in enumerate(parts_of(text)):
                expected = known.get(part) if at % 2 else part
                pattern += ".*" if expected is None else re.escape(expected)
            notice = decide(bundle, evidence).notice
            assert re.fullmatch(pattern, notice or "", re.DOTALL), (pattern, notice)


class EventRules(EventTarget):
    """A condition on a history and a list of objects, as a rule and under each `on_failure`."""

    def seeds(self):
        on_the_past = [
            "count(past where past.amount > 1 within 1h) >= 1", "first(past.amount) < 1",
            "last(past.shop within 1d) == input.author", "all(past.amount >= 0 within 2d)",
            "any(past.amount > previous(past.amount where past.shop is not null))",
            "at_least(2, input.n > 2, count(past) > 1, input.n > 5)", "count(past within 30d) > 1",
            "at_least(1, input.n > 2, sum(past.amount) > 1)", "input.n > 5 and count(past) > 0",
            "join(last(past.shop), input.title) contains 'ana'", "input.n > 2 or count(past) > 0",
            "any(concat(past.author, '/', past.shop) == 'ana/ana')",
            "any(url_path(links.url) == '/y') and not any(past.paid_at < input.sent)",
            "sum(count_matches(links.url, 'e.')) > count(past)",
            "extract(first(links.url), '^(\\\\w+)') in (past.shop)",
        ]  # fmt: skip
        return [*truths(EMPTY), *on_the_past]

    def run(self, data):
        text = data.decode(errors="replace")
        try:
            tree = parse_expression(text)
        except ParseError:
            return
        assert parse_expression(print_expression(tree)) == tree
        tags = [{"tag_id": x, "when": text, "on_failure": x} for x in ("review", "skip", "match")]
        if not (bundle := targets.check(self.write(rules(text, tags=tags, **HISTORY)))):
            return
        whole, failed = decide(bundle, PAST), decide(bundle, FAILED)
        # A rule runs as generated code, and a tag in the interpreter.
        assert whole.tags == (["review", "skip", "match"] if whole.hard_rule_triggered else [])
        assert not whole.assumed_rules
        if "r0" in failed.undecided_rules:
            assert (failed.tags, failed.assumed_rules) == (["match"], ["skip", "match"])
            assert failed.route == "review"
        else:  # what is settled without the rows is the same with them
            assert (failed.tags, failed.assumed_rules) == (whole.tags, [])
            assert failed.hard_rule_triggered == whole.hard_rule_triggered


class Histories(EventTarget):
    """The keys `history`, `tags` and `on_failure`. Each history's SQL is run on SQLite."""

    def __init__(self, folder):
        super().__init__(folder)
        (folder / "playbookc.toml").write_text('dialect = "sqlite"\n')
        (file := folder / "paid.sqlite").unlink(missing_ok=True)
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("CREATE TABLE paid (n, author, shop, amount, paid_at, known)")
            for row in PAYMENTS:
                values = [f"{x:%F %T}" if isinstance(x, datetime) else x for x in row.values()]
                database.execute("INSERT INTO paid VALUES (?, ?, ?, ?, ?, ?)", values)
        self.database = f"sqlite:///{file}"

    def seeds(self):
        keys = [
            "author",
            ["author"],
            [],
            None,
            {"shop": "author"},
            {"author": "author", "shop": "title"},
        ]
        tags = [{"tag_id": "t", "when": "count(past within 1m) > 0", "on_failure": "match"}]
        logic = rules("count(past) > 1")["decision_logic"]
        return [
            json.dumps({
                "history": {"past": {"of": of, "same": same, "within": within}},
                "tags": tags,
                "decision_logic": logic | {"on_failure": "skip"},
            })
            for of in ("paid@1.0.0", "decisions")
            for same in keys
            for within in ("1m", "1h", "24h", "7d")
        ]  # fmt: skip

    def mutate(self, chance, data):
        return mutate_json(chance, data) or super().mutate(chance, data)

    def run(self, data):
        try:
            given = json.loads(data)
            patch = {key: given[key] for key in ("history", "tags", "decision_logic")}
        except (ValueError, RecursionError, LookupError, TypeError):
            return
        if not (bundle := targets.check(self.write(patch))) or not patch["history"]:
            return
        if any(each["of"] != "paid@1.0.0" for each in patch["history"].values()):
            decide(bundle, {})
            return
        with closing(open_evidence(self.database)) as store:
            result = Runner(bundle, store).run(event=EVENT, now=NOW)
        for name, history in patch["history"].items():
            assert isinstance(rows := result.evidence[name], list), rows
            assert (times := [row["paid_at"] for row in rows]) == sorted(times)
            with suppress(KeyError):  # a spelling that only the product reads
                assert sorted(row["n"] for row in rows) == ids_in(history, result.inputs)


def ids_in(history, inputs):
    same = [] if history.get("same") is None else history["same"]
    count, unit = history["within"][:-1], history["within"][-1]
    if not count.isdecimal():
        raise KeyError(count)
    seconds = int(count) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[unit]
    if not isinstance(same, dict):
        same = {column: column for column in ([same] if isinstance(same, str) else same)}
    return [
        row["n"]
        for row in PAYMENTS
        if all(row[column] == inputs[name] is not None for column, name in same.items())
        and 0 < (NOW - row["paid_at"]).total_seconds() <= seconds
        and row["known"] == NOW
        and row["n"] != inputs["n"]
    ]
