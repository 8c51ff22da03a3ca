input: {account_id: a1}

tests:
  # `evidence` gives the rows that each query returns.
  - name: three reporters suspend an unverified account
    evidence:
      account: [{age_days: 400, verified: false}]
      open_reports:
        - {reporter_id: u1, reason: spam}
        - {reporter_id: u2, reason: spam}
        - {reporter_id: u3, reason: abuse}
    expect: {label: SUSPEND, rule: many_reporters, route: auto}

  # `tables` gives rows of the database, so the SQL is tested too.
  - name: closed reports do not count
    tables:
      accounts: [{account_id: a1, age_days: 400, verified: false}]
      reports: [{account_id: a1, reporter_id: u1, reason: spam, status: closed}]
    expect: {label: NO_ACTION, rule: nothing_reported}

  - name: a failed query sends the case to a person
    evidence:
      account: [{age_days: 400, verified: false}]
      open_reports: {error: timed out}
    expect: {rule: none, route: review}
