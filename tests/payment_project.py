"""A small project whose figures can be counted by hand."""

import subprocess

# Payment N has the amount 10 N. Those above 60 are fraud, but for the one of 90.
CASES = "amount,expected_label\n" + "".join(
    f"{amount},{'BLOCK' if amount in (70, 80, 100) else 'ALLOW'}\n" for amount in range(10, 101, 10)
)
PLAYBOOK = """\
use_case_id: pay
version: 1.0.0
input_context:
  - {field_name: amount, field_type: integer}
labels:
  - {label_id: BLOCK, severity: HIGH}
  - {label_id: ALLOW, severity: INFO}
decision_logic:
  hard_rules:
    - rule_id: large  # the first rule
      condition: input.amount > 95
      outcome: BLOCK
  unmatched: default
  default_label: ALLOW
guarantees:
  - {guarantee_id: huge_is_blocked, when: input.amount > 1000, label: BLOCK}
"""
SHADOW = PLAYBOOK.replace(
    "  unmatched:",
    "    - {rule_id: middling, condition: input.amount > 65, outcome: BLOCK, status: shadow}\n"
    "  unmatched:",
)


def make_project(folder):
    """Return the playbook."""
    (folder / "playbookc.toml").write_text('cases = "cases.csv"\n')
    (folder / "cases.csv").write_text(CASES)
    (folder / "pay.playbook.yaml").write_text(PLAYBOOK)
    return folder / "pay.playbook.yaml"


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"]):
        subprocess.run([*git, *command], check=True)
