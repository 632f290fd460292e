CREATE TABLE schedules (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    route      TEXT NOT NULL,
    place      TEXT NOT NULL,
    task       TEXT NOT NULL,
    -- NULL for a one-off, whose row goes when it fires.
    cron       TEXT,
    zone       TEXT NOT NULL,
    typed_urls TEXT NOT NULL,
    -- NULL while it is paused.
    due_at     BIGINT,
    -- In a row.
    failures   BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX schedules_due ON schedules (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX schedules_by_owner ON schedules (owner);

-- The runs that a schedule or a webhook started, until each has ended and its answer is out.
CREATE TABLE firings (
    session_id BIGINT PRIMARY KEY REFERENCES sessions (id),
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    lane       TEXT NOT NULL,
    -- schedule/ID or webhook/NAME.
    source     TEXT NOT NULL,
    -- answered, stopped or failed. NULL until the run ends.
    outcome    TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX firings_by_source ON firings (source);
CREATE INDEX firings_ended ON firings (session_id) WHERE outcome IS NOT NULL;
