//! `partida export`, and `partida import ledger`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{databases, ledger};
use crate::archive::{self, ImportOutcome};
use crate::ids::DEFAULT_TENANT;
use crate::registry::tenant;
use crate::settings::Settings;

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    ledger: ledger::Selector,
    /// By default, standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Import {
    file: PathBuf,
    /// The id or name of the tenant that gets the ledger
    #[arg(long, default_value = DEFAULT_TENANT)]
    tenant: String,
}

pub async fn export(settings: &Settings, Export { ledger, output }: Export) -> anyhow::Result<()> {
    let ledger_id = ledger.ledger_id;
    let journals = settings.services()?.journals(ledger.database(settings).await?).await?;
    let progress = progress()?;
    let entries = match output {
        None => archive::export(&journals, ledger_id, BufWriter::new(std::io::stdout()), &progress).await?,
        Some(path) => {
            // An export that fails leaves an earlier one in its place.
            let folder = path.parent().unwrap_or(Path::new("."));
            let cannot_write = || format!("cannot write {}", path.display());
            let file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
            let entries = archive::export(&journals, ledger_id, BufWriter::new(&file), &progress).await?;
            file.as_file().sync_all()?;
            file.persist(&path).with_context(cannot_write)?;
            entries
        }
    };
    progress.finish_and_clear();
    eprintln!("Exported ledger {ledger_id} up to entry {entries}.");
    Ok(())
}

pub async fn import(settings: &Settings, Import { file, tenant }: Import) -> anyhow::Result<()> {
    let main = databases::existing_or_empty(settings).await?;
    let tenant = tenant::get(&main.reader, &tenant).await?;
    let db = databases::migrated(databases::of_tenant(settings, main, &tenant).await?).await?;
    let journals = settings.services()?.journals(db).await?;
    let progress = progress()?;
    let outcome = archive::import(&journals, &tenant.id, &file, &progress).await?;
    progress.finish_and_clear();
    match outcome {
        ImportOutcome::Imported(ledger_id) => println!("Imported ledger {ledger_id}."),
        ImportOutcome::AlreadyPresent(ledger_id) => println!("Ledger {ledger_id} is here already."),
    }
    Ok(())
}

fn progress() -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?))
}
