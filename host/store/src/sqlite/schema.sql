CREATE TABLE sessions (
    key         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    user        TEXT NOT NULL,
    agent       TEXT NOT NULL,
    cwd         TEXT NOT NULL,
    directories TEXT NOT NULL, -- a JSON array
    title       TEXT,
    updated     INTEGER NOT NULL,
    length      INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_age ON sessions (user, agent, updated, id);
CREATE INDEX sessions_by_place ON sessions (user, agent, cwd, updated, id);

CREATE TABLE events (
    session INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    line    TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

CREATE TABLE blobs (
    session INTEGER NOT NULL,
    digest  BLOB NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (session, digest)
) STRICT;

CREATE TABLE standing_rules (
    user      TEXT NOT NULL,
    workspace TEXT NOT NULL,
    component BLOB NOT NULL,
    covers    TEXT NOT NULL,
    PRIMARY KEY (user, workspace, component, covers)
) STRICT, WITHOUT ROWID;

CREATE TABLE spending (
    user   TEXT NOT NULL,
    day    INTEGER NOT NULL,
    input  INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cost   REAL NOT NULL,
    calls  INTEGER NOT NULL,
    PRIMARY KEY (user, day)
) STRICT, WITHOUT ROWID;
