-- Each statement has to work on both SQLite and PostgreSQL. Times are milliseconds since 1970.

-- Numbers are dense within a project and never reused, so that a set of tests is a small bitmap.
CREATE TABLE tests (
    project TEXT NOT NULL,
    number BIGINT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (project, number)
);

CREATE TABLE commits (
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    parents TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (project, id)
);

-- What one upload said about one environment. The parts that share `run` are the shards of one run.
CREATE TABLE parts (
    project TEXT NOT NULL,
    id BIGINT NOT NULL,
    run BIGINT NOT NULL,
    run_key TEXT NOT NULL,
    at BIGINT NOT NULL,
    -- JSON: where the run came from, and its errors outside any test.
    context TEXT NOT NULL,
    -- The tests that passed without ever failing, those that were skipped, and a few numbers for each that failed.
    passed BYTEA NOT NULL,
    skipped BYTEA NOT NULL,
    failed BYTEA NOT NULL,
    PRIMARY KEY (project, id)
);
CREATE INDEX parts_by_run_key ON parts (project, run_key);

-- A part's tests in running order, each with its duration. Kept apart because ranking does not read it.
CREATE TABLE timings (
    project TEXT NOT NULL,
    part BIGINT NOT NULL,
    timings BYTEA NOT NULL,
    PRIMARY KEY (project, part)
);

-- JSON: every attempt of a test that failed, or that ran more than once.
CREATE TABLE attempts (
    project TEXT NOT NULL,
    test BIGINT NOT NULL,
    part BIGINT NOT NULL,
    attempts TEXT NOT NULL,
    PRIMARY KEY (project, test, part)
);

-- The reports that have been counted.
CREATE TABLE reports (
    project TEXT NOT NULL,
    digest TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (project, digest)
);

-- JSON: the latest finding of `hunt`, and of `stress`, about a test.
CREATE TABLE diagnoses (
    project TEXT NOT NULL,
    test BIGINT NOT NULL,
    command TEXT NOT NULL,
    diagnosis TEXT NOT NULL,
    PRIMARY KEY (project, test, command)
);

-- JSON. Used by a shared store, in place of flakelab-quarantine.toml.
CREATE TABLE quarantine (
    project TEXT NOT NULL,
    test TEXT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (project, test)
);

CREATE TABLE tokens (
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    at BIGINT NOT NULL,
    is_revoked BIGINT NOT NULL,
    PRIMARY KEY (digest)
);

-- What the webhook has been told, so that it is told once.
CREATE TABLE notices (
    project TEXT NOT NULL,
    notice TEXT NOT NULL,
    PRIMARY KEY (project, notice)
);

-- Rises with every change to a project's runs, so that a server knows when to read them again.
CREATE TABLE projects (
    project TEXT NOT NULL,
    revision BIGINT NOT NULL,
    last_part BIGINT NOT NULL,
    PRIMARY KEY (project)
);
