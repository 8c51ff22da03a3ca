"""Small playbooks that take an event, for the tests of `run` and `serve`."""

POSTS = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: author, from: record.by.0}
  - {field_name: email, from: record.email, field_type: integer, required: false}
  - {field_name: score, from: record.score, field_type: float, default: 0}
  - {field_name: at, from: record.at, field_type: epoch, required: false}
  - {field_name: topics, field_type: 'string[]', required: false}
  - field_name: links
    from: record.links
    required: false
    fields: [{field_name: url, from: target.uri}]
never_store: [input.email]
labels: [{label_id: REMOVE}, {label_id: OK}]
tags: [{tag_id: linked, when: count(links) > 0}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: high, condition: input.score > 0.1, outcome: REMOVE}
    - rule_id: spam
      condition: any(links.url contains 'casino')
      outcome: REMOVE
      notice: 'Sorry, {{ input.author }}.'
"""
PAYMENTS = """
use_case_id: payments
version: 1.0.0
input_context: [{field_name: card}]
baseline_catalog_refs: [blocked@1.0.0]
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
tags: [{tag_id: listed, when: count(blocked) > 1}]
decision_logic:
  on_failure: skip
  default_label: APPROVE
  unmatched: default
  hard_rules: [{rule_id: stolen, condition: count(blocked) > 0, outcome: DECLINE}]
"""
BLOCKED = """-- catalog_id: blocked
-- version: 1.0.0
-- columns: card string
SELECT card FROM blocked WHERE card = :card
"""
LIMIT = """
use_case_id: limit
version: 1.0.0
input_context: [{field_name: card, from: data.card}]
history: {earlier: {of: decisions, same: card, within: 1d}}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules: [{rule_id: burst, condition: count(earlier) >= 2, outcome: DECLINE}]
"""
EVENT = {
    "record": {"by": ["<b>ana"], "at": 60, "links": [{"target": {"uri": "casino.example"}}]},
    "topics": ["a"],
    "undeclared": "hush",
}
# Each event, and what its error must say. No error may quote `hush`.
BAD_EVENTS = [
    ('{"record": {"by": ["a"], "x": [{"k": "hush", "k": 2}]}}', "record.x.0.k` is a repeated key"),
    ('{"record": {"by": []}, "x": "hush"}', "`record.by.0`, is required"),
    ('{"record": {"by": [{"x": "hush"}]}}', "`record.by.0`, should be text, but is an object"),
    ('{"record": {"by": ["a"], "email": "hush"}}', "`record.email`, should be a whole number"),
    ('{"record": {"by": ["a"], "links": [{"target": "hush"}]}}', "`record.links.0.target.uri`"),
    ('{"record": {"by": ["a"], "score": NaN}}', "record.score` should be a finite number"),
    ('{"record": {"by": ["a"]}, "topics": [' + '"hush",' * 10_000 + '"a"]}', "`topics` has 10,001"),
    ('{"deep": ' + "[" * 200 + "]" * 200 + "}", "deep.0.0"),
    ("[" * 100_000, "nested deeper"),
    ('{"x": "' + "hush" * 300_000 + '"}', "limit of 1 MiB"),
    ('{"x": hush}', "not valid JSON"),
    ("null", "object"),
]


def write(folder, text):
    """Write a playbook, with the catalog that any of these needs, and return its path."""
    (folder / "catalog").mkdir(parents=True, exist_ok=True)
    (folder / "catalog" / "blocked.sql").write_text(BLOCKED)
    path = folder / f"{text.split()[1]}.playbook.yaml"
    path.write_text(text)
    return path
