//! Segments, which group accounts by product or tier.

use super::account;
use super::prelude::*;

/// A class of accounts, such as a product or a tier.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "segments")]
#[oai(rename = "Segment", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: SegmentId,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub name: String,
    pub status: Status,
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
pub struct NewSegment {
    /// Unique in the ledger.
    #[oai(validator(max_length = 256))]
    name: String,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct SegmentPatch {
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Ascii("name"));
    const FILTERS: &[Filter] = &[Filter::status(&["ACTIVE", "INACTIVE"])];
}

impl Resource for Model {
    type Table = Entity;
    type Id = SegmentId;
    type Scope = InLedger;
    type New = NewSegment;

    const NOUN: &str = "segment";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "name", refusal: Code::SegmentNameTaken });

    async fn build(_: &Change, ledger: &InLedger, new: NewSegment, id: SegmentId, now: Time) -> Result<Self> {
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        crud::refuse_if_used::<account::Model>(change, ledger, account::Column::SegmentId.eq(self.id), Code::InUse)
            .await
    }
}

impl Patch<Model> for SegmentPatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InLedger) -> Result<()> {
        patch_text(&mut row.name, self.name);
        row.status.replace(self.status);
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Segments")]
impl Routes {
    /// Create a segment
    #[oai(path = "/:organization_id/ledgers/:ledger_id/segments", method = "post", operation_id = "createSegment")]
    async fn create(&self, path: RequestPath, body: Body<NewSegment>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List segments
    #[oai(path = "/:organization_id/ledgers/:ledger_id/segments", method = "get", operation_id = "listSegments")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Count segments
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/segments/metrics/count",
        method = "head",
        operation_id = "countSegments"
    )]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Get a segment
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/segments/:segment_id",
        method = "get",
        operation_id = "getSegment"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change a segment
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/segments/:segment_id",
        method = "patch",
        operation_id = "updateSegment"
    )]
    async fn update(&self, path: RequestPath, body: Body<SegmentPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete a segment
    ///
    /// It must have no accounts.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/segments/:segment_id",
        method = "delete",
        operation_id = "deleteSegment"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
