-- catalog_id: recent_logins
-- version: 1.0.0
-- description: Successful sign-ins to the account in the last 24 hours, newest first
-- No LIMIT: a flood of sign-ins should fail the query, not push the intruder's out of sight.
SELECT attempted_at, device_id, ip, country
FROM logins
WHERE account_id = :account_id
  AND succeeded
  AND attempted_at > :now - INTERVAL '24 hours'
  AND attempted_at <= :now
ORDER BY attempted_at DESC, login_id
