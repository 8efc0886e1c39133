//! Lists and counts of transactions. They include only what has been recorded in the database.

use futures_util::{StreamExt, stream};
use poem_openapi::types::ParseFromParameter;

use crate::error::{Error, Result};
use crate::http::filter::Filters;
use crate::http::{Count, Counted, Filter, Listed, Listing, Page, PagingStyle, Reply};
use crate::ids::PostingId;
use crate::memory::usage::{self, Spawner};
use crate::posting::Status;
use crate::store::postings::PostingRow;
use crate::store::search::AmountRange;
use crate::store::search::transactions::{self, TransactionCandidates, TransactionSearch};
use crate::store::{self, balances, postings};
use crate::tenancy::InLedger;
use crate::values::Metadata;
use crate::views::{self, Recording, TransactionView};

/// A page whose postings are larger than this is read and sent in parts of about this size.
const PART_KILOBYTES: usize = 1 << 10;
/// Each row's legs are searched once for each balance of the account, which with many is too slow to be shared.
const SHARED_SOURCES_MAX: usize = 8;

impl Listed for TransactionView {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    const FILTERS: &[Filter] = &[
        Filter::choice("status", &["APPROVED", "PENDING", "CANCELED", "NOTED", "CREATED"]),
        Filter::exact("route").applied_by_route(),
        Filter::id("account_id").applied_by_route(),
        Filter::id("parent_transaction_id").applied_by_route(),
        Filter::amount("min_amount"),
        Filter::amount("max_amount"),
    ];
}

pub async fn list(ledger: InLedger, listing: &Listing<TransactionView>) -> Result<Reply<Page<TransactionView>>> {
    let mut candidates = matching_transactions(&ledger, &listing.filters).await?;
    // A count does not get this access path, which is slower than a scan when it yields most rows.
    candidates.access_paths.extend(listing.filters.dates.map(|dates| transactions::by_dates(ledger.number, dates)));
    let only_probes = listing.is_plain_page(&["account_id"]) && candidates.source_count() <= SHARED_SOURCES_MAX;
    let db = ledger.shared_reads_if(only_probes);
    let mut rows = listing.rows(&db, candidates).await?;
    // The page is made of ids first, so that the extra row that tells whether more follow is never read in full.
    let page = listing.page(rows.iter().map(|row| row.id).collect(), |id: &PostingId| id.0);
    rows.truncate(page.items.len());
    // The rows of a previous page were read backward.
    if page.items.first() != rows.first().map(|row| &row.id) {
        rows.reverse();
    }
    if kilobytes(&rows) <= PART_KILOBYTES {
        return Ok(Reply::serialized(&page.with_items(views(&ledger, rows).await?)));
    }

    let parts = in_parts(rows);
    let spawner = Spawner::current();
    let metadata = parts.iter().flatten().flat_map(|row| &row.metadata).map(Metadata::estimated_bytes).sum::<usize>();
    let largest_part = parts.iter().map(|part| postings::bytes_to_show(part)).max().unwrap_or_default();
    usage::reserve(metadata + largest_part).await?;
    let chunks = stream::iter(parts).enumerate().then(move |(index, rows)| {
        // The read is spawned, so that a client that stops reading keeps no database connection and no slot.
        let chunk = spawner.spawn(part_as_json(ledger.clone(), rows, index));
        async { chunk.await.map_err(Error::internal)? }
    });
    let [start, end] = page.json_around_items().map(|text| stream::iter([Ok(text)]));
    Ok(Reply::streamed(start.chain(chunks).chain(end)))
}

fn kilobytes(rows: &[PostingRow]) -> usize {
    rows.iter().map(|row| row.kilobytes as usize).sum()
}

fn in_parts(rows: Vec<PostingRow>) -> Vec<Vec<PostingRow>> {
    let mut parts = Vec::<Vec<PostingRow>>::new();
    for row in rows {
        match parts.last_mut().filter(|part| kilobytes(part) + row.kilobytes as usize <= PART_KILOBYTES) {
            Some(part) => part.push(row),
            None => parts.push(vec![row]),
        }
    }
    parts
}

/// Returns some items of a JSON array, without its brackets. Each part but the first starts with a comma.
async fn part_as_json(ledger: InLedger, rows: Vec<PostingRow>, part_index: usize) -> Result<Vec<u8>> {
    let _slot = ledger.tenant.slow_query_slot().await;
    let mut json = store::json(&views(&ledger, rows).await?).into_bytes();
    json.pop();
    if part_index == 0 {
        json.remove(0);
    } else {
        json[0] = b',';
    }
    Ok(json)
}

async fn views(ledger: &InLedger, rows: Vec<PostingRow>) -> Result<Vec<TransactionView>> {
    let db = &ledger.shared_reads();
    let transactions = postings::transactions(db, ledger.number, rows).await?;
    let mut views =
        Vec::from_iter(transactions.iter().map(|found| TransactionView::of(ledger.ids(), found, Recording::Done)));
    views::transaction::amend(db, ledger.number, &mut views).await?;
    Ok(views)
}

pub async fn count(ledger: &InLedger, listing: Listing<Counted<TransactionView>>) -> Result<Count> {
    listing.count(ledger.reader(), matching_transactions(ledger, &listing.filters).await?).await
}

async fn matching_transactions(ledger: &InLedger, filters: &Filters) -> Result<TransactionCandidates> {
    let balances = match filters.get("account_id") {
        Some(account_id) => Some(balances::all_of_account(&ledger.shared_reads(), ledger.id, account_id).await?),
        None => None,
    };
    let status = filters.get::<String>("status");
    let search = TransactionSearch {
        status: status.and_then(|text| Status::parse_from_parameter(&text.to_uppercase()).ok()),
        route: filters.get("route"),
        parent: filters.get("parent_transaction_id"),
        balances: balances.map(|rows| rows.iter().map(|row| row.number).collect()),
        amounts: AmountRange { min: filters.get("min_amount"), max: filters.get("max_amount") },
    };
    search.candidates(ledger.tenant.db(), ledger.number).await
}
