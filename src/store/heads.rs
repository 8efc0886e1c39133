//! The one statement that every batch runs: its journal's head, and who has claimed its keys. Ledgers share it.

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, Query, SelectStatement, UnionType};
use sea_orm::{ConnectionTrait, DbBackend};
use uuid::Uuid;

use super::sql::{LIST_MAX, any_of};
use super::tables::{LedgerNumber, journal, posting};
use super::{BatchQuery, Session, with_timeout};
use crate::error::Result;
use crate::ids::{EpochId, KeyDigest, PostingId};

pub struct HeadReader(pub Session);

pub struct HeadRequest {
    pub ledger: LedgerNumber,
    pub keys: Vec<KeyDigest>,
}

#[derive(Clone, Default)]
pub struct HeadAndClaims {
    /// `None` unless the journal is open.
    pub open: Option<OpenJournal>,
    /// The latest recorded posting to claim each key.
    pub claimants: HashMap<KeyDigest, PostingId>,
}

#[derive(Clone, Copy)]
pub struct OpenJournal {
    pub epoch: EpochId,
    /// The number of its last recorded entry.
    pub recorded: i64,
}

impl BatchQuery for HeadReader {
    type Input = HeadRequest;
    type Output = HeadAndClaims;

    async fn run(&mut self, requests: &[HeadRequest]) -> Result<Vec<HeadAndClaims>> {
        let ledgers = Vec::from_iter(requests.iter().map(|request| request.ledger));
        let keys = Vec::from_iter(requests.iter().flat_map(|request| request.keys.iter().copied()));
        // The heads are read even without any key. With several chunks of keys, the last reading of them counts.
        let chunks = if keys.is_empty() { vec![&keys[..]] } else { keys.chunks(LIST_MAX).collect() };

        let mut found = HashMap::<LedgerNumber, HeadAndClaims>::default();
        for keys in chunks {
            let select = heads_and_claims(self.0.get_database_backend(), &ledgers, keys);
            for row in with_timeout(self.0.query_all(&select)).await? {
                let (ledger, id, head, key): (_, Uuid, Option<i64>, Option<KeyDigest>) = row.try_get_many_by_index()?;
                let of_ledger = found.entry(ledger).or_default();
                match key {
                    Some(key) => {
                        let latest = of_ledger.claimants.entry(key).or_default();
                        *latest = Ord::max(PostingId(id), *latest);
                    }
                    None => of_ledger.open = head.map(|recorded| OpenJournal { epoch: EpochId(id), recorded }),
                }
            }
        }
        Ok(requests.iter().map(|request| found.get(&request.ledger).cloned().unwrap_or_default()).collect())
    }
}

/// A journal's row is (ledger, epoch, head, null), and a claim's row is (ledger, posting, null, key).
fn heads_and_claims(backend: DbBackend, ledgers: &[LedgerNumber], keys: &[KeyDigest]) -> SelectStatement {
    let mut claims = Query::select();
    claims
        .columns([posting::Column::Ledger, posting::Column::Id])
        .exprs([Expr::null(), Expr::col(posting::Column::Key)])
        .from(posting::Entity)
        .and_where(any_of(backend, posting::Column::Key, keys.iter().copied()));
    Query::select()
        .columns([journal::Column::Number, journal::Column::Epoch])
        .exprs([Expr::cust("CASE state WHEN 'open' THEN head END"), Expr::null()])
        .from(journal::Entity)
        .and_where(any_of(backend, journal::Column::Number, ledgers.iter().copied()))
        .union(UnionType::All, claims)
        .take()
}
