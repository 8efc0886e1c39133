//! What a ledger as a whole asks of its postings.

use poem_openapi::Object;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::values::{Calendar, FormerZone, Time, Zone};

#[derive(Clone, Debug, Default)]
pub struct LedgerRules {
    pub is_deleted: bool,
    pub validates_routes: bool,
    pub closed_through: Option<Time>,
    pub calendar: Calendar,
}

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct LedgerSettings {
    pub accounting: Accounting,
    /// Every date without an offset is in this zone.
    #[serde(default)]
    pub timezone: Zone,
    /// The zones that closed periods have kept, the oldest first. Absent if there are none.
    #[oai(default, skip_serializing_if_is_empty)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_timezones: Vec<FormerZone>,
}

impl LedgerSettings {
    pub fn calendar(&self) -> Calendar {
        Calendar { zone: self.timezone.clone(), former_zones: self.former_timezones.clone() }
    }

    /// The periods that are closed keep the zone that they have.
    pub fn change_timezone(&mut self, zone: Zone, closed_through: Option<Time>) {
        let old = std::mem::replace(&mut self.timezone, zone);
        let last_kept = self.former_timezones.last().map(|former| former.through);
        if let Some(through) = closed_through.filter(|_| old != self.timezone && closed_through > last_kept) {
            self.former_timezones.push(FormerZone { zone: old, through });
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Accounting {
    /// A new account's type must be registered, or `external`.
    pub validate_account_type: bool,
    /// Every transaction must follow a transaction route.
    pub validate_routes: bool,
}
