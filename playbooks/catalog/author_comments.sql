-- catalog_id: author_comments
-- version: 1.0.0
-- description: Up to 20 earlier comments by the same author in the last 90 days, newest first
-- GROUP BY folds rows that are stored twice. A comment with no date has nothing earlier than it.
SELECT earlier.comment_id, earlier.posted_at, earlier.video_id, earlier.content
FROM comments AS subject
JOIN comments AS earlier ON earlier.author = subject.author
WHERE subject.comment_id = :comment_id
  AND earlier.comment_id <> subject.comment_id
  AND earlier.posted_at < subject.posted_at
  AND earlier.posted_at > :now - INTERVAL '90 days'
  AND earlier.posted_at <= :now
GROUP BY earlier.comment_id, earlier.posted_at, earlier.video_id, earlier.content
ORDER BY earlier.posted_at DESC, earlier.comment_id, earlier.video_id, earlier.content
LIMIT 20
