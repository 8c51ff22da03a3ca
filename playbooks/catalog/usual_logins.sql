-- catalog_id: usual_logins
-- version: 1.0.0
-- description: Devices and countries that the account signed in from between 90 days and 24 hours ago
-- The last 24 hours are left out, so that an intruder's sign-in cannot vouch for itself.
SELECT device_id, country, COUNT(*) AS sign_ins, MAX(attempted_at) AS last_seen_at
FROM logins
WHERE account_id = :account_id
  AND succeeded
  AND attempted_at > :now - INTERVAL '90 days'
  AND attempted_at <= :now - INTERVAL '24 hours'
GROUP BY device_id, country
ORDER BY last_seen_at DESC, device_id, country
