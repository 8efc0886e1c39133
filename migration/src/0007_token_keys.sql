-- The public halves of the keys that servers sign tokens with. No token outlasts its key.
CREATE TABLE token_keys (
    id uuid PRIMARY KEY,
    public_key bytea NOT NULL,
    expires_at timestamptz NOT NULL,
    revision bigint NOT NULL
);

-- When the shared key of release 0.1.0 stops counting, and is erased.
ALTER TABLE registry ADD signing_key_expires_at timestamptz;
