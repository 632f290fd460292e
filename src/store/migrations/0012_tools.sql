-- A large file's content is in file_chunks, under this id, and its own `content` is empty.
ALTER TABLE files ADD COLUMN content_id TEXT;
CREATE INDEX files_by_content ON files (content_id);

-- They are written before the file's row, under the session's lease, and swept if that ends without one.
CREATE TABLE file_chunks (
    content_id TEXT NOT NULL,
    seq        BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    session_id BIGINT NOT NULL,
    fence      BIGINT NOT NULL,
    content    BINARY_DATA NOT NULL,
    PRIMARY KEY (content_id, seq)
);
CREATE INDEX file_chunks_by_owner ON file_chunks (owner);

-- The part of a workspace's quota that a session is about to fill. It counts only during that lease.
CREATE TABLE file_reservations (
    session_id BIGINT PRIMARY KEY,
    fence      BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    bytes      BIGINT NOT NULL,
    files      BIGINT NOT NULL
);

-- A call that was started under a policy rule with a rate.
CREATE TABLE rated_calls (
    call_key   TEXT NOT NULL,
    -- The rule's key. In the rows that are copied below, its name in the audit log.
    rule       TEXT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (call_key, rule)
);
CREATE INDEX rated_calls_by_owner ON rated_calls (owner, created_at);

INSERT INTO rated_calls (call_key, rule, owner, room, created_at)
SELECT CAST(id AS TEXT), rule, owner, room, created_at FROM audit
WHERE act = 'started' AND rule <> 'default'
    AND created_at > (SELECT MAX(created_at) FROM audit) - 86400000;
