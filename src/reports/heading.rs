//! What a report is, and for when.

use poem_openapi::Object;
use serde::Serialize;

use crate::store::JournalRow;
use crate::values::{Calendar, Time, Zone};

#[derive(Clone, Object, Serialize)]
#[oai(rename = "ReportHeading", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    /// Its name, as in its path.
    pub report: String,
    /// The zone of the ledger at the report's end.
    pub timezone: Zone,
    /// Null unless one was asked for.
    #[oai(nullable)]
    pub start_date: Option<Time>,
    pub end_date: Time,
    #[oai(skip)]
    #[serde(skip)]
    pub calendar: Calendar,
}

impl Heading {
    pub fn new(report: &str, calendar: Calendar, start_date: Option<Time>, end_date: Time) -> Self {
        Self { report: report.into(), timezone: calendar.zone_at(end_date).clone(), start_date, end_date, calendar }
    }
}

/// A report that was given no end covers all that the journal has, even if this server's clock is behind.
pub fn end_or_present([start, end]: [Option<Time>; 2], journal: &JournalRow) -> Time {
    end.unwrap_or_else(|| Time::now().max(journal.recorded_at).max(start.unwrap_or_default()))
}
