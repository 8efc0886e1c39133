//! What goes through the queue: MessagePack `[format, [ledger id, epoch, [entry, ...]]]`, each entry as in Redis.

use std::sync::Arc;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use serde_bytes::{ByteBuf, Bytes};
use uuid::Uuid;

use crate::broker::OutgoingMessage;
use crate::ids::{EpochId, LedgerId};
use crate::posting::{self, Entry, Undecodable};
use crate::store::tables::journal::Model as Journal;

/// A quarter of what RabbitMQ 4 accepts by default.
const MESSAGE_BYTES_MAX: usize = 4 << 20;
const LEDGER: &str = "x-ledger-id";
const EPOCH: &str = "x-epoch";
const LAST_ENTRY: &str = "x-last-entry";

pub struct Message {
    pub ledger_id: LedgerId,
    pub epoch: EpochId,
    /// These follow one another. A marker has none.
    pub entries: Vec<Arc<Entry>>,
}

/// What a message says of itself in its headers, which can be read when its body cannot.
#[derive(Clone, Copy)]
pub struct MessageHeaders {
    pub ledger_id: LedgerId,
    pub epoch: EpochId,
    pub last_entry: i64,
}

pub fn pack(journal: &Journal, mut entries: &[Arc<Entry>]) -> Vec<OutgoingMessage> {
    let mut messages = Vec::new();
    while !entries.is_empty() {
        let mut bytes = 0;
        let fitting = entries.iter().take_while(|entry| {
            bytes += entry.encoded().len();
            bytes <= MESSAGE_BYTES_MAX
        });
        let (now, later) = entries.split_at(fitting.count().max(1));
        messages.push(outgoing(journal.ledger_id, journal.epoch, now));
        entries = later;
    }
    messages
}

/// A message like no other, which consumers drop.
pub fn marker() -> OutgoingMessage {
    outgoing(LedgerId::default(), EpochId(Uuid::new_v4()), &[])
}

fn outgoing(ledger_id: LedgerId, epoch: EpochId, entries: &[Arc<Entry>]) -> OutgoingMessage {
    let last_entry = entries.last().map_or(0, |entry| entry.number);
    let label = [(LEDGER, ledger_id.to_string()), (EPOCH, epoch.to_string()), (LAST_ENTRY, last_entry.to_string())];
    let mut headers = FieldTable::default();
    for (name, value) in label {
        headers.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    crate::telemetry::inject_trace_context(&mut headers);
    let encoded: Vec<_> = entries.iter().map(|entry| Bytes::new(entry.encoded())).collect();
    let properties =
        BasicProperties::default().with_content_type("application/vnd.msgpack".into()).with_headers(headers);
    OutgoingMessage { body: posting::encode(&(ledger_id, epoch, encoded)), properties }
}

impl Message {
    pub fn unpack(body: &[u8]) -> Result<Self, Undecodable> {
        let (ledger_id, epoch, encoded): (_, _, Vec<ByteBuf>) = posting::decode(body)?;
        let entries: Vec<_> = encoded.iter().map(|bytes| Entry::decode(bytes)).collect::<Result<_, _>>()?;
        if !entries.windows(2).all(|pair| pair[1].follows(pair[0].head())) {
            return Err(Undecodable::Broken("its entries do not form a chain".into()));
        }
        Ok(Self { ledger_id, epoch, entries })
    }
}

impl MessageHeaders {
    pub fn of(properties: &BasicProperties) -> Option<Self> {
        let headers = properties.headers().as_ref()?.inner();
        let text = |name: &str| Some(headers.get(name)?.as_long_string()?.to_string());
        Some(Self {
            ledger_id: text(LEDGER)?.parse().ok()?,
            epoch: text(EPOCH)?.parse().ok()?,
            last_entry: text(LAST_ENTRY)?.parse().ok()?,
        })
    }
}
