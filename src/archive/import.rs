//! Imports an export file. It is read twice: once to check all of it, and once to store it in chunks.

use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use indicatif::ProgressBar;

use super::ledger_writer::{CHUNK_SIZE, LedgerWriter};
use super::reader::{CheckedLine, Reader};
use super::rows::Row;
use crate::ids::LedgerId;
use crate::journal::Journals;
use crate::posting::Entry;

pub enum ImportOutcome {
    Imported(LedgerId),
    /// The ledger was here with all of the file's entries, so nothing was stored.
    AlreadyPresent(LedgerId),
}

/// Stores the ledger of an export file for a tenant. An import that was interrupted can be run again.
pub async fn import(
    journals: &Journals,
    tenant_id: &str,
    path: &Path,
    progress: &ProgressBar,
) -> anyhow::Result<ImportOutcome> {
    let metadata = std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    progress.set_length(2 * metadata.len());
    let mut reader = Reader::open(path, progress)?;
    while reader.next()?.is_some() {}
    let ledger_id = reader.ledger_id;
    let mut writer = LedgerWriter::new(journals, tenant_id, ledger_id);
    if writer.is_complete(reader.head).await? {
        return Ok(ImportOutcome::AlreadyPresent(ledger_id));
    }

    let mut reader = Reader::open(path, progress)?;
    let mut chunk = Chunk::default();
    while let Some(line) = reader.next()? {
        chunk
            .add(line, &mut writer)
            .await
            .with_context(|| format!("cannot store the lines up to {}", reader.line_number))?;
    }
    chunk.store(&mut writer).await?;
    writer.reveal(reader.head).await?;
    Ok(ImportOutcome::Imported(ledger_id))
}

/// What has been read and not yet stored: rows of one table, or entries.
#[derive(Default)]
struct Chunk {
    table: String,
    rows: Vec<Row>,
    entries: Vec<Arc<Entry>>,
}

impl Chunk {
    async fn add(&mut self, line: CheckedLine, writer: &mut LedgerWriter<'_>) -> anyhow::Result<()> {
        let postings: usize = self.entries.iter().map(|entry| entry.postings.len()).sum();
        let is_full = self.rows.len() >= CHUNK_SIZE || postings >= CHUNK_SIZE;
        match line {
            CheckedLine::Header => {}
            CheckedLine::Row(table, row) => {
                if is_full || table != self.table {
                    self.store(writer).await?;
                }
                self.table = table;
                self.rows.push(row);
            }
            CheckedLine::Entry(mut entry) => {
                if is_full || !self.rows.is_empty() {
                    self.store(writer).await?;
                }
                for posting in &mut entry.postings {
                    writer.renumber(Arc::make_mut(posting))?;
                }
                self.entries.push(entry.into());
            }
        }
        Ok(())
    }

    async fn store(&mut self, writer: &mut LedgerWriter<'_>) -> anyhow::Result<()> {
        writer.store_entries(take(&mut self.entries)).await?;
        writer.store_rows(&self.table, take(&mut self.rows)).await
    }
}
