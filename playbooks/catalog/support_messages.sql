-- catalog_id: support_messages
-- version: 1.0.0
-- description: The account's last five messages to support within 30 days, which may mention travel, a new phone or a lockout
SELECT opened_at, message
FROM support_tickets
WHERE account_id = :account_id
  AND opened_at > :now - INTERVAL '30 days'
  AND opened_at <= :now
ORDER BY opened_at DESC, ticket_id
LIMIT 5
