-- catalog_id: upload_scan
-- version: 1.0.0
-- description: When the upload arrived and when its hash scan finished; no row if it has not finished
-- rows: one
SELECT uploaded_at, scanned_at
FROM uploads
WHERE upload_id = :upload_id
  AND scanned_at <= :now
