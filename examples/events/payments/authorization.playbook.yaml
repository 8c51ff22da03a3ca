use_case_id: authorization
version: 1.0.0
display_name: Payment authorization
description: Decides a card payment as it arrives, before it is stored. It needs no model.

input_context:
  - {field_name: payment_id, from: data.id}
  - {field_name: card, from: data.card.fingerprint}
  - {field_name: shop, from: data.merchant.id}
  - {field_name: country, from: data.merchant.country}
  - {field_name: amount_minor, field_type: integer, from: data.amount}

history:
  spending: {of: payments@1.0.0, same: card, within: 30d}
  card_fraud: {of: disputes@1.0.0, same: card, within: 180d}
  shop_fraud: {of: disputes@1.0.0, same: shop, within: 30d}
  attempts: {of: decisions, same: card, within: 10m}

labels:
  - label_id: DECLINE
    severity: HIGH
    notice: We could not take this payment.
  - label_id: CHALLENGE
    severity: MEDIUM
    actions: [require_3ds]
    notice: Please confirm this payment with your bank.
  - label_id: APPROVE
    severity: INFO

decision_logic:
  # A payment cannot wait for a person, so a rule whose history is down does not match.
  on_failure: skip
  hard_rules:
    - rule_id: burst
      description: The card has been tried five times in ten minutes already.
      condition: count(attempts) >= 5
      outcome: DECLINE

    # Without the history, a large payment is declined and a small one is let through.
    - rule_id: reported_card
      description: A large payment on a card whose holder has reported fraud.
      condition: input.amount_minor >= 50000 and count(card_fraud) > 0
      outcome: DECLINE
      on_failure: match

    - rule_id: unusual_amount
      description: Five times the card's usual amount.
      condition: count(spending) >= 5 and input.amount_minor > 5 * median(spending.amount_minor)
      outcome: CHALLENGE

    - rule_id: new_country
      description: The card was used in another country within the hour.
      condition: any(spending.country is not null and spending.country != input.country within 1h)
      outcome: CHALLENGE

    - rule_id: risky_shop
      description: Three cards have been misused at this shop lately.
      condition: count_distinct(shop_fraud.card) >= 3
      outcome: CHALLENGE

  unmatched: default
  default_label: APPROVE
