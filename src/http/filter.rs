//! The filters of a list: how each is described in the OpenAPI document, and the SQL condition that its value becomes.

use std::str::FromStr;

use partida_migration::search_form;
use poem_openapi::registry::MetaSchema;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{Condition, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::Listed;
use super::parameters::Parameters;
use super::query::METADATA_PREFIX;
use crate::error::{Code, Result};
use crate::posting::ids_at;
use crate::store::search::{AccessPath, Candidates, IdSource};
use crate::store::sql::{self, Folded};
use crate::store::with_timeout;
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
    is_applied_by_route: bool,
}

enum Kind {
    Exact,
    Text(fn(&str) -> Result<Expr>),
    Prefix(Folded),
    Id,
    Flag,
    Amount,
    Choice(&'static [&'static str]),
}

impl Filter {
    const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, is_applied_by_route: false }
    }

    pub const fn exact(name: &'static str) -> Self {
        Self::new(name, Kind::Exact)
    }

    pub const fn text(name: &'static str, condition: fn(&str) -> Result<Expr>) -> Self {
        Self::new(name, Kind::Text(condition))
    }

    pub const fn prefix(name: &'static str, column: Folded) -> Self {
        Self::new(name, Kind::Prefix(column))
    }

    pub const fn id(name: &'static str) -> Self {
        Self::new(name, Kind::Id)
    }

    pub const fn flag(name: &'static str) -> Self {
        Self::new(name, Kind::Flag)
    }

    pub const fn amount(name: &'static str) -> Self {
        Self::new(name, Kind::Amount).applied_by_route()
    }

    /// A filter whose value is one of `words`, in upper or lower case. The route applies it.
    pub const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self::new(name, Kind::Choice(words)).applied_by_route()
    }

    /// A filter on the code of an entity's status.
    pub const fn status(codes: &'static [&'static str]) -> Self {
        Self::new("status", Kind::Choice(codes))
    }

    pub const fn applied_by_route(self) -> Self {
        Self { is_applied_by_route: true, ..self }
    }

    /// Checks a value and returns its condition, or `None` if that is made elsewhere.
    fn condition(&self, value: &str) -> Result<Option<Expr>> {
        let column = Expr::col(self.name);
        let refuse = |problem: &str| Code::InvalidParameter.field(self.name, problem);
        let condition = match self.kind {
            Kind::Exact => column.eq(value),
            Kind::Text(condition) => condition(value)?,
            Kind::Prefix(_) => return Ok(None),
            Kind::Id => column.eq(value.parse::<Uuid>().map_err(|_| refuse("must be a UUID"))?),
            Kind::Flag => column.eq(value.parse::<bool>().map_err(|_| refuse("must be true or false"))?),
            Kind::Amount => column.eq(value.parse::<Amount>().map_err(|error| refuse(&error.to_string()))?),
            Kind::Choice(words) => match words.iter().find(|word| word.eq_ignore_ascii_case(value)) {
                Some(&word) => Expr::cust(format!("upper({} ->> 'code')", self.name)).eq(word),
                None => return Err(refuse(&format!("must be one of {}", words.join(", ")))),
            },
        };
        Ok((!self.is_applied_by_route).then_some(condition))
    }

    pub(super) fn schema(&self) -> MetaSchema {
        match self.kind {
            Kind::Exact | Kind::Text(_) => MetaSchema::new("string"),
            Kind::Prefix(_) => MetaSchema { description: Some("A prefix, in any case."), ..MetaSchema::new("string") },
            Kind::Id => MetaSchema::new_with_format("string", "uuid"),
            Kind::Flag => MetaSchema::new("boolean"),
            Kind::Amount => MetaSchema::new_with_format("string", "decimal"),
            Kind::Choice(words) => {
                MetaSchema { enum_items: words.iter().map(|&word| word.into()).collect(), ..MetaSchema::new("string") }
            }
        }
    }
}

/// The filters that a client has sent.
pub struct Filters {
    pub dates: Option<[Time; 2]>,
    pub(super) conditions: Condition,
    /// Keys, and the text of their values.
    metadata: Vec<(String, String)>,
    sent: Vec<(&'static Filter, String)>,
}

impl Filters {
    pub(super) fn parse<L: Listed>(parameters: &Parameters, dates: Option<[Time; 2]>) -> Result<Self> {
        let mut conditions =
            Condition::all().add_option(dates.map(|[start, end]| Expr::col(L::DATE_COLUMN).between(start, end)));
        if L::HAS_DATED_IDS
            && L::DATE_COLUMN == "created_at"
            && let Some([start, end]) = dates
        {
            let ids = |time: Time, lag| ids_at(Time::from_micros(time.micros() + lag).unwrap_or(time));
            let [first, _] = ids(start, -ID_LAG_MICROS_MAX);
            let [_, last] = ids(end, ID_LAG_MICROS_MAX);
            conditions = conditions.add(Expr::col("id").between(first, last));
        }
        let mut metadata = Vec::new();
        let mut sent = Vec::new();
        for parameter in parameters.all() {
            if let Some(key) = parameter.name.strip_prefix(METADATA_PREFIX) {
                metadata.push((key.into(), parameter.value.into()));
            } else if let Some(filter) = L::FILTERS.iter().find(|filter| filter.name == parameter.name) {
                conditions = conditions.add_option(filter.condition(parameter.value)?);
                sent.push((filter, parameter.value.into()));
            }
        }
        Ok(Self { dates, conditions, metadata, sent })
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        let (_, value) = self.sent.iter().find(|(filter, _)| filter.name == name)?;
        value.parse().ok()
    }

    /// Whether these filters were sent, and no others.
    pub(super) fn are_just(&self, names: &[&str]) -> bool {
        let sent = self.sent.iter().map(|(filter, _)| &filter.name);
        self.dates.is_none() && self.metadata.is_empty() && sent.eq(names)
    }

    /// Adds the conditions to a query, and an access path for each filter that an index can serve.
    pub(super) async fn apply<E: EntityTrait>(
        &self,
        db: &impl ConnectionTrait,
        mut rows: Candidates<E>,
    ) -> Result<Candidates<E>> {
        let mut conditions = self.conditions.clone();
        for (filter, value) in &self.sent {
            let Kind::Prefix(column) = filter.kind else { continue };
            let text = column.expr(db.get_database_backend());
            let prefix = search_form(value);
            let has_prefix = text.clone().between(prefix.clone(), format!("{prefix}{}", char::MAX));
            let ids =
                rows.select.clone().select_only().expr(Expr::col("id")).filter(has_prefix.clone()).order_by_asc(text);
            let ids = with_timeout(ids.limit(PREFIX_MATCHES_MAX as u64 + 1).into_tuple().all(db)).await?;
            if ids.len() <= PREFIX_MATCHES_MAX {
                rows.access_paths.push(AccessPath(vec![IdSource::Known(ids)]));
            }
            // The database must not make a page by sorting all matches of a common prefix.
            conditions = conditions.add(sql::unindexed(has_prefix));
        }
        for (key, text) in &self.metadata {
            if let Some(digests) = rows.tag_scope.as_ref().map(|scope| scope.matching(key, text)) {
                rows = rows.tagged(&digests);
            }
        }
        Ok(rows.filter(conditions))
    }
}
