//! Accounts and postings from CSV, through the HTTP API.
//!
//! The file is read twice and never held: once to check every line, and if all are sound, once more to send them.
//! Nothing is remembered between runs. The server recognises what it already has, by alias or by idempotency key.

mod accounts;
mod amount;
mod date;
mod header;
mod postings;
mod progress;
mod sheet;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use encoding_rs::Encoding;
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use uuid::Uuid;

use self::accounts::Accounts;
use self::header::Row;
use self::postings::Postings;
pub use self::postings::Reading;
use self::progress::{Progress, Tally};
use self::sheet::Sheet;
use crate::client::Api;
use crate::error::Code;

/// What the API takes in one batch.
const BATCH_LINES_MAX: usize = 1000;
/// Half of what the API takes, which leaves room for the line that crosses it.
const BATCH_BYTES_MAX: usize = 2 << 20;

#[derive(Args)]
pub struct Options {
    /// The CSV file
    file: PathBuf,
    /// The ledger, as http://HOST/v1/organizations/ID/ledgers/ID
    #[arg(long, value_name = "LEDGER_URL", value_parser = ledger_url)]
    url: Url,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Check the file and change nothing
    #[arg(long)]
    check: bool,
    /// The value on every line of a column that the file lacks, such as asset=USD
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Such as windows-1250 or shift_jis. UTF-8, UTF-16 and windows-1252 are recognised without it
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Check,
    Send,
}

/// What is wrong with a line, and how to put it right.
type Fault = String;

/// What became of a line, or in a check, what would.
enum Outcome {
    New,
    /// The ledger has it from before.
    Known,
    /// Not a fault in a check, since the funds may come from lines that the check does not post.
    Unfunded(Fault),
    Refused(Fault),
}

/// The API's error body.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refusal {
    code: String,
    message: String,
    transaction_id: Option<Uuid>,
}

impl Refusal {
    fn is(&self, code: Code) -> bool {
        self.code == code.describe().1
    }
}

/// What the lines of a file stand for. A value serves one pass.
trait Kind {
    /// What is done to a line, as in "3 lines were posted".
    const VERB: &str;

    /// The request body of a line.
    fn read(&mut self, row: &Row) -> Result<Value, Fault>;

    /// An outcome for each body, in order.
    async fn submit(&self, bodies: Vec<Value>, pass: Pass) -> anyhow::Result<Vec<Outcome>>;
}

pub async fn accounts(options: Options) -> anyhow::Result<()> {
    let sheet = Sheet::open(&options, accounts::COLUMNS).with_context(|| options.file.display().to_string())?;
    let accounts = Accounts::of(Api::at(&options.url, options.token.as_deref())?).await?;
    import(&options, &sheet, || accounts.clone()).await
}

pub async fn postings(options: Options, reading: Reading) -> anyhow::Result<()> {
    let sheet = Sheet::open(&options, postings::COLUMNS).with_context(|| options.file.display().to_string())?;
    reading.identifies(&sheet.header)?;
    let api = Api::at(&options.url, options.token.as_deref())?;
    import(&options, &sheet, || Postings::new(&api, &reading)).await
}

async fn import<K: Kind>(options: &Options, sheet: &Sheet, kind: impl Fn() -> K) -> anyhow::Result<()> {
    let (file, verb) = (options.file.display(), K::VERB);
    sheet.remarks().for_each(|remark| eprintln!("{remark}"));

    let checked = pass(sheet, kind(), Pass::Check).await.with_context(|| format!("nothing was {verb}"))?;
    ensure!(checked.lines() > 0, "{file} has no lines below its header");
    ensure!(checked.faults == 0, "nothing was {verb}: faults on {} of {} lines", checked.faults, checked.lines());
    if options.check {
        let Tally { new, known, unfunded, .. } = checked;
        println!("No faults: {} to be {verb}, {known} already {verb}.", new + unfunded);
        if unfunded > 0 {
            println!("As the balances stand, funds are lacking for {unfunded}, unless earlier lines bring them.");
        }
        return Ok(());
    }

    let advice = format!("Running this again is safe: no line is {verb} twice");
    let sent = pass(sheet, kind(), Pass::Send).await.with_context(|| format!("interrupted. {advice}"))?;
    println!("{} {verb}, {} already {verb}, {} refused.", sent.new, sent.known, sent.faults);
    ensure!(sent.faults == 0, "put right what was refused. {advice}");
    Ok(())
}

/// Batches go one after another, because a line may spend what an earlier one brings.
async fn pass<K: Kind>(sheet: &Sheet, mut kind: K, pass: Pass) -> anyhow::Result<Tally> {
    let mut progress = Progress::new(pass, sheet.bytes()?);
    let mut rows = sheet.rows()?;
    loop {
        let (mut lines, mut bodies, mut bytes) = (Vec::new(), Vec::new(), 0);
        while lines.len() < BATCH_LINES_MAX
            && bytes < BATCH_BYTES_MAX
            && let Some((line, row)) = rows.next().transpose()?
        {
            match row.and_then(|row| kind.read(&row)) {
                Ok(body) => {
                    bytes += body.to_string().len();
                    bodies.push(body);
                    lines.push((line, None));
                }
                Err(fault) => lines.push((line, Some(fault))),
            }
        }
        if lines.is_empty() {
            return Ok(progress.finish());
        }
        let mut outcomes = if bodies.is_empty() { Vec::new() } else { kind.submit(bodies, pass).await? }.into_iter();
        for (line, fault) in lines {
            let outcome = fault.map(Outcome::Refused).or_else(|| outcomes.next());
            progress.count(line, outcome.context("the server answered for too few lines")?);
        }
        progress.advance(sheet.bytes_read()?);
    }
}

/// Stands for a text in a set of millions, at a fixed size.
fn digest(text: &str) -> [u8; 16] {
    *blake3::hash(text.as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

fn ledger_url(text: &str) -> anyhow::Result<Url> {
    let url: Url = text.parse()?;
    let backwards: Vec<_> = url.path().trim_end_matches('/').rsplit('/').collect();
    let is_ledger = matches!(backwards[..], [_, "ledgers", _, "organizations", "v1", ..]) && url.query().is_none();
    ensure!(is_ledger, "must end in /v1/organizations/ID/ledgers/ID");
    Ok(url)
}

fn assignment(text: &str) -> anyhow::Result<(String, String)> {
    text.split_once('=').map(|(column, value)| (column.into(), value.into())).context("must be like asset=USD")
}

fn encoding(label: &str) -> anyhow::Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("is not the name of an encoding")
}
