-- One schema for SQLite and Postgres. Words such as SERIAL_KEY stand for each one's own type.
-- Times are milliseconds since 1970 on the database's clock. Structured values are JSON text.

CREATE TABLE sessions (
    id         SERIAL_KEY,
    key        TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    route      TEXT NOT NULL,
    place      TEXT NOT NULL,
    -- For a subagent, the sessions above it from the top down.
    lineage    TEXT NOT NULL,
    -- When a worker may next claim it: when input arrived, or when its lease ends. NULL at rest.
    due_at     BIGINT,
    worker     TEXT,
    fence      BIGINT NOT NULL DEFAULT 0,
    -- Leases that ran out since the last progress.
    losses     BIGINT NOT NULL DEFAULT 0,
    run_id     TEXT,
    -- The state can be rebuilt from the events from base_seq to last_seq.
    base_seq   BIGINT NOT NULL DEFAULT 1,
    last_seq   BIGINT NOT NULL DEFAULT 0,
    -- Names the latest commit, for a worker that never heard how it ended.
    last_commit TEXT,
    -- Names the cached copy of the event at base_seq, if that is a compaction.
    summary_version TEXT,
    -- The bookmark from which an adapter catches up.
    last_message TEXT,
    heard_at   BIGINT,
    created_at BIGINT NOT NULL
);
CREATE INDEX sessions_due ON sessions (route, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_heard ON sessions (route, heard_at) WHERE heard_at IS NOT NULL;
CREATE INDEX sessions_by_owner ON sessions (owner, room);

CREATE TABLE inbox (
    id         SERIAL_KEY,
    -- The platform's identity for the event, which absorbs twins and redeliveries.
    key        TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    -- No foreign key, whose checks would need an index of every row.
    session_id BIGINT NOT NULL,
    -- NULL once the journal has it, or when the gateway dealt with the event by itself.
    input      TEXT,
    interrupts BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX inbox_waiting ON inbox (session_id, id) WHERE input IS NOT NULL;
CREATE INDEX inbox_interrupts ON inbox (id) WHERE input IS NOT NULL AND interrupts = 1;

-- Clicks and typed decisions that were acted on. Every replica can be given the same one.
CREATE TABLE clicks (
    key        TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX clicks_by_age ON clicks (created_at);

CREATE TABLE journal (
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    seq        BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    run_id     TEXT,
    event      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (session_id, seq)
);

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    -- The session that the person talks to, which for a subagent is another one.
    root_id    BIGINT NOT NULL,
    approval   TEXT NOT NULL,
    -- It can be answered by typing.
    takes_words BIGINT NOT NULL,
    -- The same for calls that would do the same.
    signature  TEXT,
    -- Its next timer: the reminder, and then the expiry.
    due_at     BIGINT,
    expires_at BIGINT,
    created_at BIGINT NOT NULL,
    closed_at  BIGINT
);
CREATE INDEX approvals_by_session ON approvals (session_id);
CREATE INDEX approvals_open ON approvals (root_id) WHERE closed_at IS NULL;
CREATE INDEX approvals_by_owner ON approvals (owner) WHERE closed_at IS NULL;
CREATE INDEX approvals_due ON approvals (due_at) WHERE due_at IS NOT NULL;

-- Who made or may decide each open request.
CREATE TABLE concerns (
    approval_id TEXT NOT NULL REFERENCES approvals (id),
    person      TEXT NOT NULL,
    PRIMARY KEY (approval_id, person)
);
CREATE INDEX concerns_by_person ON concerns (person);

-- A person in a place, whose next message is the new value of a request's argument.
CREATE TABLE edits (
    key         TEXT PRIMARY KEY,
    owner       TEXT NOT NULL,
    approval_id TEXT NOT NULL REFERENCES approvals (id),
    argument    BIGINT NOT NULL,
    created_at  BIGINT NOT NULL
);

CREATE TABLE subagents (
    session_id BIGINT PRIMARY KEY REFERENCES sessions (id),
    parent_id  BIGINT NOT NULL REFERENCES sessions (id),
    root_id    BIGINT NOT NULL,
    fan_out    TEXT NOT NULL,
    number     BIGINT NOT NULL,
    goal       TEXT NOT NULL,
    state      TEXT NOT NULL,
    report     TEXT NOT NULL,
    -- How often it has ended, and up to which of those its parent has read or forgone the report.
    round      BIGINT NOT NULL DEFAULT 0,
    collected  BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX subagents_by_fan_out ON subagents (fan_out);
CREATE INDEX subagents_by_root ON subagents (root_id, state);
CREATE INDEX subagents_by_parent ON subagents (parent_id, state);

CREATE TABLE outbox (
    id          SERIAL_KEY,
    -- What the platform is given to recognise a repeat by.
    key         TEXT NOT NULL,
    -- Set on a notice that must be queued only once.
    once        TEXT UNIQUE,
    owner       TEXT NOT NULL,
    room        TEXT NOT NULL,
    route       TEXT NOT NULL,
    lane        TEXT NOT NULL,
    -- Rows of one lane that share a slot are versions of one message.
    slot        TEXT,
    destination TEXT NOT NULL,
    -- answer, draft, file, document, secret or other. A sent draft or secret keeps no content, and a sent file no attachment.
    kind        TEXT NOT NULL,
    content     TEXT NOT NULL,
    attachment  BINARY_DATA,
    -- When it may next be tried. NULL once it was sent or given up.
    due_at      BIGINT,
    attempts    BIGINT NOT NULL DEFAULT 0,
    -- The process that has the first right to the next attempt, and those that lack the means to make one.
    left_to     TEXT,
    passed_by   TEXT NOT NULL DEFAULT '',
    posted      TEXT,
    failure     TEXT,
    created_at  BIGINT NOT NULL
);
CREATE INDEX outbox_due ON outbox (route, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_lanes ON outbox (lane, id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_lane ON outbox (lane, created_at);
CREATE INDEX outbox_failed ON outbox (route) WHERE failure IS NOT NULL;
CREATE INDEX outbox_slots ON outbox (slot, id) WHERE slot IS NOT NULL;

-- The process that listens to a platform where only one may, and its note for the next.
CREATE TABLE turns (
    route   TEXT PRIMARY KEY,
    holder  TEXT,
    ends_at BIGINT NOT NULL,
    note    TEXT NOT NULL
);

-- Budgets of a platform that replicas share, by a digest of what each is for.
CREATE TABLE rations (
    key     TEXT PRIMARY KEY,
    full_at BIGINT NOT NULL
);

-- Who may go on in a thread without mentioning the bot: the person it last wrote to.
CREATE TABLE floors (
    lane  TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    room  TEXT NOT NULL
);

CREATE TABLE files (
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    path       TEXT NOT NULL,
    size       BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    content    BINARY_DATA NOT NULL,
    PRIMARY KEY (owner, path, room)
);

CREATE TABLE audit (
    id         SERIAL_KEY,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    session_id BIGINT NOT NULL,
    run_id     TEXT,
    act        TEXT NOT NULL,
    actor      TEXT NOT NULL,
    tool       TEXT NOT NULL,
    -- Only for calls that needed approval.
    arguments  TEXT,
    rule       TEXT,
    approval   TEXT,
    created_at BIGINT NOT NULL
);

CREATE INDEX audit_starts ON audit (owner, created_at) WHERE act = 'started';

CREATE TABLE usage (
    id           SERIAL_KEY,
    owner        TEXT NOT NULL,
    room         TEXT NOT NULL,
    session_id   BIGINT NOT NULL,
    run_id       TEXT,
    model        TEXT NOT NULL,
    input        BIGINT NOT NULL,
    cache_read   BIGINT NOT NULL,
    cache_write  BIGINT NOT NULL,
    output       BIGINT NOT NULL,
    microdollars BIGINT,
    created_at   BIGINT NOT NULL
);

-- A person's account with the MCP server at one URL.
CREATE TABLE mcp_accounts (
    owner            TEXT NOT NULL,
    server           TEXT NOT NULL,
    -- Changes with each sign-in, and version with each refresh as well.
    sign_in          TEXT NOT NULL,
    version          TEXT NOT NULL UNIQUE,
    sealed           BINARY_DATA NOT NULL,
    refreshing_until BIGINT NOT NULL,
    PRIMARY KEY (owner, server)
);

CREATE TABLE mcp_sign_ins (
    -- Digests of the link's secret and, once that is used, of what the callback has to bring.
    link       TEXT PRIMARY KEY,
    callback   TEXT UNIQUE,
    owner      TEXT NOT NULL,
    sealed     BINARY_DATA NOT NULL,
    expires_at BIGINT NOT NULL
);
