-- The tables that the queries read. Queries and tests are checked against these.

CREATE TABLE accounts (
  account_id TEXT,
  age_days INTEGER,
  verified BOOLEAN
);

CREATE TABLE reports (
  account_id TEXT,
  reporter_id TEXT,
  reason TEXT,  -- spam, scam or abuse
  status TEXT  -- open or closed
);
