-- Rooms' settings, and watches.

-- Every version of what a room's owners have set. The highest is in force.
CREATE TABLE room_settings (
    room       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    place      TEXT NOT NULL,
    settings   TEXT NOT NULL,
    -- Who made the change. NULL once they are erased.
    owner      TEXT,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (room, version)
);

-- A schedule with a `watch` has no due time. `watching_since` is NULL while it is paused.
ALTER TABLE schedules ADD COLUMN watch TEXT;
ALTER TABLE schedules ADD COLUMN watching_since BIGINT;
CREATE INDEX schedules_by_room ON schedules (room);

-- The messages that a watch's rule matched, or that may be questions in a room that listens.
CREATE TABLE watched_messages (
    room          TEXT NOT NULL,
    -- A schedule's id, or 'listen'.
    watch         TEXT NOT NULL,
    id            TEXT NOT NULL,
    route         TEXT NOT NULL,
    place         TEXT NOT NULL,
    -- Its author, or who reacted to it.
    owner         TEXT NOT NULL,
    -- It is emptied once the message is dealt with.
    text          TEXT NOT NULL,
    -- Digests of its words, by which like messages are found.
    words         TEXT NOT NULL,
    happened_at   BIGINT NOT NULL,
    -- NULL once it is dealt with.
    due_at        BIGINT,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    attempts      BIGINT NOT NULL DEFAULT 0,
    -- 1 if somebody has replied outside its thread.
    has_reply     BIGINT NOT NULL DEFAULT 0,
    -- The rest is set only for a message that started a run.
    started_at    BIGINT,
    -- How many runs in a row a bot's message has started just after the one before.
    chain         BIGINT NOT NULL DEFAULT 0,
    is_disliked   BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (room, id, watch)
);
CREATE INDEX watched_messages_due ON watched_messages (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX watched_messages_started ON watched_messages (room, watch, started_at) WHERE started_at IS NOT NULL;
