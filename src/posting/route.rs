//! Routes: which accounts a transaction may run between, and under which rubrics its operations are booked.

use std::collections::BTreeSet;

use poem_openapi::{Enum, Object};
use sea_orm::{DeriveActiveEnum, EnumIter, FromJsonQueryResult};
use serde::{Deserialize, Serialize};

use super::Direction::{Credit, Debit};
use super::rules::{Books, current_balance};
use super::{Balance, Direction, Kind, Labels, Leg, OperationType, Posting};
use crate::error::{Code, Result};
use crate::ids::RouteId;
use crate::values::{Amount, api_type};

/// What the rules know of an operation route.
#[derive(Clone, Debug)]
pub struct LegRoute {
    pub id: RouteId,
    pub kind: RouteType,
    pub account: Option<AccountRule>,
    pub entries: AccountingEntries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, EnumIter, DeriveActiveEnum)]
#[oai(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum RouteType {
    Source,
    Destination,
    Bidirectional,
}

impl RouteType {
    pub fn serves(self, side: Direction) -> bool {
        !matches!((self, side), (Self::Source, Credit) | (Self::Destination, Debit))
    }
}

/// The accounts that may use a route.
#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
#[oai(rename_all = "camelCase")]
pub struct AccountRule {
    rule_type: RuleType,
    valid_if: ValidIf,
}

#[derive(Clone, Copy, Debug, PartialEq, Enum, Serialize, Deserialize)]
#[oai(rename_all = "snake_case")]
enum RuleType {
    Alias,
    AccountType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum ValidIf {
    Alias(String),
    Types(Vec<String>),
}

api_type!(
    ValidIf,
    MetaSchema {
        description: Some("An alias, or a list of account types."),
        one_of: vec![String::schema_ref(), Vec::<String>::schema_ref()],
        ..MetaSchema::ANY
    },
    is_named: true
);

/// The rubrics of each action. A route serves only the actions that it has an entry for.
#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
#[oai(skip_serializing_if_is_none)]
pub struct AccountingEntries {
    pub direct: Option<AccountingEntry>,
    pub hold: Option<AccountingEntry>,
    pub commit: Option<AccountingEntry>,
    pub cancel: Option<AccountingEntry>,
    pub revert: Option<AccountingEntry>,
    pub overdraft: Option<AccountingEntry>,
    pub block: Option<AccountingEntry>,
    pub unblock: Option<AccountingEntry>,
}

#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize)]
#[oai(skip_serializing_if_is_none)]
pub struct AccountingEntry {
    pub debit: Option<Rubric>,
    pub credit: Option<Rubric>,
}

/// A line of the chart of accounts.
#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize)]
pub struct Rubric {
    #[oai(validator(max_length = 50))]
    pub code: String,
    #[oai(validator(max_length = 250))]
    pub description: String,
}

impl AccountRule {
    pub fn is_well_formed(&self) -> bool {
        match (self.rule_type, &self.valid_if) {
            (RuleType::Alias, ValidIf::Alias(alias)) => (1..=100).contains(&alias.len()),
            (RuleType::AccountType, ValidIf::Types(types)) => (1..=100).contains(&types.len()),
            _ => false,
        }
    }

    fn admit(&self, balance: &Balance) -> Result<()> {
        let address = &balance.identity.address;
        let kind = &balance.account_type;
        match &self.valid_if {
            ValidIf::Alias(alias) if *alias != address.alias => {
                Err(Code::AliasOffRoute.because(format!("The route of {address} is only for `{alias}`.")))
            }
            ValidIf::Types(types) if !types.iter().any(|allowed| allowed.eq_ignore_ascii_case(kind)) => {
                Err(Code::TypeOffRoute.because(format!("The route of {address} is not for accounts of type `{kind}`.")))
            }
            _ => Ok(()),
        }
    }
}

impl AccountingEntries {
    fn for_action(&self, kind: Kind, side: Direction) -> Option<&AccountingEntry> {
        match (kind, side) {
            (Kind::Hold, Debit) => self.hold.as_ref(),
            (Kind::Hold | Kind::Commit, _) => self.commit.as_ref(),
            (Kind::Cancel, _) => self.cancel.as_ref(),
            (Kind::Revert, _) => self.revert.as_ref(),
            (Kind::Block, _) => self.block.as_ref().or(self.direct.as_ref()),
            (Kind::Unblock, _) => self.unblock.as_ref().or(self.direct.as_ref()),
            _ => self.direct.as_ref(),
        }
    }
}

impl AccountingEntry {
    pub fn rubric(&self, direction: Direction) -> Option<&Rubric> {
        if direction == Debit { self.debit.as_ref() } else { self.credit.as_ref() }
    }
}

/// The transaction route that a transaction names.
pub fn route_id(labels: &Labels) -> Result<RouteId> {
    match labels.route_id {
        Some(id) => Ok(id),
        None if labels.route.is_empty() => {
            Err(Code::MissingRoute.field("routeId", "is required, as routes are validated"))
        }
        None => labels.route.parse().map_err(|_| Code::RouteNotAnId.field("route", "must be a transaction route's id")),
    }
}

/// The legs must use exactly the operation routes that serve the posting's action, and fit their account rules.
pub(super) fn check<'a>(posting: &Posting, books: &'a impl Books) -> Result<&'a [LegRoute]> {
    let id = route_id(&posting.labels)?;
    let missing = || Code::UnknownTransactionRoute.because(format!("This ledger has no transaction route {id}."));
    let routes = books.route(id).ok_or_else(missing)?;
    let is_revert = posting.kind == Kind::Revert;
    let is_one_way = |leg| route_of(leg, routes).is_some_and(|route| route.kind != RouteType::Bidirectional);
    if is_revert && posting.legs.iter().any(is_one_way) {
        return Err(Code::OneWayRoute.because("Only a transaction on bidirectional routes can be reverted."));
    }
    let serves =
        |route: &LegRoute, side| route.kind.serves(side) && route.entries.for_action(posting.kind, side).is_some();
    if ![Debit, Credit].into_iter().all(|side| routes.iter().any(|route| serves(route, side))) {
        let message = format!("Route {id} lacks a source or a destination with an accounting entry for this action.");
        return Err(Code::NoRouteForAction.because(message));
    }
    let serving = routes.iter().filter(|route| serves(route, Debit) || serves(route, Credit)).count();
    let used: BTreeSet<_> = posting.legs.iter().map(|leg| leg.labels.route_id).collect();
    // A small refund may have nothing for some legs.
    if used.contains(&None) || used.len() != serving && !is_revert {
        let message = format!("Each leg needs a `routeId`, and together they must use all {serving} of route {id}.");
        return Err(Code::RoutesDiffer.because(message));
    }
    for leg in &posting.legs {
        let off =
            || Code::OffRoute.because(format!("The `routeId` of {} does not serve its side.", leg.balance.address));
        let route = route_of(leg, routes).filter(|route| serves(route, leg.side)).ok_or_else(off)?;
        route.account.iter().try_for_each(|rule| rule.admit(current_balance(&leg.balance, books)?))?;
    }
    Ok(routes)
}

pub(super) fn give_rubrics(posting: &mut Posting, routes: &[LegRoute]) -> Result<()> {
    for operation in &mut posting.operations {
        let leg = &posting.legs[operation.leg as usize];
        let is_release =
            leg.released > Amount::ZERO && matches!(operation.kind, OperationType::Release | OperationType::Credit);
        let entry = route_of(leg, routes).and_then(|route| match operation.kind {
            OperationType::Overdraft => route.entries.overdraft.as_ref(),
            _ => route.entries.for_action(if is_release { Kind::Cancel } else { posting.kind }, leg.side),
        });
        operation.rubric = entry.and_then(|entry| entry.rubric(operation.direction)).cloned();
        let draws = operation.kind == OperationType::Overdraft && operation.direction == Debit;
        if draws && operation.rubric.is_none() {
            let alias = &leg.balance.address.alias;
            let message = format!("`{alias}` would draw on its overdraft, which its route has no entry for.");
            return Err(Code::MissingOverdraftRubric.because(message));
        }
    }
    Ok(())
}

fn route_of<'a>(leg: &Leg, routes: &'a [LegRoute]) -> Option<&'a LegRoute> {
    routes.iter().find(|route| Some(route.id) == leg.labels.route_id)
}
