-- catalog_id: recent_payouts
-- version: 1.0.0
-- description: Payouts requested in the last 24 hours, and whether each goes to a new destination
SELECT requested_at, amount_cents, new_destination
FROM payouts
WHERE account_id = :account_id
  AND requested_at > :now - INTERVAL '24 hours'
  AND requested_at <= :now
ORDER BY requested_at DESC, payout_id
