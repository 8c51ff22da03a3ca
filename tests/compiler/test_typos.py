import pytest

from playbook_compiler.catalog.schema_checks import _slip_for


@pytest.mark.parametrize(
    ("written", "table", "is_slip"),
    [
        ("usr", "user", True),
        ("uesr", "user", True),
        ("acounts", "accounts", True),
        ("legs", "logs", False),
        ("user_logouts", "user_logins", False),
        ("events_2025", "events_2024", False),
    ],
)
def test_a_slip_in_the_name_of_a_table(written, table, is_slip):
    assert _slip_for(written, [table]) == (table if is_slip else None)
