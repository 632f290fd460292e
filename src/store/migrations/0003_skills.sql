-- A row for each version of a person's skill. Each has its own room, so a version that was written
-- in private never reaches a room through an earlier one that is used there.
CREATE TABLE skills (
    id           SERIAL_KEY,
    owner        TEXT NOT NULL,
    room         TEXT NOT NULL,
    -- In lower case.
    name         TEXT NOT NULL,
    version      BIGINT NOT NULL,
    description  TEXT NOT NULL,
    agent        TEXT,
    -- The person went back to an earlier version.
    is_set_aside BIGINT NOT NULL DEFAULT 0,
    -- The code on the admins' cards, while it is on offer to the team.
    offer        TEXT UNIQUE,
    created_at   BIGINT NOT NULL,
    package      TEXT NOT NULL
);

CREATE INDEX skills_by_owner ON skills (owner, name);

-- Copies that an admin promoted. They are the team's, and do not say whose they were.
CREATE TABLE team_skills (
    name       TEXT PRIMARY KEY,
    -- The offer that it came of. It changes whenever the package does.
    offer      TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    package    TEXT NOT NULL
);
