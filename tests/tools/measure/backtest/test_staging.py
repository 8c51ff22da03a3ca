"""What SQL stages is what the reader of cases reads, and usual rows never reach that reader."""

import json
from datetime import UTC, datetime
from itertools import product

import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import InputError
from playbook_runtime.run.inputs import validate_inputs
from playbookc.inputs.cases import read_cases
from playbookc.measure.backtest.given import load_given
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.staging import Cases

NOW = datetime(2026, 6, 1, tzinfo=UTC)
KINDS = ["string", "integer", "float", "boolean", "date", "datetime", "epoch", "string[]"]
KINDS += ["integer[]"]
JSON_VALUES = r"""
    null "a" "" "\u00a0" "é" "\ud800" "n\u0000l" "7" "1.234" "1042.0" "true" "[1]" true false 0 1 -5
    1.5 1.234 2.0 -0.0 1e3 1e400 NaN 0.1000000000000000000001 9007199254740993 18446744073709551616
    1780000000 1780000000.25 9780000000.000001 1780000000000 "1780000000" "2026-01-31"
    "2026-01-31T09:30:00+02:00" [] ["a","b"] [","] ["é"] [1,2] [1,null] [1.5] {} {"x":1}
""".split()  # noqa: SIM905
TYPED_VALUES = {
    "TINYINT": "-128 0 1",
    "BIGINT": "-9223372036854775808 9007199254740993 1780000000 1780000000000",
    "UBIGINT": "18446744073709551615 7",
    "DOUBLE": "0.30000000000000004 nan inf 9007199254740992 2 1780000000.25",
    "FLOAT": "0.1",
    "DECIMAL(20, 2)": "12.50 3 0.07 123456789012345678.91",
    "BOOLEAN": "true false",
    "DATE": "2026-01-31 0001-01-01",
    "TIMESTAMP": "2026-01-31 2026-01-31T09:30:00.000001 1969-12-31T23:59:59.5",
    "TIMESTAMP_NS": "2026-01-31 2026-01-31T09:30:00.123456789 1969-12-31T23:59:59.5",
    "TIMESTAMPTZ": "2026-01-31T09:30:00+02:00",
    "VARCHAR": "a 1.234 [1] 1780000000",
    "VARCHAR[]": "[a,b] [] [é,NULL]",
    "INTEGER[]": "[1,2] []",
}


@pytest.fixture(scope="module")
def plan_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("staging") / "p.playbook.yaml"

    def compiled(*inputs):
        logic = {"default_label": "OK", "unmatched": "default"}
        playbook = {"use_case_id": "p", "version": "1.0.0", "input_context": inputs}
        path.write_text(
            json.dumps(playbook | {"labels": [{"label_id": "OK"}], "decision_logic": logic})
        )
        return compile_playbook(path).plan

    return compiled


@pytest.fixture(scope="module")
def scratch():
    yield (opened := Scratch())
    opened.close()


def optional(kind, path=None, name="v"):
    field = {"field_name": name, "field_type": kind, "required": False}
    return field | {"from": path} if path else field


def assert_as_read(scratch, path, plan, clock=None):
    cases = Cases(scratch, load_given(scratch, path), plan, NOW, clock)
    staged = scratch.run(f"SELECT * EXCLUDE (pb_key) FROM {cases.table} ORDER BY pb_key")
    read = read_cases(path, plan.inputs, of_events=plan.reads_events(), clock=clock)
    for case, (problem, alone, now, label, *values) in zip(read, staged, strict=True):
        try:
            inputs = None if case.problem else validate_inputs(plan.inputs, case.inputs)
        except InputError:
            inputs = None
        assert bool(problem) == (inputs is None), case
        if inputs is not None and not alone:
            assert (now.replace(tzinfo=UTC), label) == (case.now or NOW, case.expected_label), case
            for value, wanted in zip(values, inputs.values(), strict=True):
                if isinstance(wanted, datetime):
                    wanted = wanted.replace(tzinfo=None)
                assert value == (json.dumps(wanted) if isinstance(wanted, tuple) else wanted), case


@pytest.mark.parametrize("kind", KINDS)
def test_json_is_staged_as_it_is_read(scratch, plan_of, tmp_path, kind):
    shapes = {
        None: ['{"v":%s}', '{"v":%s,"z":0.5}'],
        "a": ['{"a":%s}', '{"a":%s,"z":0.5}'],
        "v.x": ['{"v":{"x":%s}}', '{"v":%s}'],
        "a.1.b/c": ['{"a":[0,{"b/c":%s}]}', '{"a":{"1":{"b/c":%s}}}', '{"a":[0,%s]}', '{"a":%s}'],
        "a.b": ['{"a":{"b":1},"v":%s}'],
    }
    for path, lines in shapes.items():
        file = tmp_path / "cases.jsonl"
        file.write_text("\n".join(a % b for a, b in product(lines, JSON_VALUES)), "utf-8")
        assert_as_read(scratch, file, plan_of(optional(kind, path)))


def test_labels_and_clocks_in_json_are_staged_as_they_are_read(scratch, plan_of, tmp_path):
    file, plan = tmp_path / "cases.jsonl", plan_of(optional("string"))
    for line, clock in [
        ('{"expected_label":%s,"z":0.5}', None),
        ('{"now":%s,"z":0.5}', None),
        ('{"a":{"at":%s}}', "a.at"),
    ]:
        file.write_text("\n".join(line % x for x in JSON_VALUES if "ud800" not in x), "utf-8")
        assert_as_read(scratch, file, plan, clock)


@pytest.mark.parametrize("kind", KINDS)
def test_parquet_is_staged_as_it_is_read(scratch, plan_of, tmp_path, kind):
    """Each row has one value, as one that is refused would hide the others."""
    selects, inputs = [], []
    for at, (sql_type, texts) in enumerate(TYPED_VALUES.items()):
        cells = f"(SELECT unnest({texts.split()})::{sql_type} AS x)"
        selects += [f"SELECT x AS v{at} FROM {cells}", f"SELECT {{b: [x]}} AS a{at} FROM {cells}"]
        inputs += [optional(kind, name=f"v{at}"), optional(kind, f"a{at}.b.0", f"inner{at}")]
    file = scratch.export(" UNION ALL BY NAME ".join(selects), str(tmp_path / "cases.parquet"))
    assert_as_read(scratch, file, plan_of(*inputs))


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_usual_events_take_no_pass_in_python(scratch, plan_of, tmp_path, monkeypatch, ending):
    plan = plan_of(
        {"field_name": "author", "from": "author.id"},
        {"field_name": "joined", "field_type": "epoch", "from": "author.created"},
        {"field_name": "language", "from": "langs.1", "default": "en"},
        {"field_name": "langs", "field_type": "string[]"},
        {"field_name": "amount", "field_type": "float"},
    )
    event = {"author": {"id": "x", "created": 86400.5 + 10**9}, "langs": ["fr"], "amount": 1.234}
    (tmp_path / "c.jsonl").write_text(json.dumps(event | {"now": 10**12, "expected_label": True}))
    scratch.export(f"FROM '{tmp_path}/c.jsonl'", str(tmp_path / "c.parquet"))
    monkeypatch.setattr(Cases, "_convert", None)
    cases = Cases(scratch, load_given(scratch, tmp_path / f"c.{ending}"), plan, NOW)
    now, joined = datetime(2001, 9, 9, 1, 46, 40), datetime(2001, 9, 10, 1, 46, 40, 500_000)
    assert scratch.run(f"FROM {cases.table}") == [
        (0, None, False, now, "true", "x", joined, "en", '["fr"]', 1.234)
    ]


def test_work_that_cannot_go_to_disk_gets_more_memory():
    scratch = Scratch()
    scratch.run("SET memory_limit = '20MB'")
    assert scratch.run("SELECT len(list(i)) FROM range(4000000) AS t(i)") == [(4_000_000,)]
    scratch.close()
