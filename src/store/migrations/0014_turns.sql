-- The order in which sessions get a worker.

-- A schedule or a webhook started the session, or the one above it. People's sessions go first.
ALTER TABLE sessions ADD COLUMN is_unattended BIGINT NOT NULL DEFAULT 0;
UPDATE sessions SET is_unattended = 1 WHERE key LIKE 'schedule/%' OR key LIKE 'webhook/%';
UPDATE sessions SET is_unattended = 1 WHERE id IN (
    SELECT session_id FROM subagents JOIN sessions AS root ON root.id = root_id WHERE root.is_unattended = 1);

-- With these, a person's claim and place in line cost the same however many firings wait.
DROP INDEX sessions_due;
DROP INDEX sessions_busy_by_owner;
DROP INDEX sessions_busy_by_room;
CREATE INDEX sessions_due ON sessions (route, is_unattended, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_busy_by_owner ON sessions (owner, is_unattended) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_busy_by_room ON sessions (room, is_unattended, owner) WHERE due_at IS NOT NULL;

-- The queue limits count what people sent.
DROP INDEX inbox_queued;
CREATE INDEX inbox_queued ON inbox (owner) WHERE input IS NOT NULL AND substr(key, 1, 6) <> 'relay/'
    AND substr(key, 1, 8) NOT IN ('schedule', 'webhook/', 'subagent');
