CREATE TABLE memories (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    -- Where it may be read: where it came from, or * for everywhere.
    room       TEXT NOT NULL,
    -- Its owner's, or for a room's note that room's.
    scope      TEXT NOT NULL,
    -- active, correction or archive.
    standing   TEXT NOT NULL,
    entry      TEXT NOT NULL,
    changed_at BIGINT NOT NULL
);
CREATE INDEX memories_by_scope ON memories (scope, standing);
CREATE INDEX memories_by_owner ON memories (owner, standing);
CREATE INDEX memories_by_age ON memories (changed_at) WHERE standing <> 'active';

CREATE TABLE preferences (
    owner      TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (owner, name)
);

-- A cached copy of a scope's memory is good only under the version here, which every write replaces.
CREATE TABLE memory_versions (
    scope     TEXT PRIMARY KEY,
    version   TEXT NOT NULL,
    -- Nothing is extracted from what the person said before this.
    forgot_at BIGINT NOT NULL
);

CREATE TABLE undos (
    code       TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    place      TEXT NOT NULL,
    change     TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX undos_by_owner ON undos (owner);

-- Accounts with the same human are one person's.
CREATE TABLE links (
    owner TEXT PRIMARY KEY,
    human TEXT NOT NULL
);
CREATE INDEX links_by_human ON links (human);

CREATE TABLE link_requests (
    code       TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    request    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- The small model has read the journal up to read_seq, which covered the messages heard until read_at.
ALTER TABLE sessions ADD COLUMN read_seq BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN read_at BIGINT NOT NULL DEFAULT 0;
-- No other try is made before read_after.
ALTER TABLE sessions ADD COLUMN read_after BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN read_tries BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_unread ON sessions (heard_at) WHERE heard_at > read_at;
