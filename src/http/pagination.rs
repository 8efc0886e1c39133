//! Which part of a list a client asks for, and in what order.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Listed;
use super::page::{LIMIT_DEFAULT, read_cursor};
use super::parameters::{Parameter, Parameters, SDK_SORT_FIELD, SDK_SORT_ORDER};
use crate::error::{Code, Result};
use crate::store::search::IdRange;
use crate::store::sql::Folded;

/// The most rows that a database can be asked to skip.
const SKIP_MAX: u64 = i64::MAX as u64;

#[derive(PartialEq)]
pub enum PagingStyle {
    /// The client asks for a page by its number.
    Numbered,
    /// Each page has the cursors of its neighbours.
    Cursor,
    /// A short list, which comes whole unless a `limit` is sent. It then has cursors.
    Optional,
    /// A count has no pages.
    None,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cursor {
    pub id: Uuid,
    pub direction: CursorDirection,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CursorDirection {
    Next,
    Prev,
}

pub struct Pagination {
    pub limit: u64,
    /// The whole list is wanted, so `limit` does not apply.
    pub is_unlimited: bool,
    pub cursor: Option<Cursor>,
    /// The number of rows to pass over, from the cursor or else from the start.
    pub skip: u64,
    /// The name to sort by ahead of the id, if the client asked for that.
    pub sort_by_name: Option<Folded>,
    is_descending: bool,
}

impl Pagination {
    pub fn parse<L: Listed>(parameters: &Parameters, limit_max: u64) -> Result<Self> {
        let sent_limit = parameters.get("limit");
        let limit = limit(sent_limit.map(|sent| sent.value), LIMIT_DEFAULT, limit_max)?;
        let cursor = match parameters.get("cursor").filter(|sent| !sent.value.is_empty()) {
            Some(sent) if L::PAGING == PagingStyle::Numbered => {
                return Err(sent.refuse("is not for this list, which is paged by `page`"));
            }
            sent => sent.map(|sent| read_cursor(sent.value)).transpose()?,
        };
        let skip = skip(parameters, limit)?;
        let sort_by_name = match parameters.any_of(&SDK_SORT_FIELD)? {
            Some(sent) => sort_field::<L>(sent)?,
            None => None,
        };
        Ok(Self {
            limit,
            is_unlimited: L::PAGING == PagingStyle::Optional && sent_limit.is_none(),
            cursor,
            skip,
            sort_by_name,
            is_descending: is_descending(parameters)?,
        })
    }

    pub fn id_range(&self) -> IdRange {
        IdRange { after: self.cursor.map(|cursor| cursor.id), goes_down: self.is_descending != self.is_backward() }
    }

    pub fn is_backward(&self) -> bool {
        self.cursor.is_some_and(|cursor| cursor.direction == CursorDirection::Prev)
    }
}

pub fn limit(sent: Option<&str>, default: u64, max: u64) -> Result<u64> {
    let Some(value) = sent else { return Ok(default.min(max)) };
    let limit = Parameter { name: "limit", value }.whole_number(1)?;
    if limit > max {
        return Err(Code::LimitTooHigh.field("limit", format!("must be at most {max}")));
    }
    Ok(limit)
}

/// Midaz's SDKs send `page` and `offset` together, and may leave one of them at the start of the list.
fn skip(parameters: &Parameters, limit: u64) -> Result<u64> {
    let page = parameters.get("page").map_or(Ok(1), |sent| sent.whole_number(1))?;
    let by_page = (page - 1).saturating_mul(limit);
    let by_offset = parameters.get("offset").map_or(Ok(0), |sent| sent.whole_number(0))?;
    if by_page > 0 && by_offset > 0 && by_page != by_offset {
        return Err(Code::InvalidParameter.field("offset", format!("contradicts `page`, which starts at {by_page}")));
    }
    Ok(by_page.max(by_offset).min(SKIP_MAX))
}

fn is_descending(parameters: &Parameters) -> Result<bool> {
    let [go, typescript] = SDK_SORT_ORDER;
    match parameters.any_of(&["sort_order", go, typescript])? {
        None => Ok(false),
        Some(sent) if sent.value.eq_ignore_ascii_case("asc") => Ok(false),
        Some(sent) if sent.value.eq_ignore_ascii_case("desc") => Ok(true),
        Some(sent) => Err(Code::InvalidSortOrder.field(sent.name, "must be asc or desc")),
    }
}

/// Returns the name to sort by, or `None` for the order of ids, which is that of creation.
fn sort_field<L: Listed>(sent: Parameter) -> Result<Option<Folded>> {
    match (sent.value, L::NAME) {
        ("id" | "createdAt" | "created_at", _) => Ok(None),
        ("name" | "legalName" | "legal_name", Some(name)) => Ok(Some(name)),
        (_, Some(_)) => Err(sent.refuse("must be createdAt or name")),
        (_, None) => Err(sent.refuse("must be createdAt")),
    }
}
