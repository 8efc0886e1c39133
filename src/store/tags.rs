//! Tags: one index, in the order of ids, for all metadata and for values that few rows have.

use std::collections::BTreeSet;

use partida_migration::{number_tag, text_tag};
use sea_orm::sea_query::{Expr, ExprTrait, IntoColumnRef, Query};
use sea_orm::{ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde_json::{Number, Value};
use uuid::Uuid;

use super::tables::LedgerNumber;
use super::tables::tag::{self, Column};
use super::with_timeout;
use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::{BalanceNumber, Direction, Kind, Posting, Status};
use crate::values::Metadata;

/// The rows that one list shows. A tag's digest covers its scope, so no list finds the rows of another.
pub struct TagScope {
    table: &'static str,
    /// The id of the tenant, organization, ledger or balance whose rows they are.
    owner: Vec<u8>,
}

impl TagScope {
    pub fn new(table: &'static str, owner: Vec<u8>) -> Self {
        Self { table, owner }
    }

    pub fn of_postings(ledger: LedgerNumber) -> Self {
        Self::new("postings", ledger.to_be_bytes().into())
    }

    pub fn of_operations(balance: BalanceNumber) -> Self {
        Self::new("operations", balance.to_be_bytes().into())
    }

    pub fn status(&self, status: Status) -> i64 {
        self.tag("status", status.code())
    }

    pub fn route(&self, route: &str) -> i64 {
        self.tag("route", route)
    }

    /// The tag of the holds that would pay this balance.
    pub fn payee(&self, balance: BalanceNumber) -> i64 {
        self.tag("payee", &balance.to_string())
    }

    fn tag(&self, field: &str, value: &str) -> i64 {
        partida_migration::tag(self.table, &self.owner, field, value)
    }

    /// The tags of all pairs. They are a set, since two digests may be the same, and no constraint may refuse
    /// a posting's rows.
    pub fn metadata(&self, metadata: &Option<Metadata>) -> BTreeSet<i64> {
        let Self { table, owner } = self;
        let digests = metadata.iter().flat_map(Metadata::pairs).map(|(key, value)| match value {
            Value::String(text) => text_tag(table, owner, key, text),
            Value::Number(number) => number_tag(table, owner, key, number.as_str()),
            flag => text_tag(table, owner, key, &flag.to_string()),
        });
        digests.collect()
    }

    /// The tags of all that `metadata.KEY=TEXT` matches: that string or boolean, and the number that it spells.
    pub fn matching(&self, key: &str, text: &str) -> Vec<i64> {
        let Self { table, owner } = self;
        let number = text.parse::<Number>().ok().map(|number| number_tag(table, owner, key, number.as_str()));
        [text_tag(table, owner, key, text)].into_iter().chain(number).collect()
    }

    /// Makes a row's tags follow a change to its metadata.
    pub async fn retag(&self, db: &DatabaseTransaction, id: Uuid, [old, new]: [&Option<Metadata>; 2]) -> Result<()> {
        if old == new {
            return Ok(());
        }
        if old.is_some() {
            let stale = Column::Digest.is_in(self.metadata(old)).and(Column::Id.eq(id));
            tag::Entity::delete_many().filter(stale).exec(db).await?;
        }
        self.tag_rows(db, &[(id, new.clone())]).await
    }

    /// Adds the tags of rows, each given by its id and its metadata.
    pub async fn tag_rows(&self, db: &DatabaseTransaction, rows: &[(Uuid, Option<Metadata>)]) -> Result<()> {
        let mut tags = Vec::new();
        for (id, metadata) in rows {
            tags.extend(self.metadata(metadata).into_iter().map(|digest| tag::Model { digest, id: *id, ledger: 0 }));
        }
        super::insert::missing(db, &tags).await
    }
}

pub struct TagChanges {
    pub added: Vec<tag::Model>,
    /// A commit or a cancel takes away the tag that says that its hold is pending.
    pub stale: Option<tag::Model>,
}

pub fn of_posting(ledger: LedgerNumber, posting: &Posting) -> TagChanges {
    let tag_scope = TagScope::of_postings(ledger);
    let id = posting.transaction_id().0;
    let mut digests = tag_scope.metadata(&posting.labels.metadata);
    digests.extend((!posting.labels.route.is_empty()).then(|| tag_scope.route(&posting.labels.route)));
    match posting.kind {
        Kind::Note => _ = digests.insert(tag_scope.status(Status::Noted)),
        Kind::Cancel => _ = digests.insert(tag_scope.status(Status::Canceled)),
        // Its payees have no operation by which a search could find it.
        Kind::Hold => {
            let payees = posting.client_legs().filter(|leg| leg.side == Direction::Credit);
            digests.extend(payees.map(|leg| tag_scope.payee(leg.balance.number)));
            digests.insert(tag_scope.status(Status::Pending));
        }
        _ => {}
    }
    let mut added: Vec<_> = digests.into_iter().map(|digest| tag::Model { digest, id, ledger }).collect();
    for (id, leg, _) in posting.operations_with_legs().filter(|(_, leg, _)| leg.labels.metadata.is_some()) {
        let digests = TagScope::of_operations(leg.balance.number).metadata(&leg.labels.metadata);
        added.extend(digests.into_iter().map(|digest| tag::Model { digest, id: id.0, ledger }));
    }
    let stale = posting.kind.settles().then(|| tag::Model { digest: tag_scope.status(Status::Pending), id, ledger });
    TagChanges { added, stale }
}

/// The next transactions that have a tag, in order.
pub async fn transactions_after(
    db: &impl ConnectionTrait,
    digest: i64,
    after: PostingId,
    limit: u64,
) -> Result<Vec<PostingId>> {
    let tagged = tag::Entity::find().filter(Column::Digest.eq(digest)).filter(Column::Id.gt(after));
    with_timeout(tagged.select_only().column(Column::Id).order_by_asc(Column::Id).limit(limit).into_tuple().all(db))
        .await
}

/// A subquery of one value, which no planner turns into a join: it is always one probe.
pub fn has(digest: i64, id: impl IntoColumnRef) -> Expr {
    let mut probe = Query::select();
    probe.expr(1).from(tag::Entity).and_where(Column::Digest.eq(digest));
    Expr::from(probe.and_where(Expr::col((tag::Entity, Column::Id)).equals(id)).take()).is_not_null()
}
