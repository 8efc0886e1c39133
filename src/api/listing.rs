//! Lists: their query parameters, and both styles of paging. Every list is in the order of its ids.

use std::marker::PhantomData;
use std::sync::Arc;

use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaParamIn, MetaSchema, MetaSchemaRef, Registry};
use poem_openapi::types::{ParseFromJSON, ToJSON, Type};
use poem_openapi::{ApiExtractor, ApiExtractorType, Enum, ExtractParamOptions};
use sea_orm::sea_query::Expr;
use sea_orm::{DatabaseConnection, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::filter::{Filter, Filters};
use super::page::{LIMIT_DEFAULT, Page, read_cursor, write_cursor};
use super::{Count, Service};
use crate::error::{Code, Result};
use crate::store::in_time;
use crate::store::search::{self, Lead, Span};
use crate::store::tags::Shelf;
use crate::tenancy::{InFlight, Tenant};
use crate::values::Time;

/// More than any list has filters.
const PARAMETERS_MAX: usize = 64;

pub trait Listed: Send {
    const PAGING: Paging = Paging::Numbered;
    const FILTERS: &[Filter] = &[];
    const HAS_METADATA: bool = true;
    /// Its ids are UUIDv7s of their `created_at`, so that dates can be found by id.
    const HAS_DATED_IDS: bool = Self::HAS_METADATA;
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

/// The count of a list of `L`, which takes the same filters.
pub struct Counted<L>(PhantomData<L>);

impl<L: Listed> Listed for Counted<L> {
    const PAGING: Paging = Paging::None;
    const FILTERS: &[Filter] = L::FILTERS;
    const DATE_COLUMN: &str = L::DATE_COLUMN;
}

/// By id, which is by age.
#[derive(Enum)]
#[oai(rename_all = "lowercase")]
enum SortOrder {
    Asc,
    Desc,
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
    pub filters: Filters,
    _turn: InFlight,
    listed: PhantomData<fn() -> L>,
}

impl<L: Listed> Listing<L> {
    /// The rows for [`Listing::wrap`]. `shelf` is where their metadata is tagged.
    pub async fn rows<E: EntityTrait>(
        &self,
        db: &DatabaseConnection,
        select: Select<E>,
        shelf: Option<&Shelf>,
    ) -> Result<Vec<E::Model>> {
        self.rows_led(db, select, shelf, Vec::new()).await
    }

    /// The same, with leads for filters that the caller has applied.
    pub async fn rows_led<E: EntityTrait>(
        &self,
        db: &DatabaseConnection,
        select: Select<E>,
        shelf: Option<&Shelf>,
        mut leads: Vec<Lead>,
    ) -> Result<Vec<E::Model>> {
        let select = self.filters.apply(db, select, shelf, &mut leads).await?;
        match leads.is_empty() {
            true => in_time(self.bound(select).all(db)).await,
            false => in_time(search::page(db, &select, &leads, self.span(), self.window())).await,
        }
    }

    pub async fn count<E: EntityTrait<Model: Sync>>(
        &self,
        db: &DatabaseConnection,
        select: Select<E>,
        shelf: &Shelf,
        mut leads: Vec<Lead>,
    ) -> Result<Count> {
        let select = self.filters.apply(db, select, Some(shelf), &mut leads).await?;
        Ok(Count::Is(if leads.is_empty() {
            select.count(db).await?
        } else {
            search::count(db, &select, &leads).await?
        }))
    }

    /// For a list whose filters are all plain conditions.
    pub fn narrow<E: EntityTrait>(&self, select: Select<E>) -> Select<E> {
        self.bound(select.filter(self.filters.conditions.clone()))
    }

    /// Makes a page of a short list that was read whole, and has no filter but dates.
    pub fn pick<T: ParseFromJSON + ToJSON>(
        &self,
        mut all: Vec<T>,
        id: fn(&T) -> Uuid,
        date: fn(&T) -> Time,
    ) -> Page<T> {
        let is_dated = |item: &T| self.filters.dates.is_none_or(|[start, end]| (start..=end).contains(&date(item)));
        all.retain(|item| self.span().has(id(item)) && is_dated(item));
        self.wrap(self.span().sorted(all, id), id)
    }

    /// Makes a page of what was found, in the order of [`Listing::span`].
    pub fn wrap<T: ParseFromJSON + ToJSON>(&self, mut items: Vec<T>, id: impl Fn(&T) -> Uuid) -> Page<T> {
        if L::PAGING == Paging::Numbered {
            return self.numbered(items);
        }
        let has_more = items.len() as u64 > self.limit;
        items.truncate(self.limit as usize);
        if self.goes_back() {
            items.reverse();
        }
        let (has_prev, has_next) = if self.goes_back() { (has_more, true) } else { (self.cursor.is_some(), has_more) };
        let cursor = |item: &T, direction| write_cursor(&Cursor { id: id(item), direction });
        Page {
            next_cursor: items.last().filter(|_| has_next).map(|item| cursor(item, Heading::Next)),
            prev_cursor: items.first().filter(|_| has_prev).map(|item| cursor(item, Heading::Prev)),
            limit: self.limit,
            ..Page::whole(items)
        }
    }

    pub fn numbered<T: ParseFromJSON + ToJSON>(&self, items: Vec<T>) -> Page<T> {
        Page { limit: self.limit, page: Some(self.page), ..Page::whole(items) }
    }

    pub fn span(&self) -> Span {
        Span { after: self.cursor.map(|cursor| cursor.id), goes_down: self.is_descending != self.goes_back() }
    }

    /// Rows to skip and rows to read. With cursors that is one more than a page, to see whether any follow.
    pub fn window(&self) -> (u64, u64) {
        match L::PAGING {
            Paging::Numbered => ((self.page - 1).saturating_mul(self.limit).clamp(0, i64::MAX as u64), self.limit),
            _ => (0, self.limit + 1),
        }
    }

    fn bound<E: EntityTrait>(&self, select: Select<E>) -> Select<E> {
        let (id, span, (skip, limit)) = (|| Expr::col((E::default(), "id")), self.span(), self.window());
        let select = span.bound(id()).into_iter().fold(select, Select::filter);
        select.order_by(id(), span.order()).offset(skip).limit(limit)
    }

    fn goes_back(&self) -> bool {
        self.cursor.is_some_and(|cursor| cursor.direction == Heading::Prev)
    }

    fn parse(limit_max: u64, parameters: &[(String, String)]) -> Result<Self> {
        if parameters.len() > PARAMETERS_MAX {
            return Err(Code::InvalidParameter.because(format!("A list takes at most {PARAMETERS_MAX} parameters.")));
        }
        let get = |name: &str| {
            parameters.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
        };
        let limit = limit(get("limit"), LIMIT_DEFAULT, limit_max)?;
        let is_descending = match get("sort_order").map(str::to_ascii_lowercase).as_deref() {
            None | Some("asc") => false,
            Some("desc") => true,
            Some(_) => return Err(Code::InvalidSortOrder.field("sort_order", "must be asc or desc")),
        };
        Ok(Self {
            filters: Filters::parse::<L>(parameters, [get("start_date"), get("end_date")])?,
            limit,
            page: positive("page", get("page"), 1)?,
            cursor: get("cursor").filter(|_| L::PAGING == Paging::Cursor).map(read_cursor).transpose()?,
            is_descending,
            _turn: None,
            listed: PhantomData,
        })
    }
}

pub fn limit(sent: Option<&str>, default: u64, max: u64) -> Result<u64> {
    match positive("limit", sent, Ord::min(default, max))? {
        limit if limit > max => Err(Code::LimitTooHigh.field("limit", format!("must be at most {max}"))),
        limit => Ok(limit),
    }
}

fn positive(name: &str, sent: Option<&str>, default: u64) -> Result<u64> {
    match sent.map(str::parse) {
        None => Ok(default),
        Some(Ok(number @ 1..)) => Ok(number),
        _ => Err(Code::InvalidParameter.field(name, "must be a whole number from 1 up")),
    }
}

impl<'a, L: Listed> ApiExtractor<'a> for Listing<L> {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::Parameter];
    type ParamType = ();
    type ParamRawType = ();

    fn register(registry: &mut Registry) {
        SortOrder::register(registry);
    }

    fn param_in() -> Option<MetaParamIn> {
        Some(MetaParamIn::Query)
    }

    fn param_schema_ref() -> Option<MetaSchemaRef> {
        let inline = |schema| MetaSchemaRef::Inline(Box::new(schema));
        let text = |description| inline(MetaSchema { description: Some(description), ..MetaSchema::new("string") });
        let positive = |default: u64| {
            inline(MetaSchema { minimum: Some(1.0), default: Some(default.into()), ..MetaSchema::new("integer") })
        };
        let paging = match L::PAGING {
            Paging::Numbered => Some(("page", positive(1))),
            Paging::Cursor => Some(("cursor", text("The `next_cursor` or `prev_cursor` of another page."))),
            Paging::None => None,
        };
        let paging = paging
            .into_iter()
            .flat_map(|place| [place, ("limit", positive(LIMIT_DEFAULT)), ("sort_order", SortOrder::schema_ref())]);
        let dates = ["start_date", "end_date"]
            .map(|name| (name, text("Bounds `createdAt`, inclusively. Give both or neither.")));
        let all = paging.chain(dates).chain(L::FILTERS.iter().map(|filter| (filter.name, inline(filter.schema()))));
        Some(inline(MetaSchema { properties: all.collect(), ..MetaSchema::new("object") }))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        let limit_max = Service::of(request)?.platform.policy.page_size_max;
        let listing = Self::parse(limit_max, &request.params::<Vec<(String, String)>>()?)?;
        let Some(tenant) = request.data::<Arc<Tenant>>() else { return Ok(listing) };
        Ok(Self { _turn: tenant.await_turn().await, ..listing })
    }
}
