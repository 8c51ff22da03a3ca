now: 2026-06-01T12:00:00Z
input: {account_id: a1}

tests:
  - name: a stranger changes the email and cashes out
    tables:
      logins:
        - {account_id: a1, attempted_at: 2026-05-20 08:00, succeeded: true, device_id: home, country: NO}
        - {account_id: a1, attempted_at: 2026-06-01 03:00, succeeded: true, device_id: new, country: BR}
      account_changes:
        - {account_id: a1, changed_at: 2026-06-01 03:05, setting: email, device_id: new}
      payouts:
        - {account_id: a1, requested_at: 2026-06-01 03:10, amount_cents: 10000, new_destination: true}
    expect: {label: COMPROMISED, rule: cash_out, actions: [end_sessions, hold_payouts]}

  - name: guessing that ends in a new password
    evidence:
      usual_logins: &usual [{device_id: home, country: NO, sign_ins: 9, last_seen_at: 2026-05-20}]
      recent_logins: &stranger [{device_id: new, country: BR, attempted_at: 2026-06-01 03:00}]
      failed_logins: [{attempts: 10, addresses: 3}]
      recent_changes: &new_password [{setting: password, device_id: new}]
    expect: {label: COMPROMISED, rule: guessed_and_locked_out, route: auto}

  - name: a small payout leaves it to a person
    evidence:
      usual_logins: *usual
      recent_logins: *stranger
      recent_changes: *new_password
      recent_payouts: [{amount_cents: 9999, new_destination: true}]
    expect: {label: SUSPICIOUS, rule: stranger_changed_recovery, route: review}

  - name: unknown payouts leave the first rule undecided
    evidence:
      usual_logins: *usual
      recent_logins: *stranger
      recent_changes: *new_password
      failed_logins: [{attempts: 0, addresses: 0}]
      recent_payouts: {error: timed out}
    expect: {review_reasons: [undecided_rule, label_needs_review]}

  - name: guessing that never gets in
    evidence:
      usual_logins: *usual
      failed_logins: [{attempts: 40, addresses: 12}]
    expect: {label: TARGETED, rule: guessing_held_off, route: auto}

  - name: an owner who forgot the password
    evidence:
      usual_logins: *usual
      recent_logins: [{device_id: home, country: NO}]
      failed_logins: [{attempts: 12, addresses: 1}]
    expect: {label: SAFE, rule: familiar_sign_ins, route: auto}

  - name: an unknown account is not called safe
    tables: {}
    expect: {label: SUSPICIOUS, rule: none, route: review}

  - name: the model clears a trip that was announced
    evidence:
      usual_logins: *usual
      recent_logins: *stranger
      failed_logins: [{attempts: 0, addresses: 0}]
      support_messages: [{opened_at: 2026-05-27, message: I am taking a new tablet to Brazil.}]
    replies:
      - {request_evidence: [support_messages]}
      - verdict: SAFE
        rationale: The owner announced the trip and the tablet five days earlier.
        confidence_score: 5
        u_llm: 0.1
        supporting_evidence: ["support_messages: the trip was announced"]
    expect: {label: SAFE, rule: none, route: auto, confidence: {min: 0.7}}
