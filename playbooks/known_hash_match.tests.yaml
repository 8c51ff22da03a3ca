now: 2026-06-01T12:00:00Z
input: {upload_id: up1}

tests:
  - name: an exact critical match is reported
    tables:
      hash_entries: [{entry_id: e1, list_name: shared, severity: critical}]
      hash_matches: [{upload_id: up1, entry_id: e1, matched_at: 2026-06-01 11:00, distance: 0}]
    expect: {label: REMOVE_AND_REPORT, rule: critical_exact_match, route: auto}

  - name: other failed queries do not hold up a critical match
    evidence:
      upload_matches: [{severity: critical, distance: 0}]
      upload_scan: {error: timed out}
      uploader_record: {error: timed out}
    expect: {rule: critical_exact_match, route: auto}

  - name: a model cannot overrule a critical match
    evidence:
      upload_matches: [{severity: critical, distance: 0}]
    always_ask: true
    replies:
      - {verdict: NO_ACTION, rationale: The uploader has a clean record., confidence_score: 5}
    expect: {label: REMOVE_AND_REPORT, route: auto}

  - name: a near critical match comes before an exact standard one
    evidence:
      upload_matches:
        - {severity: standard, distance: 0}
        - {severity: critical, distance: 31}
    expect: {label: NEEDS_REVIEW, rule: critical_near_match, review_reasons: [label_needs_review]}

  - name: an exact standard match is removed
    evidence:
      upload_matches:
        - {severity: standard, distance: 0}
        - {severity: critical, distance: 32}
    expect: {label: REMOVE, rule: standard_exact_match, route: auto}

  - name: a match whose entry is missing reaches a person
    tables:
      hash_matches: [{upload_id: up1, entry_id: gone, matched_at: 2026-06-01 11:00, distance: 0}]
    expect: {rule: other_near_match, route: review}

  - name: an unfinished scan clears nothing
    evidence:
      uploader_record: [{matched_uploads: 0}]
    expect: {rule: not_scanned, route: review}

  - name: a withdrawn entry no longer counts
    tables:
      uploads: [{upload_id: up1, account_id: a1, scanned_at: 2026-06-01 11:00}]
      hash_entries: [{entry_id: e1, severity: critical, withdrawn_at: 2026-05-01}]
      hash_matches: [{upload_id: up1, entry_id: e1, matched_at: 2026-06-01 11:00, distance: 0}]
    expect: {label: NO_ACTION, rule: clean_scan, route: auto}

  - name: failing to fetch matches is not a clean scan
    evidence:
      upload_matches: {error: connection lost}
      upload_scan: [{scanned_at: 2026-06-01 11:00}]
      uploader_record: [{matched_uploads: 0}]
    expect:
      rule: none
      review_reasons: [undecided_rule, label_needs_review, no_model, missing_evidence]
