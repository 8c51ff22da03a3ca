now: 2026-06-01T12:00:00Z
event: payment.json

tests:
  - name: a first payment
    expect: {label: APPROVE, route: auto, assumed_rules: []}

  - name: the sixth attempt in ten minutes
    decisions: [{ago: 9m, times: 5}]
    expect: {label: DECLINE, rule: burst}

  - name: one of the five was too long ago
    decisions: [{ago: 11m}, {ago: 9m, times: 4}]
    expect: {label: APPROVE}

  - name: a large payment on a reported card
    input: {amount_minor: 50000}
    evidence: {card_fraud: [{ago: 100d}]}
    expect: {label: DECLINE, rule: reported_card}

  - name: far more than usual
    evidence: {spending: [{amount_minor: 1200, ago: 2d, times: 5}]}
    expect: {label: CHALLENGE, rule: unusual_amount, actions: [require_3ds]}

  - name: another country half an hour ago
    evidence: {spending: [{country: BR, ago: 30m}]}
    expect: {label: CHALLENGE, rule: new_country}

  - name: three cards were reported at the shop
    tables:
      payments:
        - &first {payment_id: p1, card: b, shop: gadgets, paid_at: 2026-05-20, disputed_at: 2026-05-30}
        - &second {<<: *first, payment_id: p2, card: c}
        - &third {<<: *first, payment_id: p3, card: d}
    expect: {label: CHALLENGE, rule: risky_shop}

  - name: the third report has not come in yet
    tables:
      payments: [*first, *second, {<<: *third, disputed_at: 2026-06-02}]
    expect: {label: APPROVE}

  - name: a small payment while the database is down
    tables: &down {payments: {error: connection refused}}
    expect: {label: APPROVE, route: auto, assumed_rules: [unusual_amount, new_country, risky_shop]}

  - name: a large payment while the database is down
    input: {amount_minor: 50000}
    tables: *down
    expect: {label: DECLINE, route: auto, assumed_rules: [reported_card]}
