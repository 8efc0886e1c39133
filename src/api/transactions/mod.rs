//! Posting and reading transactions.

pub(super) mod amend;
mod batch_body;
mod bodies;
mod dsl;
mod idempotency;
mod lookup;
mod posting;
mod search;

use poem_openapi::OpenApi;
use poem_openapi::payload::Response;

pub use self::bodies::example;
pub use self::lookup::{RelatedPostings, read};
pub(super) use self::posting::view_of_receipt;

use self::amend::AmendmentPatch;
use self::bodies::{Inflow, NewTransaction, Outflow, Transfer};
use self::idempotency::{Idempotency, Posted};
use self::posting::{BATCH_BYTES_MAX, BatchResults, DryRunOption, NewBatch, PartOfTransaction};
use crate::error::Result;
use crate::http::body::{Optional, Unchecked, Unparsed};
use crate::http::{Body, Count, Counted, Listing, Page, Reply, RequestPath, Tag};
use crate::posting::{Action, Kind};
use crate::views::{self, TransactionView};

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
    async fn create(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Transfer>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Transfer>(path, idempotency, body.0, "json", Kind::Direct).await
    }

    /// Bring money in
    ///
    /// The source is the asset's external account.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/inflow",
        method = "post",
        operation_id = "createInflow"
    )]
    async fn inflow(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Inflow>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Inflow>(path, idempotency, body.0, "inflow", Kind::Direct).await
    }

    /// Send money out
    ///
    /// The destination is the asset's external account.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/outflow",
        method = "post",
        operation_id = "createOutflow"
    )]
    async fn outflow(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Outflow>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Outflow>(path, idempotency, body.0, "outflow", Kind::Direct).await
    }

    /// Note a transaction
    ///
    /// It needs no funds and moves none.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/annotation",
        method = "post",
        operation_id = "createAnnotation"
    )]
    async fn annotation(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Transfer>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Transfer>(path, idempotency, body.0, "annotation", Kind::Note).await
    }

    /// Block funds
    ///
    /// A transfer whose operations have the type `BLOCK`. It is never pending.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/block",
        method = "post",
        operation_id = "createBlock"
    )]
    async fn block(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Transfer>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Transfer>(path, idempotency, body.0, "block", Kind::Block).await
    }

    /// Unblock funds
    ///
    /// A transfer whose operations have the type `UNBLOCK`. It is never pending.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/unblock",
        method = "post",
        operation_id = "createUnblock"
    )]
    async fn unblock(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unchecked<NewTransaction<Transfer>>,
    ) -> Result<Posted<TransactionView>> {
        posting::create::<Transfer>(path, idempotency, body.0, "unblock", Kind::Unblock).await
    }

    /// Post up to 1,000 transactions
    ///
    /// A refused atomic batch gets the error of its first refused transaction, with that one's `position`.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/batch",
        method = "post",
        operation_id = "createBatch"
    )]
    async fn batch(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Unparsed<NewBatch, BATCH_BYTES_MAX>,
    ) -> Result<Posted<BatchResults>> {
        posting::batch(path, idempotency, &body.0).await
    }

    /// Post a transaction written in Midaz's DSL
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/dsl",
        method = "post",
        operation_id = "createTransactionFromDsl",
        deprecated
    )]
    async fn dsl(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        script: dsl::Script,
    ) -> Result<Response<Posted<TransactionView>>> {
        let posted = posting::create::<Transfer>(path, idempotency, script.0, "dsl", Kind::Direct).await?;
        Ok(Response::new(posted).header("Deprecation", "true"))
    }

    /// Commit a pending transaction
    ///
    /// With an `amount`, the rest is released.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/commit",
        method = "post",
        operation_id = "commitTransaction"
    )]
    async fn commit(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Optional<PartOfTransaction>,
    ) -> Result<Posted<TransactionView>> {
        posting::follow_up(path, idempotency, "commit", body.0, Action::Commit).await
    }

    /// Cancel a pending transaction
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/cancel",
        method = "post",
        operation_id = "cancelTransaction"
    )]
    async fn cancel(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Optional<DryRunOption>,
    ) -> Result<Posted<TransactionView>> {
        let whole = PartOfTransaction { amount: None, options: body.0 };
        posting::follow_up(path, idempotency, "cancel", whole, |id, _| Action::Cancel(id)).await
    }

    /// Revert a transaction, or refund part of it
    ///
    /// Posts a new transaction with the sides swapped. The first one stays approved.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/revert",
        method = "post",
        operation_id = "revertTransaction"
    )]
    async fn revert(
        &self,
        path: RequestPath,
        idempotency: Idempotency,
        body: Optional<PartOfTransaction>,
    ) -> Result<Posted<TransactionView>> {
        posting::follow_up(path, idempotency, "revert", body.0, Action::Revert).await
    }

    /// Get a transaction
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id",
        method = "get",
        operation_id = "getTransaction"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<TransactionView>> {
        let id = path.id("transaction_id")?;
        let ledger = path.ledger().await?;
        let found = read(&ledger, id).await?;
        let mut views = [TransactionView::of(ledger.ids(), &found.transaction, found.recording)];
        views::transaction::amend(&ledger.shared_reads(), ledger.number, &mut views).await?;
        Ok(Reply::serialized(&views[0]))
    }

    /// Change a transaction's description or metadata
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id",
        method = "patch",
        operation_id = "updateTransaction"
    )]
    async fn update(&self, path: RequestPath, body: Body<AmendmentPatch>) -> Result<Reply<TransactionView>> {
        Ok(Reply::serialized(&amend::transaction(path, body.0).await?))
    }

    /// List or search transactions
    ///
    /// Any `metadata.<key>=<text>` is a filter too.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions",
        method = "get",
        operation_id = "listTransactions"
    )]
    async fn list(&self, path: RequestPath, listing: Listing<TransactionView>) -> Result<Reply<Page<TransactionView>>> {
        search::list(path.ledger().await?, &listing).await
    }

    /// Count transactions
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/metrics/count",
        method = "head",
        operation_id = "countTransactions"
    )]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<TransactionView>>) -> Result<Count> {
        search::count(&path.ledger().await?, listing).await
    }
}
