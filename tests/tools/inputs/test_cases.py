from datetime import UTC, datetime

import duckdb
import pytest

from playbook_runtime.adapters.files.options import file_options
from playbook_runtime.plan import InputField
from playbook_runtime.run.inputs import validate_inputs
from playbookc.inputs.cases import CaseRow, CasesError, count_cases, read_cases

INPUTS = [
    InputField("account_id", "string", "account_id"),
    InputField("days", "integer", "days", required=False, default=7),
]
NOW = datetime(2026, 1, 31, 9, tzinfo=UTC)
CLEAN = "account_id,days,now,expected_label\n007,3,2026-01-31T10:00:00+01:00,spam\nb,,,\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="cases.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", ").replace("account_id", "Account_ID"),
        "\n" + CLEAN + ",,,\n\n",
    ],
)
def test_csv_as_people_save_it(write, content):
    path = write(content, "cases.CSV")
    assert [(c.inputs, c.now, c.expected_label, c.problem) for c in read_cases(path, INPUTS)] == [
        ({"account_id": "007", "days": "3"}, NOW, "spam", None),
        ({"account_id": "b"}, None, None, None),
    ]
    assert count_cases(path) == 2


def test_a_bad_csv_row_does_not_stop_the_rest(write):
    long = "x" * 200_000
    path = write(b'account_id,now\n"a\nb",\nc\nd,01/02/2026\nf,g,h\n"e"f,\n' + f"{long},".encode())
    first, *bad, last = read_cases(path, INPUTS)
    assert (first, last) == (CaseRow(2, {"account_id": "a\nb"}), CaseRow(8, {"account_id": long}))
    assert [case.line for case in bad] == [4, 5, 6, 7]
    for case, cause in zip(bad, ["1 cell", "date_order", "3 cells", "quote"], strict=True):
        assert cause in case.problem


def test_jsonl(write):
    lines = '{"days": null}\n\n{oops\n[1]\n{"days": 1, "DAYS": 2}\n{"Account_Id": 5, "note": 1}'
    ignored = []
    first, *bad, last = read_cases(write(lines, "c.jsonl"), INPUTS, on_ignored=ignored.append)
    assert (first, last) == (CaseRow(1), CaseRow(6, {"account_id": 5}))
    assert [case.line for case in bad if case.problem] == [3, 4, 5]
    assert ignored == [["note"]]


def test_parquet(tmp_path):
    path = tmp_path / "cases[1].parquet"
    rows = "SELECT 'a' AS ACCOUNT_ID, nullif(range, 0) AS days, TIMESTAMP '2026-01-31 09:00' AS now"
    duckdb.connect().execute(f"COPY ({rows} FROM range(3000)) TO '{path}'")
    cases = list(read_cases(path, INPUTS))
    assert cases[0] == CaseRow(1, {"account_id": "a"}, NOW)
    assert cases[-1] == CaseRow(3000, {"account_id": "a", "days": 2999}, NOW)
    assert count_cases(path) == 3000


def test_other_columns_are_reported_once(write):
    ignored = []
    path = write("row,account_id,account_ip,label\n1,a,,x\n2,b,,y\n")
    assert len(list(read_cases(path, INPUTS, on_ignored=ignored.append))) == 2
    assert ignored == [["row", "account_ip", "label"]]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "c.csv", "no header"),
        ("", "c.jsonl", "is empty"),
        ("account_id\n", "c.xls", "unknown ending"),
        ("account_id, Account_ID\n", "c.csv", "twice"),
        ("days\n1\n", "c.csv", "no column for the required input `account_id`"),
        ("AccountId\n", "c.csv", "did you mean `account_id`"),
        ("account_id,day\n", "c.csv", "did you mean `days`"),
        ("account_id,nwo\n", "c.csv", "did you mean `now`"),
        ('{"account_id": 1}\n{"expected_lable": 1}', "c.jsonl", "did you mean `expected_label`"),
        ('[{"account_id": 1},\n{"account_id"', "c.json", "line 2 is not valid JSON"),
        ("account_id\n", "c.parquet", "cannot be read as Parquet"),
    ],
)
def test_faults_of_the_file_come_before_any_case(write, content, name, cause):
    with pytest.raises(CasesError, match=f"{name}`: .*{cause}"):
        read_cases(write(content, name), INPUTS)


def test_a_missing_file(tmp_path):
    assert count_cases(tmp_path / "c.csv") is None
    with pytest.raises(CasesError, match="no such file"):
        read_cases(tmp_path / "c.csv", INPUTS)


def test_labels_that_a_data_frame_made_floats(write):
    path = write("account_id,expected_label\na,1.0\nb,\n")
    assert 'types = { expected_label = "integer" }' in next(read_cases(path, INPUTS)).problem
    files = {path.name: file_options({"types": {"expected_label": "integer"}})}
    assert [case.expected_label for case in read_cases(path, INPUTS, files=files)] == ["1", None]


@pytest.mark.parametrize(("written", "label"), [("1.0", "1"), ("true", "true"), ("NaN", None)])
def test_a_label_that_is_a_number_or_a_flag(write, written, label):
    path = write(f'{{"account_id": "a", "expected_label": {written}}}', "cases.jsonl")
    assert [(c.expected_label, c.problem) for c in read_cases(path, INPUTS)] == [(label, None)]


def test_a_required_input_shows_the_header_below_a_title_as_wide_as_it(write):
    [case] = read_cases(write("Export,January\nAccount ID,days\na,3\n"), INPUTS)
    assert case.inputs == {"account_id": "a", "days": "3"}


NESTED = [
    InputField("shop", "string", "shop", path=("shop", "id")),
    InputField("amount", "float", "amount", path=("data", "amounts", "0")),
    InputField("at", "datetime", "at", path=("data", "created"), epoch=True),
    InputField("tags", "string[]", "tags", required=False),
    InputField(
        "links", "object[]", "links", required=False, path=("data", "links"),
        fields=(InputField("url", "string", "url", path=("target", "uri")),),
    ),
]  # fmt: skip
EVENT = (
    '{"shop": {"id": "s1"}, "tags": ["a", "b"], "amounts": 9, '
    '"data": {"amounts": [0.1], "created": 60, "links": [{"target": {"uri": "u"}}]}}\n'
)
TYPED = {
    "shop": "s1", "amount": 0.1, "at": datetime(1970, 1, 1, 0, 1, tzinfo=UTC),
    "tags": ("a", "b"), "links": ({"url": "u"},),
}  # fmt: skip
FLAT = 'shop,amount,at,tags,links\ns1,0.1,{},"[""a"", ""b""]","[{{""url"": ""u""}}]"\n'


def typed(path):
    return [
        case.problem or validate_inputs(NESTED, case.inputs) for case in read_cases(path, NESTED)
    ]


def test_raw_events_and_flat_rows_are_the_same_cases(write):
    flat = '{"shop": "s1", "amount": 0.1, "at": 60, "tags": ["a", "b"], "links": [{"url": "u"}]}\n'
    assert typed(write(EVENT + flat, "c.jsonl")) == [TYPED, TYPED]
    for time in ("60", "1970-01-01T00:01:00Z", "1 Jan 1970 00:01"):
        assert typed(write(FLAT.format(time))) == [TYPED]
    assert "spreadsheet" in typed(write(FLAT.format("1.76723E+09")))[0]


def test_an_item_of_an_event_is_read_by_path_even_if_it_has_a_key_of_the_fields_name(write):
    links = '[{"url": "shown", "target": {"uri": "u"}}]'
    event = f'{{"shop": "s1", "amount": 0.1, "at": 60, "tags": ["a", "b"], "links": {links}}}\n'
    assert typed(write(event, "c.jsonl")) == [TYPED]


@pytest.mark.parametrize("kind", ["", "::JSON"])
def test_parquet_holds_events_as_objects_or_as_json(tmp_path, kind):
    data = "{amounts: [0.1::FLOAT], created: 60, links: [{target: {uri: 'u'}}]}"
    data = data.replace("::FLOAT", "") + kind if kind else data
    select = f"SELECT {{id: 's1'}}{kind} AS shop, ['a', 'b']{kind} AS tags, {data} AS data"
    duckdb.execute(f"COPY ({select}) TO '{tmp_path}/c.parquet'")
    assert typed(tmp_path / "c.parquet") == [TYPED]


def test_a_bad_event_among_cases_names_its_path_and_numbers_keep_their_digits(write):
    changes = [('"u"', "true"), ("[0.1]", "[]"), ("0.1", "0.10000000000000000001")]
    wrong, absent, long = typed(write("".join(EVENT.replace(*x) for x in changes), "c.jsonl"))
    assert "`data.links.0.target.uri`" in wrong
    assert absent == "input `amount`, at `data.amounts.0`, is required"
    assert long["amount"] > 0.1
