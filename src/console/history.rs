//! The data for the balance chart: a balance over a period, read from its statement and reduced to a few hundred
//! points.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{NaiveDate, TimeDelta};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::failure::Result;
use super::model::Statement;
use super::statement;
use super::visit::Visit;
use crate::values::{Time, Total};

/// The period is divided into this many buckets of equal length. Each keeps its lowest and its highest point, so that
/// even a very short spike shows in the chart.
const SLICES: i64 = 300;
const LINES_PER_PAGE: &str = "1000";
/// This many pages of the statement are always read.
const FIRST_PAGES: usize = 5;
/// How long to wait for the rest of the history. There is no limit if the viewer has asked for every operation.
const TIMEOUT: Duration = Duration::from_secs(3);
const DAYS_READ_AT_ONCE: usize = 4;

/// The balance from `time` until the next point.
#[derive(Clone)]
pub struct Point {
    pub time: Time,
    pub balance: Total,
}

struct Slice {
    lowest: Point,
    highest: Point,
    last: Point,
}

pub struct History {
    /// The points in order of time. The first is the opening balance and the last is the closing balance.
    pub points: Vec<Point>,
    /// If this is set, the points after this time are end-of-day balances rather than individual operations.
    pub daily_after: Option<Time>,
}

/// Builds a [`History`] from a statement that is read page by page.
struct Reading {
    opening: Point,
    closing: Point,
    slices: BTreeMap<i64, Slice>,
    /// The time of the last statement line that has been read.
    reached: Time,
    next_cursor: Option<String>,
}

/// Reads the history of the requested balance and period. Returns `None` if that exceeds [`TIMEOUT`].
pub async fn read(visit: &Visit, wants_every_operation: bool) -> Result<Option<History>> {
    let mut reading = Reading::start(statement::read(visit, &[("limit", LINES_PER_PAGE)]).await?);
    let more_pages_max = if wants_every_operation { usize::MAX } else { FIRST_PAGES - 1 };
    reading.read_on(visit, more_pages_max).await?;
    if reading.next_cursor.is_none() {
        return Ok(Some(reading.finish()));
    }

    // There are two ways to get the rest. Reading the remaining pages takes longer the more operations there are.
    // Reading end-of-day balances does not, unless operations were backdated across those days, as by an import. It is
    // not known beforehand which is faster, so both run and the first to finish is used.
    let present = Time::now().min(reading.closing.time).max(reading.reached);
    let first_day = reading.reached.0.date_naive();
    let ends_of_days = tokio::select! {
        done = reading.read_on(visit, usize::MAX) => done.map(|()| Vec::new())?,
        points = ends_of_days(visit, first_day, present.0.date_naive()) => points?,
        () = tokio::time::sleep(TIMEOUT) => return Ok(None),
    };
    for point in ends_of_days {
        reading.add(point);
    }
    reading.add(Point { time: present, balance: reading.closing.balance.clone() });
    Ok(Some(reading.finish()))
}

/// Reads the balance at the end of each day. One day's statement also has the previous day's closing balance as its
/// opening balance, so only every second day is requested.
async fn ends_of_days(visit: &Visit, first: NaiveDate, last: NaiveDate) -> Result<Vec<Point>> {
    let all_days = first.iter_days().take_while(|day| *day <= last);
    let days: Vec<NaiveDate> = all_days.skip(1).step_by(2).collect();
    let statements = stream::iter(days).map(|day| statement_of_day(visit, day)).buffered(DAYS_READ_AT_ONCE);
    let statements: Vec<Statement> = statements.try_collect().await?;
    let mut points = Vec::new();
    for statement in statements {
        let end_of_day_before = Time(statement.start_date.0 - TimeDelta::microseconds(1));
        points.push(Point { time: end_of_day_before, balance: statement.opening.balance });
        points.push(Point { time: statement.end_date, balance: statement.closing.balance });
    }
    Ok(points)
}

async fn statement_of_day(visit: &Visit, day: NaiveDate) -> Result<Statement> {
    let day = day.to_string();
    statement::read(visit, &[("start_date", &day), ("end_date", &day), ("limit", "1")]).await
}

impl Reading {
    fn start(first_page: Statement) -> Self {
        let mut reading = Self {
            opening: Point { time: first_page.start_date, balance: first_page.opening.balance.clone() },
            closing: Point { time: first_page.end_date, balance: first_page.closing.balance.clone() },
            slices: BTreeMap::new(),
            reached: first_page.start_date,
            next_cursor: None,
        };
        reading.add_page(first_page);
        reading
    }

    async fn read_on(&mut self, visit: &Visit, pages_max: usize) -> Result<()> {
        for _ in 0..pages_max {
            let Some(cursor) = &self.next_cursor else { break };
            let page = statement::read(visit, &[("limit", LINES_PER_PAGE), ("cursor", cursor)]).await?;
            self.add_page(page);
        }
        Ok(())
    }

    fn add_page(&mut self, page: Statement) {
        for line in page.lines {
            self.add(Point { time: line.date, balance: line.balance });
            self.reached = line.date;
        }
        self.next_cursor = page.next_cursor;
    }

    fn add(&mut self, point: Point) {
        let slice_micros = (self.closing.time.micros() - self.opening.time.micros()) / SLICES + 1;
        let index = (point.time.micros() - self.opening.time.micros()) / slice_micros;
        let new_slice = || Slice { lowest: point.clone(), highest: point.clone(), last: point.clone() };
        let slice = self.slices.entry(index).or_insert_with(new_slice);
        if point.balance < slice.lowest.balance {
            slice.lowest = point.clone();
        }
        if point.balance > slice.highest.balance {
            slice.highest = point.clone();
        }
        if point.time >= slice.last.time {
            slice.last = point;
        }
    }

    fn finish(self) -> History {
        let mut points = vec![self.opening];
        points.extend(self.slices.into_values().flat_map(|slice| [slice.lowest, slice.highest, slice.last]));
        points.push(self.closing);
        // The sort is stable, so among points with the same time, a bucket's last point stays last.
        points.sort_by_key(|point| point.time);
        History { points, daily_after: self.next_cursor.is_some().then_some(self.reached) }
    }
}
