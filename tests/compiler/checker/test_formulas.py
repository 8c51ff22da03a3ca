import pytest

from projects import check_project, errors


def faults(folder, formula):
    return errors(check_project(folder, {"confidence_computation": {"formula": formula}}))


@pytest.mark.parametrize(
    "formula",
    [
        "c_ground * (1 - alpha * u_llm)",
        "c_ground - alpha * u_llm * c_ground",
        "c_ground * (1 - u_llm) * (1 - u_llm)",
        "c_ground / (1 + u_llm)",
        "if(u_llm > 0.5, 0, c_ground)",
        "if(account.verified, c_ground, c_ground / 2)",
        "count(logins where logins.vpn) / count(logins)",
        "count_distinct(logins.ip) / max(1, count(logins))",
        "count(reports) / (count(reports) + 5)",
        "min(1, count(logins) / 30)",
        "if(count(logins) > 10, 1, count(logins) / 10)",
        "clamp(avg(logins.risk), 0, 1)",
        "max(0, c_ground - u_llm)",
        "0.1 * data_quality + 0.2 * signal_strength + 0.7 * c_ground",
        "avg(if(logins.vpn, 1, 0))",
    ],
)
def test_accepted(formula, tmp_path):
    assert faults(tmp_path, formula) == []


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("c_ground + 0.1", "formula-range"),
        ("c_ground - u_llm", "formula-range"),
        ("count(logins) / 30", "formula-range"),
        ("count(reports) / count(logins)", "formula-range"),
        ("min(1, avg(logins.risk))", "formula-range"),
        # The test is about one row, and the inner aggregate about all of them.
        ("max(if(logins.risk >= 0 and logins.risk <= 1, max(logins.risk), 0))", "formula-range"),
        ("c_ground * u_llm", "formula-inflates"),
        ("abs(u_llm - 0.5)", "formula-inflates"),
        ("if(u_llm > 0.5, c_ground, 0)", "formula-inflates"),
        ("if(u_llm == 0.5, 0, c_ground)", "formula-inflates"),
        # Null counts as 0, and these are null only when there is no doubt.
        ("c_ground + 0 / u_llm", "formula-inflates"),
        ("c_ground + 0 * if(u_llm > 0, 1, null)", "formula-inflates"),
        ("logins.risk", "ambiguous-row"),
        ("account.verified", "type-mismatch"),
    ],
)
def test_refused(formula, code, tmp_path):
    assert faults(tmp_path, formula) == [code]


def test_a_long_ladder_of_steps_is_proved(tmp_path):
    steps = "".join(f"if(u_llm < {n / 40}, {(40 - n) / 40}, " for n in range(1, 40))
    assert faults(tmp_path, f"c_ground * {steps}0{')' * 39}") == []


def test_a_factor_cannot_use_the_models_doubt(tmp_path):
    patch = {"confidence_computation": {"factors": {"data_quality": "1 - u_llm"}}}
    assert errors(check_project(tmp_path, patch)) == ["unknown-name"]
