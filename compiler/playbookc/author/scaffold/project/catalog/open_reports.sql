-- catalog_id: open_reports
-- version: 1.0.0
-- description: Reports against the account that nobody has dealt with
SELECT reporter_id, reason
FROM reports
WHERE account_id = :account_id AND status = 'open'
ORDER BY reporter_id, reason
