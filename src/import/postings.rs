//! Lines that are transfers. The server checks them in a dry run, so its rules are not repeated here.

use std::collections::hash_map::Entry;

use anyhow::ensure;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use foldhash::HashMap;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::amount::{self, DecimalMark};
use super::date::{self, DateOrder};
use super::header::{Column, Header, Row};
use super::{Fault, Kind, Outcome, Pass, Refusal, digest};
use crate::client::{Api, insist, successful};
use crate::error::Code;
use crate::values::Amount;

pub(super) const COLUMNS: &[Column] = &[
    Column::required(&["from", "source", "from account"], 256),
    Column::required(&["to", "destination", "to account"], 256),
    Column::required(&["amount"], 256),
    Column::required(&["asset", "asset code", "currency"], 100),
    Column::optional(&["reference", "ref"], 256),
    Column::optional(&["date", "transaction date"], 256),
    Column::optional(&["description", "memo"], 256),
];

#[derive(Args)]
pub struct Reading {
    /// Tells this file from one with equal lines, such as payouts-2026-02. Keep it when you run the file again.
    /// Needed unless the file has a `reference` column
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// For amounts that read two ways, such as 1.234
    #[arg(long)]
    decimal_mark: Option<DecimalMark>,
    /// For dates that read two ways, such as 01/02/2024
    #[arg(long)]
    date_order: Option<DateOrder>,
}

impl Reading {
    pub(super) fn identifies(&self, header: &Header) -> anyhow::Result<()> {
        ensure!(
            self.name.is_some() || header.has("reference"),
            "nothing tells a second run of this file from a new file with equal lines, such as next month's. \
             Add a `reference` column, or name this import, as in --name payouts-2026-02"
        );
        Ok(())
    }
}

pub(super) struct Postings<'a> {
    api: &'a Api,
    reading: &'a Reading,
    /// The line of each reference so far or, in a file without them, how often each payment has occurred.
    seen: HashMap<[u8; 16], u32>,
}

impl<'a> Postings<'a> {
    pub fn new(api: &'a Api, reading: &'a Reading) -> Self {
        Self { api, reading, seen: HashMap::default() }
    }

    /// A key must survive what happens to a file between two runs: it is renamed, sorted and saved again, and other
    /// lines are put right. So it owes nothing to the file's name or bytes, or to the line's number. Changing its
    /// recipe would post again what earlier versions have imported.
    fn key(&mut self, row: &Row, amount: Amount) -> Result<String, Fault> {
        let identity = match row.get("reference") {
            Some(reference) => json!(self.claim(row, reference)?),
            None => {
                let payment = json!([row.text("from"), row.text("to"), amount]);
                let occurrence = self.seen.entry(digest(&payment.to_string())).or_default();
                *occurrence += 1;
                json!([payment, occurrence])
            }
        };
        Ok(format!("import:{}", blake3::hash(json!([self.reading.name, identity]).to_string().as_bytes())))
    }

    /// Spreadsheets take a reference of digits for a number: they drop its leading zeros, and shorten a long one.
    fn claim<'r>(&mut self, row: &Row, reference: &'r str) -> Result<&'r str, Fault> {
        if reference.is_empty() {
            return Err("`reference` is empty. A file with this column needs it on every line.".into());
        }
        if reference.contains("E+") && reference.replace(',', ".").parse::<f64>().is_ok() {
            return Err(row.fault("reference", "was shortened by a spreadsheet. Format the column as text"));
        }
        let is_number = reference.bytes().all(|byte| byte.is_ascii_digit());
        let reference = if is_number { reference.trim_start_matches('0') } else { reference };
        match self.seen.entry(digest(reference)) {
            Entry::Occupied(first) => return Err(row.fault("reference", format!("is also on line {}", first.get()))),
            Entry::Vacant(free) => free.insert(row.line.try_into().unwrap_or(u32::MAX)),
        };
        Ok(reference)
    }
}

impl Kind for Postings<'_> {
    const VERB: &'static str = "posted";

    fn read(&mut self, row: &Row) -> Result<Value, Fault> {
        let asset = row.text("asset").to_uppercase();
        let amount = amount::read(row.text("amount"), &asset, self.reading.decimal_mark)
            .map_err(|problem| row.fault("amount", problem))?;
        let date =
            row.get("date").filter(|date| !date.is_empty()).map(|date| date::read(date, self.reading.date_order));
        let date = date.transpose().map_err(|problem| row.fault("date", problem))?;

        let mut metadata = row.metadata.clone();
        for (key, value) in [("reference", row.get("reference")), ("import", self.reading.name.as_deref())] {
            metadata.extend(value.map(|value| (key.into(), value.into())));
        }
        let legs = |side| json!([{"accountAlias": row.text(side), "amount": {"asset": asset, "value": amount}}]);
        let (from, to) = (legs("from"), legs("to"));
        let mut body = json!({
            "idempotencyKey": self.key(row, amount)?,
            "description": row.text("description"),
            "metadata": metadata,
            "send": {"asset": asset, "value": amount, "source": {"from": from}, "distribute": {"to": to}},
        });
        if let Some(date) = date {
            body["transactionDate"] = json!(date);
        }
        Ok(body)
    }

    async fn submit(&self, bodies: Vec<Value>, pass: Pass) -> anyhow::Result<Vec<Outcome>> {
        let mut batch = json!({"atomic": false, "dryRun": pass == Pass::Check});
        batch["transactions"] = Value::Array(bodies);
        let response = insist(self.api.request(Method::POST, "transactions/batch").json(&batch)).await?;
        let Answer { results } = successful(response).await?.json().await?;
        Ok(results.into_iter().map(Outcome::from).collect())
    }
}

#[derive(Deserialize)]
struct Answer {
    results: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    replayed: bool,
    error: Option<Refusal>,
}

impl From<Item> for Outcome {
    fn from(item: Item) -> Self {
        match item.error {
            None if item.replayed => Self::Known,
            None => Self::New,
            Some(refusal) if refusal.is(Code::InsufficientFunds) => Self::Unfunded(refusal.message),
            Some(refusal) if refusal.is(Code::Repeated) => Self::Refused(format!(
                "it was posted before with other details{}. Restore the line or delete it. \
                 If it is a new payment, it needs another reference or --name.",
                refusal.transaction_id.map(|id| format!(", as transaction {id}")).unwrap_or_default()
            )),
            Some(refusal) => Self::Refused(refusal.message),
        }
    }
}
