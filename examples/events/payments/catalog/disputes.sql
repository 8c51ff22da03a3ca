-- catalog_id: disputes
-- version: 1.0.0
-- description: Earlier payments that have been reported as fraud.
-- rows: history
-- time: paid_at
-- known_at: disputed_at
-- id: payment_id
SELECT payment_id, card, shop, paid_at, disputed_at FROM payments
