//! Writes a ledger's export file from one snapshot of the database.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    Select,
};
use uuid::Uuid;

use super::{FORMAT, Line, rows, with_tables};
use crate::entities::account::former as former_account;
use crate::entities::{
    account, account_type, asset, asset_rate, ledger, operation_route, organization, period, portfolio, segment,
    transaction_route,
};
use crate::ids::LedgerId;
use crate::journal::Journals;
use crate::posting::{Entry, Head, Kind};
use crate::store;
use crate::store::entries::Entries;
use crate::store::search::id_of;
use crate::store::tables::{amendment, balance, bank_line, bank_match, bank_statement, journal, message};

/// How many rows are read at a time.
const PAGE: u64 = 2000;

/// Writes the ledger as it is at one moment, also while it is being served. Returns the number of its entries.
pub async fn export(
    journals: &Journals,
    ledger_id: LedgerId,
    output: impl Write,
    progress: &ProgressBar,
) -> anyhow::Result<i64> {
    let journal = journal::Model::of(&journals.db.reader, ledger_id).await?;
    journals.record_tail(&journal).await?;
    ensure!(
        journal.queue.is_none() || journals.live.inspect(&journal).await?.health.is_some(),
        "the ledger may have acknowledged postings that are still in the queue. \
         Stop the server, or let the ledger go idle"
    );
    let db = journals.db.snapshot().await?;
    if journals.db.is_postgres() {
        // Whatever reads the output may be slow, and this transaction locks no row.
        db.execute_unprepared("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
    }
    let journal = journal::Model::of(&db, ledger_id).await?;
    let ledger = ledger::Model::of(&db, ledger_id).await?;
    ensure!(ledger.deleted_at.is_none(), "the ledger is deleted");
    let mut file = ExportFile { output, digest: blake3::Hasher::new() };
    file.write(&Line::Partida { format: FORMAT, ledger: ledger_id, entries: journal.head })?;
    file.write_table(&db, organization::Entity::find_by_id(ledger.organization_id)).await?;
    file.write_table(&db, ledger::Entity::find_by_id(ledger_id)).await?;
    macro_rules! write_tables {
        ($($entity:ident),*) => {$(
            let of_ledger = $entity::Column::LedgerId.eq(ledger_id);
            file.write_table(&db, $entity::Entity::find().filter(of_ledger)).await?;
        )*};
    }
    with_tables!(write_tables);
    progress.set_length(journal.head.unsigned_abs());
    file.write_entries(&db, &journal, progress).await?;
    file.write_table(&db, amendment::Entity::find().filter(amendment::Column::Ledger.eq(journal.number))).await?;
    file.write(&Line::End(file.digest.finalize().to_string()))?;
    file.output.flush()?;
    Ok(journal.head)
}

struct ExportFile<W> {
    output: W,
    digest: blake3::Hasher,
}

impl<W: Write> ExportFile<W> {
    fn write(&mut self, line: &Line) -> anyhow::Result<()> {
        let text = store::json(line) + "\n";
        self.digest.update(text.as_bytes());
        self.output.write_all(text.as_bytes()).context("cannot write the file")
    }

    async fn write_table<E: EntityTrait>(&mut self, db: &DatabaseTransaction, select: Select<E>) -> anyhow::Result<()> {
        let mut after = None;
        loop {
            let page = select.clone().apply_if(after, |page, id: Uuid| page.filter(Expr::col("id").gt(id)));
            let page = page.order_by_asc(Expr::col("id")).limit(PAGE).all(db).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(id_of(last));
            for row in &page {
                self.write(&Line::Row(E::default().table_name().into(), rows::to_json(row)?))?;
            }
        }
    }

    async fn write_entries(
        &mut self,
        db: &DatabaseTransaction,
        journal: &journal::Model,
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        let mut entries = Entries::of(journal);
        let mut head = Head::default();
        while let Some(page) = entries.next(db).await? {
            let holds = page.iter().flat_map(|entry| &entry.postings).filter(|posting| posting.kind == Kind::Hold);
            let hold_ids = Vec::from_iter(holds.map(|hold| hold.id));
            let of_ledger = message::Entity::find().filter(message::Column::Ledger.eq(journal.number));
            let messages = store::by_ids(db, of_ledger, message::Column::Id, &hold_ids).await?;
            for mut stored in page {
                // A hold takes its messages along, because they are still to be sent if it is committed.
                for posting in &mut stored.postings {
                    if let Some(row) = messages.iter().find(|row| row.id == posting.id) {
                        Arc::make_mut(posting).messages = serde_json::from_str(&row.body)?;
                    }
                }
                let entry = Entry::after(head, stored.postings);
                ensure!(
                    stored.hash.as_deref() == Some(&entry.hash[..]),
                    "entry {} does not match its hash; run `partida verify`",
                    entry.number
                );
                head = entry.head();
                let hash = blake3::Hash::from_bytes(*entry.hash).to_string();
                self.write(&Line::Entry { number: entry.number, hash, postings: entry.postings })?;
                progress.inc(1);
            }
        }
        ensure!(head == journal.recorded_head()?, "the journal lacks entries; run `partida verify`");
        Ok(())
    }
}
