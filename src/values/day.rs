//! A day of the calendar, in no zone.

use std::fmt::{self, Display};
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, TimeDelta};
use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};

/// It is stored as text, whose order is that of the days.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, DeriveValueType,
)]
#[sea_orm(value_type = "String")]
#[serde(try_from = "String", into = "String")]
pub struct Day(pub NaiveDate);

#[derive(Debug, thiserror::Error)]
#[error("must be a day such as 2024-05-06")]
pub struct NotADay;

impl Day {
    pub fn plus(self, days: i32) -> Self {
        Self(self.0 + TimeDelta::days(days.into()))
    }
}

impl FromStr for Day {
    type Err = NotADay;

    fn from_str(text: &str) -> Result<Self, NotADay> {
        let date = text.parse::<NaiveDate>().ok().filter(|date| starts_with_year(text) && date.year() >= 1);
        date.map(Self).ok_or(NotADay)
    }
}

/// Whether a date's year has all its four digits. chrono would read "24-05-06" as the year 24.
pub(super) fn starts_with_year(text: &str) -> bool {
    text.bytes().take_while(u8::is_ascii_digit).count() == 4
}

impl Display for Day {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

super::text_type!(Day);
super::api_type!(Day, MetaSchema::new_with_format("string", "date"));
