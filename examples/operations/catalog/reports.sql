-- catalog_id: reports
-- version: 1.0.0
-- rows: history
-- time: reported_at
-- columns: account_id string, reason string, reporter string, reported_at datetime
SELECT account_id, reason, reporter, reported_at FROM reports
