import json
import re

import pytest
import yaml

from commands import ROOT, as_json, playbookc
from playbook_compiler import compile_playbook
from projects import PLAYBOOK, check_project, fixture_files, rules, write_project
from random_playbooks import FILES, Generator, sound_conditions

pytestmark = pytest.mark.slow

ORIGINAL = "condition: logins.failed >= 10"


def with_condition(folder, typed, encoding="utf-8", ends="\n"):
    text = fixture_files()[PLAYBOOK].replace(ORIGINAL, typed).replace("\n", ends)
    return write_project(folder, None, {PLAYBOOK: text}, encoding), text


@pytest.mark.parametrize(
    ("typed", "formatted"),
    [
        (
            'logins.vpn&&logins.failed>1||LOWER( logins.ip )=="é😀"  # why',
            "(logins.vpn and logins.failed > 1) or lower(logins.ip) == 'é😀'  # why",
        ),
        (
            '"!account.verified AND logins.ip NOT IN [\\"a\\",\'b\',]"',
            "\"not account.verified and logins.ip not in ['a', 'b']\"",
        ),
        ("'logins.ip==''a'' OR logins.risk>.5e-1'", "'logins.ip == \"a\" or logins.risk > .5e-1'"),
        (r'"logins.ip==\"a\r\n\t\N\e\L\""', "\"logins.ip == 'a\\r\\n\\t\\u0085\\u001b\\u2028'\""),
        ('logins.ip=="it\'s"', 'logins.ip == "it\'s"'),
        (
            "&c >-  # why\n        logins.vpn  OR logins.failed>- 1"
            "\n          AND logins.ip IS NULL",
            "&c >-  # why\n        logins.vpn or (logins.failed > -1"
            "\n          and logins.ip is null)",
        ),
        (
            '"logins.vpn||\\\n        logins.failed>1"',
            '"logins.vpn or \\\n        logins.failed > 1"',
        ),
    ],
)
@pytest.mark.parametrize(
    ("encoding", "ends"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n")]
)
def test_only_the_expression_changes(tmp_path, typed, formatted, encoding, ends):
    path, text = with_condition(tmp_path, f"condition: {typed}", encoding, ends)
    playbookc("fmt", tmp_path, "--check", status=1)
    assert path.read_bytes() == text.encode(encoding)
    playbookc("fmt", tmp_path)
    wanted = text.replace(typed.replace("\n", ends), formatted.replace("\n", ends))
    assert path.read_bytes() == wanted.encode(encoding)
    playbookc("fmt", tmp_path, "--check")


@pytest.mark.parametrize("style", [None, "'", '"', ">", "|", "json"])
def test_formatting_keeps_the_meaning_and_settles(tmp_path, style):
    conditions = sound_conditions(tmp_path, Generator(7), 60)
    playbook = yaml.safe_load(write_project(tmp_path, rules(*conditions), FILES).read_text())
    path = tmp_path / ("a.playbook.json" if style == "json" else PLAYBOOK)
    text = (
        json.dumps(playbook)
        if style == "json"
        else yaml.dump(playbook, default_style=style, width=50)
    )
    path.write_text(re.sub(r"!!\w+ ['\"|>]-?\s*(\w+)['\"]?", r"\1", text))
    before = [rule.condition for rule in compile_playbook(path).plan.rules]
    assert as_json("fmt", path)["changed"] == [str(path)]
    assert [rule.condition for rule in compile_playbook(path).plan.rules] == before
    playbookc("fmt", path, "--check")


def test_a_file_that_does_not_parse_is_left_alone(tmp_path):
    path, text = with_condition(tmp_path, "condition: logins.failed>=")
    assert "something is missing" in playbookc("fmt", path, status=1).stdout
    assert path.read_text() == text


def test_the_shipped_playbooks_are_formatted():
    playbookc("fmt", ROOT / "playbooks", "--check")


def test_fix_applies_only_what_cannot_change_meaning(tmp_path):
    path, _ = with_condition(
        tmp_path,
        "condition: logins.ip = ‘a’ & logins.country <> FR & logins.faild > 1",
        "utf-8-sig",
        "\r\n",
    )
    assert "unknown-column" in playbookc("check", path, "--fix", status=1).stdout
    assert (
        "logins.ip == 'a' and logins.country != 'FR' and logins.faild > 1\r\n"
        in path.read_bytes().decode("utf-8-sig")
    )


@pytest.mark.parametrize(
    ("typed", "codes"),
    [
        ("condition: logins.ip == A  # playbookc: ignore bare-word because Coop wrote it", []),
        ("# playbookc: ignore no-catalog, bare-word\n      condition: logins.ip == A", []),
        (
            "condition: >  # playbookc: ignore bare-word"
            "\n        logins.vpn\n        or logins.ip == A",
            [],
        ),
        (
            "description: x  # playbookc: ignore bare-word\n      condition: logins.ip == A",
            ["bare-word"],
        ),
        ("condition: logins.ip == A  # playbookc: ignore bareword", ["bare-word", "unused-ignore"]),
        ("condition: logins.ip == A  # playbookc: ignore", ["bare-word", "unused-ignore"]),
        (
            "condition: logins.x  # playbookc: ignore unknown-column",
            ["unknown-column", "unused-ignore"],
        ),
    ],
)
def test_silencing(tmp_path, typed, codes):
    _, text = with_condition(tmp_path, typed)
    assert [each.code for each in check_project(tmp_path, None, {PLAYBOOK: text})] == codes


def test_github_annotations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_condition(tmp_path / "a,b", "condition: logins.failed > 5%")
    [line] = playbookc("check", tmp_path, "--format", "github", status=1).stdout.splitlines()
    assert line.startswith(
        "::error file=a%2Cb/case.playbook.yaml,line=18,endLine=18,"
        "col=35,endColumn=36,title=syntax::`%25`"
    )
    assert "%0Ahelp: " in line


def test_sarif(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_condition(tmp_path / "a b", "condition: logins.faild > 5")
    [run] = json.loads(playbookc("check", ".", "--format", "sarif", status=1).stdout)["runs"]
    [result] = run["results"]
    assert (
        run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"]
        == result["ruleId"]
        == "unknown-column"
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b/case.playbook.yaml"},
        "region": {"startLine": 18, "startColumn": 25, "endLine": 18, "endColumn": 30},
    }
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {
        "text": "failed"
    }


def test_a_sarif_alert_keeps_its_fingerprint_when_its_line_moves(tmp_path):
    def run():
        return json.loads(playbookc("check", tmp_path, "--format=sarif", status=1).stdout)["runs"][
            0
        ]

    path, text = with_condition(tmp_path, "condition: logins.faild > 5 or logins.faild < 1")
    before = [each["partialFingerprints"] for each in run()["results"]]
    path.write_text(f"# a comment\n{text}")
    assert [each["partialFingerprints"] for each in run()["results"]] == before
    assert {key for each in before for key in each} == {"playbookcLineHash/v1"}
    assert len({str(each) for each in before}) == len(before)
    assert len(run()["tool"]["driver"]["rules"][0]["fullDescription"]["text"]) > 40


def test_each_pre_commit_hook_runs(monkeypatch):
    monkeypatch.chdir(ROOT / "playbooks")
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert re.search(hook["files"], "policies/a.playbook.yaml")
        read = ["a.definitions.yaml"] + ["a.test.yaml", "k/a.md", "p.j2", "words"] * (
            "fmt" not in hook["id"]
        )
        assert all(re.search(hook["files"], name) for name in read)
        playbookc(*hook["entry"].split()[1:], *["--check"] * ("fmt" in hook["id"]))
