//! The filters of a list: how each is described, and what a value makes of a query.

use std::str::FromStr;

use poem_openapi::registry::MetaSchema;
use sea_orm::sea_query::{Expr, ExprTrait, Func};
use sea_orm::{Condition, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use uuid::Uuid;

use super::Listed;
use crate::error::{Code, Result};
use crate::posting::ids_at;
use crate::store::search::{Lead, Source};
use crate::store::tags::{self, Shelf};
use crate::store::{in_time, sql};
use crate::values::{Amount, Time};

/// With more matches than these, a prefix is common enough to be found by reading the list in order.
const PREFIX_MATCHES_MAX: usize = 1000;
/// An entity's id is made within this many microseconds of its `created_at`, in the same database transaction.
const ID_LAG_MICROS_MAX: i64 = 10_000_000;

/// A query parameter. Unless it makes its own condition, it is named after its column.
pub struct Filter {
    pub name: &'static str,
    kind: Kind,
    /// The value is only checked. The route applies it.
    is_apart: bool,
}

enum Kind {
    Exact,
    Text(fn(&str) -> Expr),
    Prefix,
    Id,
    Flag,
    Amount,
    Choice(&'static [&'static str], fn(usize, &'static str) -> Expr),
}

impl Filter {
    const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, is_apart: false }
    }

    pub const fn exact(name: &'static str) -> Self {
        Self::new(name, Kind::Exact)
    }

    pub const fn text(name: &'static str, condition: fn(&str) -> Expr) -> Self {
        Self::new(name, Kind::Text(condition))
    }

    pub const fn prefix(name: &'static str) -> Self {
        Self::new(name, Kind::Prefix)
    }

    pub const fn id(name: &'static str) -> Self {
        Self::new(name, Kind::Id)
    }

    pub const fn flag(name: &'static str) -> Self {
        Self::new(name, Kind::Flag)
    }

    pub const fn amount(name: &'static str) -> Self {
        Self::new(name, Kind::Amount).apart()
    }

    /// One of some words, in any case. `condition` gets the word's index and the word.
    pub const fn choice(
        name: &'static str,
        words: &'static [&'static str],
        condition: fn(usize, &'static str) -> Expr,
    ) -> Self {
        Self::new(name, Kind::Choice(words, condition))
    }

    pub const fn status(codes: &'static [&'static str]) -> Self {
        Self::choice("status", codes, |_, code| Expr::cust("upper(status ->> 'code')").eq(code))
    }

    pub const fn apart(self) -> Self {
        Self { is_apart: true, ..self }
    }

    fn condition(&self, value: &str) -> Result<Expr> {
        let column = Expr::col(self.name);
        let refuse = |problem: &str| Code::InvalidParameter.field(self.name, problem);
        Ok(match self.kind {
            Kind::Exact => column.eq(value),
            Kind::Text(condition) => condition(value),
            Kind::Prefix => {
                let start = Func::cust("substr").args([column, 1.into(), (value.chars().count() as i32).into()]);
                Func::lower(start).eq(Func::lower(value))
            }
            Kind::Id => column.eq(value.parse::<Uuid>().map_err(|_| refuse("must be a UUID"))?),
            Kind::Flag => column.eq(value.parse::<bool>().map_err(|_| refuse("must be true or false"))?),
            Kind::Amount => column.eq(value.parse::<Amount>().map_err(|error| refuse(&error.to_string()))?),
            Kind::Choice(words, condition) => match words.iter().position(|word| word.eq_ignore_ascii_case(value)) {
                Some(index) => condition(index, words[index]),
                None => return Err(refuse(&format!("must be one of {}", words.join(", ")))),
            },
        })
    }

    pub(super) fn schema(&self) -> MetaSchema {
        match self.kind {
            Kind::Exact | Kind::Text(_) => MetaSchema::new("string"),
            Kind::Prefix => MetaSchema { description: Some("A prefix, in any case."), ..MetaSchema::new("string") },
            Kind::Id => MetaSchema::new_with_format("string", "uuid"),
            Kind::Flag => MetaSchema::new("boolean"),
            Kind::Amount => MetaSchema::new_with_format("string", "decimal"),
            Kind::Choice(words, _) => {
                MetaSchema { enum_items: words.iter().map(|&word| word.into()).collect(), ..MetaSchema::new("string") }
            }
        }
    }
}

/// The filters that a client has sent.
pub struct Filters {
    pub dates: Option<[Time; 2]>,
    pub(super) conditions: Condition,
    metadata: Vec<(String, String)>,
    sent: Vec<(&'static Filter, String)>,
}

impl Filters {
    pub(super) fn parse<L: Listed>(parameters: &[(String, String)], dates: [Option<&str>; 2]) -> Result<Self> {
        let dates = match period(dates)? {
            [None, None] => None,
            [Some(start), Some(end)] => Some([start, end]),
            _ => return Err(Code::OneDateOnly.because("Give both `start_date` and `end_date`, or neither.")),
        };
        let mut conditions =
            Condition::all().add_option(dates.map(|[start, end]| Expr::col(L::DATE_COLUMN).between(start, end)));
        if let Some([start, end]) = dates.filter(|_| L::HAS_DATED_IDS && L::DATE_COLUMN == "created_at") {
            let ids = |time: Time, lag| ids_at(Time::from_micros(time.micros() + lag).unwrap_or(time));
            let [first, _] = ids(start, -ID_LAG_MICROS_MAX);
            let [_, last] = ids(end, ID_LAG_MICROS_MAX);
            conditions = conditions.add(Expr::col("id").between(first, last));
        }
        let (mut metadata, mut sent) = (Vec::new(), Vec::<(&Filter, _)>::new());
        for (name, value) in parameters {
            match L::FILTERS.iter().find(|filter| name.split('[').next() == Some(filter.name)) {
                Some(filter) if filter.name != name => {
                    return Err(Code::InvalidParameter.field(filter.name, "takes no operator in brackets"));
                }
                Some(filter) if sent.iter().any(|(other, _)| other.name == filter.name) => {
                    return Err(Code::InvalidParameter.field(filter.name, "must be given once"));
                }
                Some(filter) if !value.is_empty() => {
                    conditions = conditions.add_option(Some(filter.condition(value)?).filter(|_| !filter.is_apart));
                    sent.push((filter, value.clone()));
                }
                None if L::HAS_METADATA && name.starts_with("metadata.") => {
                    metadata.push((name.clone(), value.clone()))
                }
                _ => {}
            }
        }
        Ok(Self { dates, conditions, metadata, sent })
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.sent.iter().find(|(filter, _)| filter.name == name)?.1.parse().ok()
    }

    /// Adds the conditions to a query, and a lead for each that has one.
    pub(super) async fn apply<E: EntityTrait>(
        &self,
        db: &DatabaseConnection,
        mut select: Select<E>,
        shelf: Option<&Shelf>,
        leads: &mut Vec<Lead>,
    ) -> Result<Select<E>> {
        for (filter, prefix) in self.sent.iter().filter(|(filter, _)| matches!(filter.kind, Kind::Prefix)) {
            let folded = |text: Expr| sql::folded(db.get_database_backend(), text);
            let text = || folded(Expr::col(filter.name));
            let range = text().between(folded(prefix.into()), folded(format!("{prefix}{}", char::MAX).into()));
            let ids = select.clone().select_only().expr(Expr::col("id")).filter(range).order_by_asc(text());
            let ids = in_time(ids.limit(PREFIX_MATCHES_MAX as u64 + 1).into_tuple().all(db)).await?;
            leads.extend((ids.len() <= PREFIX_MATCHES_MAX).then(|| Lead(vec![Source::Known(ids)])));
        }
        for digest in self.metadata.iter().filter_map(|(field, value)| Some(shelf?.tag(field, value))) {
            select = tagged(select, digest, leads);
        }
        Ok(select.filter(self.conditions.clone()))
    }
}

pub fn tagged<E: EntityTrait>(select: Select<E>, digest: i64, leads: &mut Vec<Lead>) -> Select<E> {
    leads.push(Lead(vec![Source::tag(digest)]));
    select.filter(tags::has(digest, (E::default(), "id")))
}

/// Reads `start_date` and `end_date`.
pub fn period([start, end]: [Option<&str>; 2]) -> Result<[Option<Time>; 2]> {
    let start = start.map(str::parse).transpose().map_err(|error| Code::InvalidDate.field("start_date", error))?;
    let end = end.map(Time::parse_end).transpose().map_err(|error| Code::InvalidDate.field("end_date", error))?;
    match start.zip(end) {
        Some((start, end)) if start > end => Err(Code::DatesReversed.field("start_date", "is after `end_date`")),
        _ => Ok([start, end]),
    }
}
