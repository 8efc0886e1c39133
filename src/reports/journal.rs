//! Every leg that was paid in a period, in the order of dates.

use foldhash::HashMap;
use poem_openapi::Object;
use serde::{Deserialize, Serialize};

use super::heading::end_or_present;
use crate::error::Result;
use crate::ids::{AccountId, LedgerId, PostingId};
use crate::posting::{Direction, Posting};
use crate::store::postings::{self, by_date};
use crate::tenancy::InLedger;
use crate::values::{Amount, Time};

/// One leg. Of `debit` and `credit`, one is zero.
#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct JournalLine {
    /// A hold is dated when it was captured.
    pub date: Time,
    pub transaction_id: PostingId,
    pub account_id: AccountId,
    pub account_alias: String,
    pub balance_key: String,
    pub asset_code: String,
    pub debit: Amount,
    pub credit: Amount,
    /// The leg's or else the transaction's, as it was posted.
    pub description: String,
}

/// Reads the journal's lines, a page at a time.
pub struct JournalReader {
    pub ledger: InLedger,
    pub progress: Progress,
}

/// All that a reader knows between two pages. Clients get it as their cursor.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub ledger_id: LedgerId,
    pub start: Option<Time>,
    pub end: Time,
    /// The last posting that the journal had when the report began.
    head: PostingId,
    after: by_date::Place,
}

pub struct JournalPage {
    pub lines: Vec<JournalLine>,
    pub has_more: bool,
}

impl JournalReader {
    /// Starts at the beginning of the period, unless `resumed` has the progress of an earlier reader.
    pub async fn open(ledger: InLedger, dates: [Option<Time>; 2], resumed: Option<Progress>) -> Result<Self> {
        if let Some(progress) = resumed {
            return Ok(Self { ledger, progress });
        }
        let journal = ledger.tenant.journals.record_all(ledger.id).await?;
        let [start, _] = dates;
        let after = (start.unwrap_or(Time::FIRST), PostingId::default());
        let end = end_or_present(dates, &journal);
        Ok(Self { progress: Progress { ledger_id: ledger.id, start, end, head: journal.last_id, after }, ledger })
    }

    /// Reads the legs of up to `limit` transactions.
    pub async fn next_page(&mut self, limit: u64) -> Result<JournalPage> {
        let Self { ledger, progress } = self;
        let db = ledger.reader();
        let page = by_date::paid_after(db, ledger.number, progress.after, (progress.end, progress.head), limit).await?;
        let mut paid = postings::by_id(db, ledger.number, &page.ids).await?;
        paid.sort_by_key(|posting| (posting.effective_at, posting.id));
        if let Some(last) = paid.last() {
            progress.after = (last.effective_at, last.id);
        }

        let captures = paid.iter().filter(|posting| posting.kind.settles());
        let holds =
            postings::headings(db, ledger.number, &Vec::from_iter(captures.filter_map(|it| it.subject))).await?;
        let holds = HashMap::from_iter(holds.into_iter().map(|hold| (hold.id, hold.description)));
        let lines = paid.iter().flat_map(|posting| {
            lines_of(posting, holds.get(&posting.transaction_id()).unwrap_or(&posting.labels.description))
        });
        Ok(JournalPage { lines: lines.collect(), has_more: page.has_more })
    }
}

fn lines_of(posting: &Posting, description: &str) -> impl Iterator<Item = JournalLine> {
    // A partial capture can leave a source with nothing to pay.
    posting.client_legs().filter(|leg| leg.amount > Amount::ZERO).map(move |leg| {
        let on_side = |side| if leg.side == side { leg.amount } else { Amount::ZERO };
        JournalLine {
            date: posting.effective_at,
            transaction_id: posting.transaction_id(),
            account_id: leg.balance.account_id,
            account_alias: leg.balance.address.alias.clone(),
            balance_key: leg.balance.address.key.clone(),
            asset_code: posting.asset.clone(),
            debit: on_side(Direction::Debit),
            credit: on_side(Direction::Credit),
            description: if leg.labels.description.is_empty() { description } else { &leg.labels.description }.into(),
        }
    })
}
