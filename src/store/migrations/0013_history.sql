-- Past conversations and the clock.

-- Where a forgotten entry of memory came from, and digests of its terms. Searches leave out what matches.
CREATE TABLE forgotten (
    -- The entry's.
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    record     TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX forgotten_by_scope ON forgotten (scope);

-- One reading of the clock that leases and retries go by, and of the wall clock at the same moment.
CREATE TABLE timer (
    timer_ms BIGINT NOT NULL,
    wall_ms  BIGINT NOT NULL
);
INSERT INTO timer (timer_ms, wall_ms) VALUES (0, 0);
