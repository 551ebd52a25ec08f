CREATE TABLE acpkit_format (version integer NOT NULL);
INSERT INTO acpkit_format VALUES (1);

CREATE TABLE acpkit_sessions (
    key         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          text COLLATE "C" NOT NULL UNIQUE,
    "user"      text NOT NULL,
    agent       text NOT NULL,
    cwd         text NOT NULL,
    folder      bytea NOT NULL, -- the hash of the user, the agent and cwd, which can be too long for an index
    directories text NOT NULL, -- a JSON array
    title       text,
    updated     bigint NOT NULL,
    length      bigint NOT NULL,
    holder      bigint, -- the advisory lock of the host that has the claim
    claim       bigint
);
CREATE INDEX acpkit_sessions_by_age ON acpkit_sessions ("user", agent, updated, id);
CREATE INDEX acpkit_sessions_by_folder ON acpkit_sessions (folder, updated, id);

-- Lines are text and not jsonb, since their exact bytes are hashed.
CREATE TABLE acpkit_events (
    session bigint NOT NULL REFERENCES acpkit_sessions ON DELETE CASCADE,
    seq     bigint NOT NULL,
    line    text NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE acpkit_blobs (
    session bigint NOT NULL REFERENCES acpkit_sessions ON DELETE CASCADE,
    digest  bytea NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (session, digest)
);

-- A row is found by a hash, since a path or a command can be too long for an index.
CREATE TABLE acpkit_standing_rules (
    place     bytea NOT NULL, -- the hash of the user and the workspace
    rule      bytea NOT NULL, -- the hash of the component and what is covered
    "user"    text NOT NULL,
    workspace text NOT NULL,
    component bytea NOT NULL,
    covers    text COLLATE "C" NOT NULL,
    PRIMARY KEY (place, rule)
);

CREATE TABLE acpkit_spending (
    "user" text NOT NULL,
    day    bigint NOT NULL,
    input  bigint NOT NULL,
    output bigint NOT NULL,
    cost   double precision NOT NULL,
    calls  bigint NOT NULL,
    PRIMARY KEY ("user", day)
);
