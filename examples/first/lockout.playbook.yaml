use_case_id: lockout
version: 1.0.0
input_context: [{field_name: account_id, field_type: string}]
baseline_catalog_refs: [logins@1.0.0]
labels: [{label_id: LOCK}, {label_id: ALLOW}]
decision_logic:
  hard_rules:
    - rule_id: guessing
      condition: logins.failed >= 10 and logins.country != 'US'
      outcome: LOCK
  default_label: ALLOW
