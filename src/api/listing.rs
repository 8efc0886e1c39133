//! Lists: their query parameters, both styles of paging, and the envelope. Every list is in the order of its ids.

use std::marker::PhantomData;
use std::sync::Arc;

use base64::prelude::*;
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaParamIn, MetaSchema, MetaSchemaRef};
use poem_openapi::types::{ParseFromJSON, ToJSON};
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions, Object};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    Condition, ConnectionTrait, DbBackend, EntityTrait, Order, QueryFilter, QueryOrder, QuerySelect, Select,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Filter, Service};
use crate::error::{Code, Result};
use crate::store::{in_time, sql};
use crate::tenancy::{InFlight, Tenant};
use crate::values::Time;

const LIMIT_DEFAULT: u64 = 10;
/// More than any list has filters.
const PARAMETERS_MAX: usize = 64;

pub trait Listed: Send {
    const PAGING: Paging = Paging::Numbered;
    const FILTERS: &[Filter] = &[];
    const HAS_METADATA: bool = true;
    /// What `start_date` and `end_date` bound.
    const DATE_COLUMN: &str = "created_at";
}

#[derive(PartialEq)]
pub enum Paging {
    Numbered,
    Cursor,
    /// For a count.
    None,
}

#[derive(Object, Serialize)]
#[oai(skip_serializing_if_is_none)]
pub struct Page<T: ParseFromJSON + ToJSON> {
    items: Vec<T>,
    limit: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<u64>,
    /// Absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// Absent on the first page.
    #[serde(skip_serializing_if = "Option::is_none")]
    prev_cursor: Option<String>,
}

impl<T: ParseFromJSON + ToJSON> Page<T> {
    /// A list that is not paged.
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, limit: LIMIT_DEFAULT, page: None, next_cursor: None, prev_cursor: None }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor {
    id: Uuid,
    direction: Heading,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Heading {
    Next,
    Prev,
}

/// What a client asks of a list of `L`. Parameters that mean nothing here are ignored, as SDKs send some.
pub struct Listing<L> {
    limit: u64,
    page: u64,
    cursor: Option<Cursor>,
    is_descending: bool,
    pub conditions: Condition,
    _turn: InFlight,
    listed: PhantomData<fn() -> L>,
}

impl<L: Listed> Listing<L> {
    /// A numbered page of rows that are their own responses.
    pub async fn page<E: EntityTrait<Model = L>>(&self, db: &impl ConnectionTrait, select: Select<E>) -> Result<Page<L>>
    where
        L: ParseFromJSON + ToJSON,
    {
        let items = in_time(self.narrow(select).all(db)).await?;
        Ok(Page { limit: self.limit, page: Some(self.page), ..Page::whole(items) })
    }

    /// Filters, orders and bounds a query. With cursors it asks for one row more, to see whether any follow.
    pub fn narrow<E: EntityTrait>(&self, select: Select<E>) -> Select<E> {
        let goes_down = self.is_descending != self.goes_back();
        let id = || Expr::col((E::default(), "id"));
        let select =
            select.filter(self.conditions.clone()).order_by(id(), if goes_down { Order::Desc } else { Order::Asc });
        match (L::PAGING, self.cursor) {
            (Paging::Numbered, _) => {
                select.offset((self.page - 1).saturating_mul(self.limit).clamp(0, i64::MAX as u64)).limit(self.limit)
            }
            (_, Some(cursor)) => {
                select.filter(if goes_down { id().lt(cursor.id) } else { id().gt(cursor.id) }).limit(self.limit + 1)
            }
            (_, None) => select.limit(self.limit + 1),
        }
    }

    /// Makes a page with cursors of what [`Listing::narrow`] found.
    pub fn wrap<T: ParseFromJSON + ToJSON>(&self, mut items: Vec<T>, id: impl Fn(&T) -> Uuid) -> Page<T> {
        let has_more = items.len() as u64 > self.limit;
        items.truncate(self.limit as usize);
        if self.goes_back() {
            items.reverse();
        }
        let (has_prev, has_next) = if self.goes_back() { (has_more, true) } else { (self.cursor.is_some(), has_more) };
        let cursor = |item: &T, direction| {
            BASE64_STANDARD.encode(serde_json::json!(Cursor { id: id(item), direction }).to_string())
        };
        Page {
            next_cursor: items.last().filter(|_| has_next).map(|item| cursor(item, Heading::Next)),
            prev_cursor: items.first().filter(|_| has_prev).map(|item| cursor(item, Heading::Prev)),
            limit: self.limit,
            ..Page::whole(items)
        }
    }

    fn goes_back(&self) -> bool {
        self.cursor.is_some_and(|cursor| cursor.direction == Heading::Prev)
    }

    fn parse(backend: DbBackend, limit_max: u64, parameters: &[(String, String)]) -> Result<Self> {
        if parameters.len() > PARAMETERS_MAX {
            return Err(Code::InvalidParameter.because(format!("A list takes at most {PARAMETERS_MAX} parameters.")));
        }
        let get = |name: &str| {
            parameters.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
        };
        let positive = |name: &str, default| match get(name).map(str::parse) {
            None => Ok(default),
            Some(Ok(number @ 1..)) => Ok(number),
            _ => Err(Code::InvalidParameter.field(name, "must be a whole number from 1 up")),
        };

        let limit = positive("limit", Ord::min(LIMIT_DEFAULT, limit_max))?;
        if limit > limit_max {
            return Err(Code::LimitTooHigh.field("limit", format!("must be at most {limit_max}")));
        }
        let is_descending = match get("sort_order").map(str::to_ascii_lowercase).as_deref() {
            None | Some("asc") => false,
            Some("desc") => true,
            Some(_) => return Err(Code::InvalidSortOrder.field("sort_order", "must be asc or desc")),
        };
        let cursor = get("cursor").filter(|_| L::PAGING == Paging::Cursor).map(|text| {
            let cursor = BASE64_STANDARD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
            cursor.ok_or_else(|| Code::InvalidParameter.field("cursor", "must be a cursor from an earlier page"))
        });
        let mut conditions = Condition::all().add_option(dates(L::DATE_COLUMN, get("start_date"), get("end_date"))?);
        for (name, value) in parameters {
            conditions = conditions.add_option(condition::<L>(backend, name, value)?);
        }
        Ok(Self {
            limit,
            page: positive("page", 1)?,
            cursor: cursor.transpose()?,
            is_descending,
            conditions,
            _turn: None,
            listed: PhantomData,
        })
    }
}

fn dates(column: &'static str, start: Option<&str>, end: Option<&str>) -> Result<Option<Expr>> {
    let (start, end) = match (start, end) {
        (None, None) => return Ok(None),
        (Some(start), Some(end)) => (start.parse::<Time>(), Time::parse_end(end)),
        _ => return Err(Code::OneDateOnly.because("Give both `start_date` and `end_date`, or neither.")),
    };
    let start = start.map_err(|error| Code::InvalidDate.field("start_date", error))?;
    let end = end.map_err(|error| Code::InvalidDate.field("end_date", error))?;
    if start > end {
        return Err(Code::DatesReversed.field("start_date", "is after `end_date`"));
    }
    Ok(Some(Expr::col(column).between(start, end)))
}

fn condition<L: Listed>(backend: DbBackend, name: &str, value: &str) -> Result<Option<Expr>> {
    if let Some(key) = name.strip_prefix("metadata.").filter(|_| L::HAS_METADATA) {
        return Ok(Some(sql::has_metadata(backend, key, value)));
    }
    match L::FILTERS.iter().find(|filter| name.split('[').next() == Some(filter.name)) {
        Some(filter) if filter.name != name => {
            Err(Code::InvalidParameter.field(filter.name, "takes no operator in brackets"))
        }
        Some(filter) if !value.is_empty() => filter.condition(value).map(Some),
        _ => Ok(None),
    }
}

impl<'a, L: Listed> ApiExtractor<'a> for Listing<L> {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::Parameter];
    type ParamType = ();
    type ParamRawType = ();

    fn param_in() -> Option<MetaParamIn> {
        Some(MetaParamIn::Query)
    }

    fn param_schema_ref() -> Option<MetaSchemaRef> {
        let text = |description| MetaSchema { description: Some(description), ..MetaSchema::new("string") };
        let positive = |default: u64| MetaSchema {
            minimum: Some(1.0),
            default: Some(default.into()),
            ..MetaSchema::new("integer")
        };
        let order = MetaSchema { enum_items: vec!["asc".into(), "desc".into()], ..text("By id, which is by age.") };
        let paging = match L::PAGING {
            Paging::Numbered => Some(("page", positive(1))),
            Paging::Cursor => Some(("cursor", text("The `next_cursor` or `prev_cursor` of another page."))),
            Paging::None => None,
        };
        let paging = paging
            .into_iter()
            .flat_map(|place| [place, ("limit", positive(LIMIT_DEFAULT)), ("sort_order", order.clone())]);
        let dates = ["start_date", "end_date"]
            .map(|name| (name, text("Bounds `createdAt`, inclusively. Give both or neither.")));
        let all = paging.chain(dates).chain(L::FILTERS.iter().map(|filter| (filter.name, filter.schema())));
        let properties = all.map(|(name, schema)| (name, MetaSchemaRef::Inline(Box::new(schema)))).collect();
        Some(MetaSchemaRef::Inline(Box::new(MetaSchema { properties, ..MetaSchema::new("object") })))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        let platform = &Service::of(request)?.platform;
        let tenant = request.data::<Arc<Tenant>>();
        let backend = tenant.map_or(&platform.main.db, |tenant| tenant.db()).reader.get_database_backend();
        let listing = Self::parse(backend, platform.policy.page_size_max, &request.params::<Vec<(String, String)>>()?)?;
        let Some(tenant) = tenant else { return Ok(listing) };
        Ok(Self { _turn: tenant.await_list_turn().await, ..listing })
    }
}
