-- Up to 4,096 documents of one shelf, owner and room. Knowledge has its collection for an owner.
CREATE TABLE search_segments (
    id        SERIAL_KEY,
    owner     TEXT NOT NULL,
    shelf     TEXT NOT NULL,
    room      TEXT NOT NULL,
    -- Slots given out. That of a document which was taken out is not given out again.
    used      BIGINT NOT NULL DEFAULT 0,
    documents BIGINT NOT NULL DEFAULT 0,
    -- In terms, of all its documents together.
    length    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX search_segments_by_owner ON search_segments (owner, shelf, room);

CREATE TABLE search_documents (
    -- Its segment times 4,096, plus its slot.
    id        BIGINT PRIMARY KEY,
    reference TEXT NOT NULL,
    shelf     TEXT NOT NULL,
    length    BIGINT NOT NULL,
    -- The postings that name it, for taking it out again.
    terms     TEXT NOT NULL,
    UNIQUE (reference, shelf)
);

CREATE TABLE search_postings (
    segment BIGINT NOT NULL,
    term    TEXT NOT NULL,
    list    TEXT NOT NULL,
    PRIMARY KEY (segment, term)
);

-- What people said and were answered, copied from the journal.
CREATE TABLE history (
    -- The event's session and seq.
    reference  TEXT PRIMARY KEY,
    seq        BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    run_id     TEXT NOT NULL,
    is_direct  BIGINT NOT NULL,
    is_answer  BIGINT NOT NULL,
    text       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX history_by_run ON history (run_id);
CREATE INDEX history_by_age ON history (created_at);

-- The journal has been copied to the history up to this event.
ALTER TABLE sessions ADD COLUMN indexed_seq BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_unindexed ON sessions (owner) WHERE indexed_seq < last_seq AND lineage = '[]';
