//! Closed accounting periods.

use sea_orm::QueryOrder;

use super::account_type::Classes;
use super::prelude::*;
use crate::http::reply::CreatedOrNot;
use crate::store::rules;

/// Nothing can be dated into a closed period, so its reports never change.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "periods")]
#[oai(rename = "Period", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub closed_through: Time,
    /// The last posting before it was closed.
    #[oai(skip)]
    pub barrier: PostingId,
    /// The classes when it was closed, which its reports keep.
    #[oai(skip)]
    pub classes: Option<Classes>,
    pub description: String,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewPeriod {
    /// A past moment, later than that of the last closed period. A date alone means the end of that day in the
    /// ledger's time zone.
    #[oai(validator(max_length = 64))]
    closed_through: String,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    metadata: Option<Metadata>,
    /// Answers 200 with the period that would be closed, and changes nothing.
    dry_run: Option<bool>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
}

impl Resource for Model {
    type Table = Entity;
    type Id = Uuid;
    type Scope = InLedger;
    type New = NewPeriod;

    const NOUN: &str = "period";
    const CREATE_LOCK: LockMode = LockMode::Exclusive;

    async fn build(change: &Change, ledger: &InLedger, new: NewPeriod, id: Uuid, now: Time) -> Result<Self> {
        let refuse = |problem: &dyn std::fmt::Display| Code::InvalidField.field("closedThrough", problem);
        let closed_through = new.closed_through.parse().map_err(|error| refuse(&error))?;
        let closed_through = rules::calendar(&change.db, ledger.id).await?.end(closed_through);
        if closed_through >= now {
            return Err(Code::FutureDate.field("closedThrough", "must be in the past"));
        }
        if let Some(last) = rules::closed_through(&change.db, ledger.id).await?
            && last >= closed_through
        {
            return Err(refuse(&format_args!("must be after {last}, where the books are closed already")));
        }
        let is_dry = new.dry_run == Some(true);
        let barrier = if is_dry { PostingId::default() } else { change.barrier(ledger.id).await?.id };
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            closed_through,
            barrier,
            classes: Some(Classes::read(&change.db, ledger).await?),
            description: new.description.unwrap_or_default(),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

impl Model {
    /// The closing that closed a moment, if any has.
    pub async fn covering(ledger: &InLedger, time: Time) -> Result<Option<Self>> {
        let later = crud::all::<Self>(ledger).filter(Column::ClosedThrough.gte(time));
        with_timeout(later.order_by_asc(Column::ClosedThrough).one(ledger.reader())).await
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Periods")]
impl Routes {
    /// Close a period
    ///
    /// It cannot be opened again.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/periods", method = "post", operation_id = "closePeriod")]
    async fn create(&self, path: RequestPath, body: Body<NewPeriod>) -> Result<CreatedOrNot<Model>> {
        let is_dry = body.0.dry_run == Some(true);
        let period = if is_dry { create::dry_run(path, body.0).await? } else { create::row(path, body.0).await? };
        Ok(CreatedOrNot { reply: Reply::of(&period), has_created: !is_dry })
    }

    /// List closed periods
    #[oai(path = "/:organization_id/ledgers/:ledger_id/periods", method = "get", operation_id = "listPeriods")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get a period
    #[oai(path = "/:organization_id/ledgers/:ledger_id/periods/:period_id", method = "get", operation_id = "getPeriod")]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }
}
