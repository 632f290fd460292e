-- The console's chat has several conversations. What was posted before belongs to the main one.
ALTER TABLE web_posts ADD COLUMN conversation TEXT NOT NULL DEFAULT 'main';
CREATE INDEX web_posts_by_conversation ON web_posts (owner, conversation, id);

CREATE TABLE web_conversations (
    owner     TEXT NOT NULL,
    id        TEXT NOT NULL,
    room      TEXT NOT NULL,
    -- The start of its owner's first message, and when that was written.
    title     TEXT NOT NULL,
    titled_at BIGINT NOT NULL,
    active_at BIGINT NOT NULL,
    PRIMARY KEY (owner, id)
);

-- What the owner's platform last said of them, and when. It stands in while the platform is down.
ALTER TABLE console_sessions ADD COLUMN profile TEXT;
ALTER TABLE console_sessions ADD COLUMN profile_at BIGINT NOT NULL DEFAULT 0;
