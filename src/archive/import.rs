//! Reads the file twice: once to check all of it, and once to store it. Until the last step the ledger is hidden and
//! its journal halted, and each step passes over what an earlier run has stored.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use foldhash::HashMap;
use indicatif::ProgressBar;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityName, EntityTrait, IntoActiveModel, QueryFilter, Set};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use super::for_each_table;
use super::reader::{Checked, Reader};
use super::rows::{self, Row};
use crate::entities::{balance, ledger, organization};
use crate::journal::{Entry, Head, Journals};
use crate::outbox::stream;
use crate::posting::{BalanceNumber, Identity, Posting, posting_id_of};
use crate::recording::Run;
use crate::store::tables::journal::{self, State};
use crate::store::tables::{amendment, tag};
use crate::store::tags::Shelf;
use crate::store::{self, amendments, postings};
use crate::values::Time;

/// Rows, or postings, in one statement.
const STEP: usize = 1000;

/// Returns the ledger's id, and whether anything was left to do.
pub async fn import(
    journals: &Journals,
    tenant_id: &str,
    path: &Path,
    progress: &ProgressBar,
) -> anyhow::Result<(Uuid, bool)> {
    progress.set_length(2 * std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.len());
    let (mut reader, mut ledger_id) = (Reader::open(path, progress)?, Uuid::nil());
    while let Some(read) = reader.next()? {
        ledger_id = if let Checked::Header(id) = read { id } else { ledger_id };
    }
    let db = &journals.db;
    if let Some(there) =
        ledger::Entity::find_by_id(ledger_id).one(&db.reader).await?.filter(|row| row.deleted_at != Some(HIDDEN))
    {
        let journal = journal::Model::of(&db.reader, ledger_id).await?;
        let last =
            store::tables::entry::Entity::find_by_id((journal.number, reader.head.number)).one(&db.reader).await?;
        let has_all = last.map_or(reader.head.number == 0, |entry| entry.hash == reader.head.hash[..]);
        ensure!(
            journal.tenant_id == tenant_id && there.deleted_at.is_none() && has_all,
            "ledger {ledger_id} is here already, and is not this one"
        );
        return Ok((ledger_id, false));
    }
    let mut importer = Importer {
        journals,
        tenant_id,
        ledger_id,
        table: String::new(),
        rows: Vec::new(),
        entries: Vec::new(),
        numbers: HashMap::default(),
    };
    let mut reader = Reader::open(path, progress)?;
    while let Some(read) = reader.next()? {
        importer.take(read).await.with_context(|| format!("cannot store the lines up to {}", reader.number))?;
    }
    importer.finish(reader.head).await.map(|()| (ledger_id, true))
}

/// The `deleted_at` of a ledger that is being imported.
const HIDDEN: Time = Time::FIRST;

struct Importer<'a> {
    journals: &'a Journals,
    tenant_id: &'a str,
    ledger_id: Uuid,
    /// What has been read and not yet stored: rows of one table, or entries.
    table: String,
    rows: Vec<Row>,
    entries: Vec<Arc<Entry>>,
    /// Of the balances here, by id.
    numbers: HashMap<Uuid, BalanceNumber>,
}

impl Importer<'_> {
    async fn take(&mut self, read: Checked) -> anyhow::Result<()> {
        let is_full =
            self.rows.len() >= STEP || self.entries.iter().map(|entry| entry.postings.len()).sum::<usize>() >= STEP;
        match read {
            Checked::Header(_) => {}
            Checked::Row(table, row) => {
                if is_full || table != self.table {
                    self.store().await?;
                }
                self.table = table;
                self.rows.push(row);
            }
            Checked::Entry(mut entry) => {
                if is_full || !self.rows.is_empty() {
                    self.store().await?;
                }
                entry.postings.iter_mut().try_for_each(|posting| self.renumber(Arc::make_mut(posting)))?;
                self.entries.push(entry.into());
            }
        }
        Ok(())
    }

    fn renumber(&self, posting: &mut Posting) -> anyhow::Result<()> {
        for leg in &mut posting.legs {
            let number = *self.numbers.get(&leg.balance.id).context("a posting names a balance that the file lacks")?;
            leg.balance = Arc::new(Identity { number, ..Identity::clone(&leg.balance) });
        }
        Ok(())
    }

    async fn store(&mut self) -> anyhow::Result<()> {
        let (mut rows, entries) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.entries));
        if !entries.is_empty() {
            self.journals.recorder.ask(Run::of(&self.journal().await?, entries)).await?.require()?;
        }
        match self.table.as_str() {
            _ if rows.is_empty() => Ok(()),
            "organizations" => self.store_organization(rows.remove(0)).await,
            "ledgers" => self.store_ledger(rows.remove(0)).await,
            "amendments" => self.store_amendments(rows).await,
            _ => self.store_entities(&rows).await,
        }
    }

    /// One that is here already is used as it is.
    async fn store_organization(&self, mut row: Row) -> anyhow::Result<()> {
        if let Some(there) = organization::Entity::find_by_id(id(&row, "id")?).one(&self.journals.db.reader).await? {
            ensure!(
                there.tenant_id == self.tenant_id && there.deleted_at.is_none(),
                "organization {} is deleted, or is another tenant's",
                there.id
            );
            return Ok(());
        }
        row.extend([("tenant_id".into(), json!(self.tenant_id)), ("parent_organization_id".into(), Value::Null)]);
        self.insert::<organization::Entity>(&[row], self.tenant_id.as_bytes()).await
    }

    async fn store_ledger(&self, mut row: Row) -> anyhow::Result<()> {
        let (db, organization_id) = (&self.journals.db, id(&row, "organization_id")?);
        ensure!(id(&row, "id")? == self.ledger_id, "it is not the ledger that the header names");
        let namesakes = ledger::Entity::find()
            .filter(ledger::Column::OrganizationId.eq(organization_id))
            .filter(ledger::Column::DeletedAt.is_null());
        let namesake = namesakes
            .filter(ledger::Column::FoldedName.eq(row.get("folded_name").and_then(Value::as_str)))
            .one(&db.reader)
            .await?;
        ensure!(namesake.is_none(), "the organization has another ledger of this name");
        row.insert("deleted_at".into(), json!(HIDDEN));
        self.insert::<ledger::Entity>(&[row], organization_id.as_bytes()).await?;
        let empty = journal::Model::empty(self.tenant_id.into(), self.ledger_id);
        let halted = journal::ActiveModel {
            state: Set(State::Halted),
            halt_reason: Set(Some("it is being imported".into())),
            ..empty
        };
        journal::Entity::insert(halted)
            .on_conflict_do_nothing_on([journal::Column::LedgerId])
            .exec_without_returning(&db.writer)
            .await?;
        ensure!(self.journal().await?.tenant_id == self.tenant_id, "the ledger is being imported for another tenant");
        Ok(())
    }

    async fn store_entities(&mut self, rows: &[Row]) -> anyhow::Result<()> {
        ensure!(rows.iter().all(|row| id(row, "ledger_id").ok() == Some(self.ledger_id)), "a row is of another ledger");
        macro_rules! insert {
            ($($table:ident),*) => {
                match self.table.as_str() {
                    $(name if name == $table::Entity.table_name() => self.insert::<$table::Entity>(rows, self.ledger_id.as_bytes()).await?,)*
                    other => bail!("there is no table `{other:.100}`"),
                }
            };
        }
        {
            for_each_table!(insert);
        }
        if self.table == balance::Entity.table_name() {
            let ids = rows.iter().map(|row| id(row, "id")).collect::<anyhow::Result<Vec<_>>>()?;
            let select = balance::Entity::find().filter(balance::Column::LedgerId.eq(self.ledger_id));
            let stored = store::by_ids(&self.journals.db.reader, select, "id", &ids).await?;
            self.numbers.extend(stored.iter().map(|row| (row.id, row.number)));
        }
        Ok(())
    }

    async fn store_amendments(&self, rows: Vec<Row>) -> anyhow::Result<()> {
        let (ledger, db) = (self.journal().await?.number, store::begin(&self.journals.db.writer).await?);
        for mut row in rows {
            let (id, mut field) = (id(&row, "id")?, |name| row.remove(name).unwrap_or_default());
            let (description, metadata, updated_at) =
                (from_value(field("description"))?, from_value(field("metadata"))?, from_value(field("updated_at"))?);
            let posting = postings::by_id(&db, ledger, &[posting_id_of(id)])
                .await?
                .pop()
                .context("an amendment has no posting")?;
            amendments::put(&db, &posting, amendment::Model { ledger, id, description, metadata, updated_at }).await?;
        }
        Ok(db.commit().await?)
    }

    /// With the tags of their metadata.
    async fn insert<E: EntityTrait>(&self, rows: &[Row], owner: &[u8]) -> anyhow::Result<()> {
        let (db, shelf, mut tags) =
            (store::begin(&self.journals.db.writer).await?, Shelf(E::default().table_name(), owner.into()), Vec::new());
        db.execute(&rows::insert::<E>(rows)?).await?;
        for row in rows {
            let (id, metadata) = (id(row, "id")?, from_value(row.get("metadata").cloned().unwrap_or_default())?);
            tags.extend(
                shelf
                    .metadata(&metadata)
                    .into_iter()
                    .map(|digest| tag::Model { digest, id, ledger: 0 }.into_active_model()),
            );
        }
        for tags in tags.chunks(STEP) {
            tag::Entity::insert_many(tags.to_vec()).on_conflict_do_nothing().exec_without_returning(&db).await?;
        }
        Ok(db.commit().await?)
    }

    async fn finish(mut self, head: Head) -> anyhow::Result<()> {
        self.store().await?;
        let (journal, db) = (self.journal().await?, store::begin(&self.journals.db.writer).await?);
        ensure!(
            Head::recorded(&journal)? == head,
            "an earlier, unfinished import of this ledger was of a later export"
        );
        let ready = journal::ActiveModel {
            state: Set(State::Idle),
            halt_reason: Set(None),
            needs_resync: Set(true),
            ..Default::default()
        };
        journal.update(ready).exec(&db).await?;
        let shown = ledger::Entity::update_many().col_expr(ledger::Column::DeletedAt, Expr::value(None::<Time>));
        let shown = shown.filter(ledger::Column::Id.eq(self.ledger_id)).exec_with_returning(&db).await?;
        stream::open(&db, self.ledger_id, self.tenant_id, shown.first().map(|ledger| ledger.organization_id)).await?;
        Ok(db.commit().await?)
    }

    async fn journal(&self) -> anyhow::Result<journal::Model> {
        Ok(journal::Model::of(&self.journals.db.reader, self.ledger_id).await?)
    }
}

fn id(row: &Row, column: &str) -> anyhow::Result<Uuid> {
    row.get(column)
        .and_then(Value::as_str)
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("a row has no `{column}`"))
}
