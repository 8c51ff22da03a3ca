-- catalog_id: logins
-- version: 1.0.0
SELECT country, COUNT(*) AS failed
FROM logins
WHERE account_id = :account_id AND NOT succeeded AND attempted_at <= :now
GROUP BY country
