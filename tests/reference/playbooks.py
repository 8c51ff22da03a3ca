"""Compiles conditions over the world's queries, and asks the product for its answers."""

import json
from datetime import date
from decimal import Decimal

from playbook_compiler import CompileError, compile_playbook
from playbook_runtime import Bundle, RecordedEvidence, Runner
from reference.conditions import ListFile, Score
from reference.evaluator import UNDECIDED
from reference.world import INPUTS, NOW, PLAIN, SORTS, TIME_HEADERS


def _write(path, content, names):
    """Write a playbook or an imported file, with each name under its key, and its list files."""
    keys = {"definitions": {}, "lists": {}, "tables": {}, "scores": {}}
    for name, meaning in names:
        if isinstance(meaning, ListFile):
            path.with_name(f"{name}.txt").write_bytes(meaning.text.encode())
            keys["lists"][name] = f"{name}.txt"
        elif isinstance(meaning, Score):
            keys["scores"][name] = [each._asdict() for each in meaning.signals]
        else:
            keys["tables" if isinstance(meaning, dict) else "definitions"][name] = meaning
    path.write_text(json.dumps(content | keys, ensure_ascii=False), encoding="utf-8")


class Project:
    """A folder with a world's catalog. Without `typed`, columns get their types from use.

    With `imports`, most names go into a chain of imported files.
    """

    def __init__(self, folder, typed=True, world=PLAIN, imports=False):
        self.folder, self._world, self._imports = folder, world, imports
        (folder / "catalog").mkdir(parents=True)
        (folder / "shared" / "deeper").mkdir(parents=True)
        for query, columns in world.queries.items():
            declared = ", ".join(f"{name} {SORTS[sort].declared}" for name, sort in columns.items())
            (folder / "catalog" / f"{query}.sql").write_text(
                f"-- catalog_id: {query}\n-- version: 1.0.0\n"
                f"-- rows: {'one' if query in world.one else 'many'}\n"
                + (f"-- columns: {declared}\n" if typed else "")
                + (f"-- time: {TIME_HEADERS[query]}\n" if query in TIME_HEADERS else "")
                + f"SELECT {', '.join(columns)} FROM {query} WHERE case_id = :case_id\n"
            )

    def compile(self, *conditions):
        """A bundle with a rule for each condition, called r0, r1 and so on."""
        rules = [
            {"rule_id": f"r{at}", "condition": each.text, "outcome": "REMOVE"}
            for at, each in enumerate(conditions)
        ]
        return self.compile_logic(
            {"hard_rules": rules, "default_label": "ALLOW"},
            [{"label_id": "REMOVE"}, {"label_id": "ALLOW"}],
            {k: v for each in conditions for k, v in each.definitions.items()},
        )

    def compile_logic(self, decision_logic, labels, definitions):
        sorts = INPUTS | {"case_id": "count"}
        playbook = {
            "use_case_id": "reference",
            "version": "1.0.0",
            "input_context": [
                {
                    "field_name": name,
                    "field_type": SORTS[sort].declared,
                    "required": name == "case_id",
                }
                for name, sort in sorts.items()
            ],
            "baseline_catalog_refs": [f"{query}@1.0.0" for query in self._world.queries],
            "labels": labels,
            "decision_logic": decision_logic,
        }
        path, names = self.folder / "case.playbook.json", list(definitions.items())
        if self._imports:
            # A generated name uses only those with lower numbers, which go deeper.
            names.sort(key=lambda pair: int(pair[0][1:]))
            deep, shared = (len(names) + 1) // 3, (2 * len(names) + 2) // 3
            _write(self.folder / "shared/deeper/b.definitions.yaml", {}, names[:deep])
            imports = {"imports": ["deeper/b.definitions.yaml"]}
            _write(self.folder / "shared/a.definitions.yaml", imports, names[deep:shared])
            playbook["imports"], names = ["shared/a.definitions.yaml"], names[shared:]
        _write(path, playbook, names)
        # What is deployed is the saved bundle, which must not round a number.
        return Bundle.from_bytes(compile_playbook(path).to_bytes())

    def compile_unless_ambiguous(self, *conditions):
        """The generator does not know all the rules about rows. Any other refusal is a fault."""
        try:
            return self.compile(*conditions)
        except CompileError as error:
            errors = [each for each in error.diagnostics if each.severity == "error"]
            if not all(x.code == "ambiguous-row" or "is one text" in x.message for x in errors):
                raise
            return None


def _as_sent(value, style):
    """Evidence is converted on arrival, so each style must give the same answers."""
    if isinstance(value, tuple):
        return json.dumps(value) if style == 2 else list(value)
    if style == 0 or value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, date):
        return value.isoformat()
    return Decimal(repr(value)) if style == 1 else repr(value)


def recorded(case, style=0):
    rows = {
        query: [{name: _as_sent(value, style % 3) for name, value in row.items()} for row in rows]
        for query, rows in case.rows.items()
    }
    return RecordedEvidence(rows | {query: {"error": "timed out"} for query in case.failed})


def run(bundle, case, evidence, case_id=0, now=NOW):
    """The result of a whole run, in which no query may fail by accident."""
    inputs = {name: value for name, value in case.inputs.items() if value is not None}
    runner = Runner(bundle, evidence=evidence)
    result = runner.run(inputs | {"case_id": case_id}, now=now).to_dict()
    failed = {query: rows for query, rows in result["evidence"].items() if isinstance(rows, dict)}
    assert set(failed) == case.failed, failed
    return result


def outcome(result):
    """The answer for a playbook of one rule."""
    return UNDECIDED if result["undecided_rules"] else result["hard_rule_triggered"] is not None


def first_match(bundle, case):
    return bundle.first_match(case.rows, case.inputs, now=NOW)
