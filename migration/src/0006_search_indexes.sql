CREATE INDEX accounts_by_search_name ON accounts (ledger_id, search_name, id);
-- An alias is ASCII. The collation keeps the database's own language out of its case.
CREATE INDEX accounts_by_search_alias ON accounts (ledger_id, lower(alias {bytewise}));
