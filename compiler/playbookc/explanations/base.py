"""The small, sound project that each example changes."""

import re
from collections.abc import Mapping
from textwrap import indent

PLAYBOOK = "demo.playbook.yaml"

_DECISION = """\
decision_logic:
  default_label: ALLOW
  hard_rules:
    - rule_id: guessing
      outcome: LOCK
"""
_KEYS = {
    "use_case_id": "use_case_id: demo\n",
    "version": "version: 1.0.0\n",
    "input_context": "input_context:\n  - field_name: account_id\n",
    "baseline_catalog_refs": "baseline_catalog_refs: [logins@1.0.0, reports@1.0.0]\n",
    "labels": "labels:\n  - label_id: LOCK\n  - label_id: ALLOW\n",
}
_OTHER_FILES = {
    "playbookc.toml": "",
    "catalog/logins.sql": """\
-- catalog_id: logins
-- version: 1.0.0
-- columns: country string, failed integer, ip string, vpn boolean, seen datetime
SELECT country, failed, ip, vpn, seen FROM logins WHERE account_id = :account_id
""",
    "catalog/reports.sql": """\
-- catalog_id: reports
-- version: 1.0.0
-- columns: reason string, weight float, ip string
SELECT reason, weight, ip FROM reports
""",
}


def project_with(snippets: Mapping[str, str | None]) -> dict[str, str]:
    """Return the project's files by name, with these added, replaced or (for None) left out.

    A snippet of the playbook replaces only the top-level keys that it has. It may end with an
    unindented `condition:`, which becomes that of the one hard rule.
    """
    files = {**_OTHER_FILES, **snippets, PLAYBOOK: _playbook_with(snippets.get(PLAYBOOK) or "")}
    return {name: text for name, text in files.items() if text is not None}


def _playbook_with(snippet: str) -> str:
    given = re.findall(r"(?m)^\w+", snippet)
    kept = "".join(text for key, text in _KEYS.items() if key not in given)
    if "decision_logic" in given:
        return kept + snippet
    found = re.search(r"(?ms)^condition:.*", snippet)
    condition = found[0] if found else "condition: logins.failed >= 10\n"
    return kept + snippet.removesuffix(condition) + _DECISION + indent(condition, " " * 6)
