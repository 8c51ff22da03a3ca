CREATE TABLE payments (
  payment_id VARCHAR(64),
  card VARCHAR(64),  -- the processor's fingerprint, never the number
  shop VARCHAR(64),
  amount_minor BIGINT,  -- in the smallest unit of one currency
  country VARCHAR(2),
  paid_at TIMESTAMP,
  disputed_at TIMESTAMP  -- null unless the cardholder has reported fraud
);
