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
use crate::values::{Amount, Metadata, Time};

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewTransaction<S: ParseFromJSON + ToJSON> {
    send: S,
    /// Holds the sources' funds until a commit or a cancel.
    pending: Option<bool>,
    /// A pending transaction is cancelled at this moment, if it is still open.
    expires_at: Option<Time>,
    /// A past moment that becomes `createdAt`. The balances still move now.
    transaction_date: Option<Time>,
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
    // Midaz's Go SDK names a leg's account `account`.
    for (side, list) in [("source", "from"), ("distribute", "to")] {
        let legs = json.get_mut("send").and_then(|send| send.get_mut(side)?.get_mut(list));
        for leg in legs.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut) {
            if let Some(alias) = leg.remove("account") {
                leg.entry("accountAlias").or_insert(alias);
            }
        }
    }
    body::check::<T>(json)
}

pub fn example() -> Value {
    let leg = |alias| json!([{"accountAlias": alias, "amount": {"asset": "USD", "value": "12.5"}}]);
    let (source, distribute) = (json!({"from": leg("@external/USD")}), json!({"to": leg("@wallet")}));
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

/// The `send` of one route. A side that it lacks is the asset's external account.
pub trait Sides: ParseFromJSON + ToJSON {
    fn into_parts(self) -> (String, Amount, [Option<Vec<Leg>>; 2]);
}

impl Sides for Transfer {
    fn into_parts(self) -> (String, Amount, [Option<Vec<Leg>>; 2]) {
        (self.asset, self.value, [Some(self.source.from), Some(self.distribute.to)])
    }
}

impl Sides for Inflow {
    fn into_parts(self) -> (String, Amount, [Option<Vec<Leg>>; 2]) {
        (self.asset, self.value, [None, Some(self.distribute.to)])
    }
}

impl Sides for Outflow {
    fn into_parts(self) -> (String, Amount, [Option<Vec<Leg>>; 2]) {
        (self.asset, self.value, [Some(self.source.from), None])
    }
}

impl<S: Sides> NewTransaction<S> {
    pub fn into_transfer(self, kind: Kind) -> Result<posting::Transfer> {
        let (asset, amount, sides) = self.send.into_parts();
        let [sources, destinations] = sides.map(|legs| match legs {
            Some(legs) => legs.into_iter().map(|leg| leg.into_request(&asset)).collect(),
            None => {
                let address = Address { alias: external_alias(&asset), key: DEFAULT_KEY.into() };
                Ok(vec![(LegRequest { address, portion: Portion::Remaining, conditions: None }, Labels::default())])
            }
        });
        Ok(posting::Transfer {
            legs: Portion::split(amount, [sources?, destinations?])?,
            asset,
            amount,
            kind: if kind == Kind::Direct && self.pending == Some(true) { Kind::Hold } else { kind },
            expires_at: self.expires_at,
            messages: self
                .messages
                .into_iter()
                .flatten()
                .enumerate()
                .map(|(index, new)| new.checked(index))
                .collect::<Result<_>>()?,
            effective_at: self.transaction_date,
            labels: labels(
                [self.description, self.chart_of_accounts_group_name, self.route],
                self.route_id,
                self.metadata,
            ),
        })
    }
}

impl Leg {
    fn into_request(self, asset: &str) -> Result<(LegRequest, Labels)> {
        let key =
            self.balance_key.filter(|key| !key.is_empty()).map_or_else(|| DEFAULT_KEY.into(), |key| key.to_lowercase());
        let address = Address { alias: self.account_alias, key };
        let portion = match (self.amount, self.share, self.remaining.filter(|text| !text.is_empty())) {
            (Some(amount), None, None) if amount.asset != asset => {
                let message =
                    format!("The leg of {address} is in {:.100}, but `send.asset` is {asset:.100}.", amount.asset);
                return Err(Code::UnknownAsset.because(message));
            }
            (Some(amount), None, None) => Portion::Amount(amount.value),
            (None, Some(share), None) => {
                Portion::Share(share.percentage, share.percentage_of_percentage.filter(|&p| p != 0).unwrap_or(100))
            }
            (None, None, Some(_)) => Portion::Remaining,
            _ => {
                return Err(Code::AmbiguousLeg
                    .because(format!("The leg of {address} needs exactly one of `amount`, `share` and `remaining`.")));
            }
        };
        Ok((
            LegRequest { address, portion, conditions: self.conditions },
            labels([self.description, self.chart_of_accounts, self.route], self.route_id, self.metadata),
        ))
    }
}

fn labels(texts: [Option<String>; 3], route_id: Option<RouteId>, metadata: Option<Metadata>) -> Labels {
    let [description, chart, route] = texts.map(Option::unwrap_or_default);
    Labels { description, chart, route, route_id, metadata: Metadata::stored(metadata) }
}
