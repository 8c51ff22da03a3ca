use_case_id: reported
version: 1.0.0
input_context:
  - {field_name: account_id, field_type: string}
baseline_catalog_refs:
  - account@1.0.0
history:
  reports: {of: reports@1.0.0, same: account_id, within: 30d}
labels:
  - {label_id: SUSPEND, description: The account is running a scam., severity: HIGH, actions: [suspend]}
  - {label_id: UNSURE, description: A person should look., severity: MEDIUM, review: true}
  - {label_id: ALLOW, description: Nothing is wrong., severity: INFO}
decision_logic:
  hard_rules:
    - rule_id: new_and_reported_for_scam
      condition: account.age_days < 7 and reports.reason == 'scam'
      outcome: SUSPEND
    - rule_id: reported
      condition: count(reports) > 0
      outcome: UNSURE
  default_label: ALLOW
  unmatched: default
