//! `partida verify`: checks the books of one ledger or of all, and prints what is wrong.

use anyhow::ensure;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{databases, ledger};
use crate::ids::{DEFAULT_TENANT, LedgerId};
use crate::settings::Settings;
use crate::store::JournalRow;
use crate::terminal::printable;
use crate::verify;

#[derive(Args)]
pub struct Options {
    /// Only this ledger
    #[arg(long, value_name = "ID")]
    ledger: Option<LedgerId>,
    /// The id or name of that ledger's tenant. Needed only if several have a copy, or a tenant's database is down
    #[arg(long, requires = "ledger")]
    tenant: Option<String>,
}

pub async fn run(settings: &Settings, Options { ledger: only, tenant }: Options) -> anyhow::Result<()> {
    let services = settings.services()?;
    let databases = match only {
        Some(ledger_id) => vec![ledger::Selector { ledger_id, tenant }.database(settings).await?],
        None => databases::all(settings).await?,
    };
    let mut ledgers = Vec::new();
    for db in databases {
        let journals = services.journals(db).await?;
        let rows = JournalRow::list(&journals.db.reader, only).await?;
        ledgers.extend(rows.into_iter().map(|row| (journals.clone(), row)));
    }
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} entries, {eta} left")?;
    let bar = ProgressBar::new(ledgers.iter().map(|(_, ledger)| ledger.head.unsigned_abs()).sum()).with_style(style);
    let mut faulty = 0;
    for (done, (journals, journal)) in (1..).zip(&ledgers) {
        let report = verify::ledger(journals, journal.ledger_id, || bar.inc(1)).await?;
        let name = name_of(journal);
        bar.suspend(|| {
            for problem in &report.problems {
                println!("{name}: {}", printable(problem));
            }
            eprintln!("[{done}/{}] {name}: {report}", ledgers.len());
        });
        if !report.problems.is_empty() {
            faulty += 1;
        }
    }
    bar.finish_and_clear();
    ensure!(faulty == 0, "{faulty} of {} ledgers have problems", ledgers.len());
    let noun = if ledgers.len() == 1 { "ledger" } else { "ledgers" };
    println!("Checked {} {noun} and found nothing wrong.", ledgers.len());
    Ok(())
}

/// The id alone would not tell two tenants' copies of a ledger apart.
fn name_of(journal: &JournalRow) -> String {
    match journal.tenant_id.as_str() {
        DEFAULT_TENANT => format!("ledger {}", journal.ledger_id),
        tenant_id => format!("ledger {} of tenant {}", journal.ledger_id, printable(tenant_id)),
    }
}
