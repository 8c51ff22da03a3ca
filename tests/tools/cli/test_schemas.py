import copy
import json

import jsonschema
import pytest
import yaml
from pydantic import ValidationError

from commands import DATA, ROOT, json_lines, playbookc
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.source import Source
from playbookc.actions.schemas import MODELS
from playbookc.reports.result_model import Result

pytestmark = pytest.mark.slow

ODD_VALUES = [None, "", "two words", -1, 0.5, 2, True, [], ["x"], {}, {"x": 1}]


def validator(kind):
    schema = json.loads((ROOT / "docs" / "schemas" / f"{kind}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def variations(data):
    """Yield `data` with one value replaced or removed, once for each kind of place in it."""
    stack, seen = [()], set()
    while stack:
        path = stack.pop()
        value = at(data, path)
        if isinstance(value, dict | list):
            stack += [
                (*path, step) for step in (value if isinstance(value, dict) else range(len(value)))
            ]
        kind = tuple(step for step in path if isinstance(step, str)), type(value)
        if path and kind not in seen:
            seen.add(kind)
            for odd in [*ODD_VALUES, ...]:
                changed = copy.deepcopy(data)
                if odd is ...:
                    del at(changed, path[:-1])[path[-1]]
                else:
                    at(changed, path[:-1])[path[-1]] = odd
                yield path, odd, changed


def at(data, path):
    for step in path:
        data = data[step]
    return data


def accepts(model, data):
    if model is not Result:
        data = read_document(Source(ROOT / "sample.json", json.dumps(data)), Report()).data()
    try:
        model.model_validate(data)
    except ValidationError:
        return False
    return True


def disagreements(kind, data):
    schema, model = validator(kind), MODELS[kind]
    assert schema.is_valid(data) and accepts(model, data)
    return [
        (path, odd)
        for path, odd, changed in variations(data)
        # The checker, not the model, refuses a badly shaped reference.
        if schema.is_valid(changed) != accepts(model, changed)
        and not any(str(s).endswith("_refs") for s in path)
    ]


@pytest.mark.parametrize("kind", MODELS)
def test_the_committed_schemas_have_not_drifted(kind):
    committed = (ROOT / "docs" / "schemas" / f"{kind}.schema.json").read_text()
    assert playbookc("schema", kind).stdout == committed, "run: playbookc schema -o docs/schemas"


def test_playbooks():
    data = yaml.safe_load((ROOT / "playbooks" / "account_takeover.playbook.yaml").read_text())
    assert disagreements("playbook", data) == []
    for reference in (
        "logins@latest",
        "Logins@1.0.0",
        "logins",
        {"catalog_id": "a", "version": "1.0"},
    ):
        assert not validator("playbook").is_valid(data | {"baseline_catalog_refs": [reference]})


def test_test_files():
    test = {
        "name": "t",
        "input": {"id": "a"},
        "evidence": {"logins": [{"failed": 1}], "reports": {"error": "down"}},
        "replies": ["Done."],
        "always_ask": True,
        "expect": {
            "label": "A",
            "rule": "r",
            "route": "auto",
            "review_reasons": ["no_model"],
            "confidence": {"min": 0, "max": 1},
        },
    }
    assert disagreements("tests", {"playbook": "a.playbook.yaml", "tests": [test]}) == []


def test_results():
    replies = [
        part
        for name in ("request.json", "verdict.md")
        for part in ("--reply", ROOT / "examples" / "replies" / name)
    ]
    playbook, cases = (
        ROOT / "playbooks/account_takeover.playbook.yaml",
        ROOT / "examples/cases/account_takeover.csv",
    )
    results = json_lines("run", playbook, "--db", DATA, "--cases", cases, *replies)
    for result in results:
        validator("result").validate(result)
        assert result.keys() == {*Result.model_fields, "case"}
    assert disagreements("result", next(each for each in results if each["verdict"])) == []
