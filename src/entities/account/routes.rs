//! The routes of accounts.

use super::batch::{self, AccountBatchResults, BATCH_BYTES_MAX, NewAccountBatch};
use super::{AccountPatch, Column, Model, NewAccount, external_alias};
use crate::entities::create::OnRefusal;
use crate::entities::gathering;
use crate::entities::prelude::*;
use crate::http::body::Unparsed;
use crate::http::reply::CreatedOrNot;

async fn by_alias(path: &RequestPath, alias: &str) -> Result<Reply<Model>> {
    let ledger = path.ledger().await?;
    let found: Option<Model> = crud::find(ledger.reader(), &ledger, Column::Alias.eq(alias)).await?;
    let account = found.ok_or_else(|| Code::UnknownAlias.because(format!("This ledger has no account `{alias}`.")))?;
    Ok(Reply::of(&account))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Accounts")]
impl Routes {
    /// Create an account
    ///
    /// It starts with one empty balance, whose key is `default`.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/accounts", method = "post", operation_id = "createAccount")]
    async fn create(&self, path: RequestPath, body: Body<NewAccount>) -> Result<Created<Model>> {
        let ledger = InLedger::of(&path, InLedger::UNKNOWN).await?;
        let mut outcomes = gathering::create(ledger, vec![Ok(body.0)], OnRefusal::KeepOthers).await?;
        Ok(Reply::of(&outcomes.remove(0)?))
    }

    /// Create up to 1,000 accounts
    ///
    /// The body may have 4 MiB. A refused atomic batch gets the error of its first refused account, with that one's
    /// `position`.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/batch",
        method = "post",
        operation_id = "createAccountBatch"
    )]
    async fn create_batch(
        &self,
        path: RequestPath,
        body: Unparsed<NewAccountBatch, BATCH_BYTES_MAX>,
    ) -> Result<CreatedOrNot<AccountBatchResults>> {
        batch::create(path, &body.0).await
    }

    /// List accounts
    #[oai(path = "/:organization_id/ledgers/:ledger_id/accounts", method = "get", operation_id = "listAccounts")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get an account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id",
        method = "get",
        operation_id = "getAccount"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Get an account by its alias
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/alias/:alias",
        method = "get",
        operation_id = "getAccountByAlias"
    )]
    async fn get_by_alias(&self, path: RequestPath) -> Result<Reply<Model>> {
        by_alias(&path, path.text("alias")).await
    }

    /// Get an asset's external account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/external/:code",
        method = "get",
        operation_id = "getExternalAccount"
    )]
    async fn get_external(&self, path: RequestPath) -> Result<Reply<Model>> {
        by_alias(&path, &external_alias(path.text("code"))).await
    }

    /// Count accounts
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/metrics/count",
        method = "head",
        operation_id = "countAccounts"
    )]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Change an account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id",
        method = "patch",
        operation_id = "updateAccount"
    )]
    async fn update(&self, path: RequestPath, body: Body<AccountPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete an account
    ///
    /// Its balances go with it, so they must be empty.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id",
        method = "delete",
        operation_id = "deleteAccount"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        let (_, account) = Model::of_path(&path).await?;
        account.refuse_external()?;
        crud::delete::<Model>(path).await
    }
}
