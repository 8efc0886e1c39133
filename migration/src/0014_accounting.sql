ALTER TABLE account_types ADD class smallint;
ALTER TABLE account_types ADD contra boolean;
ALTER TABLE periods ADD classes jsonb;

CREATE INDEX periods_by_end ON periods (ledger_id, closed_through);

-- An account's name and groups before their first change after a closing.
CREATE TABLE former_accounts (
    ledger_id uuid NOT NULL REFERENCES ledgers,
    id uuid NOT NULL,
    account_id uuid NOT NULL,
    closed_through timestamptz NOT NULL,
    name text NOT NULL,
    portfolio_id uuid,
    segment_id uuid,
    PRIMARY KEY (ledger_id, id)
);

CREATE UNIQUE INDEX former_accounts_by_account ON former_accounts (ledger_id, account_id, closed_through);

-- A packed copy of the paid legs of a run of postings, which ends with `through`.
CREATE TABLE turnover_pages (
    ledger integer NOT NULL,
    through uuid NOT NULL,
    recorded_at timestamptz NOT NULL,
    first_date timestamptz NOT NULL,
    legs bytea NOT NULL,
    PRIMARY KEY (ledger, through)
);
