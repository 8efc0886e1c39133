//! From a request to a command for the journal, and from its receipts to the answer.

use poem_openapi::Object;
use serde::Serialize;
use serde_json::Value;

use super::batch_body::{self, BatchBody};
use super::bodies::{self, NewTransaction, SendField, Transfer};
use super::idempotency::{Idempotency, Posted};
use crate::error::{Code, Result};
use crate::http::reply::ErrorBody;
use crate::http::{Reply, RequestPath, body};
use crate::ids::{LedgerIds, PostingId};
use crate::journal::{BatchOptions, Command, Item, Key, Receipt};
use crate::memory::usage;
use crate::posting::{Action, Kind, Labels};
use crate::tenancy::InLedger;
use crate::values::{Amount, Calendar};
use crate::views::{Recording, TransactionView};

pub const BATCH_BYTES_MAX: usize = 4 << 20;
/// With these limits, a batch's entry stays well within a broker's largest message.
const BATCH_ITEMS_MAX: usize = 1000;
const BATCH_LEGS_MAX: usize = 10_000;
/// Each key of metadata is a row to write.
const BATCH_METADATA_KEYS_MAX: usize = 100_000;
/// The memory that a leg takes as an operation, as a row and in the answer, without its description and metadata.
const LEG_BYTES: usize = 3 << 10;

#[derive(Default, Object)]
#[oai(rename_all = "camelCase")]
pub struct PartOfTransaction {
    /// By default all that is left. Several legs share it in proportion.
    pub amount: Option<Amount>,
    #[oai(flatten)]
    pub options: DryRunOption,
}

#[derive(Default, Object)]
#[oai(rename = "Trial", rename_all = "camelCase")]
pub struct DryRunOption {
    /// Answers 200 with what would be posted, and changes nothing.
    dry_run: Option<bool>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewBatch {
    /// All or nothing. Otherwise each transaction is posted or refused by itself.
    atomic: bool,
    /// They are decided in order, each seeing those before it, and may be in different assets.
    #[oai(validator(min_items = 1, max_items = 1000))]
    transactions: Vec<BatchItem>,
    #[oai(flatten)]
    options: DryRunOption,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct BatchItem {
    #[oai(flatten)]
    transaction: NewTransaction<Transfer>,
    /// The same as `X-Idempotency` on this transaction alone.
    #[oai(validator(max_length = 255))]
    idempotency_key: Option<String>,
}

#[derive(Object, Serialize)]
pub struct BatchResults {
    /// One for each transaction, in order.
    results: Vec<BatchResult>,
    /// In a dry run, the zone in which the ledger reads dates. A client that may only post can learn it here.
    #[serde(skip_serializing_if = "Option::is_none")]
    calendar: Option<Calendar>,
}

#[derive(Object, Serialize)]
struct BatchResult {
    /// What the transaction would have got by itself.
    status: u16,
    replayed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    transaction: Option<TransactionView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorBody>,
}

/// Posts a new transaction. `route` is part of the request's idempotency digest, so its text must never change.
/// `kind` is what the route posts, except that the body can turn [`Kind::Direct`] into a hold.
pub async fn create<S: SendField>(
    path: RequestPath,
    idempotency: Idempotency,
    mut json: Value,
    route: &str,
    kind: Kind,
) -> Result<Posted<TransactionView>> {
    bodies::check::<NewTransaction<S>>(&mut json)?;
    let is_dry = take_dry_run(&mut json);
    let request = canonical(route, &json);
    let new: NewTransaction<S> = body::typed(json)?;
    let ledger = path.ledger().await?;
    let action = Action::Transfer(new.into_transfer(kind)?);
    let key = idempotency.given_or_implied_key(&ledger, &request);
    post(&ledger, Command { is_dry, request_id: idempotency.request_id, ..Command::single(action, key) }).await
}

/// Commits, cancels or reverts the transaction that the path names. `verb` is part of the request's idempotency digest,
/// so its text must never change.
pub async fn follow_up(
    path: RequestPath,
    idempotency: Idempotency,
    verb: &str,
    part: PartOfTransaction,
    make_action: fn(PostingId, Option<Amount>) -> Action,
) -> Result<Posted<TransactionView>> {
    let id: PostingId = path.id("transaction_id")?;
    let ledger = path.ledger().await?;
    let amount_text = part.amount.map(|amount| amount.to_string()).unwrap_or_default();
    let request = [verb.as_bytes(), id.0.as_bytes(), amount_text.as_bytes()].concat();
    let action = make_action(id, part.amount);
    // Only a partial refund could post twice, so only that needs an implied key.
    let key = match action {
        Action::Revert(_, Some(_)) => idempotency.given_or_implied_key(&ledger, &request),
        _ => idempotency.given_key(ledger.id, &request),
    };
    let is_dry = part.options.dry_run == Some(true);
    post(&ledger, Command { is_dry, request_id: idempotency.request_id, ..Command::single(action, key) }).await
}

/// Sends a command with one item to the journal, and answers with its receipt.
async fn post(ledger: &InLedger, command: Command) -> Result<Posted<TransactionView>> {
    let is_dry = command.is_dry;
    let receipt = ledger.tenant.journals.post(ledger.id, command).await?.remove(0)?;
    let reply = Reply::serialized(&view_of_receipt(ledger.ids(), &receipt));
    Ok(Posted { reply, is_posted: !is_dry, is_replay: receipt.is_replay })
}

/// Posts a batch. Each item is checked by itself, so that a malformed one spoils no other unless the batch is atomic.
pub async fn batch(path: RequestPath, idempotency: Idempotency, bytes: &[u8]) -> Result<Posted<BatchResults>> {
    let BatchBody { mut envelope, items: raw_items } = BatchBody::split(bytes, BATCH_ITEMS_MAX).await?;
    let is_dry = take_dry_run(&mut envelope);
    body::check::<NewBatch>(&envelope)?;
    let is_atomic = envelope["atomic"] == true;
    let ledger = path.ledger().await?;

    let mut items = Vec::new();
    let mut texts = Vec::new();
    for raw_item in raw_items {
        let json = body::parse_reserved_json(raw_item.get().as_bytes())?;
        texts.push(batch_body::text(&json));
        let item =
            parse_item(&ledger, &idempotency, json).unwrap_or_else(|refusal| Item { action: Err(refusal), key: None });
        if let Ok(action) = &item.action
            && let Some(transfer) = action.transfer()
        {
            let labels = transfer.legs.iter().map(|leg| &leg.labels).chain([&transfer.labels]);
            let label_bytes: usize = labels.map(Labels::estimated_bytes).sum();
            usage::reserve(LEG_BYTES * transfer.legs.len() + 2 * label_bytes).await?;
        }
        items.push(item);
    }
    check_size(&items)?;

    let request = canonical("batch", &batch_body::rejoin(&envelope, &texts));
    drop(texts);
    let could_post_twice = items.iter().any(|item| item.key.is_none() && item.action.is_ok());
    let key = if could_post_twice {
        idempotency.given_or_implied_key(&ledger, &request)
    } else {
        idempotency.given_key(ledger.id, &request)
    };
    let options = BatchOptions { is_atomic, key };
    let command = Command { is_dry, request_id: idempotency.request_id, ..Command::batch(items, options) };
    let receipts = ledger.tenant.journals.post(ledger.id, command).await?;

    let has_posted = receipts.iter().any(Result::is_ok);
    let is_replay = has_posted && receipts.iter().flatten().all(|receipt| receipt.is_replay);
    let results = receipts.iter().map(|receipt| BatchResult::of(ledger.ids(), receipt)).collect();
    let calendar = if is_dry { Some(ledger.calendar().await?) } else { None };
    let reply = Reply::serialized(&BatchResults { results, calendar });
    Ok(Posted { reply, is_posted: has_posted && !is_dry, is_replay })
}

impl BatchResult {
    fn of(ledger: LedgerIds, outcome: &Result<Receipt>) -> Self {
        match outcome {
            Ok(receipt) => Self {
                status: 201,
                replayed: receipt.is_replay,
                transaction: Some(view_of_receipt(ledger, receipt)),
                error: None,
            },
            Err(error) => {
                let (status, ..) = error.code.describe();
                Self { status, replayed: false, transaction: None, error: Some(ErrorBody::of(error)) }
            }
        }
    }
}

fn check_size(items: &[Item]) -> Result<()> {
    let mut legs = 0;
    let mut metadata_keys = 0;
    for transfer in items.iter().filter_map(|item| item.action.as_ref().ok()?.transfer()) {
        legs += transfer.legs.len();
        metadata_keys += transfer.labels.metadata_keys();
        metadata_keys += transfer.legs.iter().map(|leg| leg.labels.metadata_keys()).sum::<usize>();
    }
    let too_many =
        |what, max| Code::InvalidField.field("transactions", format!("must have at most {max} {what} in all"));
    if legs > BATCH_LEGS_MAX {
        return Err(too_many("legs", BATCH_LEGS_MAX));
    }
    if metadata_keys > BATCH_METADATA_KEYS_MAX {
        return Err(too_many("keys of metadata", BATCH_METADATA_KEYS_MAX));
    }
    Ok(())
}

/// Reads one transaction of a batch. Its key has the digest that it would have if it were sent alone.
fn parse_item(ledger: &InLedger, idempotency: &Idempotency, mut json: Value) -> Result<Item> {
    bodies::check::<BatchItem>(&mut json)?;
    if json.get("dryRun").is_some_and(|sent| !sent.is_null()) {
        return Err(Code::UnknownField.field("dryRun", "goes on the batch, not on one of its transactions"));
    }
    let key = match json.as_object_mut().and_then(|fields| fields.remove("idempotencyKey")) {
        Some(Value::String(key)) if !key.is_empty() => {
            Some(Key::given(ledger.id, key.as_bytes(), &canonical("json", &json), idempotency.lifetime))
        }
        _ => None,
    };
    let transfer = body::typed::<NewTransaction<Transfer>>(json)?.into_transfer(Kind::Direct)?;
    Ok(Item { action: Ok(Action::Transfer(transfer)), key })
}

/// Removes `dryRun` from a body and returns its value. A dry run then has the same digest as the real request, so it
/// finds that one's key.
fn take_dry_run(json: &mut Value) -> bool {
    let Some(fields) = json.as_object_mut() else { return false };
    let Some(&Value::Bool(is_dry)) = fields.get("dryRun") else { return false };
    fields.remove("dryRun");
    is_dry
}

/// Returns the bytes that identify a request: its route, then its body without spaces and with its keys sorted.
fn canonical(route: &str, json: &impl Serialize) -> Vec<u8> {
    let mut request = Vec::with_capacity(512);
    request.extend(route.as_bytes());
    serde_json::to_writer(&mut request, json).expect("JSON can be written as JSON");
    request
}

/// The view depends on the posting alone, so a repeated request gets the same bytes however much later it comes.
pub fn view_of_receipt(ledger: LedgerIds, receipt: &Receipt) -> TransactionView {
    TransactionView::of_step(ledger, &receipt.opening, &receipt.posting, Recording::Awaited)
}
