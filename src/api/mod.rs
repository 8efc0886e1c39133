//! HTTP: what all routes share, and the routes of transactions. The other routes are with their [`entities`].

mod at;
mod body;
mod contract;
mod edge;
mod filter;
mod listing;
mod operations;
mod probes;
mod reply;
mod transactions;

use std::sync::Arc;

use poem::endpoint::make_sync;
use poem::middleware::CatchPanic;
use poem::{Endpoint, EndpointExt, IntoResponse, Route};
use poem_openapi::{OpenApiService, Tags};

pub use at::At;
pub use body::Body;
pub use filter::Filter;
pub use listing::{Listed, Listing, Page, Paging};
pub use reply::{Created, Reply};

use self::contract::Contract;
use crate::entities::{account, asset, balance, ledger, organization};
use crate::error::Error;
use crate::tenancy::Tenant;

pub const DOCS_PATH: &str = "/docs";

#[derive(Tags)]
pub enum Tag {
    Organizations,
    Ledgers,
    Assets,
    Accounts,
    Balances,
    Transactions,
    Operations,
    Probes,
}

type Routes = (
    organization::Routes,
    ledger::Routes,
    asset::Routes,
    account::Routes,
    balance::Routes,
    transactions::Routes,
    operations::Routes,
    probes::Routes,
);

fn service() -> OpenApiService<Contract<Routes>, ()> {
    let routes = (
        organization::Routes,
        ledger::Routes,
        asset::Routes,
        account::Routes,
        balance::Routes,
        transactions::Routes,
        operations::Routes,
        probes::Routes,
    );
    OpenApiService::new(Contract(routes), "Partida", env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .license(env!("CARGO_PKG_LICENSE"))
}

/// The OpenAPI document.
pub fn contract() -> String {
    service().spec() + "\n"
}

pub fn endpoint(tenant: Arc<Tenant>) -> impl Endpoint {
    let service = service();
    let (docs, spec) = (service.swagger_ui_html(), service.spec_endpoint());
    let docs = make_sync(move |_| poem::web::Html(docs.clone()));
    let routes =
        Route::new().at(DOCS_PATH, poem::get(docs)).at("/openapi.json", poem::get(spec)).nest_no_strip("/", service);
    let on_panic = |_| reply::failure(&Error::internal("a handler panicked")).into_response();
    edge::Edge { inner: routes.with(CatchPanic::new().with_handler(on_panic)), tenant }
}

#[cfg(test)]
#[test]
fn the_committed_contract_is_current() {
    let is_current = contract() == include_str!("../../openapi/partida.json");
    assert!(is_current, "run `cargo run -- openapi > openapi/partida.json`");
}
