-- Amounts are decimal text: SQLite would read a numeric column through a float.

-- One row. Each change to a tenant or a client takes its next revision.
CREATE TABLE registry (
    revision bigint NOT NULL,
    signing_key bytea
);

INSERT INTO registry (revision) VALUES (0);

-- The two secrets are names. The URLs that they stand for are never stored.
CREATE TABLE tenants (
    id text PRIMARY KEY,
    name text NOT NULL,
    status text NOT NULL,
    database_secret text,
    broker_secret text,
    broker_vhost text,
    requests_per_second integer,
    requests_in_flight integer,
    created_at timestamptz NOT NULL,
    revision bigint NOT NULL
);

CREATE UNIQUE INDEX tenants_by_name ON tenants (name) WHERE status <> 'deleted';
CREATE INDEX tenants_by_revision ON tenants (revision);

INSERT INTO tenants (id, name, status, created_at, revision) VALUES ('default', 'default', 'active', {now}, 0);

CREATE TABLE clients (
    id uuid PRIMARY KEY,
    tenant_id text REFERENCES tenants,
    scope text NOT NULL,
    status text NOT NULL,
    secret_hash bytea NOT NULL,
    generation integer NOT NULL,
    created_at timestamptz NOT NULL,
    revision bigint NOT NULL
);

CREATE INDEX clients_by_tenant ON clients (tenant_id, id);
CREATE INDEX clients_by_revision ON clients (revision);

-- The tenant may be registered in another database.
CREATE TABLE organizations (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    parent_organization_id uuid REFERENCES organizations,
    legal_name text NOT NULL,
    legal_document text NOT NULL,
    doing_business_as text,
    address jsonb NOT NULL,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX organizations_by_tenant ON organizations (tenant_id, id);

CREATE TABLE ledgers (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organizations,
    name text NOT NULL,
    folded_name text NOT NULL,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE UNIQUE INDEX ledgers_by_name ON ledgers (organization_id, folded_name) WHERE deleted_at IS NULL;

CREATE TABLE assets (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    name text NOT NULL,
    type text NOT NULL,
    code text NOT NULL,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE UNIQUE INDEX assets_by_name ON assets (ledger_id, name) WHERE deleted_at IS NULL;
CREATE UNIQUE INDEX assets_by_code ON assets (ledger_id, code) WHERE deleted_at IS NULL;

CREATE TABLE accounts (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    name text NOT NULL,
    alias text NOT NULL,
    type text NOT NULL,
    asset_code text NOT NULL,
    parent_account_id uuid,
    entity_id text,
    portfolio_id uuid,
    segment_id uuid,
    blocked boolean NOT NULL,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX accounts_by_ledger ON accounts (ledger_id, id);
CREATE UNIQUE INDEX accounts_by_alias ON accounts (ledger_id, alias) WHERE deleted_at IS NULL;

-- The four figures are a copy that balance sync keeps up. The truth is the balance's last operation.
CREATE TABLE balances (
    number {bigserial},
    id uuid NOT NULL,
    ledger_id uuid NOT NULL,
    account_id uuid NOT NULL REFERENCES accounts,
    alias text NOT NULL,
    key text NOT NULL,
    asset_code text NOT NULL,
    account_type text NOT NULL,
    direction smallint NOT NULL,
    allow_sending boolean NOT NULL,
    allow_receiving boolean NOT NULL,
    version bigint NOT NULL,
    available text NOT NULL,
    on_hold text NOT NULL,
    overdraft_used text NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
) {updated often};

CREATE UNIQUE INDEX balances_by_ledger ON balances (ledger_id, id);
CREATE INDEX balances_by_account ON balances (account_id);
CREATE UNIQUE INDEX balances_by_address ON balances (ledger_id, alias, key) WHERE deleted_at IS NULL;

-- One row for each ledger: how far its journal is recorded, and which live state may extend it.
CREATE TABLE journals (
    number {serial},
    ledger_id uuid NOT NULL UNIQUE REFERENCES ledgers,
    tenant_id text NOT NULL,
    head bigint NOT NULL,
    hash bytea NOT NULL,
    last_id uuid NOT NULL,
    recorded_at timestamptz NOT NULL,
    epoch uuid NOT NULL,
    state text NOT NULL,
    queue text,
    halt_reason text,
    needs_resync boolean NOT NULL
) {updated often};

CREATE INDEX journals_in_use ON journals (number) WHERE state <> 'idle' OR needs_resync;

-- The next three tables are written for every posting: no foreign keys, and fixed-width columns first.

CREATE TABLE entries (
    number bigint NOT NULL,
    ledger integer NOT NULL,
    hash bytea NOT NULL,
    PRIMARY KEY (ledger, number)
) {read by key};

CREATE TABLE postings (
    entry bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    effective_at timestamptz NOT NULL,
    key_expires_at timestamptz,
    ledger integer NOT NULL,
    kind smallint NOT NULL,
    id uuid NOT NULL,
    subject uuid,
    key uuid,
    fingerprint uuid,
    route_id uuid,
    asset text NOT NULL,
    amount text NOT NULL,
    legs text NOT NULL,
    description text NOT NULL,
    chart text NOT NULL,
    route text NOT NULL,
    metadata jsonb,
    PRIMARY KEY (ledger, id)
) {read by key};

-- Not unique: an expired key is used again.
CREATE INDEX postings_by_key ON postings (key) WHERE key IS NOT NULL;
CREATE INDEX postings_by_subject ON postings (ledger, subject) WHERE subject IS NOT NULL;

CREATE TABLE operations (
    balance bigint NOT NULL,
    version bigint NOT NULL,
    effective_at timestamptz NOT NULL,
    ledger integer NOT NULL,
    leg smallint NOT NULL,
    kind smallint NOT NULL,
    direction smallint NOT NULL,
    backdated boolean NOT NULL,
    id uuid NOT NULL,
    route_id uuid,
    amount text NOT NULL,
    available_before text NOT NULL,
    on_hold_before text NOT NULL,
    overdraft_used_before text NOT NULL,
    available text NOT NULL,
    on_hold text NOT NULL,
    overdraft_used text NOT NULL,
    description text NOT NULL,
    chart text NOT NULL,
    route text NOT NULL,
    metadata jsonb,
    PRIMARY KEY (balance, id)
) {read by key};

-- Entries that came through the queue before the one they follow.
CREATE TABLE parked (
    ledger integer NOT NULL,
    epoch uuid NOT NULL,
    number bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (ledger, epoch, number)
);

-- Messages that could not be recorded. What they claimed to hold is known from their headers.
CREATE TABLE quarantine (
    id uuid PRIMARY KEY,
    created_at timestamptz NOT NULL,
    tenant_id text NOT NULL,
    ledger_id uuid,
    epoch uuid,
    last_entry bigint,
    reason text NOT NULL,
    body bytea NOT NULL
);
