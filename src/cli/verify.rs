use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QueryTrait};
use uuid::Uuid;

use super::databases;
use crate::settings::Settings;
use crate::store::tables::journal;
use crate::verify;

pub async fn run(settings: &Settings, only: Option<Uuid>) -> anyhow::Result<()> {
    let wiring = settings.wiring()?;
    let databases = match only {
        Some(id) => vec![databases::of_ledger(settings, id).await?],
        None => databases::all(settings).await?,
    };
    let mut ledgers = Vec::new();
    for journals in databases.into_iter().map(|db| wiring.journals(db, None)) {
        let select =
            journal::Entity::find().apply_if(only, |select, id| select.filter(journal::Column::LedgerId.eq(id)));
        let rows = select.order_by_asc(journal::Column::Number).all(&journals.db.reader).await?;
        ledgers.extend(rows.into_iter().map(|row| (journals.clone(), row)));
    }
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} entries, {eta} left")?;
    let bar = ProgressBar::new(ledgers.iter().map(|(_, ledger)| ledger.head.unsigned_abs()).sum()).with_style(style);
    let mut faulty = 0;
    for (done, (journals, journal::Model { ledger_id: id, .. })) in (1..).zip(&ledgers) {
        let report = verify::ledger(journals, *id, || bar.inc(1)).await?;
        bar.suspend(|| {
            report.problems.iter().for_each(|problem| println!("ledger {id}: {problem}"));
            eprintln!("[{done}/{}] ledger {id}: {report}", ledgers.len());
        });
        faulty += usize::from(!report.problems.is_empty());
    }
    bar.finish_and_clear();
    ensure!(faulty == 0, "{faulty} of {} ledgers have problems", ledgers.len());
    println!("Checked {} ledgers and found nothing wrong.", ledgers.len());
    Ok(())
}
