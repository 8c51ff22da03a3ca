CREATE TABLE accounts (account_id text PRIMARY KEY, age_days integer);
CREATE TABLE reports (account_id text, reason text, reporter text, reported_at timestamptz);

-- Invented rows: a new account whose report says `fraud`, and an old one with no report.
INSERT INTO accounts VALUES ('a1', 2), ('a2', 400);
INSERT INTO reports VALUES ('a1', 'fraud', 'reporter@example.org', now() - interval '2 hours');
