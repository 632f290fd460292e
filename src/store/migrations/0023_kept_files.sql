-- What runs have deleted or overwritten, which is kept for a week, and the one card of a run's changes to memory.

-- The first run of the request that wrote a file. NULL for an attachment.
ALTER TABLE files ADD COLUMN made_in TEXT;
ALTER TABLE thread_files ADD COLUMN made_in TEXT;
-- The schedule, watch or webhook that may overwrite it without a notice.
ALTER TABLE files ADD COLUMN made_for TEXT;
ALTER TABLE thread_files ADD COLUMN made_for TEXT;
-- No run can remove the version before this time, because the request `kept_for` replaced or deleted it.
ALTER TABLE thread_files ADD COLUMN kept_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE thread_files ADD COLUMN kept_for TEXT;
CREATE INDEX thread_files_kept ON thread_files (kept_until) WHERE kept_until > 0;

-- One file as it was before a request changed it.
CREATE TABLE kept_files (
    id          SERIAL_KEY,
    -- For whom the request ran, and where. `run_thread` is empty in a DM.
    owner       TEXT NOT NULL,
    room        TEXT NOT NULL,
    place       TEXT NOT NULL,
    run_thread  TEXT NOT NULL,
    -- The request's first run.
    run_id      TEXT NOT NULL,
    path        TEXT NOT NULL,
    size        BIGINT NOT NULL,
    -- edited, replaced, deleted or undone, and how many of its bytes the edits have taken out.
    change      TEXT NOT NULL,
    lost_bytes  BIGINT NOT NULL,
    -- kept, restored or purged.
    state       TEXT NOT NULL DEFAULT 'kept',
    restored_as TEXT,
    -- The model has been told that it was restored.
    is_told     BIGINT NOT NULL DEFAULT 0,
    created_at  BIGINT NOT NULL,
    kept_until  BIGINT NOT NULL,
    -- For a thread's file, whose content stays in `thread_files`.
    thread      TEXT,
    version_key TEXT,
    -- For a person's own file, as they were in `files`.
    made_in     TEXT,
    made_for    TEXT,
    private_to  TEXT,
    changed_at  BIGINT,
    content_id  TEXT,
    content     BINARY_DATA
);
CREATE INDEX kept_files_by_owner ON kept_files (owner, room, state);
CREATE INDEX kept_files_by_run ON kept_files (run_id);
CREATE INDEX kept_files_by_content ON kept_files (content_id);
CREATE INDEX kept_files_by_age ON kept_files (kept_until);

-- The run whose card it is, and a JSON list of the entries that the card offers to use everywhere.
ALTER TABLE undos ADD COLUMN run_id TEXT;
ALTER TABLE undos ADD COLUMN offered TEXT NOT NULL DEFAULT '[]';
