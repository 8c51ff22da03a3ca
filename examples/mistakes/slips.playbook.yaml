# Two mistakes, on purpose. See them with: playbookc check examples/mistakes
use_case_id: slips
version: 1.0.0
input_context: [{field_name: account_id, field_type: string}]
baseline_catalog_refs: [logins@1.0.0]
labels: [{label_id: LOCK}, {label_id: ALLOW}]
decision_logic:
  hard_rules:
    - rule_id: guessing
      condition: logins.faild >= 10
      outcome: LOCK
    - rule_id: embargoed
      condition: logins.country = 'XX'
      outcome: LOCK
  default_label: ALLOW
