-- Who last chose where a webhook's events go: a client of the built-in issuer, or an identity provider's subject.
ALTER TABLE webhooks ADD client_id uuid;
ALTER TABLE webhooks ADD subject text;
ALTER TABLE webhooks ADD disabled_at timestamptz;
ALTER TABLE webhooks ADD disabled_reason text;

ALTER TABLE deliveries ADD failing_since timestamptz;
ALTER TABLE deliveries ADD unrouted jsonb NOT NULL DEFAULT '[]';

-- Destinations that events are kept for, also by a process that has no setting for them.
CREATE TABLE expected_destinations (
    name text PRIMARY KEY
);
