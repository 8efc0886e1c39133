-- The row that /readyz writes, to learn whether the database commits.
CREATE TABLE readiness (
    id integer PRIMARY KEY,
    trials bigint NOT NULL
);

INSERT INTO readiness VALUES (1, 0);
