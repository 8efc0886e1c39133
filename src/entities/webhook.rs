//! The routes and rules of webhooks. Their row and their delivery are in `outbox`.

use std::sync::Arc;

use base64::prelude::*;
use poem::{FromRequest, Request, RequestBody};

use super::prelude::*;
use crate::auth::Grant;
use crate::http::Confidential;
use crate::outbox::delivery::{self, Column as Delivery};
use crate::outbox::webhook::{Entity, Model};
use crate::outbox::{Patterns, stream};
use crate::registry;
use crate::tenancy::Tenant;

/// The most webhooks that one tenant may have.
const WEBHOOKS_MAX: u64 = 20;

#[derive(Object)]
struct WebhookWithSecret {
    #[oai(flatten)]
    webhook: Model,
    /// For checking Standard Webhooks signatures. It is not shown again.
    secret: String,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewWebhook {
    #[oai(validator(max_length = 2000))]
    url: String,
    event_types: Option<Patterns>,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    metadata: Option<Metadata>,
    #[oai(skip)]
    caller: Caller,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct WebhookPatch {
    #[oai(validator(max_length = 2000))]
    url: Option<String>,
    event_types: Option<Patterns>,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    metadata: MaybeUndefined<Metadata>,
    /// With false, it goes on from the first event that it has not had and that is still kept.
    disabled: Option<bool>,
    #[oai(skip)]
    caller: Caller,
}

/// The client or subject whose token came with a request. Without authentication, both are `None`.
#[derive(Default)]
struct Caller {
    client_id: Option<Uuid>,
    subject: Option<String>,
}

impl FromRequest<'_> for Caller {
    async fn from_request(request: &Request, _: &mut RequestBody) -> poem::Result<Self> {
        let caller = |grant: &Arc<Grant>| Self { client_id: grant.client_id(), subject: grant.subject.clone() };
        Ok(request.data().map(caller).unwrap_or_default())
    }
}

#[derive(Object)]
struct WebhookReplay {
    /// Send again what has happened since. Without it, deliveries that are failing are tried now.
    since: Option<Time>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
}

impl Resource for Model {
    type Table = Entity;
    type Id = WebhookId;
    type Scope = Arc<Tenant>;
    type New = NewWebhook;

    const NOUN: &str = "webhook";
    // A webhook's changes are not published, since its URL may have a secret in it.
    const IS_ANNOUNCED: bool = false;

    async fn build(change: &Change, tenant: &Arc<Tenant>, new: NewWebhook, id: WebhookId, now: Time) -> Result<Self> {
        if crud::all::<Self>(tenant).count(&change.db).await? >= WEBHOOKS_MAX {
            return Err(Code::BadRequest.because(format!("A tenant may have {WEBHOOKS_MAX} webhooks.")));
        }
        Ok(Self {
            id,
            tenant_id: tenant.id.clone(),
            url: new.url,
            secret: format!("whsec_{}", BASE64_STANDARD.encode(registry::random::<32>()?)),
            event_types: new.event_types.unwrap_or_default().checked("eventTypes", Code::InvalidField)?,
            description: new.description.unwrap_or_default(),
            metadata: Metadata::stored(new.metadata),
            client_id: new.caller.client_id,
            subject: new.caller.subject,
            disabled_at: None,
            disabled_reason: None,
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn after_insert(webhooks: &[&Self], change: &mut Change, tenant: &Arc<Tenant>) -> Result<()> {
        for webhook in webhooks {
            let streams = stream::StreamBounds::of_tenant(&change.db, &tenant.id).await?;
            let webhook_id = Some(webhook.id);
            let starts = streams
                .iter()
                .map(|bounds| delivery::NewDelivery { stream: bounds.id, webhook_id, offset: bounds.end() })
                .collect();
            delivery::start(&change.db, &tenant.id, starts).await?;
        }
        Ok(())
    }

    async fn before_delete(&self, change: &mut Change, _: &Arc<Tenant>) -> Result<()> {
        delivery::Entity::delete_many().filter(Delivery::WebhookId.eq(self.id)).exec(&change.db).await?;
        Ok(())
    }
}

impl Patch<Model> for WebhookPatch {
    async fn apply(self, row: &mut Model, change: &Change, _: &Arc<Tenant>) -> Result<()> {
        // Whoever sets a webhook's URL or enables it becomes its owner.
        if self.url.as_ref().is_some_and(|url| !url.is_empty()) || self.disabled == Some(false) {
            row.client_id = self.caller.client_id;
            row.subject = self.caller.subject;
        }
        if let Some(is_disabled) = self.disabled
            && is_disabled != row.disabled_at.is_some()
        {
            row.disabled_at = is_disabled.then(Time::now);
            row.disabled_reason = is_disabled.then(|| "a request disabled it".into());
        }
        patch_text(&mut row.url, self.url);
        patch_text(&mut row.description, self.description);
        row.event_types =
            self.event_types.unwrap_or(row.event_types.clone()).checked("eventTypes", Code::InvalidField)?;
        delivery::restart(&change.db, Delivery::WebhookId.eq(row.id), None).await?;
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1", tag = "Tag::Webhooks")]
impl Routes {
    /// Create a webhook
    ///
    /// It gets the events from now on, of all the tenant's ledgers.
    #[oai(path = "/webhooks", method = "post", operation_id = "createWebhook")]
    async fn create(
        &self,
        path: RequestPath,
        caller: Caller,
        body: Body<NewWebhook>,
    ) -> Result<Confidential<Created<WebhookWithSecret>>> {
        path.tenant.targets().admit(&body.0.url).await?;
        let commits = path.tenant.db().commits.clone();
        let webhook: Model = create::row(path, NewWebhook { caller, ..body.0 }).await?;
        // Events now have somewhere to go, so commits must wake the outbox.
        commits.mute(false);
        Ok(Confidential(Reply::of(&WebhookWithSecret { secret: webhook.secret.clone(), webhook })))
    }

    /// List webhooks
    #[oai(path = "/webhooks", method = "get", operation_id = "listWebhooks")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get a webhook
    #[oai(path = "/webhooks/:webhook_id", method = "get", operation_id = "getWebhook")]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change a webhook
    #[oai(path = "/webhooks/:webhook_id", method = "patch", operation_id = "updateWebhook")]
    async fn update(&self, path: RequestPath, caller: Caller, body: Body<WebhookPatch>) -> Result<Reply<Model>> {
        if let Some(url) = body.0.url.as_ref().filter(|url| !url.is_empty()) {
            path.tenant.targets().admit(url).await?;
        }
        crud::update(path, Body(WebhookPatch { caller, ..body.0 })).await
    }

    /// Delete a webhook
    #[oai(path = "/webhooks/:webhook_id", method = "delete", operation_id = "deleteWebhook")]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }

    /// Send a webhook its events again
    #[oai(path = "/webhooks/:webhook_id/replay", method = "post", operation_id = "replayWebhook")]
    async fn replay(&self, path: RequestPath, body: Body<WebhookReplay>) -> Result<NoContent> {
        let db = path.tenant.db();
        let webhook: Model = crud::by_id(&db.reader, &path.tenant, path.id("webhook_id")?).await?;
        if webhook.disabled_at.is_some() {
            return Err(Code::BadRequest.because("The webhook is disabled. Patch it with `disabled: false` first."));
        }
        for bounds in stream::StreamBounds::of_tenant(&db.reader, &path.tenant.id).await? {
            let from = match body.0.since {
                Some(time) => Some(bounds.offset_at(&db.reader, time).await?),
                None => None,
            };
            let which = Delivery::WebhookId.eq(webhook.id).and(Delivery::Stream.eq(bounds.id));
            delivery::restart(&db.writer, which, from).await?;
            db.commits.notify(bounds.id);
        }
        Ok(NoContent::Done)
    }
}
