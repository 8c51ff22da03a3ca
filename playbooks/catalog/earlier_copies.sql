-- catalog_id: earlier_copies
-- version: 1.0.0
-- description: How often exactly the same text was posted earlier in the last 90 days, and by how many authors
SELECT COUNT(DISTINCT earlier.comment_id) AS copies, COUNT(DISTINCT earlier.author) AS authors
FROM comments AS subject
JOIN comments AS earlier ON earlier.content = subject.content
WHERE subject.comment_id = :comment_id
  AND earlier.comment_id <> subject.comment_id
  AND earlier.posted_at < subject.posted_at
  AND earlier.posted_at > :now - INTERVAL '90 days'
  AND earlier.posted_at <= :now
