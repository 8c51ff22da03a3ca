"""What the workbench's start screen is built on: a file's preview, remedies, and `data/`."""

import json
import subprocess

import pytest
import yaml

from playbook_runtime.errors import PlaybookError
from playbookc.actions.backtest import backtest
from playbookc.actions.drafts import open_draft
from playbookc.actions.listener import SILENT
from playbookc.author.scaffold import from_data
from playbookc.author.scaffold.data_files import alike, data_files, join_files, take_in
from playbookc.author.scaffold.preview import preview
from playbookc.author.scaffold.remedies import (
    Remedy,
    remedies_in,
    typed,
    with_remedy,
    without_advice,
)
from playbookc.author.scaffold.steps import begin
from playbookc.author.scaffold.subject import Given
from playbookc.author.workbench.wording import reworded
from playbookc.project.services import Services
from runtime.adapters.databases.test_saved_files import workbook

ROWS = [
    {"reviewed_at": f"2026-02-{1 + n:02}T10:00:00Z", "customer": f"c{n % 3}", "order_no": 100 + n,
     "placed": f"2026-01-{1 + n:02}T09:30:00Z", "fraud": int(n < 8), "amount": 2.5 + n}
    for n in range(12)
]  # fmt: skip
CSV = "\n".join(",".join(map(str, row)) for row in [ROWS[0], *(x.values() for x in ROWS)]) + "\n"
GIVEN = Given(None, "order_no", "fraud", "placed", events=True)


def file_in(folder, content=CSV, name="orders.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def names_in(folder):
    return sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file())


@pytest.mark.parametrize(
    ("name", "content"), [("orders.csv", CSV), ("orders.jsonl", "\n".join(map(json.dumps, ROWS)))]
)
def test_the_likely_columns(tmp_path, name, content):
    seen = preview(tmp_path, file_in(tmp_path, content, name), {})
    assert seen.likely == GIVEN._replace(entities=("customer",))
    assert seen.rows == 12
    by_name = {each.name: each for each in seen.columns}
    assert by_name["amount"].first == ["2.5", "3.5", "4.5", "5.5", "6.5"]
    assert by_name["fraud"].labels == ["0", "1"]  # the harmless one first, though it is rarer
    assert names_in(tmp_path) == [name]


def test_a_column_of_few_values_is_not_taken_for_the_label(tmp_path):
    file = file_in(tmp_path, "id,country,note\n1,DE,a\n2,FR,b\n3,DE,c\n")
    assert preview(tmp_path, file, {}).likely == Given(None, "id", None, None, events=True)


SHEETS = workbook(Old=[["id", "name"], [1, "Ann"]], New=[["id", "name"], [2, "Zoé"]])


@pytest.mark.parametrize(
    ("name", "content", "offered", "chosen"),
    [
        ("a.xlsx", SHEETS, [Remedy("sheet", "Old"), Remedy("sheet", "New")],
         Remedy("sheet", "New")),
        ("a.csv", "id,name\n2,Zoé\n".encode("cp1252"), [Remedy("encoding")],
         typed("encoding", "cp1252")),
        ("a.csv", "2,Zoé\n3,Ann\n4,Bo\n", [Remedy("columns")], typed("columns", "id, first name")),
    ],
    ids=["sheet", "encoding", "columns"],
)  # fmt: skip
def test_a_file_that_needs_a_setting_is_offered_it(tmp_path, name, content, offered, chosen):
    file = file_in(tmp_path, content, name)
    with pytest.raises(PlaybookError) as raised:
        preview(tmp_path, file, {})
    assert remedies_in(str(raised.value)) == offered
    assert "playbookc.toml" not in without_advice(str(raised.value))
    reading = with_remedy({}, chosen)
    assert [x.first[0] for x in preview(tmp_path, file, reading).columns] == ["2", "Zoé"]
    begin(tmp_path, file, Given(None, "id", None, None, events=True), reading, SILENT)
    assert getattr(Services(tmp_path).settings.files[name], chosen.key)


def test_a_setting_that_is_no_good_is_refused():
    with pytest.raises(PlaybookError, match="a line's number"):
        with_remedy({}, typed("header_line", "third"))


def test_a_spreadsheet_s_days_can_be_made_the_time(tmp_path):
    file = file_in(tmp_path, "id,day\n1,46023.5\n2,46024.25\n")
    given = Given(None, "id", None, "day", events=True)
    with pytest.raises(PlaybookError) as raised:
        begin(tmp_path, file, given, {}, SILENT)
    remedy = Remedy("types", {"day": "excel_date"})
    assert remedy in remedies_in(str(raised.value))
    seen = preview(tmp_path, file, with_remedy({}, remedy))
    assert seen.columns[1].first[0].startswith("2026-01-01T12:00:00")


def test_ids_that_were_saved_as_fractions_can_be_made_whole(tmp_path):
    file = file_in(tmp_path, "id,amount\n1.0,5.5\n2.0,7.0\n")
    given = preview(tmp_path, file, {}).likely
    with pytest.raises(PlaybookError, match="`id` cannot be an id") as raised:
        begin(tmp_path, file, given, {}, SILENT)
    begin(tmp_path, file, given, with_remedy({}, remedies_in(str(raised.value))[0]), SILENT)
    assert "{field_name: id, field_type: integer" in (tmp_path / "orders.playbook.yaml").read_text()


@pytest.mark.parametrize("events", [True, False])
def test_labels_are_named_and_columns_left_out(tmp_path, events):
    names = {"1": "it's fine", "0": "FRAUD"}
    given = GIVEN._replace(events=events, label_names=names, left_out=("amount",))
    begin(tmp_path, file_in(tmp_path), given, {}, SILENT)
    path = tmp_path / "orders.playbook.yaml"
    assert yaml.safe_load(path.read_text())["decision_logic"]["default_label"] == "it's fine"
    read = [path, *tmp_path.glob("catalog/orders.sql")]
    assert not any("amount" in each.read_text() for each in read)
    with Services(path) as services:
        summary = backtest(services, open_draft(path).bundle, services.settings.cases)
    assert {x["id"]: x["expected"] for x in summary["labels"]} == {"it's fine": 8, "FRAUD": 4}


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"label_names": {"0": "ok", "1": "OK"}}, "the same name"),
        ({"label_names": {"0": " ", "1": "BAD"}}, "give the label `0` a name"),
        ({"label": "order_no"}, "each need a column of their own"),
        ({"left_out": ("placed",)}, "cannot be left out"),
        ({"time": "customer"}, "holds no times"),
    ],
)
def test_a_wrong_choice_is_told_in_the_screen_s_terms_and_writes_nothing(tmp_path, wrong, said):
    with pytest.raises(PlaybookError) as raised:
        begin(tmp_path, file_in(tmp_path), GIVEN._replace(**wrong), {}, SILENT)
    assert said in (message := reworded(str(raised.value), tmp_path))
    assert "--" not in message
    assert names_in(tmp_path) == [".gitignore", "orders.csv"]


def test_an_attempt_that_is_cancelled_late_leaves_nothing_in_the_way(tmp_path, monkeypatch):
    def cancelled(*_, **__):
        raise KeyboardInterrupt

    file = file_in(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(from_data, "write_atomically", cancelled)
        with pytest.raises(KeyboardInterrupt):
            begin(tmp_path, file, GIVEN, {}, SILENT)
    assert names_in(tmp_path) == [".gitignore", "orders.csv"]
    started = begin(tmp_path, file, GIVEN._replace(events=False), {}, SILENT)
    assert not any("--" in reworded(note, tmp_path) for note in started.inferred)


def test_a_brought_file_gets_a_safe_name_of_its_own_and_git_ignores_it(tmp_path):
    names = ["../../my orders?.CSV", "my_orders.csv", "My orders.xlsx", "?.csv.gz"]
    paths = [take_in(tmp_path, file_in(tmp_path, x, "coming"), x) for x in names]
    expected = ["my_orders.csv", "my_orders_2.csv", "My_orders_3.xlsx", "cases.csv.gz"]
    assert paths == [tmp_path / "data" / name for name in expected]
    assert [each.read_text() for each in paths] == names
    (tmp_path / ".gitignore").write_text("*.log")
    begin(tmp_path, file_in(tmp_path, name="a [1].csv"), GIVEN, {}, SILENT)
    file_in(tmp_path, name="a.log")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    new = subprocess.check_output(["git", "status", "-suall"], cwd=tmp_path, text=True)
    assert "playbookc.toml" in new
    assert not any(ending in new for ending in (".csv", ".xlsx", ".log"))
    with pytest.raises(PlaybookError, match="no data file"):
        take_in(tmp_path, file_in(tmp_path, name="coming"), "playbookc.toml")


def test_links_out_of_the_project_are_not_followed(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "data").symlink_to(tmp_path)
    (root / "linked.csv").symlink_to(file_in(tmp_path))
    assert data_files(root) == []
    with pytest.raises(PlaybookError, match="outside this project"):
        take_in(root, file_in(root, name="coming"), "new.csv")


def test_files_with_one_header_are_joined_and_no_row_comes_twice(tmp_path):
    (data := tmp_path / "data").mkdir()
    first = file_in(data, 'id,text\n1,"a\nb"', "part1.csv")
    second = file_in(data, "\ufeffid,text\r\n2,c\r\n", "part2.csv")
    file_in(data, second.read_bytes(), "part3.csv")
    file_in(data, "id,other\n3,d\n", "part4.csv")
    assert alike(second) == [first, second]
    joined = join_files(tmp_path, [first, second])
    assert joined == data / "part.csv"
    assert [x.first for x in preview(tmp_path, joined, {}).columns] == [["1", "2"], ["a\nb", "c"]]
    assert (alike(first), alike(joined)) == ([first, second], [joined])
