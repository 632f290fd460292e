-- What a person has spent in a day, and, with team/N for the owner, a part of the team's month.
CREATE TABLE spending (
    period            TEXT NOT NULL,
    owner             TEXT NOT NULL,
    tokens            BIGINT NOT NULL,
    microdollars      BIGINT NOT NULL,
    -- Of one call.
    most_tokens       BIGINT NOT NULL,
    most_microdollars BIGINT NOT NULL,
    PRIMARY KEY (period, owner)
);

-- Model calls that are under way, with the most that each can come to.
CREATE TABLE reservations (
    holder       TEXT PRIMARY KEY,
    owner        TEXT NOT NULL,
    tokens       BIGINT NOT NULL,
    microdollars BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    -- The session without whose lease the call cannot be under way.
    leased       BIGINT
);
CREATE INDEX reservations_by_owner ON reservations (owner);

-- A transaction locks one of these rows to have its turn at something.
CREATE TABLE locks (name TEXT PRIMARY KEY);
INSERT INTO locks VALUES ('budget'), ('knowledge');

-- Of the sessions that wait for a worker, the one with the earliest turn gets the next.
ALTER TABLE sessions ADD COLUMN turn_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_busy_by_owner ON sessions (owner) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_busy_by_room ON sessions (room, owner) WHERE due_at IS NOT NULL;

CREATE INDEX inbox_queued ON inbox (owner) WHERE input IS NOT NULL AND substr(key, 1, 6) <> 'relay/';
CREATE INDEX inbox_by_age ON inbox (created_at);
CREATE INDEX outbox_by_age ON outbox (created_at);
CREATE INDEX usage_by_age ON usage (created_at);
