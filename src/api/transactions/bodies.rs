//! What clients send to post a transaction.

use poem_openapi::Object;
use poem_openapi::types::{ParseFromJSON, ToJSON};
use serde_json::{Value, json};

use super::posting::DryRunOption;
use crate::entities::account::external_alias;
use crate::error::{Code, Result};
use crate::http::body;
use crate::ids::RouteId;
use crate::outbox::NewMessage;
use crate::posting::{self, Address, Conditions, DEFAULT_KEY, Kind, Labels, LegRequest, Portion};
use crate::values::{Amount, Metadata, WrittenTime};

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewTransaction<S: ParseFromJSON + ToJSON> {
    send: S,
    /// Holds the sources' funds until a commit or a cancel.
    pending: Option<bool>,
    /// A pending transaction is cancelled at this moment, if it is still open.
    expires_at: Option<WrittenTime>,
    /// A past moment that becomes `createdAt`. Without an offset it is in the ledger's time zone.
    /// The balances still move now.
    transaction_date: Option<WrittenTime>,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    #[oai(validator(max_length = 256))]
    chart_of_accounts_group_name: Option<String>,
    #[oai(validator(max_length = 250))]
    route: Option<String>,
    route_id: Option<RouteId>,
    metadata: Option<Metadata>,
    /// Accepted and not kept. Midaz never returns it.
    #[oai(validator(max_length = 100))]
    code: Option<String>,
    /// Forwarded if and only if the transaction goes through. For a pending one, that is at its commit.
    #[oai(validator(max_items = 16))]
    messages: Option<Vec<NewMessage>>,
    #[oai(flatten)]
    options: DryRunOption,
}

/// Checks JSON that should be a [`NewTransaction`], or have one's fields.
pub fn check<T: ParseFromJSON>(json: &mut Value) -> Result<()> {
    rename_account_fields(json);
    body::check::<T>(json)
}

/// Midaz's Go SDK sends a leg's `accountAlias` as `account`. One that names another account than the leg's
/// `accountAlias` stays, and is then refused as an unknown field.
fn rename_account_fields(json: &mut Value) {
    for (side, list) in [("source", "from"), ("distribute", "to")] {
        let legs = json.get_mut("send").and_then(|send| send.get_mut(side)?.get_mut(list));
        let Some(Value::Array(legs)) = legs else { continue };
        for leg in legs.iter_mut().filter_map(Value::as_object_mut) {
            let Some(alias) = leg.remove("account") else { continue };
            let is_blank = alias.is_null() || alias == "";
            if *leg.entry("accountAlias").or_insert_with(|| alias.clone()) != alias && !is_blank {
                leg.insert("account".into(), alias);
            }
        }
    }
}

/// A valid transaction, for the OpenAPI document and as the placeholder for a batch's items.
pub fn example() -> Value {
    let leg = |alias| json!([{"accountAlias": alias, "amount": {"asset": "USD", "value": "12.5"}}]);
    let source = json!({"from": leg("@external/USD")});
    let distribute = json!({"to": leg("@wallet")});
    json!({"send": {"asset": "USD", "value": "12.5", "source": source, "distribute": distribute}})
}

#[derive(Object)]
pub struct Transfer {
    asset: String,
    value: Amount,
    source: Source,
    distribute: Distribute,
}

#[derive(Object)]
pub struct Inflow {
    asset: String,
    value: Amount,
    distribute: Distribute,
}

#[derive(Object)]
pub struct Outflow {
    asset: String,
    value: Amount,
    source: Source,
}

#[derive(Object)]
struct Source {
    #[oai(validator(min_items = 1, max_items = 999))]
    from: Vec<Leg>,
    /// Ignored, as in Midaz.
    remaining: Option<String>,
}

#[derive(Object)]
struct Distribute {
    #[oai(validator(min_items = 1, max_items = 999))]
    to: Vec<Leg>,
    /// Ignored, as in Midaz.
    remaining: Option<String>,
}

/// One balance's part. It has exactly one of `amount`, `share` and `remaining`.
#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct Leg {
    #[oai(validator(max_length = 256))]
    account_alias: String,
    /// By default `default`.
    #[oai(validator(max_length = 100))]
    balance_key: Option<String>,
    amount: Option<LegAmount>,
    share: Option<Share>,
    /// Any text. The leg gets what the others of its side leave.
    remaining: Option<String>,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    #[oai(validator(max_length = 256))]
    chart_of_accounts: Option<String>,
    #[oai(validator(max_length = 250))]
    route: Option<String>,
    route_id: Option<RouteId>,
    metadata: Option<Metadata>,
    conditions: Option<Box<Conditions>>,
    /// Ignored, as in Midaz: a transaction has one asset.
    rate: Option<Rate>,
    /// Ignored. The list that a leg is in decides its side.
    is_from: Option<bool>,
}

#[derive(Object)]
struct LegAmount {
    /// The same as the transaction's.
    asset: String,
    value: Amount,
}

/// Exact, unless the asset has a scale.
#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct Share {
    percentage: i64,
    /// Absent or 0 means 100.
    percentage_of_percentage: Option<i64>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct Rate {
    from: Option<String>,
    to: Option<String>,
    value: Option<Amount>,
    external_id: Option<String>,
}

/// What the `send` of any route says. A side that is `None` is the asset's external account.
pub struct Movement {
    asset: String,
    amount: Amount,
    sources: Option<Vec<Leg>>,
    destinations: Option<Vec<Leg>>,
}

/// The `send` field of one route's body.
pub trait SendField: ParseFromJSON + ToJSON {
    fn into_movement(self) -> Movement;
}

impl SendField for Transfer {
    fn into_movement(self) -> Movement {
        Movement {
            asset: self.asset,
            amount: self.value,
            sources: Some(self.source.from),
            destinations: Some(self.distribute.to),
        }
    }
}

impl SendField for Inflow {
    fn into_movement(self) -> Movement {
        Movement { asset: self.asset, amount: self.value, sources: None, destinations: Some(self.distribute.to) }
    }
}

impl SendField for Outflow {
    fn into_movement(self) -> Movement {
        Movement { asset: self.asset, amount: self.value, sources: Some(self.source.from), destinations: None }
    }
}

impl<S: SendField> NewTransaction<S> {
    pub fn into_transfer(self, kind: Kind) -> Result<posting::Transfer> {
        let Movement { asset, amount, sources, destinations } = self.send.into_movement();
        let sources = leg_requests(sources, &asset)?;
        let destinations = leg_requests(destinations, &asset)?;
        let legs = Portion::split(amount, [sources, destinations])?;
        let mut messages = Vec::new();
        for (index, message) in self.messages.unwrap_or_default().into_iter().enumerate() {
            messages.push(message.checked(index)?);
        }
        Ok(posting::Transfer {
            legs,
            asset,
            amount,
            kind: if kind == Kind::Direct && self.pending == Some(true) { Kind::Hold } else { kind },
            expires_at: self.expires_at,
            messages,
            effective_at: self.transaction_date,
            labels: Labels {
                description: self.description.unwrap_or_default(),
                chart: self.chart_of_accounts_group_name.unwrap_or_default(),
                route: self.route.unwrap_or_default(),
                route_id: self.route_id,
                metadata: Metadata::stored(self.metadata),
            },
        })
    }
}

/// Reads the legs of one side. A side that the route lacks gets one leg, on the asset's external account.
fn leg_requests(legs: Option<Vec<Leg>>, asset: &str) -> Result<Vec<(LegRequest, Labels)>> {
    let Some(legs) = legs else {
        let address = Address { alias: external_alias(asset), key: DEFAULT_KEY.into() };
        return Ok(vec![(LegRequest { address, portion: Portion::Remaining, conditions: None }, Labels::default())]);
    };
    legs.into_iter().map(|leg| leg.into_request(asset)).collect()
}

impl Leg {
    fn into_request(self, asset: &str) -> Result<(LegRequest, Labels)> {
        let key = match self.balance_key {
            Some(key) if !key.is_empty() => key.to_lowercase(),
            _ => DEFAULT_KEY.into(),
        };
        let address = Address { alias: self.account_alias, key };
        let portion = match (self.amount, self.share, self.remaining.filter(|text| !text.is_empty())) {
            (Some(amount), None, None) if amount.asset != asset => {
                let message =
                    format!("The leg of {address} is in {:.100}, but `send.asset` is {asset:.100}.", amount.asset);
                return Err(Code::UnknownAsset.because(message));
            }
            (Some(amount), None, None) => Portion::Amount(amount.value),
            (None, Some(share), None) => {
                let of_percentage = share.percentage_of_percentage.filter(|&percent| percent != 0).unwrap_or(100);
                Portion::Share(share.percentage, of_percentage)
            }
            (None, None, Some(_)) => Portion::Remaining,
            _ => {
                let message = format!("The leg of {address} needs exactly one of `amount`, `share` and `remaining`.");
                return Err(Code::AmbiguousLeg.because(message));
            }
        };
        let labels = Labels {
            description: self.description.unwrap_or_default(),
            chart: self.chart_of_accounts.unwrap_or_default(),
            route: self.route.unwrap_or_default(),
            route_id: self.route_id,
            metadata: Metadata::stored(self.metadata),
        };
        Ok((LegRequest { address, portion, conditions: self.conditions }, labels))
    }
}
