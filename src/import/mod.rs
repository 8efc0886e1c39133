//! Imports accounts and postings from CSV or XLSX, through the HTTP API.
//!
//! An import makes two passes. The first checks every line, and only if none has a fault does the second send the new
//! ones. Nothing is remembered between runs: the server is asked what it already has, by alias or by idempotency key.

mod accounts;
mod postings;
mod report;
mod spelling;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;

use self::accounts::AccountImporter;
use self::postings::PostingImporter;
pub use self::postings::PostingOptions;
use self::report::{Counts, Pass, Report};
use crate::client::LedgerOptions;
use crate::files::Fault;
use crate::files::options::SheetOptions;
use crate::files::sheet::column::Column;
use crate::files::sheet::{RecordStart, Sheet};
use crate::terminal::printable;

/// The API takes at most this many transactions or accounts in one batch.
const BATCH_LINES_MAX: usize = 1000;
/// This is half of the API's limit, which leaves room for the line that crosses it.
const BATCH_BYTES_MAX: usize = 2 << 20;

#[derive(Args)]
pub struct Options {
    /// The CSV or XLSX file
    file: PathBuf,
    #[command(flatten)]
    ledger: LedgerOptions,
    /// Check the file and change nothing
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    sheet: SheetOptions,
}

/// What happened to a line or, during the check, what would happen to it.
enum Outcome {
    New,
    /// An earlier run imported the line.
    AlreadyImported,
    /// The payer lacks the funds. The check allows this, since an earlier line of the file may bring them.
    Unfunded(Fault),
    Refused(Fault),
}

/// Checks and sends the lines of one kind of file. A line is identified by its index in `starts`.
trait Importer {
    /// The word for an imported line in messages, as in "3 posted".
    const VERB: &str;

    /// Returns the outcome that each line would have, and changes nothing in the ledger.
    async fn check(&mut self, starts: &[RecordStart], report: &mut Report) -> anyhow::Result<Vec<Outcome>>;

    /// Sends the lines with these indexes, and counts the outcome of each in the report.
    async fn send(&self, starts: &[RecordStart], indexes: &[usize], report: &mut Report) -> anyhow::Result<()>;
}

pub async fn accounts(options: Options) -> anyhow::Result<()> {
    let run = async {
        ensure!(
            options.sheet.decimal_mark.is_none() && options.sheet.date_order.is_none(),
            "accounts have no amounts and no dates, so --decimal-mark and --date-order do not go with them"
        );
        let sheet = open_sheet(&options, accounts::COLUMNS)?;
        let api = options.ledger.api()?;
        import(&options, &sheet, AccountImporter::new(api, &sheet).await?).await
    };
    run.await.map_err(printable_error)
}

pub async fn postings(options: Options, posting_options: PostingOptions) -> anyhow::Result<()> {
    let run = async {
        let sheet = open_sheet(&options, postings::COLUMNS)?;
        let api = options.ledger.api()?;
        import(&options, &sheet, PostingImporter::new(api, &sheet, &posting_options).await?).await
    };
    run.await.map_err(printable_error)
}

/// Escapes the error that ends a command, which the caller prints. [`Report::print`] escapes all other messages.
fn printable_error(error: anyhow::Error) -> anyhow::Error {
    anyhow!(printable(&format!("{error:#}")))
}

fn open_sheet(options: &Options, columns: &'static [Column]) -> anyhow::Result<Sheet> {
    let file = options.file.display();
    let bytes = fs::read(&options.file).with_context(|| file.to_string())?;
    Sheet::new(&bytes, columns, &options.sheet).map_err(|faults| {
        let report = Report::new(Pass::Check);
        for fault in &faults {
            report.print(fault);
        }
        anyhow!("nothing was imported from {file}")
    })
}

async fn import<I: Importer>(options: &Options, sheet: &Sheet, mut importer: I) -> anyhow::Result<()> {
    let verb = I::VERB;
    let starts = sheet.starts();
    ensure!(!starts.is_empty(), "{} has no lines below its header", options.file.display());

    let mut report = Report::new(Pass::Check);
    if sheet.header_line() > 1 {
        report.print(&format!("The header is on line {}.", sheet.header_line()));
    }
    let outcomes = importer.check(&starts, &mut report).await.with_context(|| format!("nothing was {verb}"))?;
    for (start, outcome) in starts.iter().zip(&outcomes) {
        report.count(start.line, outcome);
    }
    let Counts { new, already_imported, unfunded, faults } = report.finish();
    ensure!(faults == 0, "nothing was {verb}: faults on {faults} of {} lines", starts.len());
    if options.check {
        println!("No faults: {} to be {verb}, {already_imported} already {verb}.", new + unfunded);
        if unfunded > 0 {
            println!("As the balances stand, funds are lacking for {unfunded}, unless earlier lines bring them.");
        }
        return Ok(());
    }

    let to_send: Vec<usize> =
        (0..starts.len()).filter(|&index| !matches!(outcomes[index], Outcome::AlreadyImported)).collect();
    let advice = format!("Running this again is safe: no line is {verb} twice");
    let mut report = Report::new(Pass::Send);
    report.begin("Sending", to_send.len());
    importer.send(&starts, &to_send, &mut report).await.with_context(|| format!("interrupted. {advice}"))?;
    let sent = report.finish();
    let already_imported = already_imported + sent.already_imported;
    println!("{} {verb}, {already_imported} already {verb}, {} refused.", sent.new, sent.faults);
    ensure!(sent.faults == 0, "put right what was refused. {advice}");
    Ok(())
}

/// A short hash that stands in for a text, so that millions of them fit in memory.
type Digest = [u8; 16];

fn digest(text: &str) -> Digest {
    *blake3::hash(text.as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes")
}
