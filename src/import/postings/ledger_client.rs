//! The requests that an import of postings makes to the server, and their answers.

use anyhow::{bail, ensure};
use futures_util::{Stream, StreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::payment::{NAME_KEY, Payment};
use crate::client::{Api, ApiError, ensure_success, send_with_retries};
use crate::error::Code;
use crate::import::{BATCH_BYTES_MAX, BATCH_LINES_MAX, Outcome};
use crate::posting::ids_at;
use crate::values::{Amount, Calendar, REFERENCE_KEY, Time};

/// A server allows pages of this size unless its operator has lowered the limit.
const PAGE_LIMIT: &str = "100";
const REQUESTS_IN_FLIGHT: usize = 16;

pub struct LedgerClient {
    api: Api,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    Post,
}

/// The server's answer to one request of a batch.
pub struct Answer {
    pub outcome: Outcome,
    /// The transaction that already had the request's key. If its request was the same, it is `AlreadyImported`.
    pub existing_id: Option<Uuid>,
}

/// A transaction of the ledger, in the form of a line so that the two can be compared.
pub struct Posted {
    pub id: Uuid,
    pub payment: Payment,
}

impl LedgerClient {
    pub fn new(api: Api) -> Self {
        Self { api }
    }

    /// Sends the requests in batches. Each comes with a label, which is handed back with its answer.
    pub async fn submit<Label>(
        &self,
        mode: Mode,
        requests: impl Iterator<Item = (Label, Value)>,
        mut on_answer: impl FnMut(Label, Answer),
    ) -> anyhow::Result<()> {
        self.in_batches(mode, requests, |label, item| on_answer(label, item.into())).await
    }

    /// Batches go one after another, because a line may spend what an earlier one brings.
    async fn in_batches<Label>(
        &self,
        mode: Mode,
        mut requests: impl Iterator<Item = (Label, Value)>,
        mut on_answer: impl FnMut(Label, BatchResult),
    ) -> anyhow::Result<()> {
        loop {
            let mut labels = Vec::new();
            let mut items = String::new();
            while labels.len() < BATCH_LINES_MAX
                && items.len() < BATCH_BYTES_MAX
                && let Some((label, request)) = requests.next()
            {
                if !labels.is_empty() {
                    items.push(',');
                }
                items += &request.to_string();
                labels.push(label);
            }
            if labels.is_empty() {
                return Ok(());
            }
            let BatchResponse { results, .. } = self.send_batch(mode, &items).await?;
            ensure!(
                results.len() == labels.len(),
                "the server answered for {} of {} lines",
                results.len(),
                labels.len()
            );
            for (label, result) in labels.into_iter().zip(results) {
                on_answer(label, result);
            }
        }
    }

    async fn send_batch(&self, mode: Mode, items: &str) -> anyhow::Result<BatchResponse> {
        let batch = format!(r#"{{"atomic":false,"dryRun":{},"transactions":[{items}]}}"#, mode == Mode::DryRun);
        let request = self.api.request(Method::POST, "transactions/batch").header(CONTENT_TYPE, "application/json");
        Ok(ensure_success(send_with_retries(request.body(batch)).await?).await?.json().await?)
    }

    /// Any dry run tells the ledger's time zone, whereas reading its settings would take a further scope.
    pub async fn calendar(&self) -> anyhow::Result<Calendar> {
        Ok(self.send_batch(Mode::DryRun, "{}").await?.calendar)
    }

    /// Finds the transactions that have these keys, by a dry run of a payment between accounts that cannot exist.
    pub async fn existing_ids<Label>(
        &self,
        keys: impl Iterator<Item = (Label, String)>,
        mut found: impl FnMut(Label, Uuid),
    ) -> anyhow::Result<()> {
        let legs = |alias| json!([{"accountAlias": alias, "amount": {"asset": "NONE", "value": "1"}}]);
        let from = legs("no payer");
        let to = legs("no payee");
        let send = json!({"asset": "NONE", "value": "1", "source": {"from": from}, "distribute": {"to": to}});
        let requests = keys.map(|(label, key)| (label, json!({"idempotencyKey": key, "send": send})));
        // Only an answer about the accounts shows that the server looked for the key and found it free.
        let mut is_conclusive = true;
        let on_answer = |label, item: BatchResult| match item.error {
            Some(ref refusal @ ApiError { transaction_id: Some(id), .. }) if refusal.is(Code::Repeated) => {
                found(label, id)
            }
            refusal => is_conclusive &= refusal.is_some_and(|refusal| refusal.is(Code::UnknownBalance)),
        };
        self.in_batches(Mode::DryRun, requests, on_answer).await?;
        ensure!(is_conclusive, "the server did not say which lines it has already");
        Ok(())
    }

    /// Reads transactions, in the order given.
    pub fn read<Label>(
        &self,
        ids: impl IntoIterator<Item = (Label, Uuid)>,
    ) -> impl Stream<Item = anyhow::Result<(Label, Posted)>> {
        let read = move |(label, id)| async move { Ok((label, self.read_one(id).await?)) };
        stream::iter(ids).map(read).buffered(REQUESTS_IN_FLIGHT)
    }

    async fn read_one(&self, id: Uuid) -> anyhow::Result<Posted> {
        let response = send_with_retries(self.api.request(Method::GET, &format!("transactions/{id}"))).await?;
        if response.status() == StatusCode::FORBIDDEN {
            bail!(
                "a line may have been posted before as transaction {id}, with other details or from another place \
                 in the file. To compare them, the token needs the scope transactions:read"
            );
        }
        Ok(ensure_success(response).await?.json::<Transaction>().await?.into())
    }

    /// Lists the wanted transactions that an import of this name has posted, or `None` if the token may not list.
    pub async fn list_imported(
        &self,
        name: &str,
        is_wanted: impl Fn(Uuid) -> bool,
    ) -> anyhow::Result<Option<Vec<Posted>>> {
        let filter = format!("metadata.{NAME_KEY}");
        let mut limit = Some(PAGE_LIMIT);
        let mut cursor: Option<String> = None;
        let mut found = Vec::new();
        loop {
            let query = [(filter.as_str(), Some(name)), ("limit", limit), ("cursor", cursor.as_deref())];
            let path = format!("transactions?{}", serde_urlencoded::to_string(query)?);
            let response = send_with_retries(self.api.request(Method::GET, &path)).await?;
            match response.status() {
                StatusCode::FORBIDDEN => return Ok(None),
                // The operator may have lowered the largest limit, so the server's default is tried next.
                StatusCode::BAD_REQUEST if limit.is_some() => {
                    limit = None;
                    continue;
                }
                _ => {}
            }
            let page: Page = ensure_success(response).await?.json().await?;
            // A reversal has the metadata of what it reverses.
            let lines = page.items.into_iter().filter(|item| item.parent_transaction_id.is_none());
            found.extend(lines.filter(|item| is_wanted(item.id)).map(Posted::from));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(Some(found));
            }
        }
    }
}

#[derive(Deserialize)]
struct BatchResponse {
    results: Vec<BatchResult>,
    #[serde(default)]
    calendar: Calendar,
}

#[derive(Deserialize)]
struct BatchResult {
    #[serde(default)]
    replayed: bool,
    transaction: Option<Identified>,
    error: Option<ApiError>,
}

#[derive(Deserialize)]
struct Identified {
    id: Uuid,
}

impl From<BatchResult> for Answer {
    fn from(result: BatchResult) -> Self {
        let Some(error) = result.error else {
            if result.replayed {
                let existing_id = result.transaction.map(|transaction| transaction.id);
                return Self { outcome: Outcome::AlreadyImported, existing_id };
            }
            return Self { outcome: Outcome::New, existing_id: None };
        };
        if error.is(Code::InsufficientFunds) {
            return Self { outcome: Outcome::Unfunded(error.message), existing_id: None };
        }
        let existing_id = if error.is(Code::Repeated) { error.transaction_id } else { None };
        Self { outcome: Outcome::Refused(error.message), existing_id }
    }
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Transaction>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction {
    id: Uuid,
    parent_transaction_id: Option<Uuid>,
    source: Vec<String>,
    destination: Vec<String>,
    amount: Amount,
    asset_code: String,
    created_at: Time,
    description: String,
    #[serde(default, deserialize_with = "crate::values::json::exact_object")]
    metadata: Map<String, Value>,
}

impl From<Transaction> for Posted {
    fn from(transaction: Transaction) -> Self {
        let Transaction { id, metadata, .. } = transaction;
        // An id contains the moment of posting. If the date is that moment, the line had no date of its own.
        let [first, last] = ids_at(transaction.created_at);
        let payment = Payment {
            from: transaction.source.join(" "),
            to: transaction.destination.join(" "),
            amount: transaction.amount,
            asset: transaction.asset_code,
            reference: metadata.get(REFERENCE_KEY).and_then(Value::as_str).map(String::from),
            date: (!(first..=last).contains(&id)).then_some(transaction.created_at),
            date_in_utc: None,
            description: transaction.description,
            metadata,
        };
        Self { id, payment }
    }
}
