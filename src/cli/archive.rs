//! `partida export`, and `partida import ledger`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use uuid::Uuid;

use super::databases;
use crate::archive;
use crate::settings::Settings;
use crate::tenancy::DEFAULT_TENANT;

#[derive(Args)]
pub struct Export {
    ledger_id: Uuid,
    /// By default, standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Import {
    file: PathBuf,
    /// Who gets the ledger
    #[arg(long, value_name = "ID", default_value = DEFAULT_TENANT)]
    tenant: String,
}

pub async fn export(settings: &Settings, Export { ledger_id, output }: Export) -> anyhow::Result<()> {
    let journals = settings.wiring()?.journals(databases::of_ledger(settings, ledger_id).await?, None);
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
    let journals = settings.wiring()?.journals(databases::of_tenant(settings, &tenant).await?, None);
    let progress = progress()?;
    let (ledger_id, is_new) = archive::import(&journals, &tenant, &file, &progress).await?;
    progress.finish_and_clear();
    if is_new {
        println!("Imported ledger {ledger_id}.");
    } else {
        println!("Ledger {ledger_id} is here already.");
    }
    Ok(())
}

fn progress() -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?))
}
