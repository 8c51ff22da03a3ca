import pytest

from playbook_compiler import check_playbook
from projects import PLAYBOOK, check_project, compile_project, fixture_files, write_project

BASE = fixture_files()[PLAYBOOK]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_mark_and_line_ends_change_nothing(encoding, ending, tmp_path):
    files = {
        name: text.replace(" WHERE", "\nWHERE").replace("abuse", "abusé")
        for name, text in fixture_files().items()
    }
    expected = compile_project(tmp_path, files=files).to_bytes()
    saved = {name: text.replace("\n", ending).encode(encoding) for name, text in files.items()}
    assert compile_project(tmp_path, files=saved).to_bytes() == expected


def test_merge_keys_yield_to_own_keys(tmp_path):
    text = BASE.replace("- rule_id: r", "- &first\n      rule_id: r").replace(
        "  default_label", "    - {<<: *first, rule_id: s, outcome: REVIEW}\n  default_label"
    )
    rule = compile_project(tmp_path, files={PLAYBOOK: text}).plan.rules[1]
    assert (rule.id, rule.label, rule.source) == ("s", "REVIEW", "logins.failed >= 10")


@pytest.mark.parametrize("label", ["NO", "off", "007", "1.10", "2026-01-01"])
def test_a_label_is_the_text_that_was_typed(label, tmp_path):
    plan = compile_project(tmp_path, files={PLAYBOOK: BASE.replace("ALLOW", label)}).plan
    assert plan.default_label == label


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("version: 1.0.0", "version: 1.10", "invalid-version", "`1.10`"),
        ("version: 1.0.0", "version: !!str 1.0.0", "yaml-syntax", "tags are refused"),
        ("version: 1.0.0", "version: 1.0.0\nversion: 2.0.0", "duplicate-key", "line 2"),
        ("version: 1.0.0", "version: *v", "yaml-syntax", "`&v`"),
        ("labels:", "---\nlabels:", "yaml-syntax", "second document"),
        ("use_case_id: ", "use_case_id:\u00a0", "yaml-syntax", "no-break space"),
        ("use_case_id", "```yaml\nuse_case_id", "yaml-syntax", "code fence"),
        ("labels:", "lables:", "unknown-field", "`labels`"),
        ("  hard_rules", "\thard_rules", "yaml-syntax", "a tab"),
        ("input_context", "input_contxt", "unknown-field", "`input_context`"),
        ("baseline_catalog_refs", "baseline_refs", "unknown-field", "`baseline_catalog_refs`"),
        ("field_type: string", "field_type: strng", "invalid-value", "`string`"),
        ("field_name: account_id", "fieldname: account_id", "unknown-field", "`field_name`"),
        ("label_id: REMOVE", "label: REMOVE", "unknown-field", "`label_id`"),
        ("logins@1.0.0", "logins@latest", "floating-version", "exact version"),
        ("logins@1.0.0", "logins", "floating-version", "`logins@1.0.0`"),
        ("logins@1.0.0", "logns@1.0.0", "unknown-query", "`logins`"),
        ("logins@1.0.0", "logins@2.0.0", "unknown-version", "`1.0.0`"),
        ("condition:", "conditon:", "unknown-field", "`condition`"),
        ("logins.failed >= 10", "", "missing-field", "no value"),
        ("logins.failed >= 10", "logins.ip == 'a #b'", "syntax", "comment"),
        ("default: 10", "default: NaN", "invalid-value", "`NaN`"),
        ("default: 10", "default: ten", "invalid-value", "whole number"),
    ],
)
def test_one_fault_gives_one_diagnostic(old, new, code, words, tmp_path):
    [found] = check_project(tmp_path, files={PLAYBOOK: BASE.replace(old, new, 1)})
    assert found.code == code
    assert words in f"{found.message} {found.help}"


def test_independent_faults_are_all_reported(tmp_path):
    text = (
        BASE.replace("n: 1.0.0", "n: 1").replace(".failed", ".faild").replace("e: REMOVE", "e: X")
    )
    codes = [each.code for each in check_project(tmp_path, files={PLAYBOOK: text})]
    assert codes == ["invalid-version", "unknown-column", "unknown-label"]


def test_unsaved_text_stands_in_for_the_file(tmp_path):
    path = write_project(tmp_path)
    [found] = check_playbook(path, unsaved={path: BASE.replace(".failed", ".faild")})
    assert found.fix.replacement == "failed"


def test_endings_take_any_letter_case(tmp_path):
    name = "catalog/logins.sql"
    files = {name: None, "catalog/LOGINS.SQL": fixture_files()[name]}
    assert check_project(tmp_path, files=files) == []


def test_a_missing_file(tmp_path):
    assert [each.code for each in check_playbook(tmp_path / PLAYBOOK)] == ["unreadable-file"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused(encoding, tmp_path):
    text = "# abusé\n" if encoding == "cp1252" else "# abuse\n"
    [found] = check_project(tmp_path, files={PLAYBOOK: text.encode(encoding)})
    assert found.code == "unreadable-file"
    assert "save the file as UTF-8" in found.message
