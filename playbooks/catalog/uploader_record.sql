-- catalog_id: uploader_record
-- version: 1.0.0
-- description: How many other uploads of the same account exactly matched a listed hash in the last 90 days
SELECT COUNT(DISTINCT m.upload_id) AS matched_uploads, MAX(m.matched_at) AS last_matched_at
FROM uploads AS subject
JOIN uploads AS sibling ON sibling.account_id = subject.account_id
JOIN hash_matches AS m ON m.upload_id = sibling.upload_id
JOIN hash_entries AS e ON e.entry_id = m.entry_id
WHERE subject.upload_id = :upload_id
  AND sibling.upload_id <> subject.upload_id
  AND m.distance = 0
  AND m.matched_at > :now - INTERVAL '90 days'
  AND m.matched_at <= :now
  AND (e.withdrawn_at IS NULL OR e.withdrawn_at > :now)
