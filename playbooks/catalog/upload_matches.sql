-- catalog_id: upload_matches
-- version: 1.0.0
-- description: Hash list entries that the upload matched, closest first; distance 0 is exact, and withdrawn entries are left out
-- A LEFT JOIN, so that a match whose entry is missing still reaches a person.
SELECT m.entry_id, e.list_name, e.severity, m.distance
FROM hash_matches AS m
LEFT JOIN hash_entries AS e ON e.entry_id = m.entry_id
WHERE m.upload_id = :upload_id
  AND m.matched_at <= :now
  AND (e.withdrawn_at IS NULL OR e.withdrawn_at > :now)
ORDER BY m.distance, m.entry_id
