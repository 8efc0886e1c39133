//! The data for the balance chart: a balance over a period, read from its statement and reduced to a few hundred
//! points.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{NaiveDate, TimeDelta};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::error::Result;
use super::model::Statement;
use super::request::PageRequest;
use super::statement;
use crate::values::{Time, Total};

/// The period is divided into this many buckets of equal length. Each keeps its lowest and its highest point, so that
/// even a very short spike shows in the chart.
const BUCKETS: i64 = 300;
const LINES_PER_PAGE: &str = "1000";
/// This many pages of the statement are always read.
const FIRST_PAGES: usize = 5;
/// How long to wait for the rest of the history. There is no limit if the viewer has asked for every operation.
const TIMEOUT: Duration = Duration::from_secs(3);
const CONCURRENT_DAY_READS: usize = 4;

/// The balance from `time` until the next point.
#[derive(Clone)]
pub struct Point {
    pub time: Time,
    pub balance: Total,
}

struct Bucket {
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
struct HistoryBuilder {
    opening: Point,
    closing: Point,
    buckets: BTreeMap<i64, Bucket>,
    /// The time of the last statement line that has been read.
    read_until: Time,
    next_cursor: Option<String>,
}

/// Reads the history of the requested balance and period. Returns `None` if that exceeds [`TIMEOUT`].
pub async fn read(request: &PageRequest, wants_every_operation: bool) -> Result<Option<History>> {
    let mut builder = HistoryBuilder::start(statement::read(request, &[("limit", LINES_PER_PAGE)]).await?);
    let more_pages_max = if wants_every_operation { usize::MAX } else { FIRST_PAGES - 1 };
    builder.read_more_pages(request, more_pages_max).await?;
    if builder.next_cursor.is_none() {
        return Ok(Some(builder.finish()));
    }

    // There are two ways to get the rest. Reading the remaining pages takes longer the more operations there are.
    // Reading end-of-day balances does not, unless operations were backdated across those days, as by an import. It is
    // not known beforehand which is faster, so both run and the first to finish is used.
    let present = Time::now().min(builder.closing.time).max(builder.read_until);
    let [first_day, last_day] = [builder.read_until, present].map(|time| request.calendar().day_of(time).0);
    let end_of_day_balances = tokio::select! {
        done = builder.read_more_pages(request, usize::MAX) => done.map(|()| Vec::new())?,
        points = end_of_day_balances(request, first_day, last_day) => points?,
        () = tokio::time::sleep(TIMEOUT) => return Ok(None),
    };
    for point in end_of_day_balances {
        builder.add(point);
    }
    builder.add(Point { time: present, balance: builder.closing.balance.clone() });
    Ok(Some(builder.finish()))
}

/// Reads the balance at the end of each day. One day's statement also has the previous day's closing balance as its
/// opening balance, so only every second day is requested.
async fn end_of_day_balances(request: &PageRequest, first: NaiveDate, last: NaiveDate) -> Result<Vec<Point>> {
    let all_days = first.iter_days().take_while(|day| *day <= last);
    let days: Vec<NaiveDate> = all_days.skip(1).step_by(2).collect();
    let statements = stream::iter(days).map(|day| statement_of_day(request, day)).buffered(CONCURRENT_DAY_READS);
    let statements: Vec<Statement> = statements.try_collect().await?;
    let mut points = Vec::new();
    for statement in statements {
        let end_of_day_before = Time(statement.start_date.0 - TimeDelta::microseconds(1));
        points.push(Point { time: end_of_day_before, balance: statement.opening.balance });
        points.push(Point { time: statement.end_date, balance: statement.closing.balance });
    }
    Ok(points)
}

async fn statement_of_day(request: &PageRequest, day: NaiveDate) -> Result<Statement> {
    let day = day.to_string();
    statement::read(request, &[("start_date", &day), ("end_date", &day), ("limit", "1")]).await
}

impl HistoryBuilder {
    fn start(first_page: Statement) -> Self {
        let mut builder = Self {
            opening: Point { time: first_page.start_date, balance: first_page.opening.balance.clone() },
            closing: Point { time: first_page.end_date, balance: first_page.closing.balance.clone() },
            buckets: BTreeMap::new(),
            read_until: first_page.start_date,
            next_cursor: None,
        };
        builder.add_page(first_page);
        builder
    }

    async fn read_more_pages(&mut self, request: &PageRequest, pages_max: usize) -> Result<()> {
        for _ in 0..pages_max {
            let Some(cursor) = &self.next_cursor else { break };
            let page = statement::read(request, &[("limit", LINES_PER_PAGE), ("cursor", cursor)]).await?;
            self.add_page(page);
        }
        Ok(())
    }

    fn add_page(&mut self, page: Statement) {
        for line in page.lines {
            self.add(Point { time: line.date, balance: line.balance });
            self.read_until = line.date;
        }
        self.next_cursor = page.next_cursor;
    }

    fn add(&mut self, point: Point) {
        let bucket_micros = (self.closing.time.micros() - self.opening.time.micros()) / BUCKETS + 1;
        let index = (point.time.micros() - self.opening.time.micros()) / bucket_micros;
        let new_bucket = || Bucket { lowest: point.clone(), highest: point.clone(), last: point.clone() };
        let bucket = self.buckets.entry(index).or_insert_with(new_bucket);
        if point.balance < bucket.lowest.balance {
            bucket.lowest = point.clone();
        }
        if point.balance > bucket.highest.balance {
            bucket.highest = point.clone();
        }
        if point.time >= bucket.last.time {
            bucket.last = point;
        }
    }

    fn finish(self) -> History {
        let mut points = vec![self.opening];
        points.extend(self.buckets.into_values().flat_map(|bucket| [bucket.lowest, bucket.highest, bucket.last]));
        points.push(self.closing);
        // The sort is stable, so among points with the same time, a bucket's last point stays last.
        points.sort_by_key(|point| point.time);
        History { points, daily_after: self.next_cursor.is_some().then_some(self.read_until) }
    }
}
