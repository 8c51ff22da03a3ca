-- catalog_id: recent_changes
-- version: 1.0.0
-- description: Account settings changed in the last 24 hours, with the device that changed each
SELECT changed_at, setting, device_id
FROM account_changes
WHERE account_id = :account_id
  AND changed_at > :now - INTERVAL '24 hours'
  AND changed_at <= :now
ORDER BY changed_at DESC, change_id
