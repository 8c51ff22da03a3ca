"""A small project with an event, a list of objects, both kinds of history, tags and a notice."""

PLAYBOOK = """\
use_case_id: pay
version: 1.0.0
input_context:
  - {field_name: customer, from: data.customer}
  - {field_name: payment_id, required: false}
  - {field_name: amount, field_type: float, from: data.amount}
  - {field_name: created, field_type: epoch, required: false}
  - {field_name: flags, field_type: 'string[]', required: false}
  - field_name: links
    required: false
    fields:
      - {field_name: url, from: target.uri}
      - {field_name: clicks, field_type: integer, default: 0}
history:
  card: {of: payments@1.0.0, same: customer, within: 2d}
  earlier: {of: decisions, same: customer, within: 1d}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  on_failure: skip
  hard_rules:
    - rule_id: strikes
      condition: count(earlier where earlier.label == 'DECLINE') >= 3
      outcome: DECLINE
      notice: "{{ count(earlier) }} tries by {{ input.customer }}"
    - {rule_id: unusual, condition: input.amount > 3 * avg(card.amount), outcome: DECLINE}
  default_label: APPROVE
  unmatched: default
tags:
  - {tag_id: clicked, when: any(links.clicks > 5), actions: [blur]}
  - {tag_id: flagged, when: "input.flags contains 'new'"}
"""
CATALOG = """\
-- catalog_id: payments
-- version: 1.0.0
-- rows: history
-- time: paid_at
-- known_at: seen_at
-- id: payment_id
-- columns: payment_id string, customer string, amount float, paid_at datetime, seen_at datetime
SELECT payment_id, customer, amount, paid_at, seen_at FROM payments
"""


def write_payments(folder, *edits):
    """Write it, with pairs of an old text and a new one, and return the playbook's path."""
    files = {"p.playbook.yaml": PLAYBOOK, "catalog/p.sql": CATALOG}
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert any(old in text for text in files.values()), old
        files = {name: text.replace(old, new, 1) for name, text in files.items()}
    (folder / "catalog").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "p.playbook.yaml"
