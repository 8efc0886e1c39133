//! Transaction routes, each of which lists the operation routes that a kind of transaction must use.

use std::collections::BTreeSet;

use super::operation_route;
use super::prelude::*;
use crate::posting::Direction;
use crate::store::by_ids;
use crate::store::rules::columns::transaction_route::RouteIds;

const ROUTES_MAX: usize = 100;

/// A kind of transaction. While the ledger validates routes, its legs must use exactly these operation routes.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "transaction_routes")]
#[oai(rename = "TransactionRoute", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RouteId,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub title: String,
    pub description: String,
    #[oai(skip)]
    pub operation_route_ids: RouteIds,
    #[sea_orm(ignore)]
    pub operation_routes: Vec<operation_route::Model>,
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
pub struct NewTransactionRoute {
    #[oai(validator(max_length = 255))]
    title: String,
    /// Up to 100 ids, with a source and a destination among them.
    operation_routes: Vec<RouteId>,
    #[oai(validator(max_length = 250))]
    description: Option<String>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct TransactionRoutePatch {
    #[oai(validator(max_length = 255))]
    title: Option<String>,
    /// Replaces the list, with 2 to 100 ids.
    operation_routes: Option<Vec<RouteId>>,
    #[oai(validator(max_length = 250))]
    description: Option<String>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
}

impl Resource for Model {
    type Table = Entity;
    type Id = RouteId;
    type Scope = InLedger;
    type New = NewTransactionRoute;

    const NOUN: &str = "transaction route";
    const MISSING: Code = Code::UnknownTransactionRoute;

    async fn build(
        change: &Change,
        ledger: &InLedger,
        new: NewTransactionRoute,
        id: RouteId,
        now: Time,
    ) -> Result<Self> {
        let (operation_route_ids, operation_routes) = resolve_routes(change, ledger, new.operation_routes).await?;
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            title: new.title,
            description: new.description.unwrap_or_default(),
            operation_route_ids,
            operation_routes,
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn load_related(db: &impl ConnectionTrait, rows: &mut [Self]) -> Result<()> {
        let ids = BTreeSet::from_iter(rows.iter().flat_map(|row| &row.operation_route_ids.0).copied());
        let found =
            by_ids(db, operation_route::Entity::find(), operation_route::Column::Id, &Vec::from_iter(ids)).await?;
        for row in rows {
            row.operation_routes = row.operation_route_ids.routes_among(&found);
        }
        Ok(())
    }
}

impl Patch<Model> for TransactionRoutePatch {
    async fn apply(self, row: &mut Model, change: &Change, ledger: &InLedger) -> Result<()> {
        patch_text(&mut row.title, self.title);
        patch_text(&mut row.description, self.description);
        if let Some(ids) = self.operation_routes {
            if ids.len() < 2 {
                return Err(Code::TooFewRoutes.field("operationRoutes", "must have at least 2 ids"));
            }
            (row.operation_route_ids, row.operation_routes) = resolve_routes(change, ledger, ids).await?;
        }
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

impl RouteIds {
    fn routes_among(&self, routes: &[operation_route::Model]) -> Vec<operation_route::Model> {
        self.0.iter().filter_map(|&id| routes.iter().find(|route| route.id == id)).cloned().collect()
    }
}

/// Checks the ids that a client sent, and returns them without repeats, with the operation routes that they name.
async fn resolve_routes(
    change: &Change,
    ledger: &InLedger,
    mut ids: Vec<RouteId>,
) -> Result<(RouteIds, Vec<operation_route::Model>)> {
    let refuse = |code: Code, problem: &str| Err(code.field("operationRoutes", problem));
    if ids.len() > ROUTES_MAX {
        return refuse(Code::TooManyRoutes, &format!("must have at most {ROUTES_MAX} ids"));
    }
    let mut seen = BTreeSet::new();
    ids.retain(|&id| seen.insert(id));
    let found =
        by_ids(&change.db, crud::all::<operation_route::Model>(ledger), operation_route::Column::Id, &ids).await?;
    if let Some(id) = ids.iter().find(|&&id| found.iter().all(|route| route.id != id)) {
        return refuse(Code::UnknownOperationRoute, &format!("has {id}, which is no operation route of this ledger"));
    }
    let has = |side| found.iter().any(|route| route.operation_type.serves(side));
    if !has(Direction::Debit) {
        return refuse(Code::NoSourceRoute, "must have a source");
    }
    if !has(Direction::Credit) {
        return refuse(Code::NoDestinationRoute, "must have a destination");
    }
    let ids = RouteIds(ids);
    let routes = ids.routes_among(&found);
    Ok((ids, routes))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::TransactionRoutes")]
impl Routes {
    /// Create a transaction route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transaction-routes",
        method = "post",
        operation_id = "createTransactionRoute"
    )]
    async fn create(&self, path: RequestPath, body: Body<NewTransactionRoute>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List transaction routes
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transaction-routes",
        method = "get",
        operation_id = "listTransactionRoutes"
    )]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get a transaction route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transaction-routes/:transaction_route_id",
        method = "get",
        operation_id = "getTransactionRoute"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change a transaction route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transaction-routes/:transaction_route_id",
        method = "patch",
        operation_id = "updateTransactionRoute"
    )]
    async fn update(&self, path: RequestPath, body: Body<TransactionRoutePatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete a transaction route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transaction-routes/:transaction_route_id",
        method = "delete",
        operation_id = "deleteTransactionRoute"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
