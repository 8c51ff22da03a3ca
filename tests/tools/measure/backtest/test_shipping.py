"""What moved between two versions, the gates, and what is at stake."""

import csv
import json
import random
from collections import defaultdict
from decimal import Decimal

import pytest
from markdown_it import MarkdownIt

from commands import as_json, edit, playbookc
from playbookc.reports.terminal.backtest import render_markdown

OLD = ("--against", "old.playbook.yaml")
KINDS = ("fixed", "broken", "rerouted", "other")


def counts(summary):
    return tuple(summary["against"][kind] for kind in KINDS)


def effects(summary):
    return [effect["text"] for effect in summary["against"]["effects"]]


def test_a_higher_threshold(shop):
    edit(shop.playbook, "> 100", "> 200")
    summary = as_json(*shop.command, *OLD, "--weight", "orders.amount", "--entity", "buyer")
    against = summary["against"]
    assert effects(summary) == ["1 FRAUD case lost", "2 false alarms gone"]
    assert against["totals"]["fixed"] == {"cases": 2, "weight": 300.3, "entities": 1}
    assert [effect["rules"] for effect in against["effects"]] == [[["large", None]]] * 2
    lost = against["changes"][0]
    assert (lost["old_rule"], lost["new_rule"], lost["weight"]) == ("large", None, 120.5)
    [example] = lost["examples"]
    assert example["values"] == example["old_values"] == {"orders.amount": 120.5}
    assert [side["labels"][0]["precision"]["of"] for side in (against["before"], summary)] == [5, 2]
    text = playbookc(*shop.command, *OLD).stdout
    assert text.startswith("A trade-off: 2 fixed, 1 broken\n")
    assert "FRAUD, by a rule 60.0% → 100.0% 100.0% → 66.7% OK, as no rule" in " ".join(text.split())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            ", review: true", "",
            [
                "3 correct FRAUD decisions now automatic, instead of sent to review",
                "2 wrong FRAUD decisions now automatic, instead of sent to review",
            ],
        ),
        (
            "3, outcome: FRAUD", "3, outcome: FRAUD, bypass_llm: false",
            [
                "1 correct FRAUD decision now sent to review after asking the model, "
                "instead of sent to review"
            ],
        ),
        (
            "  hard_rules", "  unmatched: default\n  hard_rules",
            ["1 correct OK decision now automatic, instead of left to a model or person"],
        ),
    ],
)  # fmt: skip
def test_a_change_of_route_alone_is_a_move(shop, old, new, expected):
    edit(shop.playbook, old, new)
    summary = as_json(*shop.command, *OLD)
    assert effects(summary) == expected
    assert counts(summary) == (0, 0, summary["against"]["moved"], 0)
    assert not any("same rules" in warning for warning in summary["warnings"])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("3, outcome: FRAUD", "3, outcome: FRAUD, actions: [ban]", "notice changed for 1 case "),
        ("FRAUD}, {", "FRAUD, actions: [ban]}, {", "notice changed for 5 cases"),
        ("label_id: OK", "label_id: OK, actions: [ship]", "`OK` has other actions"),
        ("label_id: OK", "label_id: OK, review: true", "`OK` now needs review"),
        ("label_id: OK", "label_id: OK, description: Fine", "the prompt may move the 1 case"),
    ],
)
def test_a_change_that_cannot_be_graded_is_no_all_clear(shop, old, new, said):
    edit(shop.playbook, ", review: true", "")
    (shop.folder / OLD[1]).write_text(shop.playbook.read_text())
    assert playbookc(*shop.command, *OLD).stdout.startswith("No case changes\n")
    edit(shop.playbook, old, new)
    result = playbookc(*shop.command, *OLD, "--max-broken", 0)
    assert result.stdout.startswith("Check first: no case moved, but ")
    assert said in result.stderr and "same rules" not in result.stderr


def test_a_query_that_now_fails_is_no_improvement(shop):
    text = (
        shop.query.read_text().replace("1.0.0", "2.0.0").replace("amount float", "amount integer")
    )
    (shop.folder / "catalog" / "newer.sql").write_text(text)
    edit(shop.playbook, "orders@1", "orders@2")
    summary = as_json(*shop.command, *OLD)
    assert effects(summary) == ["2 FRAUD cases now undecided", "2 OK cases now undecided"]
    assert "4 more with no answer" in playbookc(*shop.command, *OLD).stdout


def test_a_case_that_is_now_refused_is_broken(shop):
    edit(shop.playbook, "string}", "string, validation_pattern: '[b-z]'}")
    summary = as_json(*shop.command, *OLD, status=1)
    assert (counts(summary), effects(summary)) == ((0, 1, 0, 0), ["1 FRAUD case now refused"])


@pytest.mark.parametrize("seed", range(4))
def test_the_counts_equal_a_plain_count(shop, seed):
    draw = random.Random(seed)
    orders = [
        (
            f"o{n}", Decimal(draw.randrange(30000)) / 100, draw.randrange(6),
            f"u{draw.randrange(40)}", draw.choice(["FRAUD", "OK", "OK", ""]),
        )
        for n in range(300)
    ]  # fmt: skip
    shop.stock([(id, float(amount), *rest) for id, amount, *rest in orders])
    limit, tries, reviewed, by_default = draw.randrange(300), draw.randrange(5), seed % 2, seed // 2
    edit(shop.playbook, "> 100", f"> {limit}")
    edit(shop.playbook, "> 3,", f"> {tries},")
    edit(shop.playbook, "review: true", f"review: {bool(reviewed)}")
    edit(shop.playbook, "  hard", f"  unmatched: {'default' if by_default else 'ask'}\n  hard")
    moved, wrong = defaultdict(list), []
    for order in orders:
        _, amount, tried, _, expected = order
        was = ("FRAUD", "review") if amount > 100 or tried > 3 else ("OK", "model")
        now = ("OK", "auto" if by_default else "model")
        if amount > limit or tried > tries:
            now = ("FRAUD", "review" if reviewed else "auto")
        if expected and was[0] != now[0]:
            moved["fixed" if now[0] == expected else "broken"].append(order)
        elif was != now:
            moved["rerouted"].append(order)
        if amount <= limit and tried > tries and expected == "OK":
            wrong.append(order)

    def stake(some):
        weight, buyers = float(sum(x[1] for x in some)), {x[3] for x in some}
        return {"cases": len(some), "weight": weight, "entities": len(buyers)}

    more = ("--weight", "amount", "--entity", "orders.buyer", "--out", "out.csv", "--explain")
    summary = as_json(
        *shop.command, *OLD, *more, "--sample", 0, "--db", ("data", "data.sqlite")[seed % 2]
    )
    assert summary["against"]["totals"] == {kind: stake(some) for kind, some in moved.items()}
    assert summary["stakes"]["rules"][1]["wrong"] == stake(wrong)
    kinds = {order[0]: kind for kind, some in moved.items() for order in some}
    rows = csv.DictReader((shop.folder / "out.csv").read_text().splitlines())
    for row, (id, amount, tried, *_) in zip(rows, orders, strict=True):
        read = {"large": {"orders.amount": float(amount)}} if amount > limit else {}
        read |= {"retried": {"orders.tries": tried}} if tried > tries else {}
        assert (row["change"], row["matching_rules"]) == (kinds.get(id, ""), ", ".join(read))
        assert json.loads(row["values"] or "{}") == read


@pytest.mark.parametrize(
    ("gate", "status", "said"),
    [
        (("--max-broken", 1), 0, "Within the gates: 1 fixed, 1 broken"),
        (("--max-broken", 0), 1, "FAILED --max-broken 0: 1 case broken"),
        (("--min-precision", 0.5), 0, "the rules for FRAUD are right in 2 of 3, 66.7%"),
        (("--min-precision", 0.67), 1, "Do not ship: 1 gate failed"),
    ],
)
def test_gates(shop, gate, status, said):
    edit(shop.playbook, "> 100", "> 150.15")
    assert said in playbookc(*shop.command, *OLD, *gate, status=status).stdout


def test_a_gate_that_cannot_be_measured_fails(shop):
    gates = (*OLD, "--max-broken", 9, "--min-precision", 0)
    (shop.folder / "cases.csv").write_text("id\na\nb\n")
    text = playbookc(*shop.command, *gates, status=1).stdout
    assert text.count("NOT MEASURED") == text.count("no case has an `expected_label`") == 2
    (shop.folder / "cases.csv").write_text("id,expected_label\na,\nf,OK\n")
    _, precision = as_json(*shop.command, *gates, status=1)["gates"]
    assert precision["note"] == "no case that the rules called FRAUD has an `expected_label`"
    edit(shop.query, "FROM orders", "FROM absent")
    found = as_json(*shop.command, *gates, "--per-case", status=1)["gates"]
    assert [(gate["value"], gate["passed"]) for gate in found] == [(None, False)] * 2


def weigh(shop, *cells):
    rows = "".join(f'a,FRAUD,"{cell}"\n' for cell in cells)
    (shop.folder / "cases.csv").write_text(f"id,expected_label,sum\n{rows}")
    return *shop.command, "--weight", "sum"


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["0.1"] * 3, 0.3),
        (["9007199254740993", "2"], 9007199254740995),
        (["$1,200.50", "$3"], 1203.5),
        (["1.200", "2,50"], 1202.5),
        (["1e3", " -.5 ", ""], 999.5),
    ],
)
def test_weights_add_up_exactly(shop, cells, total):
    summary = as_json(*weigh(shop, *cells))
    assert summary["stakes"]["rules"][0]["given"]["weight"] == total
    empty = ["--weight leaves out 1 case with no `sum`, such as case 3"] * ("" in cells)
    assert [each for each in summary["warnings"] if "sum" in each] == empty


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["1", "n/a", "NaN"], "case 2 has `n/a`, which is not a number; case 3 has `NaN`"),
        (["$1", "€2"], "mixes"),
        (["1", "1e99"], "case 2 has too many digits"),
    ],
)
def test_a_bad_weight_is_named(shop, cells, said):
    assert said in playbookc(*weigh(shop, *cells), status=2).stderr


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (("--max-broken", 0), "needs --against"),
        (("--min-precision", 95), "not in the range"),
        (("--min-precision", "nan"), "from 0 to 1"),
        (("--explain",), "adds columns to --out"),
        (("--weight", "orders.amont"), "did you mean `orders.amount`?"),
        (("--weight", "buyer"), "case 1 has `ann`, which is not a number"),
        (("--entity", ""), "is not a column"),
    ],
)
def test_refusals(shop, more, said):
    assert said in playbookc(*shop.command, *more, status=2).stderr


def test_a_weight_needs_one_row(shop):
    edit(shop.query, "-- rows: one\n", "")
    assert "not a one-row query" in playbookc(*shop.command, "--weight", "amount", status=2).stderr


@pytest.mark.parametrize("text", ["<img src=a> **b** [c](d) \\| _e_", "@all #1 www.a.test `` |"])
def test_markdown_keeps_text_as_text(shop, text):
    edit(shop.playbook, ", review: true", "")
    (shop.folder / "cases.csv").write_text(f'id,expected_label,"{text}"\na,"{text}",1\nb,OK,2\n')
    output = playbookc(*shop.command, *OLD, "--weight", text, "--format", "markdown").stdout
    assert output.startswith("## Check first: 0 fixed, 0 broken, 2 rerouted\n")
    tokens = MarkdownIt().enable("table").parse(output)
    inline = [child for token in tokens if token.type == "inline" for child in token.children]
    assert {x.type for x in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert any(text.replace("|", "¦") in x.content for x in inline)  # as the name of the weight
    assert not any("@" in x.content for x in inline if x.type == "text")
    assert sum(x.type == "strong_open" for x in inline) == 1  # over the warnings


def test_markdown_quotes_no_value(shop):
    edit(shop.playbook, ", review: true", "")
    edit(shop.playbook, "> 100", "> 200")
    rows = "".join(f"{id},zz-label-{id},1\n" for id in "abcdef")
    (shop.folder / "cases.csv").write_text(f"id,expected_label,zz-header\n{rows}")
    done = playbookc(*shop.command, *OLD, "--format", "markdown")
    assert "zz-label-a" in done.stderr and "zz-" not in done.stdout
    assert "labels that the playbook lacks; the log says more" in done.stdout
    summary = as_json(*shop.command, *OLD)
    summary["warnings"] = ["2 cases could not be decided; most often: cannot read 'zz-\nvalue'"]
    assert "\n2 cases could not be decided; the log says more\n" in render_markdown(summary)


def test_rules_that_add_nothing(shop):
    more = {"huge": "amount > 400", "twin": "tries >= 4", "never": "tries > 9"}
    with shop.playbook.open("a") as file:
        for rule, test in more.items():
            file.write(f"    - {{rule_id: {rule}, condition: orders.{test}, outcome: FRAUD}}\n")
        file.write("    - {rule_id: rest, condition: orders.amount > 0, outcome: OK}\n")
    rules = as_json(*shop.command)["rules"]
    assert [rule["id"] for rule in rules if rule["adds_nothing"]] == list(more)
    edit(shop.playbook, "orders.tries > 3", "orders.tries > 4 and orders.buyer == 'cy'")
    edit(
        shop.playbook,
        "orders.tries >= 4",
        "orders.tries >= 1 and orders.amount < 99 or orders.buyer == 'di'",
    )
    text = playbookc(*shop.command).stdout
    assert "retried adds nothing on these cases: other rules give the same answers" in text
    assert "never adds nothing on these cases: it matched no case" in text


def test_a_rule_that_could_not_be_tried_is_not_said_to_add_nothing(shop):
    def idle(**more):
        return [x["id"] for x in as_json(*shop.command, **more)["rules"] if x["adds_nothing"]]

    edit(shop.playbook, "> 100", "> 1000")
    assert idle() == ["large"]
    edit(shop.query, "amount float", "amount integer")
    assert idle() == []
    (shop.folder / "cases.csv").write_text("id,expected_label\n,OK\n")
    assert idle(status=1) == []


def test_the_trend_leaves_out_cases_with_no_clock(shop):
    assert as_json(*shop.command)["trend"] is None
    cases = ["a,FRAUD,2026-01-05", "f,OK,2026-01-31", "b,OK,2026-06-01", "d,,2026-06-30", "c,OK,"]
    (shop.folder / "cases.csv").write_text("\n".join(["id,expected_label,now", *cases]))
    trend = as_json(*shop.command, "--now", "2026-06-01")["trend"]
    assert trend["periods"] == [{"start": "2026-01", "cases": 2}, {"start": "2026-06", "cases": 2}]
    large = trend["rules"][0]
    assert (large["hits"], [x["value"] for x in large["precision"]]) == ([1, 2], [1, 0])
    printed = " ".join(playbookc(*shop.command).stdout.split())
    assert "hits from 2026-01 2026-06 (all cases) 2 2 large 1 2" in printed
    assert "precision before 2026-06 from 2026-06 large 100.0%" in printed


def test_labels_spelt_another_way_fail_the_gate(shop):
    edit(shop.folder / "cases.csv", "FRAUD", "fraud")
    [gate] = as_json(*shop.command, *OLD, "--max-broken", 9, status=1)["gates"]
    assert gate["value"] is None and "no label of the playbook" in gate["note"]


def test_a_weight_from_changed_sql_is_named(shop):
    newer = (
        shop.query.read_text()
        .replace("1.0.0", "2.0.0")
        .replace("SELECT amount", "SELECT amount / 100 AS amount")
    )
    shop.query.with_name("orders2.sql").write_text(newer)
    edit(shop.playbook, "orders@1.0.0", "orders@2.0.0")
    warnings = as_json(*shop.command, *OLD, "--weight", "amount")["warnings"]
    assert "--weight is read with the new SQL of `orders`, which has changed" in warnings


def test_a_weight_that_is_a_json_number_is_not_read_as_thousands(shop):
    cases = shop.folder / "cases.jsonl"
    cases.write_text('{"id": "a", "expected_label": "FRAUD", "sum": 1.234, "note": "3,50"}\n')
    summary = as_json(*shop.command, "--cases", cases, "--weight", "sum")
    assert summary["stakes"]["rules"][0]["given"]["weight"] == 1.234
