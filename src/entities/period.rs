//! Closed accounting periods.

use super::prelude::*;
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
    /// A past moment, later than that of the last closed period. A date alone means the end of that day in UTC.
    #[oai(validator(max_length = 64))]
    closed_through: String,
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    metadata: Option<Metadata>,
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
        let closed_through = Time::parse_end(&new.closed_through).map_err(|error| refuse(&error))?;
        if closed_through >= now {
            return Err(Code::FutureDate.field("closedThrough", "must be in the past"));
        }
        if let Some(last) = rules::closed_through(&change.db, ledger.id).await?
            && last >= closed_through
        {
            return Err(refuse(&format_args!("must be after {last}, where the books are closed already")));
        }
        let barrier = change.barrier(ledger.id).await?.id;
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            closed_through,
            barrier,
            description: new.description.unwrap_or_default(),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Periods")]
impl Routes {
    /// Close a period
    ///
    /// It cannot be opened again.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/periods", method = "post", operation_id = "closePeriod")]
    async fn create(&self, path: RequestPath, body: Body<NewPeriod>) -> Result<Created<Model>> {
        create::one(path, body).await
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
