-- The id of the card that an approval shares with others. It is NULL for one that has its own.
ALTER TABLE approvals ADD COLUMN batch TEXT;
CREATE INDEX approvals_by_batch ON approvals (batch) WHERE batch IS NOT NULL;

-- The request has been on a list of reminders that the person was sent.
ALTER TABLE concerns ADD COLUMN is_reminded BIGINT NOT NULL DEFAULT 0;
