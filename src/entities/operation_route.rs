//! Operation routes: the rules for one leg of a transaction, and the rubrics that it is booked under.

use sea_orm::sea_query::Expr;

use super::prelude::*;
use super::transaction_route;
use crate::posting::{AccountRule, AccountingEntries, AccountingEntry, Direction, RouteType};

/// What one leg of a transaction route may be: its side, its accounts and its rubrics.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "operation_routes")]
#[oai(rename = "OperationRoute", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: RouteId,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub title: String,
    pub description: String,
    pub code: String,
    pub operation_type: RouteType,
    #[oai(skip_serializing_if_is_none)]
    pub account: Option<AccountRule>,
    #[oai(skip_serializing_if_is_none)]
    pub accounting_entries: Option<AccountingEntries>,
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
pub struct NewOperationRoute {
    #[oai(validator(max_length = 255))]
    title: String,
    operation_type: RouteType,
    #[oai(validator(max_length = 250))]
    description: Option<String>,
    #[oai(validator(max_length = 100))]
    code: Option<String>,
    account: Option<AccountRule>,
    accounting_entries: Option<AccountingEntries>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct OperationRoutePatch {
    #[oai(validator(max_length = 255))]
    title: Option<String>,
    #[oai(validator(max_length = 250))]
    description: Option<String>,
    #[oai(validator(max_length = 100))]
    code: Option<String>,
    #[oai(nullable)]
    account: MaybeUndefined<AccountRule>,
    #[oai(nullable)]
    accounting_entries: MaybeUndefined<AccountingEntriesPatch>,
    metadata: MaybeUndefined<Metadata>,
}

/// An action that is absent stays as it is, and one that is null is removed.
#[derive(Object)]
struct AccountingEntriesPatch {
    #[oai(nullable)]
    direct: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    hold: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    commit: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    cancel: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    revert: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    overdraft: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    block: MaybeUndefined<AccountingEntry>,
    #[oai(nullable)]
    unblock: MaybeUndefined<AccountingEntry>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
}

impl Resource for Model {
    type Table = Entity;
    type Id = RouteId;
    type Scope = InLedger;
    type New = NewOperationRoute;

    const NOUN: &str = "operation route";
    const MISSING: Code = Code::UnknownOperationRoute;

    async fn build(_: &Change, ledger: &InLedger, new: NewOperationRoute, id: RouteId, now: Time) -> Result<Self> {
        check(new.operation_type, &new.account, &new.accounting_entries)?;
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            title: new.title,
            description: new.description.unwrap_or_default(),
            code: new.code.unwrap_or_default(),
            operation_type: new.operation_type,
            account: new.account,
            accounting_entries: new.accounting_entries,
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        let links =
            Expr::col(transaction_route::Column::OperationRouteIds).cast_as("text").like(format!("%{}%", self.id));
        crud::refuse_if_used::<transaction_route::Model>(change, ledger, links, Code::RouteLinked).await
    }
}

impl Patch<Model> for OperationRoutePatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InLedger) -> Result<()> {
        patch_text(&mut row.title, self.title);
        patch_text(&mut row.description, self.description);
        patch_text(&mut row.code, self.code);
        let old_entries = row.accounting_entries.clone().unwrap_or_default();
        self.account.update_to(&mut row.account);
        let merged = self.accounting_entries.map_value(|sent| sent.merged_with(old_entries));
        merged.update_to(&mut row.accounting_entries);
        check(row.operation_type, &row.account, &row.accounting_entries)?;
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

impl AccountingEntriesPatch {
    fn merged_with(self, mut entries: AccountingEntries) -> AccountingEntries {
        self.direct.update_to(&mut entries.direct);
        self.hold.update_to(&mut entries.hold);
        self.commit.update_to(&mut entries.commit);
        self.cancel.update_to(&mut entries.cancel);
        self.revert.update_to(&mut entries.revert);
        self.overdraft.update_to(&mut entries.overdraft);
        self.block.update_to(&mut entries.block);
        self.unblock.update_to(&mut entries.unblock);
        entries
    }
}

fn check(kind: RouteType, account: &Option<AccountRule>, entries: &Option<AccountingEntries>) -> Result<()> {
    if account.as_ref().is_some_and(|rule| !rule.is_well_formed()) {
        return Err(Code::InvalidRule
            .field("account.validIf", "must be an alias, or for `account_type` a list of 1 to 100 types"));
    }
    let Some(AccountingEntries { direct, hold, commit, cancel, revert, overdraft, block, unblock }) = entries else {
        return Ok(());
    };
    let refuse = |code: Code, problem| Err(code.field("accountingEntries", problem));
    let hold_actions = [hold, commit, cancel].into_iter().flatten().count();
    if kind == RouteType::Destination && (hold.is_some() || cancel.is_some()) {
        return refuse(Code::ActionNotAllowed, "of a destination cannot have `hold` or `cancel`");
    }
    if kind != RouteType::Bidirectional && revert.is_some() {
        return refuse(Code::RevertNotAllowed, "can have `revert` only on a bidirectional route");
    }
    if kind != RouteType::Destination && (1..3).contains(&hold_actions) {
        return refuse(Code::HoldActionsIncomplete, "must have `hold`, `commit` and `cancel` together");
    }
    if direct.is_none() && (hold_actions > 0 || revert.is_some() || overdraft.is_some()) {
        return refuse(Code::MissingDirectAction, "must have `direct` before any action but `block` and `unblock`");
    }
    // Each action needs a rubric for every side that the route type beside it serves.
    let needs = [
        ("direct", direct, kind),
        ("commit", commit, kind),
        ("block", block, kind),
        ("unblock", unblock, kind),
        ("hold", hold, RouteType::Bidirectional),
        ("cancel", cancel, RouteType::Bidirectional),
        ("revert", revert, RouteType::Bidirectional),
        ("overdraft", overdraft, RouteType::Bidirectional),
    ];
    for (action, entry, kind) in needs {
        for (side, name) in [(Direction::Debit, "debit"), (Direction::Credit, "credit")] {
            if kind.serves(side) && entry.as_ref().is_some_and(|entry| entry.rubric(side).is_none()) {
                return Err(Code::MissingRubric.field(format_args!("accountingEntries.{action}.{name}"), "is required"));
            }
        }
    }
    Ok(())
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::OperationRoutes")]
impl Routes {
    /// Create an operation route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/operation-routes",
        method = "post",
        operation_id = "createOperationRoute"
    )]
    async fn create(&self, path: RequestPath, body: Body<NewOperationRoute>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List operation routes
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/operation-routes",
        method = "get",
        operation_id = "listOperationRoutes"
    )]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get an operation route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/operation-routes/:operation_route_id",
        method = "get",
        operation_id = "getOperationRoute"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change an operation route
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/operation-routes/:operation_route_id",
        method = "patch",
        operation_id = "updateOperationRoute"
    )]
    async fn update(&self, path: RequestPath, body: Body<OperationRoutePatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete an operation route
    ///
    /// No transaction route may use it.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/operation-routes/:operation_route_id",
        method = "delete",
        operation_id = "deleteOperationRoute"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
