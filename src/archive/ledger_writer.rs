//! Writes an imported ledger to the database. Until the last step the ledger is hidden and its journal is halted.
//! Each step skips what an earlier run has stored.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use foldhash::HashMap;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityName, EntityTrait, IntoActiveModel, QueryFilter, Set};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use super::rows::{self, Row};
use super::with_tables;
use crate::entities::account::former as former_account;
use crate::entities::{
    account, account_type, asset, asset_rate, ledger, operation_route, organization, period, portfolio, segment,
    transaction_route,
};
use crate::ids::{BalanceId, LedgerId, OperationId};
use crate::journal::Journals;
use crate::outbox::stream;
use crate::posting::{BalanceIdentity, BalanceNumber, Entry, Head, Posting};
use crate::store::recording::EntryRun;
use crate::store::tables::journal::{self, State};
use crate::store::tables::{amendment, balance, bank_line, bank_match, bank_statement, entry, tag};
use crate::store::tags::TagScope;
use crate::store::{self, amendments, postings};
use crate::values::Time;

/// How many rows, or postings, are stored at a time.
pub const CHUNK_SIZE: usize = 1000;
/// The `deleted_at` of a ledger that is being imported.
const HIDDEN: Time = Time::FIRST;

pub struct LedgerWriter<'a> {
    journals: &'a Journals,
    tenant_id: &'a str,
    ledger_id: LedgerId,
    /// The numbers that the imported balances have in this database.
    balance_numbers: HashMap<BalanceId, BalanceNumber>,
}

impl<'a> LedgerWriter<'a> {
    pub fn new(journals: &'a Journals, tenant_id: &'a str, ledger_id: LedgerId) -> Self {
        Self { journals, tenant_id, ledger_id, balance_numbers: HashMap::default() }
    }

    /// Whether the ledger is here already, up to `head` at least. Fails if another ledger has its id.
    pub async fn is_complete(&self, head: Head) -> anyhow::Result<bool> {
        let db = &self.journals.db.reader;
        let found = ledger::Entity::find_by_id(self.ledger_id).one(db).await?;
        let Some(existing) = found.filter(|row| row.deleted_at != Some(HIDDEN)) else { return Ok(false) };
        let journal = self.journal().await?;
        let last = entry::Entity::find_by_id((journal.number, head.number)).one(db).await?;
        let has_all = last.map_or(head.number == 0, |entry| entry.hash == head.hash[..]);
        ensure!(
            journal.tenant_id == self.tenant_id && existing.deleted_at.is_none() && has_all,
            "ledger {} is here already, and is not this one",
            self.ledger_id
        );
        Ok(true)
    }

    /// Gives the legs the numbers that their balances have in this database.
    pub fn renumber(&self, posting: &mut Posting) -> anyhow::Result<()> {
        for leg in &mut posting.legs {
            let number =
                *self.balance_numbers.get(&leg.balance.id).context("a posting names a balance that the file lacks")?;
            leg.balance = Arc::new(BalanceIdentity { number, ..BalanceIdentity::clone(&leg.balance) });
        }
        Ok(())
    }

    pub async fn store_entries(&self, entries: Vec<Arc<Entry>>) -> anyhow::Result<()> {
        if !entries.is_empty() {
            self.journals.recorder.record(EntryRun::of(&self.journal().await?, entries)).await?.require()?;
        }
        Ok(())
    }

    pub async fn store_rows(&mut self, table: &str, mut rows: Vec<Row>) -> anyhow::Result<()> {
        match table {
            _ if rows.is_empty() => Ok(()),
            "organizations" | "ledgers" if rows.len() > 1 => bail!("it has more than one row of `{table}`"),
            "organizations" => self.store_organization(rows.remove(0)).await,
            "ledgers" => self.store_ledger(rows.remove(0)).await,
            "amendments" => self.store_amendments(rows).await,
            _ => self.store_entities(table, &rows).await,
        }
    }

    /// Makes the ledger visible, lets its journal run and opens its stream of events. This is the last step.
    pub async fn reveal(self, head: Head) -> anyhow::Result<()> {
        let journal = self.journal().await?;
        ensure!(journal.recorded_head()? == head, "an earlier, unfinished import of this ledger was of a later export");
        let db = store::begin(&self.journals.db.writer).await?;
        let ready = journal::ActiveModel {
            state: Set(State::Idle),
            halt_reason: Set(None),
            needs_resync: Set(true),
            ..Default::default()
        };
        journal.update(ready).exec(&db).await?;
        let shown = ledger::Entity::update_many().col_expr(ledger::Column::DeletedAt, Expr::value(None::<Time>));
        let shown = shown.filter(ledger::Column::Id.eq(self.ledger_id)).exec_with_returning(&db).await?;
        let organization_id = shown.first().map(|ledger| ledger.organization_id);
        stream::open(&db, self.ledger_id.into(), self.tenant_id, organization_id).await?;
        Ok(db.commit().await?)
    }

    /// An organization that is here already is used as it is.
    async fn store_organization(&self, mut row: Row) -> anyhow::Result<()> {
        if let Some(existing) =
            organization::Entity::find_by_id(uuid_in(&row, "id")?).one(&self.journals.db.reader).await?
        {
            ensure!(
                existing.tenant_id == self.tenant_id && existing.deleted_at.is_none(),
                "organization {} is deleted, or is another tenant's",
                existing.id
            );
            return Ok(());
        }
        row.extend([("tenant_id".into(), json!(self.tenant_id)), ("parent_organization_id".into(), Value::Null)]);
        self.insert_with_tags::<organization::Entity>(&[row], self.tenant_id.as_bytes()).await
    }

    async fn store_ledger(&self, mut row: Row) -> anyhow::Result<()> {
        let db = &self.journals.db;
        let organization_id = uuid_in(&row, "organization_id")?;
        ensure!(uuid_in(&row, "id")? == self.ledger_id.0, "it is not the ledger that the header names");
        let namesake = ledger::Entity::find()
            .filter(ledger::Column::OrganizationId.eq(organization_id))
            .filter(ledger::Column::DeletedAt.is_null())
            .filter(ledger::Column::FoldedName.eq(row.get("folded_name").and_then(Value::as_str)));
        ensure!(namesake.one(&db.reader).await?.is_none(), "the organization has another ledger of this name");
        row.insert("deleted_at".into(), json!(HIDDEN));
        self.insert_with_tags::<ledger::Entity>(&[row], organization_id.as_bytes()).await?;
        let halted = journal::ActiveModel {
            state: Set(State::Halted),
            halt_reason: Set(Some("it is being imported".into())),
            ..journal::Model::empty(self.tenant_id.into(), self.ledger_id)
        };
        journal::Entity::insert(halted)
            .on_conflict_do_nothing_on([journal::Column::LedgerId])
            .exec_without_returning(&db.writer)
            .await?;
        ensure!(self.journal().await?.tenant_id == self.tenant_id, "the ledger is being imported for another tenant");
        Ok(())
    }

    async fn store_entities(&mut self, table: &str, rows: &[Row]) -> anyhow::Result<()> {
        ensure!(
            rows.iter().all(|row| uuid_in(row, "ledger_id").ok() == Some(self.ledger_id.0)),
            "a row is of another ledger"
        );
        macro_rules! insert {
            ($($entity:ident),*) => {
                match table {
                    $(_ if table == $entity::Entity.table_name() => {
                        self.insert_with_tags::<$entity::Entity>(rows, self.ledger_id.0.as_bytes()).await?
                    })*
                    _ => bail!("there is no table `{table:.100}`"),
                }
            };
        }
        with_tables!(insert);
        if table == balance::Entity.table_name() {
            let ids = rows.iter().map(|row| uuid_in(row, "id")).collect::<anyhow::Result<Vec<_>>>()?;
            let select = balance::Entity::find().filter(balance::Column::LedgerId.eq(self.ledger_id));
            let stored = store::by_ids(&self.journals.db.reader, select, balance::Column::Id, &ids).await?;
            self.balance_numbers.extend(stored.iter().map(|row| (row.id, row.number)));
        }
        Ok(())
    }

    async fn store_amendments(&self, rows: Vec<Row>) -> anyhow::Result<()> {
        let ledger = self.journal().await?.number;
        let db = store::begin(&self.journals.db.writer).await?;
        for mut row in rows {
            let id = uuid_in(&row, "id")?;
            let mut field = |name| row.remove(name).unwrap_or_default();
            let amendment = amendment::Model {
                ledger,
                id,
                description: from_value(field("description"))?,
                metadata: from_value(field("metadata"))?,
                updated_at: from_value(field("updated_at"))?,
            };
            let found = postings::by_id(&db, ledger, &[OperationId(id).posting()]).await?;
            amendments::put(&db, found.last().context("an amendment has no posting")?, amendment).await?;
        }
        Ok(db.commit().await?)
    }

    /// Inserts rows, and the tags by which their metadata is searched.
    async fn insert_with_tags<E: EntityTrait>(&self, rows: &[Row], owner: &[u8]) -> anyhow::Result<()> {
        let db = store::begin(&self.journals.db.writer).await?;
        db.execute(&rows::insert::<E>(rows)?).await?;
        let tag_scope = TagScope::new(E::default().table_name(), owner.into());
        let mut tags = Vec::new();
        for row in rows {
            let id = uuid_in(row, "id")?;
            let digests = tag_scope.metadata(&from_value(row.get("metadata").cloned().unwrap_or_default())?);
            tags.extend(digests.into_iter().map(|digest| tag::Model { digest, id, ledger: 0 }.into_active_model()));
        }
        for tags in tags.chunks(CHUNK_SIZE) {
            tag::Entity::insert_many(tags.to_vec()).on_conflict_do_nothing().exec_without_returning(&db).await?;
        }
        Ok(db.commit().await?)
    }

    async fn journal(&self) -> anyhow::Result<journal::Model> {
        Ok(journal::Model::of(&self.journals.db.reader, self.ledger_id).await?)
    }
}

fn uuid_in(row: &Row, column: &str) -> anyhow::Result<Uuid> {
    let id = row.get(column).and_then(Value::as_str).and_then(|text| text.parse().ok());
    id.with_context(|| format!("a row has no `{column}`"))
}
