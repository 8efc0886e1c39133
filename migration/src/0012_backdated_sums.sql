CREATE INDEX operations_backdated_by_id ON operations (balance, id) WHERE backdated;

-- Reads of past balances fill these two tables as they go. Each row stays true for good, and any may be deleted.

-- The sums of a balance's backdated operations up to (`effective_at`, `id`), of those with ids up to `through`.
CREATE TABLE sums_by_date (
    balance bigint NOT NULL,
    through uuid NOT NULL,
    effective_at timestamptz NOT NULL,
    id uuid NOT NULL,
    sums jsonb NOT NULL,
    PRIMARY KEY (balance, through, effective_at, id)
) {read by key};

-- The sums of a balance's backdated operations up to `id`.
CREATE TABLE sums_by_id (
    balance bigint NOT NULL,
    id uuid NOT NULL,
    sums jsonb NOT NULL,
    PRIMARY KEY (balance, id)
) {read by key};
