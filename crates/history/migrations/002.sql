-- Besides this, each failure in `parts` gets its signature, and each project's revision becomes a random number.

CREATE INDEX parts_by_time ON parts (project, at, id);

-- Until when a server is sending the notice, or 0 once it has been delivered.
ALTER TABLE notices ADD COLUMN held_until BIGINT NOT NULL DEFAULT 0;

-- JSON: who owned a test when it last failed, for a server that has no checkout to ask.
CREATE TABLE owners (
    project TEXT NOT NULL,
    test BIGINT NOT NULL,
    owners TEXT NOT NULL,
    PRIMARY KEY (project, test)
);
