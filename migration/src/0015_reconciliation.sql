-- Days are text such as 2025-03-31. The columns from `side` on describe all statements of the balance up to this one.
CREATE TABLE bank_statements (
    id uuid PRIMARY KEY,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    account_id uuid NOT NULL,
    balance_id uuid NOT NULL,
    sequence bigint NOT NULL,
    first_day text NOT NULL,
    last_day text NOT NULL,
    opening_balance text,
    closing_balance text,
    lines bigint NOT NULL,
    new_lines bigint NOT NULL,
    created_at timestamptz NOT NULL,
    side smallint NOT NULL,
    history jsonb NOT NULL,
    bank_account text,
    options text NOT NULL
);

CREATE INDEX bank_statements_by_ledger ON bank_statements (ledger_id, id);
CREATE UNIQUE INDEX bank_statements_by_balance ON bank_statements (balance_id, sequence);

CREATE TABLE bank_lines (
    ledger_id uuid NOT NULL,
    id uuid NOT NULL,
    balance_id uuid NOT NULL,
    statement_id uuid NOT NULL,
    was_unmatched boolean NOT NULL,
    day text {bytewise} NOT NULL,
    amount text NOT NULL,
    reference text NOT NULL,
    payment_reference text NOT NULL,
    description text NOT NULL,
    PRIMARY KEY (ledger_id, id)
);

CREATE INDEX bank_lines_by_day ON bank_lines (balance_id, day, id);

-- One row for each bank line and each operation that is in a match, under its own id.
CREATE TABLE bank_matches (
    ledger_id uuid NOT NULL,
    id uuid NOT NULL,
    match_id uuid NOT NULL,
    is_line boolean NOT NULL,
    last_day text NOT NULL,
    PRIMARY KEY (ledger_id, id)
) {read by key};

CREATE INDEX bank_matches_by_match ON bank_matches (ledger_id, match_id);
