"""A file as someone saved it has one meaning as a table, as cases to run, and in a backtest."""

import csv
import gzip
import io
import zipfile
from datetime import date, datetime
from types import SimpleNamespace

import pytest

from plain_sql import rows
from playbook_runtime import EvidenceError, open_evidence
from playbook_runtime.adapters.files.names import table_name
from playbook_runtime.adapters.files.options import file_options
from playbook_runtime.plan import InputField
from playbook_runtime.sql.names import usable_name, usable_names
from playbook_runtime.values import convert
from playbookc.inputs.cases import read_cases
from playbookc.inputs.selected import select
from playbookc.measure.backtest.given import load_given
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.staging import Cases

pytestmark = pytest.mark.slow


class Saved:
    """Reads the column `v` of one file in each of the three ways. A fault comes back as text."""

    def __init__(self, folder, content, name="t.csv", **settings):
        self.path, self.settings = folder / name, settings
        self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.files = {name: file_options(settings)}

    def as_table(self, kind):
        with open_evidence(self.path.parent, files={self.path.name: self.settings}) as store:
            return [value for (value,) in rows(store, "SELECT v FROM t")]

    def as_cases(self, kind):
        cases = list(read_cases(self.path, [InputField("v", kind, "v")], files=self.files))
        for case in cases:
            if case.problem:
                raise ValueError(case.problem)
        return [convert(case.inputs["v"], kind) for case in cases]

    def in_a_backtest(self, kind):
        inputs, scratch = (InputField("v", kind, "v"),), Scratch()
        plan = SimpleNamespace(inputs=inputs, queries=(), reads_events=lambda: False)
        try:
            cases = Cases(scratch, load_given(scratch, self.path, self.files, inputs), plan, None)
            staged = scratch.run(f"SELECT problem, pb_input_0 FROM {cases.table} ORDER BY pb_key")
        finally:
            scratch.close()
        for problem, _ in staged:
            if problem:
                raise ValueError(problem)
        return [value for _, value in staged]

    def assert_reads(self, expected):
        kinds = {int: "integer", float: "float", str: "string", date: "date", datetime: "datetime"}
        for way in (self.as_table, self.as_cases, self.in_a_backtest):
            found = way(kinds[type(expected[0])])
            naive = [v.replace(tzinfo=None) if isinstance(v, datetime) else v for v in found]
            assert naive == expected, way.__name__

    def assert_refused(self, kind, cause):
        for way in (self.as_table, self.as_cases, self.in_a_backtest):
            with pytest.raises(Exception, match=cause):
                way(kind)


def column(cells):
    text = io.StringIO()
    csv.writer(text).writerows([["k", "v"], *(["k", cell] for cell in cells)])
    return text.getvalue()


def workbook(merged="", **sheets):
    """Return an .xlsx file. A cell is text, a number, or else bytes with the rest of its XML."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        rest = value.decode() if isinstance(value, bytes) else f"><v>{value}</v>"
        return f'<c r="{place}"{rest}</c>'

    listed = links = ""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for n, (name, table) in enumerate(sheets.items(), 1):
            listed += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
            links += f'<Relationship Id="r{n}" Type="{kinds}/worksheet" '
            links += f'Target="worksheets/{n}.xml"/>'
            data = ""
            for r, row in enumerate(table, 1):
                cells = (cell(f"{c}{r}", value) for c, value in zip("ABC", row, strict=False))
                data += f'<row r="{r}">{"".join(cells)}</row>'
            merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' * bool(merged)
            sheet = f"<worksheet {main}><sheetData>{data}</sheetData>{merges}</worksheet>"
            archive.writestr(f"xl/worksheets/{n}.xml", sheet)
        book = f'<workbook {main} xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>'
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        top = f'<Relationship Id="r" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{top}</Relationships>")
        archive.writestr("xl/workbook.xml", book)
        archive.writestr("xl/styles.xml", f"<styleSheet {main}>{styles}</styleSheet>")
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
    return file.getvalue()


NOON = datetime(2026, 1, 31, 12)


@pytest.mark.parametrize(
    ("cells", "expected", "settings"),
    [
        (["1,234.5", "1,234", "7"], [1234.5, 1234.0, 7.0], {}),
        (["1.234", "12,5", "1.234.567,25"], [1234.0, 12.5, 1234567.25], {}),
        (["1\xa0234,5", "2 000", "−3,5"], [1234.5, 2000.0, -3.5], {}),
        (["1'234.50", "12,34,567.5"], [1234.5, 1234567.5], {}),
        (["1 200.50", "3 400.25"], [1200.5, 3400.25], {}),
        (["1 234 567", "1 200", "7"], [1234567, 1200, 7], {}),
        (["0,125", "1,250"], [0.125, 1.25], {}),
        (["1,234,567", "1,000"], [1234567, 1000], {}),
        (["1.234.567", "1.000", "5"], [1234567, 1000, 5], {}),
        (["1.234", "0.345"], [1.234, 0.345], {}),
        (["1.234", "1.5e3"], [1.234, 1500.0], {}),
        (["1.234", "2.345"], [1.234, 2.345], {"decimal_mark": "."}),
        (["'007", "2E+15", "1.0"], ["'007", "2E+15", "1.0"], {"types": {"v": "verbatim"}}),
        (["'007", "x"], ["007", "x"], {}),
        (["2.0", "2.1"], ["2.0", "2.1"], {"types": {"v": "string"}}),
        (["1.234", "5"], [1234.0, 5.0], {"decimal_mark": ","}),
        (["1,234"], [1234.0], {"decimal_mark": "."}),
        (["$1,234", "-$5", "$-6", "($7)", "$(8)", "9-"], [1234.0, -5, -6, -7, -8, -9], {}),
        (["12,50 €", "(1.000,00 €)"], [12.5, -1000.0], {}),
        (["R$ 1.234,50", "R$ 2"], [1234.5, 2.0], {}),
        (["5.5 EUR", "EUR 6"], [5.5, 6.0], {"types": {"v": "float"}}),
        (["1,5", "$5"], ["1,5", "$5"], {"types": {"v": "string"}}),
        (["192.168.100.200", "555 123 456"], ["192.168.100.200", "555 123 456"], {}),
        (["01/02/2026", "13/02/2026"], [date(2026, 2, 1), date(2026, 2, 13)], {}),
        (["1/2/26", "1/31/26"], [date(2026, 1, 2), date(2026, 1, 31)], {}),
        (["01.02.2026"], [date(2026, 2, 1)], {"date_order": "day-first"}),
        (["26/01/31"], [date(2026, 1, 31)], {"date_order": "year-first"}),
        (["31 Jan 2026", "January 31st, 2026", "31-JAN-26", "2026/1/31"], [NOON.date()] * 4, {}),
        (["1/31/2026 12:00 PM", "Sat, 31 Jan 2026 13:00:00 +0100"], [NOON] * 2, {}),
        (["1/31/2026 12:05 am"], [datetime(2026, 1, 31, 0, 5)], {}),
        (["1769860800.25"], [NOON.replace(microsecond=250_000)], {"types": {"v": "epoch"}}),
        (["1769860800000", "0"], [NOON, datetime(1970, 1, 1)], {"types": {"v": "epoch"}}),
        (["1769860800000000000"], [NOON], {"types": {"V": "datetime"}}),
        (["46053.5"], [NOON], {"types": {"v": "excel_date"}}),
    ],
)
def test_local_values(tmp_path, cells, expected, settings):
    Saved(tmp_path, column(cells), **settings).assert_reads(expected)


@pytest.mark.parametrize(
    ("cells", "kind", "cause", "settings"),
    [
        (["1,234", "5"], "float", r'`v`.*`decimal_mark = ","` under `\[files."t.csv"\]`', {}),
        (["1.234", "5"], "float", "decimal_mark", {}),
        (["1.234", "2.5"], "float", "does not fit `decimal_mark", {"decimal_mark": ","}),
        (["1042.0", "7"], "string", '"integer".*"verbatim"', {"types": {"v": "string"}}),
        (["abc", "2E+15"], "string", "lost its last digits", {}),
        (["€1.234"], "float", "decimal_mark", {}),
        (["1,5", "2.5"], "float", "both decimal points and decimal commas", {}),
        (["1,5", "2.5"], "float", "does not fit `decimal_mark", {"decimal_mark": ","}),
        (["$5", "€5"], "float", r"`v`.*mixes `\$` and `€`", {}),
        (["$5", "A$5"], "float", "mixes", {"types": {"v": "float"}}),
        (["01/02/2026"], "date", '`v`.*2026-02-01 or 2026-01-02.*`date_order = "day-first"`', {}),
        (["26-01-31"], "date", "year-first", {}),
        (["13/01/2026", "01/13/2026"], "date", "both orders", {}),
        (["01/13/2026"], "date", "does not fit `date_order", {"date_order": "day-first"}),
        (["20260131"], "datetime", '"epoch"', {"types": {"v": "datetime"}}),
        (["1769860800", "1769860800000"], "datetime", "unit", {"types": {"v": "epoch"}}),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, cells, kind, cause, settings):
    Saved(tmp_path, column(cells), **settings).assert_refused(kind, cause)


@pytest.mark.parametrize("cell", ["5%", "31/02/2026", "31/12/55", "31 Jan 2026 09:30 EST"])
def test_what_has_no_certain_meaning_is_refused(tmp_path, cell):
    with pytest.raises(EvidenceError, match=f"`v` has `{cell}`.*line 2"):
        Saved(tmp_path, column([cell])).as_table(None)


@pytest.mark.parametrize("other", ["3", "12,50", "12.50", "192.168.100.200"])
def test_another_column_has_no_say_in_the_decimal_mark(tmp_path, other):
    Saved(tmp_path, f"price;v\n{other};1.234\n").assert_refused("float", "`decimal_mark")
    Saved(tmp_path, f"price;v\n{other};1.234\n3;0.5\n").assert_reads([1.234, 0.5])


@pytest.mark.parametrize(
    "cells",
    [
        ["open", " open ", "open"],
        ["'007", "x"],
        ["3,7", "5"],
        ["1 200", "7"],
        ["abc", "2E+15"],
        ["1414213562373090000", "1732050807568870000"],
        ["", ""],
    ],
)
def test_a_column_s_name_has_no_say(tmp_path, cells):
    def read(name):
        (tmp_path / "t.csv").write_text(column(cells).replace("v", name, 1))
        with open_evidence(tmp_path) as store:
            try:
                return rows(store, f"SELECT {name}, typeof({name}) FROM t")
            except EvidenceError as error:
                return str(error).replace(name, "NAME")

    assert read("status") == read("status_code") == read("user_id") == read("seen_at")


TABLE = "k,v,n\na,café €,1\nb,“naïve”,2\n"
WESTERN = {"encoding": "windows-1252"}
WORDS = ["café €", "“naïve”"]
SHEET = [["k", "v", "n"], ["a", WORDS[0], 1], ["b", WORDS[1], 2]]
ARRAY = '[\n {"v": "café €"},\n {"v": "“naïve”"}\n]'


@pytest.mark.parametrize(
    ("content", "name", "settings"),
    [
        (gzip.compress(TABLE.encode(), mtime=0), "t.CSV.GZ", {}),
        (gzip.compress(("Title\n" + TABLE).encode("cp1252"), mtime=0), "t.csv.gz", WESTERN),
        (TABLE.encode("cp1252"), "t.csv", WESTERN),
        (TABLE.encode("utf-8-sig"), "t.csv", {}),
        (TABLE.encode("utf-8-sig"), "t.csv", WESTERN),
        (TABLE.encode("utf-16"), "t.csv", {"encoding": "utf-16"}),
        (ARRAY.encode("utf-16"), "t.json", {"encoding": "utf-16"}),
        (TABLE.encode("mac-roman"), "t.csv", {"encoding": "mac-roman"}),
        (ARRAY, "t.json", {}),
        (gzip.compress(ARRAY.encode(), mtime=0), "t.json.gz", {}),
        ("Report,,\n,,\n" + TABLE, "t.csv", {}),
        ("Payouts, January\nBy: Ann\n\n" + TABLE.replace(",", ";"), "t.csv", {}),
        ("# Exported: 2026-01-31, 09:00, UTC\n# Source: bank\n" + TABLE, "t.csv", {}),
        ("Date:,2026-01-31,\nWho,,What\n" + TABLE, "t.csv", {}),
        ("a,b,c\n" + TABLE, "t.csv", {"header_line": 2}),
        (TABLE.replace("n\n", "n\n,,(USD)\n", 1), "t.csv", {}),
        (f"```csv\n{TABLE}```\n", "t.csv", {}),
        (TABLE + "Total,,3\n", "t.csv", {"totals_row": True}),
        (TABLE + "\nGrand total:,,1.5\nMade by a bank\n", "t.csv", {"totals_row": True}),
        (TABLE + "All,of it,3\n", "t.csv", {"totals_row": True}),
        (TABLE[6:], "t.csv", {"columns": ["k", "v string", "n"], "types": {"other": "float"}}),
        ("x,y,z" + TABLE[5:], "t.csv", {"columns": ["k", "v", "n"], "header_line": 1}),
        (workbook(Notes=[["Read me"]], Data=[["Title"], [], *SHEET]), "t.xlsx", {}),
        (workbook(Old=[["k", "v"]], Data=SHEET), "t.xlsx", {"sheet": "Data"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_layouts_and_formats(tmp_path, content, name, settings):
    Saved(tmp_path, content, name, **settings).assert_reads(WORDS)


@pytest.mark.parametrize(
    ("content", "expected", "settings"),
    [
        ("v\nfree\nsum\n", ["free", "sum"], {}),
        ("v,n\nShell,5\nEsso,1\n", ["Shell", "Esso"], {"totals_row": "labelled"}),
        ("v,n\nShell,5\nTotal,5\nGrand total,5\n", ["Shell"], {"totals_row": "labelled"}),
        ("v,n\nShell,5\nEsso,\nBP,\n", ["Shell", "Esso"], {"totals_row": True}),
        ("v,n\nShell,5\nTotal,5\n", ["Shell", "Total"], {"totals_row": False}),
        ("v,n\nShell,5\nTotal,5\nEsso,1\n", ["Shell", "Total", "Esso"], {}),
        (",v,w\nx,a,b\ny,c,d\n", ["a", "c"], {}),
        ("v,10,50\na,1,2\n", ["a"], {}),
    ],
)
def test_rows_that_only_look_like_titles_totals_or_data(tmp_path, content, expected, settings):
    Saved(tmp_path, content, **settings).assert_reads(expected)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("a1,5,2026-01-31\na2,7,2026-02-01\n", "t.csv", "first row looks like data.*`columns = "),
        ("1,1\n2,3\n", "t.csv", "first row looks like data"),
        (TABLE.encode("cp1252"), "t.csv", 'line 2 is not UTF-8.*`encoding = "NAME"`'),
        (b"k,v\n" + b"a,b\n" * 9000 + b"a,\xe9\n", "t.csv", "line 9002 is not UTF-8"),
        (TABLE.encode("utf-16"), "t.csv", "encoding = "),
        ("k,v\na,b\n".encode("utf-16-le"), "t.csv", "encoding = "),
        (ARRAY.encode("utf-16"), "t.json", "encoding = "),
        ('{"v": "a"}\n'.encode("utf-16-le"), "t.jsonl", "encoding = "),
        ("k,v\na,Москва\n".encode("cp1251"), "t.csv", "encoding = "),
        ("k,v\na,東京\n".encode("shift_jis"), "t.csv", "encoding = "),
        ("k,v\na,Wałęsa\n".encode("cp1250"), "t.csv", "encoding = "),
        (gzip.compress(TABLE.encode(), mtime=0)[:-9], "t.csv.gz", "cut short"),
        (workbook(A=SHEET, B=SHEET), "t.xlsx", '`sheet = "A"` or `sheet = "B"`'),
        (TABLE, "t.xlsx", "workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read(tmp_path, content, name, cause):
    Saved(tmp_path, content, name).assert_refused("string", cause)


def test_a_workbook_s_own_values(tmp_path):
    def sheet(*cells):
        return Saved(tmp_path, workbook(A=[["k", "v"], *(["k", c] for c in cells)]), "t.xlsx")

    sheet(b' s="1"><v>46053.5</v>').assert_reads([NOON])
    sheet(12, b"><f>1+1</f><v>2</v>").assert_reads([12, 2])
    sheet(1.234, 0.1 + 0.2).assert_reads([1.234, 0.3])
    sheet("007").assert_reads(["007"])
    sheet(1, b' t="e"><f>1/0</f><v>#DIV/0!</v>').assert_refused("float", "#DIV/0!")
    sheet(1, b"><f>1+1</f><v/>").assert_refused("float", "#VALUE!")
    sheet(1414213562373095048).assert_refused("string", "lost its last digits")


@pytest.mark.parametrize(
    "cells",
    [
        ["ann", " ann"],
        ["ann", "ann", "ann "],
        ["ann", "ann\xa0"],
        ["007", "007 "],
        ["New York", "New York "],
        ["a@b.example", *(f"u{n}@b.example" for n in range(60)), " a@b.example"],
    ],
)
def test_values_that_only_spaces_tell_apart_need_a_type(tmp_path, cells):
    with pytest.raises(EvidenceError, match=r'v = "trimmed".*v = "string"'):
        Saved(tmp_path, column(cells)).as_table(None)
    Saved(tmp_path, column(cells), types={"v": "string"}).assert_reads(cells)
    Saved(tmp_path, column(cells), types={"v": "trimmed"}).assert_reads(
        [cell.strip() for cell in cells]
    )


def test_free_text_is_read_as_typed(tmp_path):
    cells = ["nice", "nice ", *(f"song number {n}" for n in range(60))]
    Saved(tmp_path, column(cells)).assert_reads(cells)


@pytest.mark.parametrize(
    ("cell", "number"), [("555 123 456", 555123456), ("192.168.100.200", 192168100200)]
)
def test_a_plain_number_does_not_make_an_amount_of_a_phone_number(tmp_path, cell, number):
    content = column(["0", cell])
    with pytest.raises(EvidenceError, match=r'v = "integer".*v = "string".*line 3'):
        Saved(tmp_path, content).as_table(None)
    Saved(tmp_path, content, types={"v": "integer"}).assert_reads([0, number])
    Saved(tmp_path, content, types={"v": "string"}).assert_reads(["0", cell])


def test_what_may_be_a_list_is_not_taken_for_a_number(tmp_path):
    content = column(["3,7", "5"])
    with pytest.raises(EvidenceError, match=r'`3,7`.*decimal_mark = ",".*v = "string"'):
        Saved(tmp_path, content).as_table(None)
    Saved(tmp_path, content, decimal_mark=",").assert_reads([3.7, 5.0])
    Saved(tmp_path, content, types={"v": "string"}).assert_reads(["3,7", "5"])
    Saved(tmp_path, column(["3,7", "5,05"])).assert_reads([3.7, 5.05])
    Saved(tmp_path, column(["12,50", "7,25"])).assert_reads([12.5, 7.25])
    Saved(tmp_path, column(["1,234,567", "95"])).assert_reads([1234567, 95])


@pytest.mark.parametrize("other", ["NULL", "NaN", "u7", "-1.0", "1234567890123456.0"])
def test_no_odd_cell_lets_an_id_with_a_point_through(tmp_path, other):
    saved = Saved(tmp_path, column(["1042.0", other]), types={"v": "string"})
    saved.assert_refused("string", "`1042.0`, which may be an id")


@pytest.mark.parametrize("other", ["+44 7911 123456", "bob.1990@x.com", "555 123 456", "2.5"])
def test_no_odd_cell_lets_a_shortened_id_through(tmp_path, other):
    saved = Saved(tmp_path, column([other, "4.47912E+11"]), types={"v": "string"})
    saved.assert_refused("string", "lost its last digits")


def test_damaged_ids_in_undeclared_text(tmp_path):
    Saved(tmp_path, column(["u7", "1042.0"])).assert_refused("string", "saved as a fraction")
    Saved(tmp_path, column(["a b", "4.47912E+11"])).assert_refused("string", "lost its last")
    (tmp_path / "t.csv").unlink()
    Saved(tmp_path, '{"v": "1042.0"}', "t.jsonl").assert_refused("string", "saved as a fraction")


@pytest.mark.parametrize("mark", [".", ","])
def test_a_decimal_mark_leaves_addresses_and_bare_json_numbers_alone(tmp_path, mark):
    for cell in ("192.168.100.200", "555 123 456"):
        Saved(tmp_path, column([cell]), decimal_mark=mark).assert_reads([cell])
    (tmp_path / "t.csv").unlink()
    for settings in ({}, {"decimal_mark": mark}):
        saved = Saved(tmp_path, '{"v": 1.125}\n{"v": "N/A"}', "t.jsonl", **settings)
        assert saved.as_table(None) == [1.125, None]


def test_a_backtest_refuses_the_number_that_a_run_does(tmp_path):
    Saved(tmp_path, column(["1.250", "2.5", "1.234.567"])).assert_refused("float", "both decimal")


def test_a_total_above_what_may_be_data_is_not_dropped(tmp_path):
    content = "v,n\nx,1\nTotal,5\ny,\nz,\n"
    Saved(tmp_path, content, totals_row="labelled").assert_refused("string", "what may be data")
    Saved(tmp_path, content, totals_row=True).assert_reads(["x", "Total", "y"])


@pytest.mark.parametrize("last", ["Total,50", "Total,51", "Sum,", "Grand total:,50\nBy a bank"])
def test_a_last_row_that_may_be_a_total_needs_the_setting(tmp_path, last):
    content = f"v,n\nShell,20\nEsso,30\n{last}\n"
    Saved(tmp_path, content).assert_refused("string", '"labelled"` or `totals_row = false`')
    Saved(tmp_path, content, totals_row="labelled").assert_reads(["Shell", "Esso"])
    Saved(tmp_path, content, totals_row=True).assert_reads(["Shell", "Esso"])


def test_a_workbook_s_numbers_suit_either_decimal_mark(tmp_path):
    content = workbook(A=[["k", "v"], ["a", 1.234], ["b", 2.5], ["c", "1.234,5"]])
    Saved(tmp_path, content, "t.xlsx", decimal_mark=",").assert_reads([1.234, 2.5, 1234.5])


def test_names():
    headers = ["Order Total", "Größe (cm)", "2nd try", "order", "%", "金額", "a__b"]
    plain = ["order_total", "grosse_cm", "_2nd_try", "order_", "column_", "金額", "a__b"]
    assert list(map(usable_name, headers)) == plain
    assert list(usable_names(["a $", "a €", "a_1", "b c", "b_c"]).values()) == [
        "a_2", "a_3", "a_1", "b_c_1", "b_c",
    ]  # fmt: skip
    assert [table_name(name) for name in ("x/A.b.CSV.gz", "c.xlsx")] == ["A.b", "c"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"date_ordre": "day-first"}, "did you mean `date_order`"),
        ({"date_order": "dmy"}, '"day-first" or'),
        ({"columns": ["a int"]}, "`int` is not a column type"),
        ({"columns": ["a", "A"]}, "twice"),
        ({"header_line": 0}, "from 1"),
        ({"encoding": "hex"}, "`encoding` should be"),
        ({"types": {"amuont": "float"}}, "did you mean `amount`"),
    ],
)
def test_bad_settings(tmp_path, written, cause):
    (tmp_path / "t.csv").write_text("amount\n1\n")
    with pytest.raises(EvidenceError, match=cause):
        rows(open_evidence(tmp_path, files={"t.csv": written}), "FROM t")


def test_a_name_that_is_merged_down_a_column(tmp_path):
    content = workbook("A2:A3", A=[["v", "n"], ["ann", 100], ["", 900]])
    (tmp_path / "t.xlsx").write_bytes(content)
    with open_evidence(tmp_path) as store:
        assert select(store, "SELECT sum(n) AS n FROM t WHERE v = 'ann'") == [{"n": 1000}]


@pytest.mark.parametrize(
    "cells", [["31/01/2026", "15/02/2026"], ["$95", "$900"], ["95,50", "900,00"]]
)
def test_local_spellings_with_a_stray_word_are_not_ordered_as_text(tmp_path, cells):
    (tmp_path / "t.csv").write_text(column([*cells, "pending"]))
    with open_evidence(tmp_path) as store, pytest.raises(EvidenceError, match="`pending` among"):
        rows(store, "SELECT k FROM t ORDER BY v DESC LIMIT 1")


@pytest.mark.parametrize("key", ["T.csv", "t"])
def test_settings_under_a_misspelt_name_are_refused(tmp_path, key):
    (tmp_path / "t.csv").write_text(column(["1.234"]))
    with pytest.raises(EvidenceError, match=r"did you mean `t\.csv`"):
        rows(open_evidence(tmp_path, files={key: {"decimal_mark": ","}}), "FROM t")


def test_a_declared_order_holds_for_a_month_by_name(tmp_path):
    Saved(tmp_path, column(["26-Jan-05"]), date_order="year-first").assert_reads([date(2026, 1, 5)])
