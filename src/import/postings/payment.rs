//! What a line says, the request that posts it, and its idempotency key.
//!
//! The ledger keeps each key and a fingerprint of its request for good. Changing how either is made would post again,
//! or refuse, what earlier versions have imported.

use serde_json::{Map, Value, json};

use super::Reading;
use super::reference::{self, Spelling};
use crate::import::sheet::{Row, unescaped};
use crate::import::{Digest, Fault, amount, date, digest};
use crate::values::{Amount, Time};

/// The keys of a transaction's metadata that have the line's reference and the import's name.
pub const REFERENCE_KEY: &str = "reference";
pub const NAME_KEY: &str = "import";

#[derive(Clone)]
pub struct Payment {
    pub from: String,
    pub to: String,
    pub amount: Amount,
    pub asset: String,
    pub reference: Option<String>,
    /// Without one it is dated when it is posted.
    pub date: Option<Time>,
    pub description: String,
    pub metadata: Map<String, Value>,
}

impl Payment {
    pub fn read(row: &Row, reading: &Reading) -> Result<Self, Fault> {
        let asset = row.text("asset").to_uppercase();
        let amount = amount::read(row.text("amount"), &asset, reading.decimal_mark)
            .map_err(|problem| row.fault("amount", problem))?;
        if amount <= Amount::ZERO {
            return Err(
                row.fault("amount", "must be more than zero. To move money the other way, swap `from` and `to`")
            );
        }
        let date = row.non_empty("date").map(|date| date::read(date, reading.date_order)).transpose();
        Ok(Self {
            from: row.text("from").into(),
            to: row.text("to").into(),
            amount,
            asset,
            date: date.map_err(|problem| row.fault("date", problem))?,
            reference: reference::read(row)?,
            description: row.text("description").into(),
            metadata: row.metadata.clone(),
        })
    }

    /// Payments with the same accounts and amount are twins. Without references, they are told apart by a number.
    pub fn group(&self) -> Digest {
        group(&self.from, &self.to, self.amount)
    }

    /// The key of the twin with this number, from 1. Like [`key_of_reference`], it owes nothing to the file's name or
    /// bytes, or to the line's place.
    pub fn key_of_occurrence(&self, name: Option<&str>, number: u32) -> String {
        key(name, json!([[self.from, self.to, self.amount], number]))
    }

    pub fn request(&self, name: Option<&str>, key: &str) -> Value {
        let Self { asset, amount, .. } = self;
        let mut metadata = self.metadata.clone();
        metadata.extend(self.reference.as_deref().map(|reference| (REFERENCE_KEY.into(), reference.into())));
        metadata.extend(name.map(|name| (NAME_KEY.into(), name.into())));
        let legs = |alias| json!([{"accountAlias": alias, "amount": {"asset": asset, "value": amount}}]);
        let (from, to) = (legs(&self.from), legs(&self.to));
        let mut request = json!({
            "idempotencyKey": key,
            "description": self.description,
            "metadata": metadata,
            "send": {"asset": asset, "value": amount, "source": {"from": from}, "distribute": {"to": to}},
        });
        if let Some(date) = self.date {
            request["transactionDate"] = json!(date);
        }
        request
    }
}

pub fn group(from: &str, to: &str, amount: Amount) -> Digest {
    digest(&json!([from, to, amount]).to_string())
}

pub fn key_of_reference(name: Option<&str>, reference: &str) -> String {
    key(name, reference::without_leading_zeros(reference).into())
}

/// A key under which a line may have been posted, although it is not the line's own.
pub struct OtherKey {
    pub key: String,
    /// It could as well be the key of another payment.
    pub is_doubtful: bool,
}

/// `own` is the line's reference. `titled` is its cell under a title such as "reference", as the file has it, which
/// an earlier run may have read whatever the flags make of that column now.
pub fn other_keys(name: Option<&str>, own: Option<&str>, titled: Option<&str>) -> Vec<OtherKey> {
    let mut spellings = own.map(reference::other_spellings).unwrap_or_default();
    if let Some(titled) = titled.filter(|&titled| !titled.is_empty() && Some(titled) != own) {
        let text = unescaped(titled);
        spellings.extend([titled, text].map(|text| Spelling { text: text.into(), is_doubtful: false }));
        spellings.extend(reference::other_spellings(text));
    }
    // While a file's references were read, it needed no name.
    let names = if own.is_some() { &[name][..] } else { &[name, None] };
    let mut keys = Vec::new();
    for Spelling { text, is_doubtful } in spellings {
        keys.extend(names.iter().map(|&name| OtherKey { key: key_of_reference(name, &text), is_doubtful }));
    }
    keys
}

fn key(name: Option<&str>, identity: Value) -> String {
    format!("import:{}", blake3::hash(json!([name, identity]).to_string().as_bytes()))
}
