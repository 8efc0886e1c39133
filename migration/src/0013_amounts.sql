-- For searches by amount. Amounts are in order as text once each starts with its count of integer digits, plus ten.
-- The index has no id, so that PostgreSQL stores an amount once however many postings have it.
-- The kinds from 8 on have no amount.
CREATE INDEX postings_by_amount ON postings (
    ledger,
    (CAST(10 + length(amount) - length(ltrim(amount, '0123456789')) AS text) || amount) {bytewise}
) WHERE kind < 8;
