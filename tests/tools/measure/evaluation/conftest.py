import json

import pytest

from commands import as_json, playbookc
from projects import write_project


class Project:
    """The fixture playbook, whose score is just `1 - u_llm`, and a golden file beside it."""

    def __init__(self, folder):
        self.folder = folder
        self.golden = folder / "set.jsonl"
        self.write()

    def write(self, files=None):
        factors = ("evidence_completeness", "signal_strength", "signal_agreement", "data_quality")
        patch = {
            "evidence_request_policy": {"target_confidence": 0.7},
            "confidence_computation": {
                "formula": "1 - u_llm",
                "factors": dict.fromkeys(factors, "1"),
            },
        }
        self.playbook = write_project(self.folder, patch, files)

    def row(self, id, expected, says=None, score=0.9, failed=0, route=None, **more):
        """A golden row. Ten failed sign-ins fire the rule, and `says` is the model's label."""
        row = {
            "id": id,
            "slice": "main",
            "input": {"account_id": "a1"},
            "evidence": {"logins": [{"failed": failed}]},
            "expected": {"label": expected} | ({"route": route} if route else {}),
            "provenance": "made up",
        }
        return row | ({"replies": [self.reply(says, score)]} if says else {}) | more

    def reply(self, label, score=0.9, **more):
        usual = {"rationale": "As the rows show.", "confidence_score": 4}
        return {"verdict": label, "u_llm": round(1 - score, 4), **usual, **more}

    def command(self, rows, *more):
        if rows is not None:
            self.golden.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "eval", self.playbook, "--golden", self.golden, *more

    def summary(self, rows, *more, status=0):
        return as_json(*self.command(rows, *more), status=status)

    def output(self, rows, *more, status=0):
        return playbookc(*self.command(rows, *more), status=status).output


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
