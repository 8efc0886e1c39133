//! The HTTP API: the routes that belong to no entity, and the router that serves them with those of the entities.

mod admin;
mod contract;
mod events;
mod login;
mod operations;
mod probes;
mod reconciliation;
mod reports;
mod transactions;

use std::sync::{Arc, LazyLock};

use poem::endpoint::make_sync;
use poem::middleware::CatchPanic;
use poem::{Endpoint, EndpointExt, IntoEndpoint, IntoResponse, Route};
use poem_openapi::OpenApiService;

use self::contract::Contract;
use crate::entities::{
    account, account_type, asset, asset_rate, balance, ledger, metadata_index, operation_route, organization, period,
    portfolio, segment, transaction_route, webhook,
};
use crate::error::Error;
use crate::http::{DOCS_PATH, PathSplit, Service, edge, reply};

const CONTRACT_PATH: &str = "/openapi.json";

/// Collects the `Routes` of modules. They come in groups, since a tuple of routes can have only sixteen members.
macro_rules! routes {
    ($(($($module:ident),*)),*) => {
        type Routes = ($(($($module::Routes),*)),*);
        const ROUTES: Routes = ($(($($module::Routes),*)),*);
    };
}

routes!(
    (organization, ledger, asset, asset_rate, portfolio, segment, account_type, account, balance),
    (operation_route, transaction_route, transactions, operations, period, reports, reconciliation),
    (events, webhook, metadata_index, login, admin, probes)
);

fn service() -> OpenApiService<Contract<Routes>, ()> {
    OpenApiService::new(Contract(ROUTES), "Partida", env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .license(env!("CARGO_PKG_LICENSE"))
}

/// The OpenAPI document.
pub fn contract() -> String {
    contract::rename_generics(&service().spec()) + "\n"
}

pub fn endpoint(shared: Service) -> impl Endpoint {
    let docs = static_file(|| contract::rename_generics(&service().swagger_ui_html()), "text/html; charset=utf-8");
    let spec = static_file(contract, "application/json");
    let routes = PathSplit {
        is_side_path: |path| [DOCS_PATH, CONTRACT_PATH].contains(&path),
        side: Route::new().at(DOCS_PATH, poem::get(docs)).at(CONTRACT_PATH, poem::get(spec)).boxed(),
        main: service().into_endpoint(),
    };
    let on_panic = |_| reply::failure(&Error::internal("a handler panicked")).into_response();
    edge::Edge { inner: routes.with(CatchPanic::new().with_handler(on_panic)), service: Arc::new(shared) }
}

/// Serves a text, which is made when it is first asked for. All answers share that copy.
fn static_file(text: fn() -> String, content_type: &'static str) -> impl Endpoint {
    let bytes = LazyLock::new(move || hyper::body::Bytes::from(text()));
    make_sync(move |_| poem::Response::builder().content_type(content_type).body(bytes.clone()))
}

#[cfg(test)]
#[test]
fn the_committed_contract_is_current() {
    let is_current = contract() == include_str!("../../openapi/partida.json");
    assert!(is_current, "run `cargo run -- openapi > openapi/partida.json`");
}
