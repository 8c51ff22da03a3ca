-- catalog_id: failed_logins
-- version: 1.0.0
-- description: How many sign-ins to the account failed in the last 24 hours, and from how many addresses
SELECT COUNT(*) AS attempts, COUNT(DISTINCT ip) AS addresses
FROM logins
WHERE account_id = :account_id
  AND NOT succeeded
  AND attempted_at > :now - INTERVAL '24 hours'
  AND attempted_at <= :now
