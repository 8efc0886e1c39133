//! A ledger's time zone, and what a date without an offset means in it.

use std::fmt::{self, Display};
use std::str::FromStr;

use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, NaiveTime, SecondsFormat, Timelike};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, civil};
use poem_openapi::Object;
use serde::{Deserialize, Serialize};

use super::{Day, Time, WrittenTime};

/// A zone of the IANA database. That is built into the program, so replicas agree whatever their systems have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(TimeZone);

#[derive(Debug, thiserror::Error)]
#[error("must be the IANA name of a time zone, such as America/Sao_Paulo or UTC")]
pub struct NotAZone;

/// A zone that the ledger has left. The periods that were closed in it keep it, so that their reports never change.
#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize)]
pub struct FormerZone {
    pub zone: Zone,
    /// The last moment that is in it.
    pub through: Time,
}

/// Turns dates into moments and back. Every moment is in exactly one day. The default is UTC.
#[derive(Clone, Debug, Default, Object, Serialize, Deserialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Calendar {
    pub zone: Zone,
    /// The oldest comes first.
    pub former_zones: Vec<FormerZone>,
}

/// Which is meant of a time that happens twice, because clocks go back.
#[derive(Clone, Copy, PartialEq)]
enum Occurrence {
    First,
    Second,
}

impl Calendar {
    /// The first moment that was meant.
    pub fn start(&self, written: WrittenTime) -> Time {
        match written {
            WrittenTime::Exact(time) => time,
            WrittenTime::Local(local) => nearest_time(self.micros(local, Occurrence::First)),
            WrittenTime::Day(day) => nearest_time(self.midnight_micros(day)),
        }
    }

    /// The last moment that was meant. For the end of a range, a day stands for the whole of it.
    pub fn end(&self, written: WrittenTime) -> Time {
        match written {
            WrittenTime::Exact(time) => time,
            WrittenTime::Local(local) => nearest_time(self.micros(local, Occurrence::Second)),
            WrittenTime::Day(day) => nearest_time(self.midnight_micros(day.plus(1)) - 1),
        }
    }

    pub fn day_of(&self, time: Time) -> Day {
        let day = Day(self.local(time).date_naive());
        // The first day in a new zone starts where the closed periods end, which may be before its midnight.
        let has_next_begun = !self.former_zones.is_empty() && self.midnight_micros(day.plus(1)) <= time.micros();
        day.plus(has_next_begun.into())
    }

    /// What the ledger's clocks showed at a moment.
    pub fn local(&self, time: Time) -> DateTime<FixedOffset> {
        let timestamp = Timestamp::from_microsecond(time.micros()).unwrap_or(Timestamp::MAX);
        let offset = FixedOffset::east_opt(self.zone_at(time).0.to_offset(timestamp).seconds());
        time.0.with_timezone(&offset.expect("no zone is a day away from UTC"))
    }

    /// RFC 3339, with the ledger's offset.
    pub fn local_text(&self, time: Time) -> String {
        self.local(time).to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }

    pub fn zone_at(&self, time: Time) -> &Zone {
        self.former_zones.iter().find(|former| time <= former.through).map_or(&self.zone, |former| &former.zone)
    }

    fn midnight_micros(&self, day: Day) -> i64 {
        self.micros(day.0.and_time(NaiveTime::MIN), Occurrence::First)
    }

    fn micros(&self, local: NaiveDateTime, occurrence: Occurrence) -> i64 {
        let mut zone_start = i64::MIN;
        for former in &self.former_zones {
            let micros = former.zone.micros(local, occurrence).max(zone_start);
            zone_start = former.through.micros() + 1;
            if micros <= zone_start {
                return micros;
            }
        }
        self.zone.micros(local, occurrence).max(zone_start)
    }
}

impl Zone {
    /// A time that clocks skip is read as they would have shown it if they had not gone forward.
    fn micros(&self, local: NaiveDateTime, occurrence: Occurrence) -> i64 {
        let [month, day, hour, minute, second] =
            [local.month(), local.day(), local.hour(), local.minute(), local.second()].map(|part| part as i8);
        let civil = civil::DateTime::new(local.year() as i16, month, day, hour, minute, second, 0);
        let offset = match self.0.to_ambiguous_timestamp(civil.unwrap_or(civil::DateTime::MAX)).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { after, .. } if occurrence == Occurrence::Second => after,
            AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. } => before,
        };
        local.and_utc().timestamp_micros() - i64::from(offset.seconds()) * 1_000_000
    }
}

/// A zone can push a date of the year 1 or 9999 out of the range of times.
fn nearest_time(micros: i64) -> Time {
    Time::from_micros(micros).unwrap_or(if micros < 0 { Time::FIRST } else { Time::LAST })
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = NotAZone;

    fn from_str(name: &str) -> Result<Self, NotAZone> {
        TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some()).map(Self).ok_or(NotAZone)
    }
}

impl Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0.iana_name().unwrap_or_default())
    }
}

super::text_type!(Zone);
super::api_type!(Zone, MetaSchema { example: Some("America/Sao_Paulo".into()), ..MetaSchema::new("string") });

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ZONES: [&str; 6] =
        ["UTC", "America/Sao_Paulo", "America/Havana", "Asia/Tokyo", "Australia/Lord_Howe", "Europe/Lisbon"];

    fn calendar(zone: &str) -> Calendar {
        Calendar { zone: zone.parse().unwrap(), former_zones: Vec::new() }
    }

    #[test]
    fn dates_are_local_across_changes_of_daylight_saving() {
        let calendar = calendar("america/sao_paulo");
        assert_eq!(calendar.zone.to_string(), "America/Sao_Paulo");
        for (text, start, end) in [
            ("2025-03-31", "2025-03-31T03:00:00Z", "2025-04-01T02:59:59.999999Z"),
            ("2025-03-31T23:30:00+01:00", "2025-03-31T22:30:00Z", "2025-03-31T22:30:00Z"),
            // This day had no midnight, and 23 hours.
            ("2018-11-04", "2018-11-04T03:00:00Z", "2018-11-05T01:59:59.999999Z"),
            ("2018-11-04 00:30:00", "2018-11-04T03:30:00Z", "2018-11-04T03:30:00Z"),
            // This one had its last hour twice.
            ("2019-02-16", "2019-02-16T02:00:00Z", "2019-02-17T02:59:59.999999Z"),
            ("2019-02-16 23:30:00", "2019-02-17T01:30:00Z", "2019-02-17T02:30:00Z"),
            ("9999-12-31", "9999-12-31T03:00:00Z", "9999-12-31T23:59:59.999999Z"),
        ] {
            let written = text.parse().unwrap();
            assert_eq!([calendar.start(written), calendar.end(written)].map(|time| time.to_string()), [start, end]);
        }
    }

    #[test]
    fn only_the_names_of_zones_are_taken() {
        for name in ["", "Sao Paulo", "-03:00", "Etc/Unknown", "../UTC"] {
            assert!(name.parse::<Zone>().is_err(), "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn days_tile_time_and_closed_ones_stay_when_the_zone_changes(
            [old, new] in [prop::sample::select(&ZONES[..]), prop::sample::select(&ZONES[..])],
            closed_day in 0..800,
            hours_from_closing in -72..72i64,
        ) {
            let before = calendar(old);
            let through = before.end("2018-01-01".parse::<Day>().unwrap().plus(closed_day).into());
            let former_zones = vec![FormerZone { zone: before.zone.clone(), through }];
            let after = Calendar { former_zones, ..calendar(new) };

            let time = Time::from_micros(through.micros() + hours_from_closing * 3_600_000_000).unwrap();
            let day = after.day_of(time);
            prop_assert!((after.start(day.into())..=after.end(day.into())).contains(&time));
            prop_assert_eq!(after.end(day.into()).micros() + 1, after.start(day.plus(1).into()).micros());
            if time <= through {
                prop_assert_eq!(day, before.day_of(time));
                prop_assert_eq!(after.end(day.into()), before.end(day.into()));
            }
        }
    }
}
