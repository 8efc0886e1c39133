//! Posting and reading transactions.

mod bodies;
mod idempotency;
mod query;
mod view;

use poem_openapi::{ApiResponse, OpenApi};
use uuid::Uuid;

pub use self::query::{About, read};

use self::bodies::{Inflow, NewTransaction, Outflow, Sides, Transfer};
use self::idempotency::{Idempotency, Posted};
use self::query::Counted;
use self::view::View;
use super::body::Canonical;
use super::{At, Listing, Page, Reply, Tag};
use crate::error::Result;
use crate::journal::{Command, Key};
use crate::posting::Action;
use crate::tenancy::InLedger;

#[derive(ApiResponse)]
enum Count {
    /// The count is in the header.
    #[oai(status = 204)]
    Is(#[oai(header = "X-Total-Count")] u64),
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Transactions")]
impl Routes {
    /// Post a transaction
    ///
    /// Moves one asset from the sources to the destinations, or with `pending` holds it until a commit or a cancel.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/json",
        method = "post",
        operation_id = "createTransaction"
    )]
    async fn create(&self, at: At, key: Idempotency, body: Canonical<NewTransaction<Transfer>>) -> Result<Posted> {
        create(at, key, body).await
    }

    /// Bring money in
    ///
    /// The source is the asset's external account.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/inflow",
        method = "post",
        operation_id = "createInflow"
    )]
    async fn inflow(&self, at: At, key: Idempotency, body: Canonical<NewTransaction<Inflow>>) -> Result<Posted> {
        create(at, key, body).await
    }

    /// Send money out
    ///
    /// The destination is the asset's external account.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/outflow",
        method = "post",
        operation_id = "createOutflow"
    )]
    async fn outflow(&self, at: At, key: Idempotency, body: Canonical<NewTransaction<Outflow>>) -> Result<Posted> {
        create(at, key, body).await
    }

    /// Commit a pending transaction
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/commit",
        method = "post",
        operation_id = "commitTransaction"
    )]
    async fn commit(&self, at: At, key: Idempotency) -> Result<Posted> {
        act(at, key, "commit", Action::Commit).await
    }

    /// Cancel a pending transaction
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/cancel",
        method = "post",
        operation_id = "cancelTransaction"
    )]
    async fn cancel(&self, at: At, key: Idempotency) -> Result<Posted> {
        act(at, key, "cancel", Action::Cancel).await
    }

    /// Revert a transaction
    ///
    /// Posts a new transaction with the sides swapped. The first one stays approved.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/revert",
        method = "post",
        operation_id = "revertTransaction"
    )]
    async fn revert(&self, at: At, key: Idempotency) -> Result<Posted> {
        act(at, key, "revert", Action::Revert).await
    }

    /// Get a transaction
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id",
        method = "get",
        operation_id = "getTransaction"
    )]
    async fn get(&self, at: At) -> Result<Reply<View>> {
        let (id, ledger) = (at.id(2)?, at.ledger().await?);
        let (transaction, is_recorded) = read(&ledger, id).await?;
        Ok(Reply::serialized(&View::of(&ledger, &transaction, is_recorded)))
    }

    /// List transactions
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions",
        method = "get",
        operation_id = "listTransactions"
    )]
    async fn list(&self, at: At, listing: Listing<View>) -> Result<Reply<Page<View>>> {
        let ledger = at.ledger().await?;
        let views = query::list(&ledger, &listing).await?.iter().map(|found| View::of(&ledger, found, true)).collect();
        Ok(Reply::serialized(&listing.wrap(views, |view: &View| view.id)))
    }

    /// Count transactions
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/metrics/count",
        method = "head",
        operation_id = "countTransactions"
    )]
    async fn count(&self, at: At, listing: Listing<Counted>) -> Result<Count> {
        Ok(Count::Is(query::count(&at.ledger().await?, listing).await?))
    }
}

async fn create<S: Sides>(
    at: At,
    key: Idempotency,
    Canonical(new, json): Canonical<NewTransaction<S>>,
) -> Result<Posted> {
    let (ledger, request) = (at.ledger().await?, [S::ROUTE.as_bytes(), &json].concat());
    let window = Some(ledger.tenant.policy().duplicate_window).filter(|window| !window.is_zero());
    let key = key.for_request(ledger.id, &request).or_else(|| Some(Key::implied(ledger.id, &request, window?)));
    post(&ledger, Command { action: Action::Transfer(new.into_transfer()?), key }).await
}

async fn act(at: At, key: Idempotency, verb: &str, action: fn(Uuid) -> Action) -> Result<Posted> {
    let (id, ledger) = (at.id(2)?, at.ledger().await?);
    let key = key.for_request(ledger.id, &[verb.as_bytes(), id.as_bytes()].concat());
    post(&ledger, Command { action: action(id), key }).await
}

async fn post(ledger: &InLedger, command: Command) -> Result<Posted> {
    let receipt = ledger.tenant.journals.post(ledger.id, command).await?;
    Ok(Posted { reply: Reply::serialized(&View::of_receipt(ledger, &receipt)), is_replay: receipt.is_replay })
}
