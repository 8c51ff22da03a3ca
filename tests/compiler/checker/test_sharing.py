"""List files and imports. Their faults are in the snapshots."""

import pytest

from commands import edit, playbookc
from playbook_runtime import Bundle
from projects import check_project, compile_project, fixture_files, rules, write_project

LIST = "# words\n\n  casino \n#ad\ncafé\n"


def matching(bundle, column, values):
    return [each for each in values if bundle.first_match({"logins": [{column: each}]})]


@pytest.mark.parametrize(
    "saved",
    [
        LIST.encode(),
        LIST.encode("utf-8-sig"),
        LIST.replace("\n", "\r\n").encode(),
        LIST.replace("\n", "\r").rstrip().encode(),
    ],
)
def test_a_list_as_people_save_it(tmp_path, saved):
    patch = rules("logins.ip in words", lists={"words": "words.txt"})
    bundle = compile_project(tmp_path, patch, {"words.txt": saved})
    texts = ["casino", "#ad", "café", "# words", ""]
    assert matching(bundle, "ip", texts) == texts[:3]


def test_entries_are_numbers_beside_a_number(tmp_path):
    patch = rules("logins.failed in codes", "logins.ip in codes", lists={"codes": "codes.txt"})
    bundle = compile_project(tmp_path, patch, {"codes.txt": "007\n12\n"})
    assert matching(bundle, "failed", [7, 12, 8]) == [7, 12]
    assert matching(bundle, "ip", ["007", "7"]) == ["007"]


def test_a_file_imported_by_two_routes_goes_into_the_bundle_once(tmp_path):
    files = {
        "a.definitions.yaml": "imports: [deep/b.definitions.yaml]\n"
        "definitions: {bad: logins.ip in ips}",
        "deep/b.definitions.yaml": "lists: {ips: ips.txt}\ndefinitions: {unused: devices.rooted}",
        "deep/ips.txt": "x\n",
    }
    patch = rules("bad", imports=["a.definitions.yaml", "deep/b.definitions.yaml"])
    assert check_project(tmp_path, patch, files) == []
    compile_project(tmp_path, patch, files).save(tmp_path / "bundle.json")
    (tmp_path / "deep" / "ips.txt").unlink()
    assert matching(Bundle.load(tmp_path / "bundle.json"), "ip", ["x", "y"]) == ["x"]


def test_fmt_rewrites_an_imported_file(tmp_path):
    shared = tmp_path / "a.definitions.yaml"
    shared.write_text(
        "definitions:\n  busy: PEAK( count(logins) PER logins.ip  WITHIN 1h)>3  # hot\n"
    )
    playbookc("fmt", tmp_path)
    assert shared.read_text().endswith(": peak(count(logins) per logins.ip within 1h) > 3  # hot\n")


def test_the_time_header_is_locked(tmp_path):
    sql = "-- time: seen\n" + fixture_files()["catalog/logins.sql"]
    path = write_project(tmp_path, files={"catalog/logins.sql": sql})
    playbookc("build", path, "-o", tmp_path / "out")
    edit(tmp_path / "catalog" / "logins.sql", "time: seen", "time: ip")
    assert "version-reused" in playbookc("check", path, status=1).output
