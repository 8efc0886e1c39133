//! An event as every destination gets it, and the events of a posting.

use std::sync::Arc;

use poem_openapi::Object;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::ids::{AccountId, LedgerId, LedgerIds, OrganizationId, PostingId};
use crate::posting::{Direction, Kind, Message, OperationType, Posting};
use crate::values::{Amount, Metadata, Time, json};
use crate::views::{Recording, TransactionView};

pub const MESSAGE: &str = "message";
pub const OVERDRAFT_TYPES: [&str; 3] =
    ["balance.overdraft.drawn", "balance.overdraft.repaid", "balance.overdraft.cleared"];
/// An estimate of the size of an event without its payload and metadata.
const ENVELOPE_BYTES: usize = 512;

/// Midaz's envelope, with an id and a type.
#[derive(Object, Serialize, Deserialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// The same however often the event is delivered.
    pub id: Uuid,
    /// Such as `transaction.committed`, `balance.overdraft.drawn`, `account.updated` or `message`.
    pub r#type: String,
    /// Always `midaz`.
    source: String,
    pub event_type: String,
    /// Of a posted transaction, its status.
    pub action: String,
    pub timestamp: Time,
    /// Of the server.
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    organization_id: Option<OrganizationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ledger_id: Option<LedgerId>,
    /// Of a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    pub payload: json::Text,
    #[oai(skip)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[oai(skip)]
    #[serde(skip)]
    pub request_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OverdraftPayload {
    account_id: AccountId,
    transaction_id: PostingId,
    amount: Amount,
    overdraft_balance: Amount,
    timestamp: Time,
}

/// What is left of a payload when its event is truncated.
#[derive(Serialize, Deserialize)]
struct OnlyId {
    id: Option<Uuid>,
}

impl Event {
    fn new(ledger: Option<LedgerIds>, kind: &str, timestamp: Time, payload: &impl Serialize) -> Self {
        let (event_type, action) = kind.split_once('.').unwrap_or((kind, "sent"));
        Self {
            id: Uuid::now_v7(),
            r#type: kind.into(),
            source: "midaz".into(),
            event_type: event_type.into(),
            action: action.into(),
            timestamp,
            version: env!("CARGO_PKG_VERSION").into(),
            organization_id: ledger.map(|ledger| ledger.organization_id),
            ledger_id: ledger.map(|ledger| ledger.ledger_id),
            topic: None,
            metadata: None,
            payload: json::Text::of(payload).expect("payloads have only string keys"),
            truncated: false,
            request_id: None,
        }
    }

    pub fn of_change(ledger: Option<LedgerIds>, entity: &str, action: &str, payload: &impl Serialize) -> Self {
        Self::new(ledger, &format!("{entity}.{action}"), Time::now(), payload)
    }

    /// Returns a posting's events: the transaction's own, one for each change to a debt, and then the messages.
    /// Their ids follow from that order.
    pub fn of_posting(
        ledger: LedgerIds,
        opening: &Arc<Posting>,
        posting: &Arc<Posting>,
        messages: Vec<Message>,
    ) -> Result<Vec<Self>> {
        let Some(kind) = type_of(posting.kind) else { return Ok(Vec::new()) };
        let view = TransactionView::of_step(ledger, opening, posting, Recording::Done);
        let time = posting.recorded_at;
        let action = view.status().code().into();
        let mut events = vec![Self { action, ..Self::new(Some(ledger), kind, time, &view) }];
        let on_mirrors =
            posting.operations_with_legs().filter(|(.., operation)| operation.kind == OperationType::Overdraft);
        for (_, leg, operation) in on_mirrors {
            let [drawn, repaid, cleared] = OVERDRAFT_TYPES;
            let debt = operation.after.available;
            let kind = match operation.direction {
                Direction::Debit => drawn,
                Direction::Credit if debt > Amount::ZERO => repaid,
                Direction::Credit => cleared,
            };
            let payload = OverdraftPayload {
                account_id: leg.balance.account_id,
                transaction_id: opening.id,
                amount: operation.amount,
                overdraft_balance: debt,
                timestamp: time,
            };
            events.push(Self::new(Some(ledger), kind, time, &payload));
        }
        for Message { topic, payload, metadata } in messages {
            let payload = json::Text::checked(payload).map_err(Error::internal)?;
            events.push(Self { topic: Some(topic), metadata, ..Self::new(Some(ledger), MESSAGE, time, &payload) });
        }
        for (index, event) in events.iter_mut().enumerate() {
            event.id = posting.id.event(index);
            event.request_id = posting.extra.as_ref().and_then(|extra| extra.request_id.clone());
        }
        Ok(events)
    }

    /// The JSON for a destination that cannot take the whole event: the envelope, `truncated`, and the payload's id.
    pub fn truncated_json(&self) -> serde_json::Result<Vec<u8>> {
        let payload = json::Text::of(&serde_json::from_str::<OnlyId>(self.payload.as_str())?)?;
        let envelope = Self {
            r#type: self.r#type.clone(),
            source: self.source.clone(),
            event_type: self.event_type.clone(),
            action: self.action.clone(),
            version: self.version.clone(),
            topic: None,
            metadata: None,
            payload,
            truncated: true,
            request_id: None,
            ..*self
        };
        Ok(envelope.json())
    }

    /// Estimates the event's size, which is about the same in memory and as JSON.
    pub fn bytes(&self) -> usize {
        ENVELOPE_BYTES + self.payload.as_str().len() + self.metadata.as_ref().map_or(0, Metadata::estimated_bytes)
    }

    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.bytes());
        serde_json::to_writer(&mut json, self).expect("events have only string keys");
        json
    }
}

/// The type of a posting's first event.
pub fn type_of(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Direct | Kind::Block | Kind::Unblock => Some("transaction.created"),
        Kind::Hold => Some("transaction.held"),
        Kind::Commit => Some("transaction.committed"),
        Kind::Cancel => Some("transaction.cancelled"),
        Kind::Revert => Some("transaction.reverted"),
        Kind::Note => Some("transaction.noted"),
        Kind::Barrier | Kind::Batch => None,
    }
}
