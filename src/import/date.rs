//! Dates as people and spreadsheets write them. One that reads two ways is refused.

use chrono::{Month, NaiveDate, NaiveTime};
use clap::ValueEnum;

use crate::values::Time;

const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// 31/01/2024
    DayFirst,
    /// 01/31/2024
    MonthFirst,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("could be {0} or {1}. Say which with --date-order day-first or --date-order month-first")]
    Ambiguous(NaiveDate, NaiveDate),
    #[error("has no four-digit year. If the year is last, say --date-order day-first or --date-order month-first")]
    ShortYear,
    #[error("does not go with the --date-order given")]
    OtherOrder,
    #[error("is a number, and spreadsheets count days from different years. Format the column as a date")]
    Serial,
    #[error("is not a date such as 2024-01-31, 31 Jan 2024 or 2024-01-31T14:30:00-03:00")]
    Malformed,
}

/// A time without an offset is in UTC, as in the API.
pub fn read(text: &str, order: Option<DateOrder>) -> Result<Time, Unreadable> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let clock_start = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let (day, clock) = clock_start.map_or((text, "0:00"), |start| (&text[..start], &text[start + 1..]));
    let clock = CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(clock, format).ok());
    let moment = read_day(day, order)?.and_time(clock.ok_or(Unreadable::Malformed)?);
    Time::from_micros(moment.and_utc().timestamp_micros()).ok_or(Unreadable::Malformed)
}

fn read_day(text: &str, order: Option<DateOrder>) -> Result<NaiveDate, Unreadable> {
    let is_gap = |c: char| c.is_whitespace() || "/.,-".contains(c);
    let parts: Vec<_> = text.split(is_gap).filter(|part| !part.is_empty()).collect();
    let [first, second, last] = parts[..] else {
        let is_number = text.bytes().take_while(u8::is_ascii_digit).count() == 5;
        return Err(if is_number { Unreadable::Serial } else { Unreadable::Malformed });
    };
    if first.len() == 4 && number(first).is_some() {
        return date(first, second, last).ok_or(Unreadable::Malformed);
    }
    let is_month_named = number(first).and(number(second)).is_none();
    match (order, date(last, second, first), date(last, first, second)) {
        (_, None, None) => return Err(Unreadable::Malformed),
        (None, ..) if last.len() == 2 => return Err(Unreadable::ShortYear),
        (None, Some(one), Some(other)) if one != other => return Err(Unreadable::Ambiguous(one, other)),
        (Some(DateOrder::DayFirst), day_first, _) if !is_month_named => day_first,
        (Some(DateOrder::MonthFirst), _, month_first) if !is_month_named => month_first,
        (_, day_first, month_first) => day_first.or(month_first),
    }
    .ok_or(Unreadable::OtherOrder)
}

fn date(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let month = number(month).or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
    let format = match year.len() {
        2 => "%y %m %d",
        4 => "%Y %m %d",
        _ => return None,
    };
    number(year).and(NaiveDate::parse_from_str(&format!("{year} {month} {day}"), format).ok())
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, Days};
    use proptest::prelude::*;

    use super::DateOrder::{DayFirst, MonthFirst};
    use super::*;

    fn day(text: &str) -> NaiveDate {
        text.parse().unwrap()
    }

    #[test]
    fn times_of_day_are_kept() {
        for text in ["2024-01-31 14:30", "1/31/2024 2:30 PM", "31.01.2024 14:30:00", "2024-01-31T11:30:00-03:00"] {
            assert_eq!(read(text, None).unwrap().to_string(), "2024-01-31T14:30:00Z", "{text}");
        }
    }

    #[test]
    fn doubtful_dates_are_refused_with_their_reason() {
        for (reason, spellings) in [
            (Unreadable::Ambiguous(day("2024-02-01"), day("2024-01-02")), &["01/02/2024", "1.2.2024 10:00"][..]),
            (Unreadable::ShortYear, &["24-01-31", "1/31/24", "31-Jan-24"]),
            (Unreadable::Serial, &["45322", "45322.5"]),
            (
                Unreadable::Malformed,
                &["", "today", "31-Jan", "30/02/2024", "2024-31-01", "1/31/202", "1/31/2024 25:00"],
            ),
        ] {
            for text in spellings {
                assert_eq!(read(text, None).as_ref(), Err(&reason), "{text}");
            }
        }
        assert_eq!(read("1/31/2024", Some(DayFirst)), Err(Unreadable::OtherOrder));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_formatted_date_is_read_exactly_or_called_ambiguous(
            days in 0..25_000u64,
            (format, order) in prop::sample::select(&[
                ("%Y-%m-%d", None), ("%Y/%-m/%-d", None), ("%-d %b %Y", None), ("%B %-d, %Y", None),
                ("%d/%m/%Y", Some(DayFirst)), ("%-d.%-m.%Y", Some(DayFirst)), ("%d-%m-%y", Some(DayFirst)),
                ("%-m/%-d/%Y", Some(MonthFirst)), ("%m-%d-%Y", Some(MonthFirst)), ("%-m/%-d/%y", Some(MonthFirst)),
            ][..]),
        ) {
            let date = day("1990-01-01") + Days::new(days);
            let (text, meant) = (date.format(format).to_string(), Time(date.and_time(NaiveTime::MIN).and_utc()));
            for order in order.map_or(vec![DayFirst, MonthFirst], |order| vec![order]) {
                prop_assert_eq!(read(&text, Some(order)), Ok(meant));
            }
            let reads_two_ways = order.is_some() && date.day() <= 12 && date.day() != date.month();
            match read(&text, None) {
                Err(Unreadable::ShortYear) => prop_assert!(format.ends_with("%y")),
                Err(Unreadable::Ambiguous(one, other)) => prop_assert!(reads_two_ways && [one, other].contains(&date)),
                other => prop_assert!(!reads_two_ways && other == Ok(meant)),
            }
        }

        #[test]
        fn no_order_changes_what_is_read_without_one(
            text in r"[0-3]?[0-9][-/. ][0-3]?[0-9][-/. ](20)?[0-9]{2}|[-0-9/:T ]{0,20}|\PC{0,12}",
        ) {
            if let Ok(unaided) = read(&text, None) {
                let aided = [DayFirst, MonthFirst].map(|order| read(&text, Some(order)).ok());
                prop_assert!(aided.contains(&Some(unaided)) && aided.iter().flatten().all(|&read| read == unaided));
            }
        }
    }
}
