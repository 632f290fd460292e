-- A message that is over its author's or its room's rate waits until this time.
ALTER TABLE inbox ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0;
-- The run that took it, which is told if the message is edited or deleted.
ALTER TABLE inbox ADD COLUMN run_id TEXT;

-- Events that have no row in the inbox and must not get one: an erased person's, and messages that
-- were refused, set aside, or deleted before they arrived. The digest names nobody and no place.
CREATE TABLE ignored_events (
    digest     TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);
CREATE INDEX ignored_events_by_age ON ignored_events (created_at);

-- Up to when each platform with a history was heard. Nothing before started_at is caught up on.
CREATE TABLE listeners (
    route       TEXT PRIMARY KEY,
    started_at  BIGINT NOT NULL,
    heard_until BIGINT NOT NULL
);
INSERT INTO listeners (route, started_at, heard_until)
    SELECT route, MAX(heard_at), MAX(heard_at) FROM sessions
    WHERE heard_at IS NOT NULL AND route IN ('slack', 'discord') GROUP BY route;
-- Earlier erasures left nothing by which their messages could be recognised.
UPDATE listeners SET started_at = (SELECT MAX(created_at) FROM audit WHERE act = 'person_erased')
    WHERE started_at < (SELECT MAX(created_at) FROM audit WHERE act = 'person_erased');

-- History that is still to be read, from `since` to the present.
CREATE TABLE gaps (
    route    TEXT NOT NULL,
    -- The channel's place, or '' for the whole platform.
    key      TEXT NOT NULL,
    channel  TEXT NOT NULL,
    since    BIGINT NOT NULL,
    -- The lowest is read first.
    priority BIGINT NOT NULL,
    version  TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (route, key)
);
CREATE INDEX gaps_in_order ON gaps (route, priority);

-- Messages that were refused since their author was last told of one, and that the next notice names.
CREATE TABLE refusals (
    owner    TEXT NOT NULL,
    room     TEXT NOT NULL,
    reason   TEXT NOT NULL,
    place    TEXT NOT NULL,
    messages TEXT NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (owner, room, reason)
);
CREATE INDEX refusals_due ON refusals (due_at);
