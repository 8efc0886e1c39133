//! A caller's own message, as it is sent with a transaction.

use poem_openapi::Object;
use serde_json::Value;

use crate::error::{Code, Result};
use crate::posting::Message;
use crate::values::Metadata;

const PAYLOAD_BYTES_MAX: usize = 64 << 10;
/// Metadata becomes AMQP headers, which must all fit one frame.
const METADATA_BYTES_MAX: usize = 16 << 10;
/// Metadata must not use the names of headers that RabbitMQ acts on, or that the forwarder sets.
const RESERVED_KEYS: [&str; 2] = ["cc", "bcc"];
const RESERVED_PREFIXES: [&str; 2] = ["x-", "_watermill"];

#[derive(Object)]
pub struct NewMessage {
    /// Letters, digits and `._-`. On RabbitMQ it is the routing key.
    #[oai(validator(max_length = 200))]
    topic: String,
    /// Any JSON.
    #[oai(nullable)]
    payload: Value,
    /// Only strings. On RabbitMQ they are headers.
    metadata: Option<Metadata>,
}

impl NewMessage {
    pub fn checked(self, index: usize) -> Result<Message> {
        let refuse =
            |field, problem: &str| Err(Code::InvalidField.field(format_args!("messages[{index}].{field}"), problem));
        let payload = self.payload.to_string();
        let metadata = Metadata::stored(self.metadata);
        if !self.topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
            return refuse("topic", "must have only letters, digits and `._-`");
        }
        if payload.len() > PAYLOAD_BYTES_MAX {
            return refuse("payload", &format!("must be at most {PAYLOAD_BYTES_MAX} bytes"));
        }
        if let Some(metadata) = &metadata {
            if metadata.strings().count() < metadata.count() || metadata.estimated_bytes() > METADATA_BYTES_MAX {
                return refuse("metadata", "must have only strings, and at most 16 KiB of them");
            }
            if let Some(key) = metadata.strings().map(|(key, _)| key.to_lowercase()).find(|key| is_reserved(key)) {
                return refuse("metadata", &format!("has the key `{key}`, which is kept for the broker's own headers"));
            }
        }
        Ok(Message { topic: self.topic, payload, metadata })
    }
}

fn is_reserved(key: &str) -> bool {
    RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}
