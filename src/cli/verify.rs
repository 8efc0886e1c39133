use anyhow::ensure;
use indicatif::{ProgressBar, ProgressStyle};
use sea_orm::{EntityTrait, QueryOrder};
use uuid::Uuid;

use crate::journal::Journals;
use crate::store::tables::journal;
use crate::verify;

pub async fn run(journals: &Journals, only: Option<Uuid>) -> anyhow::Result<()> {
    let ledgers = match only {
        Some(id) => vec![journal::Model::of(&journals.db.reader, id).await?],
        None => journal::Entity::find().order_by_asc(journal::Column::Number).all(&journals.db.reader).await?,
    };
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} entries, {eta} left")?;
    let bar = ProgressBar::new(ledgers.iter().map(|ledger| ledger.head.unsigned_abs()).sum()).with_style(style);
    let mut faulty = 0;
    for (done, id) in (1..).zip(ledgers.iter().map(|ledger| ledger.ledger_id)) {
        let report = verify::ledger(journals, id, || bar.inc(1)).await?;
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
