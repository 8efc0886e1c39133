-- Without statistics, SQLite takes a ledger to have ten postings and a balance ten operations. It then reads them all by
-- the primary key instead of using an index. These fixed figures describe large books, so that plans never vary.
-- Each has the rows of an index, and then how many share its first column, its first two, and so on.
ANALYZE sqlite_schema;
DELETE FROM sqlite_stat1 WHERE tbl IN ('postings', 'operations');
INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('postings', 'postings', '1000000 1000000 1'),
    ('postings', 'postings_by_key', '1000000 1'),
    ('postings', 'postings_by_subject', '100000 100000 1'),
    ('postings', 'postings_backdated', '10000 10000 1 1'),
    ('postings', 'postings_by_amount', '1000000 1000000 10'),
    ('operations', 'operations', '1000000 100000 1'),
    ('operations', 'operations_backdated', '10000 1000 1 1'),
    ('operations', 'operations_backdated_by_id', '10000 1000 1'),
    ('operations', 'operations_by_direction', '1000000 100000 1000 1'),
    ('operations', 'operations_by_kind', '10000 1000 100 1'),
    ('operations', 'operations_by_route', '1000000 100000 100 1'),
    ('operations', 'operations_by_rubric', '1000000 100000 100 1');
ANALYZE sqlite_schema;
