-- One row for each run, written with the events that start and end it. Its steps are in the journal.
CREATE TABLE runs (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    room       TEXT NOT NULL,
    is_direct  BIGINT NOT NULL,
    session_id BIGINT NOT NULL,
    first_seq  BIGINT NOT NULL,
    last_seq   BIGINT,
    -- Its own id, or for a subagent's that of the run that a person started.
    root       TEXT NOT NULL,
    -- The first run of the same request. A click or a report can come after that has ended.
    origin     TEXT NOT NULL,
    parent     TEXT,
    agent      TEXT,
    -- The start of what was asked.
    request    TEXT NOT NULL,
    outcome    TEXT NOT NULL DEFAULT 'open',
    cause      TEXT,
    worked_ms  BIGINT,
    -- 1 for good, -1 for bad.
    rating     BIGINT NOT NULL DEFAULT 0,
    is_shared  BIGINT NOT NULL DEFAULT 0,
    -- When its trace may next be sent. NULL if none is owed.
    trace_at   BIGINT,
    started_at BIGINT NOT NULL,
    ended_at   BIGINT
);
CREATE INDEX runs_by_age ON runs (started_at);
CREATE INDEX runs_by_owner ON runs (owner, started_at);
CREATE INDEX runs_by_root ON runs (root) WHERE parent IS NOT NULL;
CREATE INDEX runs_untraced ON runs (trace_at) WHERE trace_at IS NOT NULL;
CREATE INDEX usage_by_run ON usage (run_id);

-- The run that an answer or a notice of failure came of.
ALTER TABLE outbox ADD COLUMN run_id TEXT;
CREATE INDEX outbox_answers ON outbox (owner, id) WHERE run_id IS NOT NULL;

-- A sign-in link, and once that is used, the browser's session. Each by a digest of its secret.
CREATE TABLE passes (
    digest     TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    is_link    BIGINT NOT NULL,
    -- For the next page to show.
    notice     TEXT,
    expires_at BIGINT NOT NULL
);

-- What the console's chat shows to its owner.
CREATE TABLE web_posts (
    id         SERIAL_KEY,
    key        TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    -- The owner wrote it.
    is_own     BIGINT NOT NULL,
    content    TEXT NOT NULL,
    attachment BINARY_DATA,
    run_id     TEXT,
    version    BIGINT NOT NULL DEFAULT 1,
    created_at BIGINT NOT NULL
);
CREATE INDEX web_posts_by_owner ON web_posts (owner, id);
CREATE INDEX web_posts_by_age ON web_posts (created_at);
