CREATE TABLE refunds (
  job    text PRIMARY KEY,
  cents  integer NOT NULL,
  status text NOT NULL DEFAULT 'pending'
);

INSERT INTO refunds (job, cents) VALUES ('order-17', 2500);
