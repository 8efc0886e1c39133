//! Moments in time, and the ways in which clients may write them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, SubsecRound, Utc};
use sea_orm::{DbErr, DeriveValueType, TryFromU64};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::day::starts_with_year;
use super::{Calendar, Day};

/// A moment in the years 1 to 9999, to the microsecond: what both databases keep unchanged and compare alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, DeriveValueType)]
pub struct Time(pub DateTime<Utc>);

/// A moment as a client has written it. Unless it has an offset, it takes a [`Calendar`] to say which is meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum WrittenTime {
    Exact(Time),
    Local(NaiveDateTime),
    Day(Day),
}

#[derive(Debug, thiserror::Error)]
#[error("must be a date such as 2024-05-06, 2024-05-06 14:30:00 or 2024-05-06T14:30:00-03:00")]
pub struct NotATime;

impl Time {
    pub const FIRST: Self = Self(NaiveDate::from_ymd_opt(1, 1, 1).unwrap().and_time(NaiveTime::MIN).and_utc());
    pub const LAST: Self =
        Self(NaiveDate::from_ymd_opt(9999, 12, 31).unwrap().and_hms_micro_opt(23, 59, 59, 999_999).unwrap().and_utc());

    pub fn now() -> Self {
        #[cfg(test)]
        if let Some(now) = crate::testing::FAKE_CLOCK.with_borrow(|clock| clock.as_ref().map(|read| read())) {
            return Self(now);
        }
        Self(Utc::now().trunc_subsecs(6))
    }

    pub fn from_micros(micros: i64) -> Option<Self> {
        DateTime::from_timestamp_micros(micros).filter(|time| (1..=9999).contains(&time.year())).map(Self)
    }

    pub fn micros(self) -> i64 {
        self.0.timestamp_micros()
    }

    pub fn checked_add(self, duration: Duration) -> Option<Self> {
        let micros = i64::try_from(duration.as_micros()).ok()?;
        Self::from_micros(self.micros().checked_add(micros)?)
    }

    /// The moment before this one, if there is any.
    pub fn previous(self) -> Option<Self> {
        Self::from_micros(self.micros() - 1)
    }

    fn text(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }
}

// sea-orm asks this of every part of a primary key.
impl TryFromU64 for Time {
    fn try_from_u64(number: u64) -> Result<Self, DbErr> {
        DateTime::try_from_u64(number).map(Self)
    }
}

/// A date without an offset is in UTC.
impl FromStr for Time {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        Ok(Calendar::default().start(text.parse()?))
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text())
    }
}

/// A time is RFC 3339 text in JSON, and a count of microseconds in MessagePack.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.text().serialize(serializer)
        } else {
            self.micros().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Self::from_micros(i64::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("time out of range"))
        }
    }
}

impl FromStr for WrittenTime {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        if !starts_with_year(text) {
            return Err(NotATime);
        }
        let in_range = |time: NaiveDateTime| Time::from_micros(time.and_utc().timestamp_micros()).ok_or(NotATime);
        if let Ok(with_offset) = DateTime::parse_from_rfc3339(text) {
            in_range(with_offset.naive_utc()).map(Self::Exact)
        } else if let Ok(local) = NaiveDateTime::from_str(&text.replacen(' ', "T", 1)) {
            in_range(local).and(Ok(Self::Local(local)))
        } else {
            text.parse().map(Self::Day).map_err(|_| NotATime)
        }
    }
}

impl Display for WrittenTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(time) => time.fmt(f),
            Self::Local(local) => local.fmt(f),
            Self::Day(day) => day.fmt(f),
        }
    }
}

impl From<Day> for WrittenTime {
    fn from(day: Day) -> Self {
        Self::Day(day)
    }
}

super::text_type!(WrittenTime);
super::api_type!(Time, MetaSchema::new_with_format("string", "date-time"));
super::api_type!(WrittenTime, MetaSchema::new_with_format("string", "date-time"));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_mean_what_they_say() {
        for (text, meant) in [
            ("2022-02-01", "2022-02-01T00:00:00Z"),
            ("2022-02-01 10:30:00", "2022-02-01T10:30:00Z"),
            ("2022-02-01T10:30:00.125", "2022-02-01T10:30:00.125Z"),
            ("2022-02-01T22:30:00-03:00", "2022-02-02T01:30:00Z"),
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn ambiguous_and_unstorable_dates_are_refused() {
        let short_years = ["24-05-06", "  24-05-06", "+024-05-06", "  24-05-06T10:00:00"];
        for text in
            ["", "yesterday", "01/02/2024", "2024-02-30", "0000-01-01", "-2024-01-01"].iter().chain(&short_years)
        {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
