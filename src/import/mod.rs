//! Accounts and postings from CSV, through the HTTP API.
//!
//! Every line is checked, and only if all are sound are the new ones sent. Nothing is remembered between runs: the
//! server is asked what it already has, by alias or by idempotency key.

mod accounts;
mod amount;
mod date;
mod postings;
mod report;
mod sheet;
mod spelling;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use serde::Deserialize;
use url::Url;
use uuid::Uuid;

use self::accounts::AccountImporter;
use self::postings::PostingImporter;
pub use self::postings::Reading;
use self::report::{Counts, Pass, Report};
use self::sheet::column::Column;
use self::sheet::{RecordStart, Sheet, SheetOptions};
use crate::client::Api;
use crate::error::Code;
use crate::terminal::printable;

#[derive(Args)]
pub struct Options {
    /// The CSV file
    file: PathBuf,
    /// The ledger, as http://HOST/v1/organizations/ID/ledgers/ID
    #[arg(long, value_name = "LEDGER_URL", value_parser = parse_ledger_url)]
    url: Url,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Check the file and change nothing
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    sheet: SheetOptions,
}

/// What is wrong with a file or a line, and how to put it right.
type Fault = String;

/// What became of a line, or in a check, what would.
enum Outcome {
    New,
    /// The ledger has it from before.
    AlreadyImported,
    /// Not a fault in a check, since the funds may come from lines that the check does not post.
    Unfunded(Fault),
    Refused(Fault),
}

/// The API's error body.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApiError {
    code: String,
    message: String,
    transaction_id: Option<Uuid>,
}

impl ApiError {
    fn is(&self, code: Code) -> bool {
        self.code == code.describe().1
    }
}

/// What the lines of a file stand for. A line is named by its index among `places`.
trait Importer {
    /// What is done to a line, as in "3 lines were posted".
    const VERB: &str;

    /// What would become of each line. It changes nothing in the ledger.
    async fn check(&mut self, starts: &[RecordStart], report: &mut Report) -> anyhow::Result<Vec<Outcome>>;

    /// Sends the lines that the check found to be new, and counts each in the report.
    async fn send(&self, starts: &[RecordStart], new: &[usize], report: &mut Report) -> anyhow::Result<()>;
}

pub async fn accounts(options: Options) -> anyhow::Result<()> {
    let run = async {
        let sheet = open_sheet(&options, accounts::COLUMNS)?;
        let api = Api::at(&options.url, options.token.as_deref())?;
        import(&options, &sheet, AccountImporter::new(api, &sheet).await?).await
    };
    run.await.map_err(printable_error)
}

pub async fn postings(options: Options, reading: Reading) -> anyhow::Result<()> {
    let run = async {
        let sheet = open_sheet(&options, postings::COLUMNS)?;
        let api = Api::at(&options.url, options.token.as_deref())?;
        import(&options, &sheet, PostingImporter::new(api, &sheet, &reading)?).await
    };
    run.await.map_err(printable_error)
}

/// The error that ends a command is printed by its caller. All else goes through [`Report::say`].
fn printable_error(error: anyhow::Error) -> anyhow::Error {
    anyhow!(printable(&format!("{error:#}")))
}

fn open_sheet(options: &Options, columns: &'static [Column]) -> anyhow::Result<Sheet> {
    let file = options.file.display();
    let bytes = fs::read(&options.file).with_context(|| file.to_string())?;
    Sheet::new(&bytes, columns, &options.sheet).map_err(|faults| {
        let report = Report::new(Pass::Check);
        faults.iter().for_each(|fault| report.print(fault));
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
    starts.iter().zip(&outcomes).for_each(|(start, outcome)| report.count(start.line, outcome));
    let Counts { new, known, unfunded, faults } = report.finish();
    ensure!(faults == 0, "nothing was {verb}: faults on {faults} of {} lines", starts.len());
    if options.check {
        println!("No faults: {} to be {verb}, {known} already {verb}.", new + unfunded);
        if unfunded > 0 {
            println!("As the balances stand, funds are lacking for {unfunded}, unless earlier lines bring them.");
        }
        return Ok(());
    }

    let new = Vec::from_iter((0..starts.len()).filter(|&index| !matches!(outcomes[index], Outcome::AlreadyImported)));
    let advice = format!("Running this again is safe: no line is {verb} twice");
    let mut report = Report::new(Pass::Send);
    report.begin("Sending", new.len());
    importer.send(&starts, &new, &mut report).await.with_context(|| format!("interrupted. {advice}"))?;
    let sent = report.finish();
    println!("{} {verb}, {} already {verb}, {} refused.", sent.new, known + sent.known, sent.faults);
    ensure!(sent.faults == 0, "put right what was refused. {advice}");
    Ok(())
}

/// Stands for a text in a set of millions, at a fixed size.
type Digest = [u8; 16];

fn digest(text: &str) -> Digest {
    *blake3::hash(text.as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

fn parse_ledger_url(text: &str) -> anyhow::Result<Url> {
    let url: Url = text.parse()?;
    let backwards: Vec<_> = url.path().trim_end_matches('/').rsplit('/').collect();
    let is_ledger = matches!(backwards[..], [_, "ledgers", _, "organizations", "v1", ..]) && url.query().is_none();
    ensure!(is_ledger, "must end in /v1/organizations/ID/ledgers/ID");
    Ok(url)
}
