//! What the file of every entity needs.

pub use partida_migration::search_form;
pub use poem_openapi::types::MaybeUndefined;
pub use poem_openapi::{Object, OpenApi};
pub use sea_orm::ExprTrait;
pub use sea_orm::entity::prelude::*;

pub use super::change::{Change, LockMode};
pub use super::crud::{self, Patch, Resource, Uniqueness};
pub use super::scope::Scope;
pub use super::{Status, create, patch_text};
pub use crate::error::{Code, Result};
pub use crate::http::{
    Body, Count, Counted, Created, Filter, Listed, Listing, NoContent, Page, PagingStyle, Reply, RequestPath, Tag,
};
pub use crate::ids::{
    AccountId, BalanceId, LedgerId, OrganizationId, PortfolioId, PostingId, RouteId, SegmentId, WebhookId,
};
pub use crate::store::sql::Folded;
pub use crate::store::with_timeout;
pub use crate::tenancy::InLedger;
pub use crate::values::{Metadata, Time};
