-- Release 0.1.0 names this column when it claims a message, and would ignore the states below.
ALTER TABLE outbox RENAME COLUMN passed_by TO skipped_by;

-- Of a message that is still to be sent:
--   ready      it is looked at by the next claim
--   sending    a process has it, until due_at
--   throttled  it waits for a rate limit
--   retry      an attempt failed, or a process left it to the others
--   behind     an earlier message has to go first
--   queued     its queue has as many messages sending or throttled as it may
-- The last two are made ready by the message that they wait for. Their due_at is only a safety net.
-- A message that is sent or given up from now on is done.
ALTER TABLE outbox ADD COLUMN state TEXT NOT NULL DEFAULT 'ready';
-- The kind of send and the room that it goes to, such as `post slack:C0123`.
ALTER TABLE outbox ADD COLUMN queue TEXT NOT NULL DEFAULT '';
-- Fences a claim against later ones. Unlike attempts, it also counts those that met a rate limit.
ALTER TABLE outbox ADD COLUMN claims BIGINT NOT NULL DEFAULT 0;
-- Later messages do not wait for it.
ALTER TABLE outbox ADD COLUMN is_overtaken BIGINT NOT NULL DEFAULT 0;
-- Its file is in outbox_chunks, and not in attachment.
ALTER TABLE outbox ADD COLUMN is_large BIGINT NOT NULL DEFAULT 0;
-- How far the adapter got, and how many tries at the current part may have got through.
ALTER TABLE outbox ADD COLUMN checkpoint TEXT;
ALTER TABLE outbox ADD COLUMN unconfirmed BIGINT NOT NULL DEFAULT 0;
-- How many of its claims ran out with no outcome.
ALTER TABLE outbox ADD COLUMN expired_claims BIGINT NOT NULL DEFAULT 0;
-- Where it goes since its destination refused it. One that goes by DM also has the refusal in failure.
ALTER TABLE outbox ADD COLUMN redirected_to TEXT;
-- The handle on the earlier version that it rewrites or removes, as its claim found it.
ALTER TABLE outbox ADD COLUMN replaces TEXT;

-- Large files, apart from their messages, since SQLite rewrites a whole row on every update.
CREATE TABLE outbox_chunks (
    message_id BIGINT NOT NULL REFERENCES outbox (id) ON DELETE CASCADE,
    number     BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    room       TEXT NOT NULL,
    bytes      BINARY_DATA NOT NULL,
    PRIMARY KEY (message_id, number)
);

-- How many messages could not be sent to their destinations. Retention deletes the messages themselves.
CREATE TABLE send_failures (
    route    TEXT PRIMARY KEY,
    failures BIGINT NOT NULL
);
INSERT INTO send_failures SELECT route, COUNT(*) FROM outbox WHERE failure IS NOT NULL GROUP BY route;

UPDATE outbox SET attachment = NULL, content = CASE WHEN kind IN ('draft', 'secret') THEN '"nothing"' ELSE content END
    WHERE failure IS NOT NULL;

INSERT INTO outbox_chunks SELECT id, 0, owner, room, attachment FROM outbox
    WHERE due_at IS NOT NULL AND length(attachment) > 262144;
UPDATE outbox SET attachment = NULL, is_large = 1 WHERE id IN (SELECT message_id FROM outbox_chunks);
UPDATE outbox SET queue = CASE WHEN is_large = 1 THEN 'large-file ' ELSE 'post ' END || room WHERE due_at IS NOT NULL;

DROP INDEX outbox_due;
DROP INDEX outbox_lanes;
DROP INDEX outbox_slots;
CREATE INDEX outbox_due ON outbox (route, is_large, due_at) WHERE due_at IS NOT NULL;
-- Statements order by id + 0, which only these give. By id, Postgres may choose to walk the primary key.
CREATE INDEX outbox_lanes ON outbox (lane, owner, is_overtaken, (id + 0)) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_queues ON outbox (queue, state, (id + 0)) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_slots ON outbox (slot, lane, (id + 0)) WHERE slot IS NOT NULL;
