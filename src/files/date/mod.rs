//! Parses dates as people and spreadsheets write them. An ambiguous date is refused.

mod month;
mod zone;

use chrono::{Datelike, Days, NaiveDate, NaiveTime, Weekday};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use self::zone::Zoned;
use crate::values::{Calendar, Time, WrittenTime};

const TIME_OF_DAY_FORMATS: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S%.f", "%H%M"];
/// How many digits a day has when it is written without separators, as in `20240131`.
const COMPACT_DAY_DIGITS: usize = 8;
/// The day that a spreadsheet's serial numbers count from.
const SERIAL_ZERO: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).unwrap();
const SERIAL_DIGITS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// 31/01/2024
    DayFirst,
    /// 01/31/2024
    MonthFirst,
    /// 24-01-31
    YearFirst,
    /// 45322, as Excel for Windows, LibreOffice and Google Sheets count days
    Serial,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("could be {0} or {1}. Say which with --date-order day-first or --date-order month-first")]
    Ambiguous(NaiveDate, NaiveDate),
    #[error("has no four-digit year. Say --date-order day-first, --date-order month-first or --date-order year-first")]
    ShortYear,
    #[error("does not go with the --date-order given")]
    OtherOrder,
    #[error(
        "is a number, and spreadsheets count days from different years. If 45322 is 2024-01-31, say --date-order serial"
    )]
    SerialNumber,
    #[error("has a time zone that is not known, or that several countries use. Write its offset, such as -03:00")]
    UnknownZone,
    #[error("is not a date such as 2024-01-31, 31 Jan 2024 or 2024-01-31T14:30:00-03:00")]
    Malformed,
}

/// Reads a day with an optional time of day, and an optional zone or offset.
pub fn read(text: &str, order: Option<DateOrder>) -> Result<WrittenTime, ParseError> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let Zoned { local, seconds_east } = Zoned::split(text)?;
    let (weekday, local) = split_weekday(local);
    let (day, time_of_day) = split_time_of_day(local);
    let day = read_day(day, order)?;
    if weekday.is_some_and(|weekday| weekday != day.weekday()) {
        return Err(ParseError::Malformed);
    }
    let local = day.and_time(read_time_of_day(time_of_day)?);
    let micros = local.and_utc().timestamp_micros() - seconds_east.unwrap_or_default() * 1_000_000;
    let time = Time::from_micros(micros).ok_or(ParseError::Malformed)?;
    Ok(if seconds_east.is_some() { WrittenTime::Exact(time) } else { WrittenTime::Local(local) })
}

/// Reads the text day first and then month first, and yields each time that it can mean in UTC.
pub fn read_in_either_order(text: &str) -> impl Iterator<Item = Time> {
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter();
    orders.filter_map(move |order| Some(Calendar::default().start(read(text, Some(order)).ok()?)))
}

/// Splits off the weekday with which the text may start, as in `Wed, 31 Jan 2024`.
fn split_weekday(text: &str) -> (Option<Weekday>, &str) {
    if let Some((name, rest)) = text.split_once([' ', ','])
        && let Ok(weekday) = name.parse()
    {
        return (Some(weekday), rest.trim_start());
    }
    (None, text)
}

/// Splits the text into the day and the time of day, which is empty if there is none.
fn split_time_of_day(text: &str) -> (&str, &str) {
    if leading_digits(text) >= COMPACT_DAY_DIGITS {
        let (day, time_of_day) = text.split_at(COMPACT_DAY_DIGITS);
        return (day, time_of_day.trim_start_matches([' ', 'T']));
    }
    match text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T'])) {
        Some(gap) => (text[..gap].trim_end_matches(" at"), &text[gap + 1..]),
        None => (text, ""),
    }
}

fn read_time_of_day(text: &str) -> Result<NaiveTime, ParseError> {
    if text.is_empty() {
        return Ok(NaiveTime::MIN);
    }
    // Without colons every part needs both its digits: `123` could be 1:23 or 12:03.
    let is_complete = text.contains(':') || matches!(leading_digits(text), 4 | 6);
    if !is_complete {
        return Err(ParseError::Malformed);
    }
    let text = text.replace(',', ".");
    let parse = |format| NaiveTime::parse_from_str(&text, format).ok();
    TIME_OF_DAY_FORMATS.into_iter().find_map(parse).ok_or(ParseError::Malformed)
}

/// Splits a day into its numbers and words, in the order in which they are written.
fn parts(text: &str) -> Vec<&str> {
    if text.len() == COMPACT_DAY_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit()) {
        // No month is 19 or 20, so the century shows where the year is.
        let is_century = |digits| matches!(digits, "19" | "20");
        return match (is_century(&text[..2]), is_century(&text[4..6])) {
            (_, true) => vec![&text[..2], &text[2..4], &text[4..]],
            (true, false) => vec![&text[..4], &text[4..6], &text[6..]],
            (false, false) => Vec::new(),
        };
    }
    let mut parts = Vec::new();
    for mut rest in text.split(|character: char| character.is_whitespace() || "/.,-年月日".contains(character)) {
        // Digits and letters are parts of their own, as in `31JAN2024` and `31st`.
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|next: char| next.is_ascii_digit() != first.is_ascii_digit()).unwrap_or(rest.len());
            parts.push(&rest[..end]);
            rest = &rest[end..];
        }
    }
    parts.retain(|part| !matches!(*part, "st" | "nd" | "rd" | "th" | "de"));
    parts
}

fn read_day(text: &str, order: Option<DateOrder>) -> Result<NaiveDate, ParseError> {
    let [first, second, last] = parts(text)[..] else { return read_serial_number(text, order) };
    let may_start_with_year = first.len() == 4 || (order == Some(DateOrder::YearFirst) && last.len() <= 2);
    if may_start_with_year && number(first).is_some() {
        return from_year_month_day(first, second, last).ok_or(ParseError::Malformed);
    }

    let day_first = from_year_month_day(last, second, first);
    let month_first = from_year_month_day(last, first, second);
    let Some(either) = day_first.or(month_first) else {
        let has_short_year_first = order.is_none() && from_year_month_day(first, second, last).is_some();
        return Err(if has_short_year_first { ParseError::ShortYear } else { ParseError::Malformed });
    };
    let is_month_named = number(first).is_none() || number(second).is_none();
    match order {
        None if last.len() == 2 => Err(ParseError::ShortYear),
        None => match (day_first, month_first) {
            (Some(one), Some(other)) if one != other => Err(ParseError::Ambiguous(one, other)),
            _ => Ok(either),
        },
        Some(DateOrder::Serial) if last.len() == 2 => Err(ParseError::OtherOrder),
        Some(_) if is_month_named => Ok(either),
        Some(DateOrder::DayFirst) => day_first.ok_or(ParseError::OtherOrder),
        Some(DateOrder::MonthFirst) => month_first.ok_or(ParseError::OtherOrder),
        Some(DateOrder::YearFirst | DateOrder::Serial) => Err(ParseError::OtherOrder),
    }
}

/// A fraction is the time of day, which has been rounded and so is not kept.
fn read_serial_number(text: &str, order: Option<DateOrder>) -> Result<NaiveDate, ParseError> {
    let (days, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let is_serial_number = days.len() == SERIAL_DIGITS && leading_digits(fraction) == fraction.len();
    match number(days).filter(|_| is_serial_number) {
        Some(days) if order == Some(DateOrder::Serial) => Ok(SERIAL_ZERO + Days::new(days.into())),
        Some(_) => Err(ParseError::SerialNumber),
        None => Err(ParseError::Malformed),
    }
}

fn from_year_month_day(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let month = number(month).or_else(|| month::number_of(month))?;
    let format = match year.len() {
        2 => "%y %m %d",
        4 => "%Y %m %d",
        _ => return None,
    };
    number(year).and(NaiveDate::parse_from_str(&format!("{year} {month} {day}"), format).ok())
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::DateOrder::{DayFirst, MonthFirst, Serial, YearFirst};
    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Result<Time, ParseError> {
        super::read(text, order).map(|written| Calendar::default().start(written))
    }

    fn day(text: &str) -> NaiveDate {
        text.parse().unwrap()
    }

    #[test]
    fn times_of_day_are_kept() {
        for text in [
            "2024-01-31 14:30",
            "1/31/2024 2:30 PM",
            "1/31/2024 2:30pm",
            "31.01.2024 14:30:00",
            "January 31st, 2024 at 2:30\u{202f}PM",
            "2024年1月31日 14:30",
            "20240131143000",
            "202401311430",
            "20240131 14:30",
            "20240131T143000Z",
            "20240131T113000-0300",
            "2024-01-31T11:30:00-03:00",
            "2024-01-31T11:30-03:00",
            "2024-01-31 11:30:00 -0300",
            "2024-01-31 11:30:00-03",
            "2024-01-31 20:00 +5:30",
            "2024-02-01 00:30 UTC+10",
            "2024-01-31 14:30:00 UTC",
            "2024-01-31 14:30:00 +0000 UTC",
            "31/01/2024 15:30 CET",
            "1/31/2024 9:30 AM EST",
            "Wed, 31 Jan 2024 11:30:00 -0300",
            "Wed Jan 31 2024 11:30:00 GMT-0300 (Brasilia Standard Time)",
            "2024-01-31T11:30:00-03:00[America/Sao_Paulo]",
        ] {
            assert_eq!(read(text, None).map(|time| time.to_string()).as_deref(), Ok("2024-01-31T14:30:00Z"), "{text}");
        }
        for (text, meant) in [
            ("2024-01-31T14:30:00.123456Z", "2024-01-31T14:30:00.123456Z"),
            ("2024-01-31 14:30:00,5 +0100", "2024-01-31T13:30:00.500Z"),
            ("2024-01-31 -03:00", "2024-01-31T03:00:00Z"),
            ("31JAN2024", "2024-01-31T00:00:00Z"),
            ("30 Sept 2024", "2024-09-30T00:00:00Z"),
            ("5 de março de 2024", "2024-03-05T00:00:00Z"),
            ("05/OUT/2024", "2024-10-05T00:00:00Z"),
            ("5 juil. 2024", "2024-07-05T00:00:00Z"),
            ("5. Dezember 2024", "2024-12-05T00:00:00Z"),
        ] {
            assert_eq!(read(text, None).map(|time| time.to_string()).as_deref(), Ok(meant), "{text}");
        }
    }

    #[test]
    fn doubtful_dates_are_refused_with_their_reason() {
        for (reason, spellings) in [
            (
                ParseError::Ambiguous(day("2024-02-01"), day("2024-01-02")),
                &["01/02/2024", "1.2.2024 10:00", "01022024"][..],
            ),
            (ParseError::ShortYear, &["24-01-31", "99-01-31", "1/31/24", "31-Jan-24"]),
            (
                ParseError::UnknownZone,
                &["2024-01-31 14:30 IST", "2024-01-31 14:30 CST", "2024-01-31 14:30 Europe/Lisbon"],
            ),
            (ParseError::Malformed, &["240131", "1706711400", "20240131123", "Thu, 31 Jan 2024", "2024-01-31-03:00"]),
            (ParseError::SerialNumber, &["45322", "45322.5"]),
            (
                ParseError::Malformed,
                &["", "today", "31-Jan", "30/02/2024", "2024-31-01", "1/31/202", "1/31/2024 25:00", "5 jui 2024"],
            ),
        ] {
            for text in spellings {
                assert_eq!(read(text, None).as_ref(), Err(&reason), "{text}");
            }
        }
        assert_eq!(read("1/31/2024", Some(DayFirst)), Err(ParseError::OtherOrder));
    }

    #[test]
    fn a_flag_makes_short_years_and_serial_numbers_readable() {
        for (text, order) in [("24-01-31", YearFirst), ("24 Jan 31", YearFirst), ("45322", Serial), ("45322,5", Serial)]
        {
            assert_eq!(read(text, Some(order)), read("2024-01-31", None), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_formatted_date_is_read_exactly_or_called_ambiguous(
            days in 0..25_000u64,
            (format, order) in prop::sample::select(&[
                ("%Y-%m-%d", None), ("%Y/%-m/%-d", None), ("%-d %b %Y", None), ("%B %-d, %Y", None),
                ("%Y%m%d", None), ("%d%m%Y", Some(DayFirst)), ("%m%d%Y", Some(MonthFirst)), ("%a %d%b%Y", None),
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
                Err(ParseError::ShortYear) => prop_assert!(format.ends_with("%y")),
                Err(ParseError::Ambiguous(one, other)) => prop_assert!(reads_two_ways && [one, other].contains(&date)),
                other => prop_assert!(!reads_two_ways && other == Ok(meant)),
            }
        }

        #[test]
        fn a_time_with_an_offset_is_read_exactly(
            seconds in 0..2_000_000_000i64,
            quarter_hours in -48..=56,
            format in prop::sample::select(&["%F %T %z", "%FT%T%z", "%Y%m%dT%H%M%S%z", "%a, %d %b %Y %r GMT%:z"][..]),
        ) {
            let meant = Time::from_micros(seconds * 1_000_000).unwrap();
            let local = meant.0.with_timezone(&chrono::FixedOffset::east_opt(quarter_hours * 900).unwrap());
            prop_assert_eq!(read(&local.format(format).to_string(), None), Ok(meant));
        }

        #[test]
        fn no_order_changes_what_is_read_without_one(
            text in r"[0-3]?[0-9][-/. ][0-3]?[0-9][-/. ](20)?[0-9]{2}|[-+0-9/:TZé( ]{0,20}|(?s:.{0,12})",
        ) {
            if let Ok(unaided) = read(&text, None) {
                let aided = [DayFirst, MonthFirst].map(|order| read(&text, Some(order)).ok());
                prop_assert!(aided.contains(&Some(unaided)) && aided.iter().flatten().all(|&read| read == unaided));
            }
        }
    }
}
