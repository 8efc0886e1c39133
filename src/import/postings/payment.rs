//! What a line says, the request that posts it, and its idempotency key.
//!
//! The ledger keeps each key and a fingerprint of its request for good. Changing how either is made would post again,
//! or refuse, what earlier versions have imported.

use serde_json::{Map, Value, json};

use super::reference::{self, Spelling};
use crate::files::options::SheetOptions;
use crate::files::sheet::{Row, unescaped};
use crate::files::{Fault, amount, date};
use crate::import::{Digest, digest};
use crate::values::{Amount, Calendar, REFERENCE_KEY, Time};

/// The metadata key under which a transaction keeps its import's `--name`.
pub const NAME_KEY: &str = "import";

#[derive(Clone)]
pub struct Payment {
    pub from: String,
    pub to: String,
    pub amount: Amount,
    pub asset: String,
    pub reference: Option<String>,
    /// A payment without a date is dated when it is posted.
    pub date: Option<Time>,
    /// What the date meant before the ledger had a time zone. An earlier run may have posted it so.
    pub date_in_utc: Option<Time>,
    pub description: String,
    pub metadata: Map<String, Value>,
}

impl Payment {
    pub fn read(row: &Row, options: &SheetOptions, calendar: &Calendar) -> Result<Self, Fault> {
        let asset = row.text("asset").to_uppercase();
        let amount = amount::read(row.text("amount"), &asset, options.decimal_mark)
            .map_err(|problem| row.fault("amount", problem))?;
        if amount <= Amount::ZERO {
            return Err(
                row.fault("amount", "must be more than zero. To move money the other way, swap `from` and `to`")
            );
        }
        let date = row.non_empty("date").map(|date| date::read(date, options.date_order)).transpose();
        let date = date.map_err(|problem| row.fault("date", problem))?;
        Ok(Self {
            from: row.text("from").into(),
            to: row.text("to").into(),
            amount,
            asset,
            date: date.map(|date| calendar.start(date)),
            date_in_utc: date.map(|date| Calendar::default().start(date)),
            reference: reference::read(row)?,
            description: row.text("description").into(),
            metadata: row.metadata.clone(),
        })
    }

    /// Identifies the payments with these accounts and this amount. Without references, a number tells them apart.
    pub fn group(&self) -> Digest {
        group(&self.from, &self.to, self.amount)
    }

    /// Returns the key of the line with this number in its group. Like [`key_of_reference`], it does not depend on the
    /// file's name or bytes, or on where the line is.
    pub fn key_of_occurrence(&self, name: Option<&str>, number: u32) -> String {
        key(name, json!([[self.from, self.to, self.amount], number]))
    }

    pub fn request(&self, name: Option<&str>, key: &str) -> Value {
        let Self { asset, amount, .. } = self;
        let mut metadata = self.metadata.clone();
        if let Some(reference) = &self.reference {
            metadata.insert(REFERENCE_KEY.into(), reference.as_str().into());
        }
        if let Some(name) = name {
            metadata.insert(NAME_KEY.into(), name.into());
        }
        let legs = |alias: &str| json!([{"accountAlias": alias, "amount": {"asset": asset, "value": amount}}]);
        let from = legs(&self.from);
        let to = legs(&self.to);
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
    /// Whether the key could just as well belong to another payment.
    pub is_doubtful: bool,
}

/// Returns the other keys under which a line may have been posted. `own` is its reference. `raw_cell` is its cell under
/// a title such as "reference", which an earlier run may have read even if the flags now leave it out.
pub fn other_keys(name: Option<&str>, own: Option<&str>, raw_cell: Option<&str>) -> Vec<OtherKey> {
    let mut spellings = own.map(reference::other_spellings).unwrap_or_default();
    if let Some(raw_cell) = raw_cell.filter(|&raw_cell| !raw_cell.is_empty() && Some(raw_cell) != own) {
        let text = unescaped(raw_cell);
        spellings.extend([raw_cell, text].map(|text| Spelling { text: text.into(), is_doubtful: false }));
        spellings.extend(reference::other_spellings(text));
    }
    // An earlier run that did read the references needed no name, so it may have had none.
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
