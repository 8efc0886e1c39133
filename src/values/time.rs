//! Moments in time, and the ways in which clients may write them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, SubsecRound, Utc};
use sea_orm::{DbErr, DeriveValueType, TryFromU64};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A moment in the years 1 to 9999, to the microsecond: what both databases keep unchanged and compare alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, DeriveValueType)]
pub struct Time(pub DateTime<Utc>);

#[derive(Debug, thiserror::Error)]
#[error("must be a date such as 2024-05-06, 2024-05-06 14:30:00 (both UTC) or 2024-05-06T14:30:00-03:00")]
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

    /// Reads the inclusive end of a range, where a bare date stands for the whole of that day.
    pub fn parse_end(text: &str) -> Result<Self, NotATime> {
        // A time of day wraps around, so this is 23:59:59.999999.
        let end_of_day = NaiveTime::MIN - Duration::from_micros(1);
        Self::parse(text, end_of_day)
    }

    fn text(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }

    fn parse(text: &str, time_of_bare_date: NaiveTime) -> Result<Self, NotATime> {
        // chrono would read "24-05-06" as the year 24.
        if text.find('-') != Some(4) {
            return Err(NotATime);
        }
        let utc = if let Ok(with_offset) = DateTime::parse_from_rfc3339(text) {
            with_offset.naive_utc()
        } else if let Ok(without_offset) = NaiveDateTime::from_str(&text.replacen(' ', "T", 1)) {
            without_offset
        } else if let Ok(date) = NaiveDate::from_str(text) {
            date.and_time(time_of_bare_date)
        } else {
            return Err(NotATime);
        };
        Self::from_micros(utc.and_utc().timestamp_micros()).ok_or(NotATime)
    }
}

// sea-orm asks this of every part of a primary key.
impl TryFromU64 for Time {
    fn try_from_u64(number: u64) -> Result<Self, DbErr> {
        DateTime::try_from_u64(number).map(Self)
    }
}

impl FromStr for Time {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        Self::parse(text, NaiveTime::MIN)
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

super::api_type!(Time, MetaSchema::new_with_format("string", "date-time"));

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
        assert_eq!(Time::parse_end("2022-02-01").unwrap().to_string(), "2022-02-01T23:59:59.999999Z");
    }

    #[test]
    fn ambiguous_and_unstorable_dates_are_refused() {
        for text in ["", "yesterday", "01/02/2024", "24-05-06", "2024-02-30", "0000-01-01", "-2024-01-01"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
