//! Reads an export line by line, checking its postings, its chain and its digest.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use indicatif::ProgressBar;

use super::rows::Row;
use super::{FORMAT, Line};
use crate::ids::LedgerId;
use crate::posting::{Entry, Head, audit};

/// This is far more than the largest entry.
const LINE_BYTES_MAX: u64 = 128 << 20;

/// A line that has passed the reader's checks.
pub enum CheckedLine {
    Header,
    Row(String, Row),
    Entry(Entry),
}

pub struct Reader<'a> {
    input: BufReader<File>,
    progress: &'a ProgressBar,
    /// The number of the last line read, counted from 1.
    pub line_number: u64,
    digest: blake3::Hasher,
    /// The ledger that the header names.
    pub ledger_id: LedgerId,
    /// The last entry read so far.
    pub head: Head,
}

impl<'a> Reader<'a> {
    pub fn open(path: &Path, progress: &'a ProgressBar) -> anyhow::Result<Self> {
        let input = BufReader::new(File::open(path)?);
        let digest = blake3::Hasher::new();
        Ok(Self { input, progress, line_number: 0, digest, ledger_id: LedgerId::default(), head: Head::default() })
    }

    /// Returns `None` after the last line.
    pub fn next(&mut self) -> anyhow::Result<Option<CheckedLine>> {
        self.line_number += 1;
        self.check_line().with_context(|| format!("line {}", self.line_number))
    }

    fn check_line(&mut self) -> anyhow::Result<Option<CheckedLine>> {
        let mut text = String::new();
        let bytes_read = self.input.by_ref().take(LINE_BYTES_MAX).read_line(&mut text)?;
        self.progress.inc(bytes_read as u64);
        ensure!(!text.is_empty(), "the file is cut short");
        let line = serde_json::from_str(&text).context("this is not a line that `partida export` writes")?;
        ensure!(matches!(line, Line::Partida { .. }) == (self.line_number == 1), "the header must be the first line");
        let checked = match line {
            Line::Partida { format: 1..=FORMAT, ledger, .. } => {
                self.ledger_id = ledger;
                CheckedLine::Header
            }
            Line::Partida { format, .. } => bail!("the file has format {format}, which only a newer Partida can read"),
            Line::Row(table, row) => CheckedLine::Row(table, row),
            Line::Entry { number, hash, postings } => {
                if let Some(fault) = postings.iter().find_map(|posting| audit(posting).err()) {
                    bail!("a posting is wrong: {fault}");
                }
                let entry = Entry::after(self.head, postings);
                let is_next = entry.number == number && blake3::Hash::from_bytes(*entry.hash).to_string() == hash;
                ensure!(is_next && !entry.postings.is_empty(), "entry {number} does not continue the chain");
                self.head = entry.head();
                CheckedLine::Entry(entry)
            }
            Line::End(digest) => {
                ensure!(digest == self.digest.finalize().to_string(), "the file has changed since it was exported");
                // Exports that were joined into one file would otherwise be imported only in part.
                let next = self.input.by_ref().bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
                ensure!(next.transpose()?.is_none(), "the export ends here, but the file goes on");
                return Ok(None);
            }
        };
        self.digest.update(text.as_bytes());
        Ok(Some(checked))
    }
}
