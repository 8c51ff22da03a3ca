-- catalog_id: payments
-- version: 1.0.0
-- description: Earlier payments.
-- rows: history
-- time: paid_at
-- id: payment_id
SELECT payment_id, card, amount_minor, country, paid_at FROM payments
