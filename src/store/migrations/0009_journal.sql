-- Each event names its kind and that kind's version. Those of format 1 get theirs in batches, when the store is opened.
ALTER TABLE journal ADD COLUMN kind TEXT;
ALTER TABLE journal ADD COLUMN version BIGINT;
CREATE INDEX journal_format_1 ON journal (session_id, seq) WHERE kind IS NULL;

-- A replica of release 0.1.0 names the old column in every claim and every commit. If one is left
-- running, it can therefore neither take a session nor write to one.
ALTER TABLE sessions RENAME COLUMN fence TO fencing_token;
-- The workers that found the session too new to read, and do not claim it again.
ALTER TABLE sessions ADD COLUMN skipped_by TEXT NOT NULL DEFAULT '';

-- The restore of a backup that this store came of, if any.
CREATE TABLE restores (restored_at BIGINT NOT NULL);
-- Its request is older than that, so the store that was lost may have carried it out.
ALTER TABLE runs ADD COLUMN predates_restore BIGINT NOT NULL DEFAULT 0;
