-- One row, which the first process to need it writes.
CREATE TABLE installation (
    id integer PRIMARY KEY,
    name text NOT NULL,
    home text NOT NULL,
    settled_at timestamptz NOT NULL,
    is_separated boolean NOT NULL,
    redis_mark text,
    redis_seen_at timestamptz,
    renewals bigint NOT NULL
);

ALTER TABLE journals ADD COLUMN loss_accepted_at timestamptz;
ALTER TABLE journals ADD COLUMN unnamed_epoch uuid;

-- These epochs have Redis keys and a queue without an installation's name. Recovery takes over what they hold.
UPDATE journals SET unnamed_epoch = epoch WHERE state <> 'idle';
UPDATE journals SET state = 'closing' WHERE state = 'open';
