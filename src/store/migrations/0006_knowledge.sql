CREATE TABLE knowledge_documents (
    id         SERIAL_KEY,
    -- An absolute path, a URL, or chat:OWNER/COLLECTION/NAME.
    source     TEXT NOT NULL,
    -- What readers are shown.
    name       TEXT NOT NULL,
    collection TEXT NOT NULL,
    -- Who added it in chat.
    owner      TEXT,
    added_by   TEXT,
    -- It comes of a folder in the configuration, and goes when its file does.
    is_synced  BIGINT NOT NULL,
    digest     TEXT NOT NULL,
    chunks     BIGINT NOT NULL,
    -- adding, live or gone. A document is written and deleted in parts, and found only in between.
    state      TEXT NOT NULL,
    changed_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX knowledge_by_source ON knowledge_documents (source) WHERE state = 'live';
CREATE INDEX knowledge_by_collection ON knowledge_documents (collection) WHERE state = 'live';
CREATE INDEX knowledge_unfinished ON knowledge_documents (id) WHERE state <> 'live';

CREATE TABLE knowledge_texts (
    document BIGINT PRIMARY KEY REFERENCES knowledge_documents (id),
    text     TEXT NOT NULL
);

CREATE TABLE knowledge_chunks (
    id         SERIAL_KEY,
    document   BIGINT NOT NULL REFERENCES knowledge_documents (id),
    collection TEXT NOT NULL,
    heading    TEXT NOT NULL,
    page       BIGINT,
    -- Its section, in read_file's lines.
    first_line BIGINT NOT NULL,
    line_count BIGINT NOT NULL,
    text       TEXT NOT NULL
);
CREATE INDEX knowledge_chunks_by_document ON knowledge_chunks (document);

-- The vectors of one embedding model.
CREATE TABLE knowledge_spaces (
    id          SERIAL_KEY,
    model       TEXT NOT NULL,
    -- Its vector for a fixed sentence, which tells two models of one name apart.
    probe       TEXT NOT NULL,
    -- The last chunk that was embedded.
    embedded_to BIGINT NOT NULL DEFAULT 0,
    -- It has covered every chunk at least once, and is searched from then on.
    is_ready    BIGINT NOT NULL DEFAULT 0,
    busy_until  BIGINT NOT NULL DEFAULT 0,
    used_at     BIGINT NOT NULL
);

-- One bit for each number of a vector. Each process that searches keeps a copy of these.
CREATE TABLE knowledge_signs (
    chunk      BIGINT NOT NULL REFERENCES knowledge_chunks (id) ON DELETE CASCADE,
    space      BIGINT NOT NULL,
    collection TEXT NOT NULL,
    signs      BINARY_DATA NOT NULL,
    PRIMARY KEY (chunk, space)
);

CREATE TABLE knowledge_vectors (
    chunk   BIGINT NOT NULL REFERENCES knowledge_chunks (id) ON DELETE CASCADE,
    space   BIGINT NOT NULL,
    numbers FLOAT_LIST NOT NULL,
    PRIMARY KEY (chunk, space)
);
