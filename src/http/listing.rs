//! Lists: what each takes, how its rows are read, and how they become a page.

use std::marker::PhantomData;
use std::sync::Arc;

use poem::{FromRequest, Request, RequestBody};
use poem_openapi::registry::{MetaParamIn, MetaSchema, MetaSchemaRef, Registry};
use poem_openapi::types::{ParseFromJSON, ToJSON, Type};
use poem_openapi::{ApiExtractor, ApiExtractorType, Enum, ExtractParamOptions};
use sea_orm::{ConnectionTrait, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, Select};
use uuid::Uuid;

use super::dates::DateRange;
use super::filter::{Filter, Filters};
use super::page::{LIMIT_DEFAULT, Page, write_cursor};
use super::pagination::{Cursor, CursorDirection, Pagination, PagingStyle};
use super::parameters::{Parameters, SDK_DATES, SDK_SORT_FIELD, SDK_SORT_ORDER};
use super::query::ANY_METADATA;
use super::{Count, RequestPath, Service, schema};
use crate::error::Result;
use crate::registry::Permit;
use crate::store::search::{Candidates, id_of, page_of};
use crate::store::sql::Folded;
use crate::tenancy::Tenant;
use crate::values::{Calendar, Time};

/// The number of rows that are read at a time only to be skipped.
const SKIPPED_AT_ONCE: u64 = 1000;

const DATES_DESCRIPTION: &str =
    "Bounds `createdAt`, inclusively. Give both or neither. Without an offset it is in the ledger's time zone.";

/// Says how a list is paged, and which filters it takes.
pub trait Listed: Send {
    const PAGING: PagingStyle = PagingStyle::Numbered;
    const FILTERS: &[Filter] = &[];
    const HAS_METADATA: bool = true;
    /// Its ids are UUIDv7s of their `created_at`, so that dates can be found by id.
    const HAS_DATED_IDS: bool = Self::HAS_METADATA;
    /// The column that `start_date` and `end_date` bound.
    const DATE_COLUMN: &str = "created_at";
    /// The name that a numbered list can be sorted by instead of by id.
    const NAME: Option<Folded> = None;
}

/// The count of a list of `L`, which takes the same filters.
pub struct Counted<L>(PhantomData<L>);

impl<L: Listed> Listed for Counted<L> {
    const PAGING: PagingStyle = PagingStyle::None;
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

/// What a client asks of a list of `L`.
pub struct Listing<L> {
    pagination: Pagination,
    pub filters: Filters,
    _slot: Permit,
    listed: PhantomData<fn() -> L>,
}

impl<L: Listed> Listing<L> {
    /// Whether the page has just these filters, and is reached without skipping rows.
    pub fn is_plain_page(&self, filters: &[&str]) -> bool {
        self.pagination.skip == 0 && self.filters.are_just(filters)
    }

    /// Reads the rows that [`Listing::page`] makes a page of.
    pub async fn rows<E: EntityTrait>(&self, db: &impl ConnectionTrait, rows: Candidates<E>) -> Result<Vec<E::Model>> {
        let mut rows = self.filters.apply(db, rows).await?;
        if let Some(name) = self.pagination.sort_by_name {
            rows.select =
                rows.select.order_by(name.expr(db.get_database_backend()), self.pagination.id_range().order());
            // Access paths yield rows in the order of their ids, which is of no use here.
            rows.access_paths.clear();
        }
        rows.read(db, self.pagination.id_range(), self.pagination.skip, self.rows_wanted()).await
    }

    /// Like [`Listing::rows`], for a list whose rows are in several ranges of an index. Each range is read by itself.
    pub async fn merged_rows<E: EntityTrait>(
        &self,
        db: &impl ConnectionTrait,
        ranges: Vec<Candidates<E>>,
    ) -> Result<Vec<E::Model>> {
        let mut filtered = Vec::new();
        for range in ranges {
            filtered.push(self.filters.apply(db, range).await?);
        }
        let mut id_range = self.pagination.id_range();
        let mut skip = self.pagination.skip;
        loop {
            let count = if skip > 0 { skip.min(SKIPPED_AT_ONCE) } else { self.rows_wanted() };
            let mut rows = Vec::new();
            for range in &filtered {
                rows.extend(range.read(db, id_range, 0, count).await?);
                rows = id_range.sorted(rows, id_of);
                rows.truncate(count as usize);
            }
            let Some(last_skipped) = rows.last().filter(|_| skip > 0) else { return Ok(rows) };
            id_range.after = Some(id_of(last_skipped));
            skip -= count;
        }
    }

    pub async fn count<E: EntityTrait<Model: Sync>>(
        &self,
        db: &DatabaseConnection,
        rows: Candidates<E>,
    ) -> Result<Count> {
        self.filters.apply(db, rows).await?.count(db).await.map(Count::Is)
    }

    /// Restricts a query to the rows of the page, for a caller that runs it itself. All filters of the list must be
    /// plain conditions.
    pub fn page_query<E: EntityTrait>(&self, select: Select<E>) -> Select<E> {
        page_of(
            select.filter(self.filters.conditions.clone()),
            self.pagination.id_range(),
            self.pagination.skip,
            self.rows_wanted(),
        )
    }

    /// Makes a page of a short list that was read whole, and has no filter but dates.
    pub fn page_from_all<T: ParseFromJSON + ToJSON>(
        &self,
        all: Vec<T>,
        id: fn(&T) -> Uuid,
        date: fn(&T) -> Time,
    ) -> Page<T> {
        let id_range = self.pagination.id_range();
        let is_dated = |item: &T| self.filters.dates.is_none_or(|[start, end]| (start..=end).contains(&date(item)));
        let sorted = id_range.sorted(all.into_iter().filter(|item| id_range.has(id(item)) && is_dated(item)), id);
        let items = sorted.into_iter().skip(self.pagination.skip as usize).collect();
        if self.pagination.is_unlimited && !self.pagination.is_backward() {
            Page::whole(items)
        } else {
            self.page(items, id)
        }
    }

    /// Makes a page of the rows that were read.
    pub fn page<T: ParseFromJSON + ToJSON>(&self, mut items: Vec<T>, id: impl Fn(&T) -> Uuid) -> Page<T> {
        if L::PAGING == PagingStyle::Numbered {
            return self.numbered_page(items);
        }
        let Pagination { limit, cursor, skip, .. } = self.pagination;
        let has_more = items.len() as u64 > limit;
        let is_first = cursor.is_none() && skip == 0;
        items.truncate(limit as usize);
        if self.pagination.is_backward() {
            items.reverse();
        }
        let has_prev = if self.pagination.is_backward() { has_more } else { !is_first };
        let has_next = self.pagination.is_backward() || has_more;
        let cursor = |item: &T, direction| write_cursor(&Cursor { id: id(item), direction });
        Page {
            next_cursor: items.last().filter(|_| has_next).map(|item| cursor(item, CursorDirection::Next)),
            prev_cursor: items.first().filter(|_| has_prev).map(|item| cursor(item, CursorDirection::Prev)),
            limit,
            ..Page::whole(items)
        }
    }

    /// Makes a page that has a number instead of cursors.
    pub fn numbered_page<T: ParseFromJSON + ToJSON>(&self, items: Vec<T>) -> Page<T> {
        let Pagination { limit, skip, .. } = self.pagination;
        Page { limit, page: Some(skip / limit + 1), ..Page::whole(items) }
    }

    /// A list with cursors reads one row more than a page, to see whether any follow.
    fn rows_wanted(&self) -> u64 {
        self.pagination.limit + u64::from(L::PAGING != PagingStyle::Numbered)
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
        let mut properties = match L::PAGING {
            PagingStyle::Numbered => vec![("page", positive(1)), ("cursor", schema::unpublished())],
            PagingStyle::None => Vec::new(),
            _ => vec![
                ("cursor", text("The `next_cursor` or `prev_cursor` of another page.")),
                ("page", schema::unpublished()),
            ],
        };
        if L::PAGING != PagingStyle::None {
            properties.extend([("limit", positive(LIMIT_DEFAULT)), ("sort_order", SortOrder::schema_ref())]);
            let sdk_names = ["offset"].into_iter().chain(SDK_SORT_ORDER).chain(SDK_SORT_FIELD).chain(SDK_DATES);
            properties.extend(sdk_names.map(|name| (name, schema::unpublished())));
        }
        let dates = ["start_date", "end_date"];
        properties.extend(dates.map(|name| (name, text(DATES_DESCRIPTION))));
        // These are unpublished, because a generated client would send the default `limit` and so cut the list short.
        if L::PAGING == PagingStyle::Optional {
            for (_, property) in &mut properties {
                *property = schema::unpublished();
            }
        }
        properties.extend(L::FILTERS.iter().map(|filter| (filter.name, inline(filter.schema()))));
        if L::HAS_METADATA {
            properties.push((ANY_METADATA, schema::unpublished()));
        }
        Some(inline(MetaSchema { properties, ..MetaSchema::new("object") }))
    }

    async fn from_request(request: &'a Request, _: &mut RequestBody, _: ExtractParamOptions<()>) -> poem::Result<Self> {
        let parameters = Parameters(request.params()?);
        let pagination = Pagination::parse::<L>(&parameters, Service::of(request)?.platform.policy.page_size_max)?;
        let dates = match DateRange::of_list(&parameters)? {
            Some(range) => Some(resolve(range, request).await?),
            None => None,
        };
        let filters = Filters::parse::<L>(&parameters, dates)?;
        let slot = match request.data::<Arc<Tenant>>() {
            Some(tenant) if L::PAGING != PagingStyle::Optional => tenant.slow_query_slot().await,
            _ => None,
        };
        Ok(Self { pagination, filters, _slot: slot, listed: PhantomData })
    }
}

/// Dates are in the zone of the ledger that the path names. Outside a ledger they are in UTC.
async fn resolve(range: DateRange, request: &Request) -> poem::Result<[Time; 2]> {
    let calendar = match RequestPath::from_request_without_body(request).await {
        Ok(path) if path.has("ledger_id") && !range.is_exact() => path.ledger().await?.calendar().await?,
        _ => Calendar::default(),
    };
    let [start, end] = range.resolve(&calendar)?;
    Ok([start.unwrap_or(Time::FIRST), end.unwrap_or(Time::LAST)])
}
