//! The dates in a query.

use std::fmt::Display;
use std::str::FromStr;

use super::parameters::{Parameters, SDK_DATES};
use crate::error::{Code, Result};
use crate::values::{Calendar, Time, WrittenTime};

/// `start_date` and `end_date`, as they were written. Both are inclusive.
#[derive(Clone, Copy, Default)]
pub struct DateRange {
    pub start: Option<WrittenTime>,
    pub end: Option<WrittenTime>,
}

/// Reads a day or a moment.
pub fn parse<T: FromStr<Err: Display>>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    text.map(str::parse).transpose().map_err(|error| Code::InvalidDate.field(name, error))
}

impl DateRange {
    pub fn parse(start: Option<&str>, end: Option<&str>) -> Result<Self> {
        Ok(Self { start: parse("start_date", start)?, end: parse("end_date", end)? })
    }

    /// Midaz's API wants both dates or neither. Its SDKs, which spell them differently, let either be left out.
    pub(super) fn of_list(parameters: &Parameters) -> Result<Option<Self>> {
        let start = parameters.any_of(&["start_date", SDK_DATES[0]])?;
        let end = parameters.any_of(&["end_date", SDK_DATES[1]])?;
        let Some(either) = start.or(end) else { return Ok(None) };
        let range = Self::parse(start.map(|sent| sent.value), end.map(|sent| sent.value))?;
        if start.and(end).is_none() && !SDK_DATES.contains(&either.name) {
            return Err(Code::OneDateOnly.because("Give both `start_date` and `end_date`, or neither."));
        }
        Ok(Some(range))
    }

    /// Whether it means the same in every zone.
    pub(super) fn is_exact(self) -> bool {
        [self.start, self.end].into_iter().flatten().all(|written| matches!(written, WrittenTime::Exact(_)))
    }

    pub fn resolve(self, calendar: &Calendar) -> Result<[Option<Time>; 2]> {
        match [self.start.map(|start| calendar.start(start)), self.end.map(|end| calendar.end(end))] {
            [Some(start), Some(end)] if start > end => {
                Err(Code::DatesReversed.field("start_date", "is after `end_date`"))
            }
            times => Ok(times),
        }
    }
}
