//! Many accounts in one request: its body and its answer.

use serde_json::{Value, json};

use super::{Model, NewAccount};
use crate::entities::create::OnRefusal;
use crate::entities::gathering;
use crate::entities::prelude::*;
use crate::http::body;
use crate::http::reply::{CreatedOrNot, ErrorBody};

pub const BATCH_BYTES_MAX: usize = 4 << 20;
const ITEMS_MAX: usize = 1000;

#[derive(Object)]
pub struct NewAccountBatch {
    /// All or nothing. Otherwise each account is created or refused by itself.
    atomic: bool,
    /// Of two with the same alias, the first is created. A parent must exist before this request.
    #[oai(validator(min_items = 1, max_items = 1000))]
    accounts: Vec<NewAccount>,
}

#[derive(Object)]
pub struct AccountBatchResults {
    /// One for each account, in order.
    results: Vec<AccountBatchResult>,
}

#[derive(Object)]
#[oai(skip_serializing_if_is_none)]
struct AccountBatchResult {
    /// What the account would have got by itself.
    status: u16,
    account: Option<Model>,
    error: Option<ErrorBody>,
}

pub async fn create(path: RequestPath, bytes: &[u8]) -> Result<CreatedOrNot<AccountBatchResults>> {
    let mut json = body::json(bytes).await?;
    let items = take_items(&mut json);
    let NewAccountBatch { atomic, .. } = body::parse_value(json)?;
    let ledger = InLedger::of(&path, InLedger::UNKNOWN).await?;

    let items = items.into_iter().map(body::parse_value).collect();
    let on_refusal = if atomic { OnRefusal::RefuseAll } else { OnRefusal::KeepOthers };
    let outcomes = gathering::create::<Model>(ledger, items, on_refusal).await?;

    let has_created = outcomes.iter().any(Result::is_ok);
    let results = outcomes.into_iter().map(AccountBatchResult::of).collect();
    Ok(CreatedOrNot { reply: Reply::of(&AccountBatchResults { results }), has_created })
}

/// Takes the accounts out of the body, so that a malformed one spoils no other, and leaves a valid one in their place.
/// If they are missing or too many, it leaves the body as it is, for the check to refuse.
fn take_items(json: &mut Value) -> Vec<Value> {
    match json.get_mut("accounts") {
        Some(Value::Array(items)) if (1..=ITEMS_MAX).contains(&items.len()) => {
            std::mem::replace(items, vec![json!({"assetCode": "USD", "type": "deposit"})])
        }
        _ => Vec::new(),
    }
}

impl AccountBatchResult {
    fn of(outcome: Result<Model>) -> Self {
        match outcome {
            Ok(account) => Self { status: 201, account: Some(account), error: None },
            Err(error) => {
                let (status, ..) = error.code.describe();
                Self { status, account: None, error: Some(ErrorBody::of(&error)) }
            }
        }
    }
}
