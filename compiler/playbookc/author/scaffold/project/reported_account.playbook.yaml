use_case_id: reported_account
version: 1.0.0
description: Decides what to do about an account that other users have reported.

input_context:
  - field_name: account_id

# The queries that fetch the evidence. Their SQL is in catalog/.
baseline_catalog_refs:
  - account@1.0.0
  - open_reports@1.0.0

labels:
  - label_id: SUSPEND
    description: The account is abusive.
  - label_id: NO_ACTION
    description: There is nothing to act on.
  - label_id: ESCALATE
    description: A person should look.
    review: true

decision_logic:
  default_label: ESCALATE
  # Rules are tried in order, and the first that matches decides.
  hard_rules:
    - rule_id: nothing_reported
      condition: count(open_reports) == 0
      outcome: NO_ACTION

    - rule_id: many_reporters
      condition: count_distinct(open_reports.reporter_id) >= 3 and not account.verified
      outcome: SUSPEND
