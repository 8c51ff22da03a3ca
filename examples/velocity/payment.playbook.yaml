use_case_id: payment
version: 1.0.0
input_context:
  - {field_name: card, from: data.card}
history:
  attempts: {of: decisions, same: card, within: 10m}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  hard_rules:
    - {rule_id: burst, condition: count(attempts) >= 2, outcome: DECLINE}
  default_label: APPROVE
  unmatched: default
