import json
import math
import os
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from playbook_runtime import Bundle
from playbook_runtime.errors import BundleError
from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.builtins.arithmetic import LATEST
from playbook_runtime.expressions.tree import Expr
from projects import compile_project, rules, write_project
from random_playbooks import FILES, Generator, sound_conditions

BUILD = "import sys, playbook_compiler as c; print(c.compile_playbook(sys.argv[1]).digest)"


@pytest.fixture
def bundle(tmp_path):
    return compile_project(tmp_path, rules("logins.failed > input.ceiling", "logins.seen > now"))


def test_a_bundle_depends_on_neither_hash_seed_nor_folder(tmp_path):
    patch = rules(*sound_conditions(tmp_path, Generator(0), 40))
    path = write_project(tmp_path / "elsewhere", patch, FILES)
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    digest = subprocess.check_output(
        [sys.executable, "-c", BUILD, path], env=environment, text=True
    )
    assert digest.strip() == compile_project(tmp_path, patch, FILES).digest


def test_first_match_fills_in_what_is_left_out(bundle):
    assert bundle.first_match({}) is None
    assert bundle.first_match({"logins": [{"FAILED": 11}]}) == "r0"
    assert bundle.first_match({"logins": [{"failed": 11}]}, {"ceiling": 11}) is None
    seen = {"logins": [{"seen": datetime(2020, 1, 2, tzinfo=UTC)}]}
    assert bundle.first_match(seen, now=datetime(2020, 1, 1)) == "r1"


def test_pickling_and_reformatting_keep_the_bytes(bundle):
    assert pickle.loads(pickle.dumps(bundle)).to_bytes() == bundle.to_bytes()
    pretty = json.dumps(json.loads(bundle.to_bytes()), indent=2).replace("\n", "\r\n")
    assert Bundle.from_bytes(pretty.encode()).to_bytes() == bundle.to_bytes()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-20], "not valid JSON"),
        (lambda data: b"\xff" + data, "not valid JSON"),
        (lambda data: b"[" * 100_000, "not valid JSON"),
        (lambda data: b"{}", "not a bundle"),
        (lambda data: data.replace(b'"gt"', b'"lt"'), "does not match its digest"),
        (lambda data: data.replace(b'"format_version":4', b'"format_version":99'), "upgrade"),
    ],
)
def test_a_damaged_file_is_named(damage, words, bundle, tmp_path):
    (tmp_path / "b.json").write_bytes(damage(bundle.to_bytes()))
    with pytest.raises(BundleError, match=rf"b\.json: .*{words}"):
        Bundle.load(tmp_path / "b.json")


def test_a_plan_that_the_compiler_would_not_write_is_refused(bundle):
    rule = bundle.plan.rules[0]
    for change, words in [
        ({"label": "BAN"}, "a label"),
        ({"condition": rule.condition.args[0]}, "row binding"),
        ({"condition": Expr("not", "boolean", (Expr("const", "string", value="x"),))}, "`not`"),
    ]:
        edited = Bundle(bundle.plan._replace(rules=(rule._replace(**change),)))
        with pytest.raises(BundleError, match=words):
            Bundle.from_bytes(edited.to_bytes())


def test_a_broken_input_pattern_is_refused_at_load(bundle):
    field = bundle.plan.inputs[0]._replace(pattern="[a-9]")
    with pytest.raises(BundleError, match="a-9"):
        Bundle.from_bytes(Bundle(bundle.plan._replace(inputs=(field,))).to_bytes())


def test_a_bare_comparison_that_loads_also_evaluates(bundle):
    failed = Expr("column", "integer", value=("logins", "failed"))
    low = Expr("le", "boolean", (failed, Expr("const", "integer", value=3)))
    condition = Expr("not", "boolean", (Expr("pick", "boolean", (low,), "logins"),))
    rule = bundle.plan.rules[0]._replace(condition=condition)
    loaded = Bundle.from_bytes(Bundle(bundle.plan._replace(rules=(rule,))).to_bytes())
    found = [loaded.first_match({"logins": rows}) for rows in ([{"failed": 1}], [])]
    assert found == [None, rule.id]


def test_arithmetic_saturates():
    assert function("mul")(10**70, 10**70) == 10**140
    assert function("mul")(10**300, -(10**300)) == -(10**600)
    assert function("mul")(2**60000, -(2**60000)) == -math.inf
    assert function("add")(LATEST, timedelta(days=1)) == LATEST
    assert function("sub")(math.inf, math.inf) is None
