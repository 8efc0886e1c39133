//! A webhook's row. Clients change it through its entity.

use poem_openapi::Object;
use sea_orm::entity::prelude::*;

use super::Patterns;
use crate::ids::WebhookId;
use crate::values::{Metadata, Time};

/// A URL that is sent the tenant's events, one at a time and in the order of each ledger.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "webhooks")]
#[oai(rename = "Webhook", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: WebhookId,
    #[oai(skip)]
    pub tenant_id: String,
    pub url: String,
    #[oai(skip)]
    pub secret: String,
    pub event_types: Patterns,
    pub description: String,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    /// The client that made it, or that last set its URL or enabled it. Revoking that client disables it.
    #[oai(nullable)]
    pub client_id: Option<Uuid>,
    /// In place of `clientId`, the `sub` of an identity provider's token.
    #[oai(nullable)]
    pub subject: Option<String>,
    /// While it is disabled, it is not called.
    #[oai(nullable)]
    pub disabled_at: Option<Time>,
    #[oai(nullable)]
    pub disabled_reason: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();
