//! Many tenants on one installation: tokens, the registry, quotas, and services of their own.

mod brokers;
mod copies;
mod databases;
mod every_operation;
mod identity_provider;
mod issuer;
mod keys;
mod provider;
mod registry;
mod shared_reads;
mod sharing;

use std::time::Duration;

use harness::client::{Book, Client, Credentials, Request, within};
use harness::server::{Installation, Server, Shape};

const ORGANIZATIONS: &str = "/v1/organizations";
/// A change to the registry holds on every replica within this time.
const SPREAD_MAX: Duration = Duration::from_secs(5);

async fn platform(shape: Shape) -> Installation {
    Installation::new(shape).await.with("MULTI_TENANT_ENABLED", true)
}

/// Creates a tenant, and opens a ledger for it with the account `wallet`. `arguments` are its name and options.
pub async fn customer(server: &Server, arguments: &str) -> (Credentials, Book) {
    let credentials = Credentials::of_new_tenant(server.installation(), arguments).await;
    let book = Book::open_as(&credentials.login(server).await).await;
    book.account("wallet").await;
    (credentials, book)
}

/// A request that any tenant may make.
fn knock(client: &Client) -> Request {
    client.under("").get(ORGANIZATIONS)
}

/// Waits for a change of the registry to reach the client's server. `code` is `""` for a success.
async fn comes_to(client: &Client, status: u16, code: &str) {
    within(SPREAD_MAX, &format!("the answer is {status} {code}"), async || {
        let reply = knock(client).await;
        ((reply.status, reply.code()) == (status, code)).then_some(())
    })
    .await;
}
