//! From a request to a command for the journal, and from its receipts to the answer.

use poem_openapi::Object;
use serde::Serialize;
use serde_json::Value;

use super::batch_body::{self, BatchBody};
use super::bodies::{self, NewTransaction, Sides, Transfer};
use super::idempotency::{Idempotency, Posted};
use crate::error::{Code, Error, Result};
use crate::http::reply::ErrorBody;
use crate::http::{RequestPath, body};
use crate::ids::{LedgerIds, PostingId};
use crate::journal::{BatchOptions, Command, Item, Key, Receipt};
use crate::memory::usage;
use crate::posting::{Action, Kind, Labels};
use crate::tenancy::InLedger;
use crate::values::Amount;
use crate::views::TransactionView;

pub const BATCH_BYTES_MAX: usize = 4 << 20;
/// With these an entry stays well within a broker's largest message.
const BATCH_ITEMS_MAX: usize = 1000;
const BATCH_LEGS_MAX: usize = 10_000;
/// Each is a row to write.
const BATCH_METADATA_KEYS_MAX: usize = 100_000;
/// What a leg takes on its way, apart from its words: as an operation, as a row, and in the answer.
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

/// `kind` is what the route posts. For an ordinary one, the body says whether that is a hold.
pub async fn create<S: Sides>(
    path: RequestPath,
    key: Idempotency,
    mut json: Value,
    route: &str,
    kind: Kind,
) -> Result<Posted<TransactionView>> {
    bodies::check::<NewTransaction<S>>(&mut json)?;
    let (is_dry, request) = (take_dry_run(&mut json), canonical(route, &json));
    let (new, ledger): (NewTransaction<S>, _) = (body::typed(json)?, path.ledger().await?);
    let action = Action::Transfer(new.into_transfer(kind)?);
    post(&ledger, Command { is_dry, ..Command::single(action, key.given_or_implied_key(&ledger, &request)) }, key).await
}

pub async fn follow_up(
    path: RequestPath,
    key: Idempotency,
    verb: &str,
    part: PartOfTransaction,
    action: fn(PostingId, Option<Amount>) -> Action,
) -> Result<Posted<TransactionView>> {
    let (id, ledger, amount) = (path.id::<PostingId>("transaction_id")?, path.ledger().await?, part.amount);
    let request =
        [verb.as_bytes(), id.0.as_bytes(), amount.map(|amount| amount.to_string()).unwrap_or_default().as_bytes()]
            .concat();
    // Only a partial refund could post twice.
    let claim = match action(id, amount) {
        Action::Revert(_, Some(_)) => key.given_or_implied_key(&ledger, &request),
        _ => key.given_key(ledger.id, &request),
    };
    let is_dry = part.options.dry_run == Some(true);
    post(&ledger, Command { is_dry, ..Command::single(action(id, amount), claim) }, key).await
}

async fn post(ledger: &InLedger, command: Command, key: Idempotency) -> Result<Posted<TransactionView>> {
    let (is_dry, command) = (command.is_dry, Command { request_id: key.request_id, ..command });
    let receipt = ledger.tenant.journals.post(ledger.id, command).await?.remove(0)?;
    Ok(Posted::new(&view_of_receipt(ledger.ids(), &receipt), !is_dry, receipt.is_replay))
}

/// Each item is checked by itself, so that in a batch that is not atomic a malformed one spoils no other.
pub async fn batch(path: RequestPath, key: Idempotency, bytes: &[u8]) -> Result<Posted<BatchResults>> {
    let BatchBody { mut envelope, items: raw_items } = BatchBody::split(bytes, BATCH_ITEMS_MAX).await?;
    let is_dry = take_dry_run(&mut envelope);
    body::check::<NewBatch>(&envelope)?;
    let (is_atomic, ledger) = (envelope["atomic"] == true, path.ledger().await?);
    let (mut items, mut texts) = (Vec::new(), Vec::new());
    for item in raw_items {
        let json = body::parse_reserved_json(item.get().as_bytes())?;
        texts.push(batch_body::text(&json));
        let item = parse_item(&ledger, &key, json);
        if let Some(new) = item.action.as_ref().ok().and_then(Action::transfer) {
            let labels = new.legs.iter().map(|leg| &leg.labels).chain([&new.labels]);
            usage::reserve(LEG_BYTES * new.legs.len() + 2 * labels.map(Labels::estimated_bytes).sum::<usize>()).await?;
        }
        items.push(item);
    }
    check_size(&items)?;
    let request = canonical("batch", &batch_body::rejoin(&envelope, &texts));
    drop(texts);
    let claim = match items.iter().all(|item| item.key.is_some() || item.action.is_err()) {
        true => key.given_key(ledger.id, &request),
        false => key.given_or_implied_key(&ledger, &request),
    };
    let command =
        Command { is_dry, request_id: key.request_id, ..Command::batch(items, BatchOptions { is_atomic, key: claim }) };
    let receipts = ledger.tenant.journals.post(ledger.id, command).await?;
    let has_posted = receipts.iter().any(Result::is_ok);
    let is_replay = has_posted && receipts.iter().flatten().all(|receipt| receipt.is_replay);
    let results = receipts.iter().map(|receipt| BatchResult {
        status: receipt.as_ref().map_or_else(|error| error.code.describe().0, |_| 201),
        replayed: receipt.as_ref().is_ok_and(|receipt| receipt.is_replay),
        transaction: receipt.as_ref().ok().map(|receipt| view_of_receipt(ledger.ids(), receipt)),
        error: receipt.as_ref().err().map(ErrorBody::of),
    });
    Ok(Posted::new(&BatchResults { results: results.collect() }, has_posted && !is_dry, is_replay))
}

fn check_size(items: &[Item]) -> Result<()> {
    let transfers = || items.iter().filter_map(|item| item.action.as_ref().ok()?.transfer());
    let legs = || transfers().flat_map(|transfer| &transfer.legs);
    let labels = transfers().map(|transfer| &transfer.labels).chain(legs().map(|leg| &leg.labels));
    let sizes = [
        (legs().count(), BATCH_LEGS_MAX, "legs"),
        (labels.map(Labels::metadata_keys).sum(), BATCH_METADATA_KEYS_MAX, "keys of metadata"),
    ];
    match sizes.into_iter().find(|(size, max, _)| size > max) {
        Some((_, max, what)) => {
            Err(Code::InvalidField.field("transactions", format!("must have at most {max} {what} in all")))
        }
        None => Ok(()),
    }
}

fn parse_item(ledger: &InLedger, headers: &Idempotency, mut json: Value) -> Item {
    let read = || {
        bodies::check::<BatchItem>(&mut json)?;
        if json.get("dryRun").is_some_and(|sent| !sent.is_null()) {
            return Err(Code::UnknownField.field("dryRun", "goes on the batch, not on one of its transactions"));
        }
        let key = json.as_object_mut().and_then(|fields| fields.remove("idempotencyKey"));
        let key = key.as_ref().and_then(Value::as_str).filter(|key| !key.is_empty());
        let key = key.map(|key| Key::given(ledger.id, key.as_bytes(), &canonical("json", &json), headers.lifetime));
        Ok::<_, Error>((body::typed::<NewTransaction<Transfer>>(json)?.into_transfer(Kind::Direct)?, key))
    };
    match read() {
        Ok((transfer, key)) => Item { action: Ok(Action::Transfer(transfer)), key },
        Err(refusal) => Item { action: Err(refusal), key: None },
    }
}

/// A dry run is otherwise the same request as the real one, so it finds that one's key.
fn take_dry_run(json: &mut Value) -> bool {
    let fields = json.as_object_mut().filter(|fields| fields.get("dryRun").is_some_and(Value::is_boolean));
    fields.and_then(|fields| fields.remove("dryRun")) == Some(true.into())
}

/// The route, and the body without spaces and with its keys sorted.
fn canonical(route: &str, json: &impl Serialize) -> Vec<u8> {
    let mut request = Vec::with_capacity(512);
    request.extend(route.as_bytes());
    serde_json::to_writer(&mut request, json).expect("JSON can be written as JSON");
    request
}

/// Depends on the posting alone, so a repeated request gets the same bytes however much later.
fn view_of_receipt(ledger: LedgerIds, receipt: &Receipt) -> TransactionView {
    TransactionView::of_step(ledger, &receipt.opening, &receipt.posting, false)
}
