"""Data frames as evidence and as cases, NumPy's values as inputs, and the notebook's functions."""

import html
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import playbookc
from commands import ROOT
from commands import playbookc as command
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, PlaybookError, Runner, open_audit, open_evidence
from playbook_runtime.plan import InputField
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.values import convert
from playbookc.inputs.selected import select

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context:
  - {field_name: card}
  - {field_name: amount, field_type: float}
  - {field_name: shop, field_type: integer, required: false}
history:
  earlier: {of: payments@1.0.0, same: card, within: 1h}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - {rule_id: again, condition: any(earlier.amount == input.amount), outcome: DECLINE}
"""
QUERY = """\
-- catalog_id: payments
-- version: 1.0.0
-- time: created
-- rows: history
-- columns: card string, amount float, created datetime
SELECT card, amount, created FROM payments
"""
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def playbook(tmp_path):
    (tmp_path / "p.catalog.sql").write_text(QUERY)
    (tmp_path / "p.playbook.yaml").write_text(PLAYBOOK)
    return tmp_path / "p.playbook.yaml"


def payments():
    times = [f"2026-01-01 21:{minute}:00.000000999" for minute in ("00", "10", "20", "30")]
    return pd.DataFrame({
        "card": pd.Categorical(["007", "007", "7", None]),
        "amount": np.array([0.1, 0.1, 0.1, np.nan], "float32"),
        "shop": [1, None, 3, 4],
        "created": pd.to_datetime(times).tz_localize("Asia/Tokyo"),
    })  # fmt: skip


def read(frame):
    with open_evidence({"t": frame}) as store:
        return select(store, "SELECT * FROM t")


@pytest.mark.parametrize(
    "made", [lambda x: x.set_index("created"), pl.DataFrame, pl.LazyFrame, pa.table]
)
def test_frames_are_cases_and_evidence(playbook, made, caplog):
    frame = made(payments())
    report = playbookc.backtest(playbook, frame, evidence={"payments": frame}, clock="created")
    assert pl.DataFrame(report.cases)["label"].to_list() == ["APPROVE", "DECLINE", "APPROVE", None]
    assert report.cases.to_pandas()["card"].tolist()[:3] == ["007", "007", "7"]
    for shown in (caplog.text, repr(report), report._repr_html_()):
        assert "1 case cannot be read" in shown


def test_what_pandas_values_become():
    frame = pd.DataFrame({
        "id": [7, None],
        "wide": pd.array([2**62 + 1, pd.NA], "Int64"),
        "share": [0.5, np.nan],
        "short": np.array([0.1, np.nan], "float32"),
        "kind": pd.Categorical([3, None]),
        "flag": [True, np.nan],
        "at": pd.to_datetime(["2026-01-01 13:00:00.000001999+01:00", None]),
        "wait": pd.to_timedelta(["-1500us", None]),
        "none": [np.nan, np.nan],
        "band": pd.cut([1, np.nan], [0, 5]),
        "boxed": pd.Series([np.float32(0.1), None], dtype=object),
        0: pd.Series(["007", pd.NA], dtype=object),
    }).rename_axis("row")  # fmt: skip
    first, second = read(frame)
    assert first == {
        "row": 0, "id": 7, "wide": 2**62 + 1, "share": 0.5, "short": 0.1, "kind": 3, "flag": True,
        "at": NOON + timedelta(microseconds=2), "wait": -0.0015, "none": None, "0": "007",
        "band": "(0, 5]", "boxed": 0.1,
    }  # fmt: skip
    assert type(first["id"]) is type(first["kind"]) is int
    assert second == dict.fromkeys(first) | {"row": 1}


def test_what_polars_values_become():
    frame = pl.DataFrame({"n": [None], "x": [float("nan")], "l": [["a"]], "e": ["a"]})
    assert read(frame.cast({"e": pl.Enum(["a"])})) == [{"n": None, "x": None, "l": ["a"], "e": "a"}]


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        ({"t": pd.DataFrame({"a": [7, "007"]})}, "`t` mixes numbers and text in `a`"),
        ({"t": pd.DataFrame({"a": [date(2026, 1, 1), NOON]})}, "mixes `date` and times"),
        ({"t": pd.DataFrame({"a": [2**70]})}, "values in `a` that Arrow refuses"),
        ({"t": pd.DataFrame({"a": pd.period_range("2026", periods=1, freq="M")})}, "periods"),
        ({"t": pd.DataFrame({"a": [1], "A": [2]})}, "the column `A` twice"),
        ({"t": pd.DataFrame({"a": [2**62 + 1, None]})}, "may be an id that has lost"),
        ({"t": pl.DataFrame({"a": [object()]})}, "Python objects in `a`"),
        ({"t": pd.DataFrame()}, "has no columns"),
        ({"t": pd.Series([1])}, "but is a `Series`"),
        ({"t": [{"a": 1}]}, "but is a `list`"),
        ({"../t": pa.table({"a": [1]})}, "cannot name a table"),
        (pa.table({"a": [1]}), "by their tables' names"),
        ({}, "no tables"),
    ],
)
def test_what_is_refused(frames, said):
    with pytest.raises(EvidenceError, match=said), open_evidence(frames) as store:
        select(store, "SELECT a FROM t")


def test_a_store_keeps_its_copy_for_all_threads_until_it_closes(playbook, tmp_path):
    frame = payments()
    case = frame.iloc[1]
    with open_evidence({"payments": frame}) as store, open_audit(tmp_path / "a.db") as audit:
        frame["amount"] = 5.0
        runner = Runner(compile_playbook(playbook), store, audit=audit)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: runner.run(case, case.created), range(8)))
        with pytest.raises(PlaybookError, match="`now` should be a date and time"):
            runner.run(case, pd.NaT)
        assert {(x.label, x.route) for x in results} == {("DECLINE", "auto")}
        assert os.stat(store.path).st_mode & 0o077 == 0
    assert not store.path.exists()


def test_stored_values_are_checked_as_in_a_file(playbook):
    with open_evidence({"payments": payments().assign(card=7)}) as store:
        result = Runner(compile_playbook(playbook), store).run({"card": "007", "amount": 0.1}, NOON)
    assert result.route == "review"


@pytest.mark.parametrize("empty", [payments()[:0], pd.DataFrame(columns=payments().columns)])
def test_empty_frames(playbook, empty):
    report = playbookc.backtest(playbook, payments(), evidence={"payments": empty}, clock="created")
    assert report.cases["label"].to_pylist() == ["APPROVE"] * 3 + [None]
    report = playbookc.backtest(playbook, empty, evidence={"payments": empty}, clock="created")
    assert len(report.cases) == report.summary["cases"] == 0


def test_a_case_whose_id_may_have_lost_digits_is_refused(playbook):
    frame = payments().assign(shop=[2**62 + 1, None, 3, 4])
    report = playbookc.backtest(playbook, frame, evidence={"payments": frame}, clock="created")
    assert "lost its last digits" in report.cases["problem"][0].as_py()


@pytest.mark.parametrize(
    ("given", "kind", "wanted"),
    [
        (np.int64(7), "integer", 7),
        (np.uint64(2**64 - 1), "string", "18446744073709551615"),
        (np.float32(0.1), "float", 0.1),
        (np.float16(0.1), "float", 0.1),
        (np.float64(3), "integer", 3),
        (np.True_, "boolean", True),
        (np.str_("007"), "string", "007"),
        (np.datetime64("2026-01-01T12:00:00.000000999"), "datetime", NOON),
        (np.datetime64("2026-01-01"), "date", date(2026, 1, 1)),
        (pd.Timestamp("2026-01-01T21:00:00.000000999+09:00"), "datetime", NOON),
        (np.timedelta64(1500, "ms"), "duration", timedelta(seconds=1.5)),
        (np.array([1, 2]), "integer[]", (1, 2)),
        *(
            (x, "datetime", None)
            for x in (pd.NA, pd.NaT, np.datetime64("NaT", "ns"), np.float32("nan"), np.ma.masked)
        ),
    ],
)
def test_values_of_numpy_and_pandas(given, kind, wanted):
    assert (found := convert(given, kind)) == wanted and type(found) is type(wanted)


def test_a_time_and_a_count_are_not_confused():
    epoch = InputField("at", "datetime", "at", epoch=True)
    for given in (np.datetime64("2026-01-01T12:00", "ns"), np.int64(1767268800)):
        assert validate_input(epoch, given) == NOON
    for given in (np.datetime64(5, "ns"), np.timedelta64(5, "ns"), np.True_):
        with pytest.raises(ValueError, match="should be a whole number"):
            convert(given, "integer")


def test_try_marks_its_hits_and_its_page_stays_in_its_frame(playbook):
    attack = '"></iframe><script>alert(1)</script>'
    frame = payments().assign(card=["a", attack, "b", "c"], hit=1)
    report = playbookc.try_condition(
        playbook, "length(input.card) > 1", frame, evidence={"payments": frame}, clock="created"
    )
    assert report.cases["hit"].to_pylist() == [False, True, False, False]
    assert report.cases["case_hit"].to_pylist() == [1] * 4
    framed = re.fullmatch(
        r'<iframe sandbox="" [^<>]*srcdoc="([^"<>]*)"></iframe>', report._repr_html_()
    )
    assert html.unescape(framed[1]) == report.to_html()
    assert "alert(1)" in report.to_html() and "<script" not in report.to_html()


def test_learn_marks_its_hits_and_changes_no_file(playbook):
    amounts = [n * 37 % 100 for n in range(300)]
    frame = pd.DataFrame({
        "card": [f"c{n}" for n in range(300)],
        "amount": amounts,
        "created": pd.date_range("2026-01-01", periods=300, freq="h"),
        "expected_label": ["DECLINE" if each >= 70 else "APPROVE" for each in amounts],
    })  # fmt: skip
    data = {"evidence": {"payments": frame}, "clock": "created"}
    report = playbookc.learn(playbook, frame, precision=0.8, **data)
    assert report.cases["hit"].to_pylist() == [each >= 70 for each in amounts]
    assert playbook.read_text() == PLAYBOOK
    with pytest.raises(PlaybookError, match="`precision` should be a number from 0 to 1"):
        playbookc.learn(playbook, frame, precision=95, **data)
    with pytest.raises(PlaybookError, match=r"^`cases` has no column for the required input"):
        playbookc.learn(playbook, frame.drop(columns="card"), **data)


def test_importing_the_package_loads_no_tool():
    code = "import sys, playbookc; print([x for x in sys.modules if x.startswith('playbook')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['playbookc']\n"


@pytest.mark.slow
def test_the_example_runs_in_a_kernel(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient
    from traitlets.config import Config

    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "examples" / "find_a_rule.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    # A warning shows below its cell, even if the report does not and Python's own are hidden.
    quiet = """import warnings; warnings.simplefilter("ignore")
report = playbookc.backtest(playbook, **data | {"cases": payments.assign(amount=None)})"""
    notebook.cells.insert(-1, nbformat.v4.new_code_cell(quiet))
    config = Config(KernelManager={"transport": "ipc", "ip": str(tmp_path / "kernel")})
    NotebookClient(notebook, timeout=120, config=config).execute(cwd=tmp_path)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", [])]
    pages = [
        x.data["text/html"] for x in outputs if "<iframe" in x.get("data", {}).get("text/html", "")
    ]
    assert len(pages) == 3 and "input.amount &amp;gt;" in pages[2]
    said = {
        name: "".join(x.text for x in outputs if x.get("name") == name)
        for name in ("stdout", "stderr")
    }
    # The first payment of each of 30 bursts, and 60 large ones.
    assert said["stdout"] == "90 missed\nDECLINE\n"
    assert "warning: 690 cases cannot be read" in said["stderr"]


SECONDS = [1300756036.36913 + 7200 * n for n in range(4)]


def lone_payments(created):
    return pd.DataFrame({"card": "a", "amount": 1.0, "created": created})


def in_nanoseconds(extra):
    return lone_payments(pd.to_datetime([int(x) * 10**9 + extra for x in SECONDS], unit="ns"))


def test_lost_digits_do_not_put_a_row_before_its_own_case(playbook, tmp_path):
    def labels(cases, evidence):
        report = playbookc.backtest(playbook, cases, evidence=evidence, clock="created")
        return set(report.cases["label"].to_pylist()), "own row" in " ".join(report.warnings)

    frame, seconds = in_nanoseconds(369129896), lone_payments(SECONDS)
    (folder := tmp_path / "data").mkdir()
    frame.to_parquet(folder / "payments.parquet")
    assert labels(seconds, {"payments": frame}) == ({"APPROVE"}, False)
    assert labels(frame, {"payments": frame}) == ({"APPROVE"}, False)
    assert labels(frame, folder) == ({"APPROVE"}, False)
    assert labels(seconds, {"payments": in_nanoseconds(369129000)}) == ({"DECLINE"}, True)


def test_an_epoch_is_never_rounded_up():
    epoch = InputField("at", "datetime", "at", epoch=True)
    found = [validate_input(epoch, x).microsecond for x in (1300756036.3691297, SECONDS[0], -1e-7)]
    assert found == [369129, 369130, 999999]


def test_times_with_no_zone(playbook, tmp_path):
    (tmp_path / "playbookc.toml").write_text('time_zone = "Europe/Berlin"')
    frame = lone_payments(pd.to_datetime(["2026-01-01 10:00", "2026-01-01 10:30"]))
    data = {"evidence": {"payments": frame}, "clock": "created"}
    report = playbookc.backtest(playbook, frame, **data)
    assert report.cases["label"].to_pylist() == ["APPROVE", "DECLINE"]
    [slow] = report.warnings
    assert "slower: `time_zone`" in slow
    (folder := tmp_path / "data").mkdir()
    frame.to_parquet(naive := folder / "payments.parquet")
    frame.to_csv(text := tmp_path / "text.csv", index=False)
    frame.assign(created="2026-01-01 10:00+01:00").to_csv(zoned := tmp_path / "z.csv", index=False)
    for cases in (naive, text, zoned, "SELECT * FROM payments"):
        for name in ("run", "backtest"):
            done = command(name, playbook, "--cases", cases, "--db", folder, "--clock", "created")
            assert done.output.count("read as UTC") == (cases in (naive, text))
    report = playbookc.try_condition(playbook, "count(earlier) > 0", text, **data)
    assert "read as UTC" in " ".join(report.warnings)


def test_what_a_batch_warns_of(playbook, tmp_path):
    (folder := tmp_path / "data").mkdir()
    frame = lone_payments([NOON, NOON]).assign(card=["+490", "a"], shop=1)
    frame.to_parquet(folder / "payments.parquet")
    given = playbook, "--cases", folder / "payments.parquet", "--db", folder
    said = command("run", *given, "--out", tmp_path / "out.csv").stderr
    assert said.count("present moment") == 1 and "--clock" in said and "ignored" not in said
    for clock in (("--clock", "created"), ("--now", NOON)):
        assert command("run", *given, *clock, "--out", tmp_path / "out.parquet").stderr == ""
    for name in ("run", "backtest"):
        writing = name, *given, "--clock", "created", "--out"
        assert "before 1 cell of `card`" in command(*writing, tmp_path / "out.csv").stderr
        assert "both be the table" in command(*writing, folder / "Payments.csv", status=2).stderr
    assert os.listdir(folder) == ["payments.parquet"]


def test_slips_get_plain_errors(playbook):
    frame = lone_payments([NOON])
    right = {"playbook": playbook, "condition": "count(earlier) > 0", "cases": frame}
    right |= {"evidence": {"payments": frame}, "clock": "created"}
    for slip, said in [
        ({"label": 1}, "`label` should be text"),
        ({"condition": frame, "cases": "true"}, "`condition` should be text"),
        ({"playbook": frame}, "`playbook` should be a path"),
        ({"condition": "input.amuont > 1"}, "help: .*amount"),
        ({"evidence": None}, "give `evidence`"),
        ({"evidence": {"df": frame}}, "no frame called `payments`; the evidence has `df`$"),
        ({"evidence": {"payments": frame.astype({"created": str})}}, "`payments.created` are text"),
    ]:
        with pytest.raises(PlaybookError, match=said):
            playbookc.try_condition(**right | slip)
