//! Posts a bank line that the books lack, such as a fee, and matches the two.

use poem_openapi::Object;
use poem_openapi::types::ToJSON;
use serde_json::json;
use uuid::Uuid;

use super::matches::{self, NewBankMatch};
use super::{BankAccount, lines, statements};
use crate::error::{Code, Error, Result};
use crate::journal::{Command, Key, Receipt};
use crate::posting::{Action, Address, DEFAULT_KEY, Direction, Kind, Labels, LegRequest, Portion, Transfer};
use crate::store::tables::bank_line;
use crate::values::{Amount, REFERENCE_KEY, WrittenTime};

const DESCRIPTION_CHARACTERS_MAX: usize = 256;

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct BankLinePosting {
    /// The account on the other side, such as one for bank fees.
    #[oai(validator(max_length = 256))]
    account_alias: String,
    /// By default the line's.
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    /// By default the line's day.
    transaction_date: Option<WrittenTime>,
}

/// The line's id is the idempotency key, so it is posted once however often this is called.
pub async fn post(account: &BankAccount, line_id: Uuid, body: BankLinePosting) -> Result<Receipt> {
    let ledger = &account.ledger;
    let line = lines::by_ids(ledger.reader(), account, &[line_id]).await?.remove(0);
    let side = statements::require_latest(ledger.reader(), account).await?.side;
    let key = Key::given(ledger.id, format!("bank-line:{line_id}").as_bytes(), body.to_json_string().as_bytes(), None);
    let command = Command::single(Action::Transfer(transfer(account, &line.row, side, body)?), Some(key));

    // A line that is matched can only have been posted before, which a dry run finds out.
    let is_matched = line.match_id.is_some();
    let receipt = ledger.tenant.journals.post(ledger.id, Command { is_dry: is_matched, ..command }).await?.remove(0);
    if is_matched {
        let matched = || Code::AlreadyMatched.because("This line is in a match already, so the books have it.");
        return receipt.ok().filter(|receipt| receipt.is_replay).ok_or_else(matched);
    }
    let receipt = receipt?;
    let own = receipt.posting.operations_with_legs().filter(|(_, leg, _)| leg.balance.id == account.balance.id);
    let new = NewBankMatch { line_ids: vec![line_id], operation_ids: own.map(|(id, ..)| id).collect() };
    match matches::create(account, new).await {
        // If another request has matched or deleted the line meanwhile, the posting stands, and the report lists it.
        Ok(_) | Err(Error { code: Code::AlreadyMatched | Code::NotFound, .. }) => Ok(receipt),
        Err(error) => Err(Error {
            transaction_id: Some(receipt.posting.id),
            ..Code::OutcomeUnknown.because(format!("It is posted, but not matched: {} Send it again.", error.message))
        }),
    }
}

fn transfer(
    account: &BankAccount,
    line: &bank_line::Model,
    side: Direction,
    body: BankLinePosting,
) -> Result<Transfer> {
    let leg =
        |address| vec![(LegRequest { address, portion: Portion::Remaining, conditions: None }, Labels::default())];
    let own = leg(account.balance.address());
    let other = leg(Address { alias: body.account_alias, key: DEFAULT_KEY.into() });
    let own_side = if line.amount > Amount::ZERO { side } else { side.opposite() };
    let sides = if own_side == Direction::Debit { [own, other] } else { [other, own] };
    let description = body.description.unwrap_or_else(|| format!("{:.DESCRIPTION_CHARACTERS_MAX$}", line.description));
    let metadata = (!line.reference.is_empty()).then(|| serde_json::from_value(json!({REFERENCE_KEY: line.reference})));
    Ok(Transfer {
        asset: account.balance.asset_code.clone(),
        amount: line.amount.abs(),
        kind: Kind::Direct,
        effective_at: Some(body.transaction_date.unwrap_or(line.day.into())),
        expires_at: None,
        labels: Labels { description, metadata: metadata.transpose().map_err(Error::internal)?, ..Labels::default() },
        legs: Portion::split(line.amount.abs(), sides)?,
        messages: Vec::new(),
    })
}
