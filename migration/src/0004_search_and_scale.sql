-- The posting after which a scale holds, if it was set later than the asset was created.
ALTER TABLE assets ADD scaled_after uuid;

-- Names as `search_form` makes them, because neither database can be relied on to fold the case of every script.
ALTER TABLE organizations ADD search_legal_name text {bytewise} NOT NULL DEFAULT '';
ALTER TABLE organizations ADD search_doing_business_as text {bytewise};
ALTER TABLE ledgers ADD search_name text {bytewise} NOT NULL DEFAULT '';
ALTER TABLE accounts ADD search_name text {bytewise} NOT NULL DEFAULT '';

DROP INDEX accounts_by_folded_name;
DROP INDEX accounts_by_folded_alias;
