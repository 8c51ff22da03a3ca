-- catalog_id: account
-- version: 1.0.0
-- description: The reported account
-- rows: one
-- required: true
SELECT age_days, verified
FROM accounts
WHERE account_id = :account_id
