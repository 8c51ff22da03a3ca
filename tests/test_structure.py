"""Rules about the source that import-linter cannot hold."""

import ast

import pytest

from commands import ROOT
from playbook_compiler.dialect_names import DIALECTS

pytestmark = pytest.mark.slow

# Beside a database's own files: tables by dialect.
MAY_NAME_ANY = ("dialect_names.py", "expressions/builtins/", "sql/lexing.py", "sql/histories.py")
MAY_NAME_ANY += ("project/time_sql.py", "scaffold/column_sql.py")


def test_no_engine_is_named_outside_its_own_files():
    found = []
    for path in (p for top in ("compiler", "runtime") for p in (ROOT / top).rglob("*.py")):
        if any(part in path.as_posix() for part in MAY_NAME_ANY):
            continue
        others = set(DIALECTS) - {path.stem, path.parent.name}
        found += [
            f"{path.relative_to(ROOT)}:{node.lineno}"
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Constant) and node.value in others
        ]
    assert found == []
