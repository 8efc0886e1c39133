ALTER TABLE ledgers ADD settings jsonb NOT NULL
    DEFAULT '{"accounting": {"validateAccountType": false, "validateRoutes": false}}';
ALTER TABLE assets ADD scale smallint;
ALTER TABLE balances ADD settings jsonb;
ALTER TABLE balances ADD is_mirrored boolean NOT NULL DEFAULT false;
ALTER TABLE postings ADD kilobytes smallint NOT NULL DEFAULT 2;
ALTER TABLE postings ADD extra text;
ALTER TABLE operations ADD noted boolean NOT NULL DEFAULT false;
ALTER TABLE operations ADD route_code text;
ALTER TABLE operations ADD route_description text;

CREATE INDEX ledgers_by_organization ON ledgers (organization_id, id);
CREATE INDEX assets_by_ledger ON assets (ledger_id, id);

-- One for each filter of the list of accounts.
CREATE INDEX accounts_by_folded_name ON accounts (ledger_id, lower(name) {bytewise});
CREATE INDEX accounts_by_folded_alias ON accounts (ledger_id, lower(alias) {bytewise});
CREATE INDEX accounts_by_asset ON accounts (ledger_id, asset_code, id);
CREATE INDEX accounts_by_type ON accounts (ledger_id, type, id);
CREATE INDEX accounts_by_status ON accounts (ledger_id, upper(status ->> 'code'), id);
CREATE INDEX accounts_by_blocked ON accounts (ledger_id, blocked, id);
CREATE INDEX accounts_by_entity ON accounts (ledger_id, entity_id, id) WHERE entity_id IS NOT NULL;
CREATE INDEX accounts_by_parent ON accounts (ledger_id, parent_account_id, id) WHERE parent_account_id IS NOT NULL;
CREATE INDEX accounts_by_portfolio ON accounts (ledger_id, portfolio_id, id) WHERE portfolio_id IS NOT NULL;
CREATE INDEX accounts_by_segment ON accounts (ledger_id, segment_id, id) WHERE segment_id IS NOT NULL;

-- Every other posting and operation is found by date through its id.
CREATE INDEX postings_backdated ON postings (ledger, effective_at, id) WHERE effective_at <> recorded_at;
CREATE INDEX operations_backdated ON operations (balance, effective_at, id) WHERE backdated;

-- For the filters of a long list of operations. A plain transfer between quiet accounts is in none of them.
CREATE INDEX operations_by_direction ON operations (balance, direction, id) WHERE version > 1000;
CREATE INDEX operations_by_kind ON operations (balance, kind, id) WHERE kind > 1;
CREATE INDEX operations_by_route ON operations (balance, route_id, id) WHERE route_id IS NOT NULL;
CREATE INDEX operations_by_rubric ON operations (balance, route_code, id) WHERE route_code IS NOT NULL;

CREATE TABLE portfolios (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    name text NOT NULL,
    entity_id text,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX portfolios_by_ledger ON portfolios (ledger_id, id);
CREATE INDEX portfolios_by_entity ON portfolios (ledger_id, entity_id, id) WHERE entity_id IS NOT NULL;
CREATE INDEX portfolios_by_status ON portfolios (ledger_id, upper(status ->> 'code'), id);

CREATE TABLE segments (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    name text NOT NULL,
    status jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX segments_by_ledger ON segments (ledger_id, id);
CREATE UNIQUE INDEX segments_by_name ON segments (ledger_id, name) WHERE deleted_at IS NULL;

CREATE TABLE account_types (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    name text NOT NULL,
    key_value text NOT NULL,
    description text NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX account_types_by_ledger ON account_types (ledger_id, id);
CREATE UNIQUE INDEX account_types_by_key ON account_types (ledger_id, key_value) WHERE deleted_at IS NULL;

CREATE TABLE asset_rates (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    external_id uuid NOT NULL,
    "from" text NOT NULL,
    "to" text NOT NULL,
    rate bigint NOT NULL,
    scale smallint NOT NULL,
    source text,
    ttl bigint NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE UNIQUE INDEX asset_rates_by_pair ON asset_rates (ledger_id, "from", "to");
CREATE UNIQUE INDEX asset_rates_by_external_id ON asset_rates (ledger_id, external_id);

CREATE TABLE operation_routes (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    title text NOT NULL,
    description text NOT NULL,
    code text NOT NULL,
    operation_type text NOT NULL,
    account jsonb,
    accounting_entries jsonb,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX operation_routes_by_ledger ON operation_routes (ledger_id, id);

CREATE TABLE transaction_routes (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    title text NOT NULL,
    description text NOT NULL,
    operation_route_ids jsonb NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX transaction_routes_by_ledger ON transaction_routes (ledger_id, id);

-- `barrier` is the posting after which the period was closed.
CREATE TABLE periods (
    id uuid PRIMARY KEY,
    organization_id uuid NOT NULL,
    ledger_id uuid NOT NULL REFERENCES ledgers,
    closed_through timestamptz NOT NULL,
    barrier uuid NOT NULL,
    description text NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX periods_by_ledger ON periods (ledger_id, id);

CREATE TABLE metadata_indexes (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    index_name text NOT NULL,
    entity_name text NOT NULL,
    metadata_key text NOT NULL,
    "unique" boolean NOT NULL,
    sparse boolean NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE UNIQUE INDEX metadata_indexes_by_key ON metadata_indexes (tenant_id, entity_name, metadata_key)
    WHERE deleted_at IS NULL;

-- What a PATCH has made of the words of a transaction or an operation. Their own rows never change.
CREATE TABLE amendments (
    ledger integer NOT NULL,
    id uuid NOT NULL,
    description text NOT NULL,
    metadata jsonb,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (ledger, id)
) {read by key};

-- One index for all metadata and every rare value: the row `id` has what `digest` stands for.
CREATE TABLE tags (
    digest bigint NOT NULL,
    id uuid NOT NULL,
    ledger integer NOT NULL,
    PRIMARY KEY (digest, id)
) {read by key};

-- Holds to look at when they are due.
CREATE TABLE expiries (
    ledger integer NOT NULL,
    id uuid NOT NULL,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (ledger, id)
) {read by key};

CREATE INDEX expiries_by_time ON expiries (due_at, ledger);
CREATE INDEX expiries_by_ledger ON expiries (ledger, due_at);

-- One for each ledger, under its id, and one for each tenant. Events up to the two `kept_after` are gone.
CREATE TABLE streams (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    organization_id uuid,
    changes bigint NOT NULL,
    kept_after_change bigint NOT NULL,
    kept_after_posting uuid NOT NULL
) {updated often};

CREATE INDEX streams_by_tenant ON streams (tenant_id);

INSERT INTO streams
SELECT ledger_id, tenant_id, organization_id, 0, 0, last_id FROM journals JOIN ledgers ON ledgers.id = ledger_id;

-- Changes to entities, numbered without gaps. `after_posting` is their place among the stream's postings.
CREATE TABLE outbox (
    stream uuid NOT NULL,
    number bigint NOT NULL,
    after_posting uuid NOT NULL,
    created_at timestamptz NOT NULL,
    event text NOT NULL,
    PRIMARY KEY (stream, number)
);

-- The caller's own messages, under the id of their transaction.
CREATE TABLE messages (
    ledger integer NOT NULL,
    id uuid NOT NULL,
    is_held boolean NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (ledger, id)
);

CREATE TABLE webhooks (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    url text NOT NULL,
    secret text NOT NULL,
    event_types jsonb NOT NULL,
    description text NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz
);

CREATE INDEX webhooks_by_tenant ON webhooks (tenant_id, id);

-- How far one destination is in one stream. Without a webhook, the destination is RabbitMQ.
CREATE TABLE deliveries (
    id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    stream uuid NOT NULL REFERENCES streams,
    webhook_id uuid REFERENCES webhooks,
    change bigint NOT NULL,
    posting uuid NOT NULL,
    part integer NOT NULL,
    lease uuid,
    due_at timestamptz NOT NULL,
    failures integer NOT NULL,
    last_error text,
    delivered_at timestamptz,
    created_at timestamptz NOT NULL
) {updated often};

CREATE INDEX deliveries_by_tenant ON deliveries (tenant_id, id);
CREATE INDEX deliveries_by_stream ON deliveries (stream);

INSERT INTO deliveries (id, tenant_id, stream, change, posting, part, due_at, failures, created_at)
SELECT id, tenant_id, id, 0, kept_after_posting, 0, {now}, 0, {now} FROM streams;
