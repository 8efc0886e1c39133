//! HTTP: what all routes share, and the routes of transactions. The other routes are with their [`entities`].

mod admin;
mod body;
mod contract;
mod cors;
mod edge;
mod events;
mod filter;
mod guard;
mod listing;
mod login;
mod operations;
mod page;
mod parameters;
mod path;
mod path_split;
mod probes;
mod query;
mod reply;
mod reports;
mod schema;
pub mod transactions;
pub mod upload;
mod window;

use std::sync::Arc;

use poem::endpoint::make_sync;
use poem::middleware::CatchPanic;
use poem::{Endpoint, EndpointExt, FromRequest, IntoEndpoint, IntoResponse, Request, RequestBody, Route};
use poem_openapi::{OpenApiService, Tags};
use tokio_util::sync::CancellationToken;

pub use body::Body;
pub use cors::AllowedOrigins;
pub use filter::Filter;
pub use listing::{Candidates, Counted, Listed, Listing};
pub use page::Page;
pub use path::RequestPath;
pub use path_split::PathSplit;
pub use reply::{Confidential, Count, Created, NoContent, Reply};
pub use window::Paging;

use self::contract::Contract;
use crate::auth::Auth;
use crate::entities::{
    account, account_type, asset, asset_rate, balance, ledger, metadata_index, operation_route, organization, period,
    portfolio, segment, transaction_route, webhook,
};
use crate::error::Error;
use crate::tenancy::Platform;

pub const DOCS_PATH: &str = "/docs";
const CONTRACT_PATH: &str = "/openapi.json";

/// What every request is served with.
pub struct Service {
    pub platform: Arc<Platform>,
    /// Without it, every request is the default tenant's.
    pub auth: Option<Auth>,
    /// The origins whose pages may call the API from a browser.
    pub allowed_origins: AllowedOrigins,
    /// The server is about to stop, and wants to be sent no more.
    pub leaving: CancellationToken,
}

impl Service {
    fn of(request: &Request) -> Result<&Self, Error> {
        request.data::<Arc<Self>>().map(Arc::as_ref).ok_or_else(|| Error::internal("the request has no service"))
    }
}

impl<'a> FromRequest<'a> for &'a Service {
    async fn from_request(request: &'a Request, _: &mut RequestBody) -> poem::Result<Self> {
        Ok(Service::of(request)?)
    }
}

/// An operation's tag decides who may call it. See [`guard`].
#[derive(Tags)]
pub enum Tag {
    Organizations,
    Ledgers,
    Assets,
    AssetRates,
    Portfolios,
    Segments,
    AccountTypes,
    Accounts,
    Balances,
    OperationRoutes,
    TransactionRoutes,
    Transactions,
    Operations,
    Periods,
    Reports,
    Events,
    Webhooks,
    Settings,
    Login,
    Admin,
    Probes,
}

/// In groups, since a tuple of routes can have only sixteen.
macro_rules! routes {
    ($(($($module:ident),*)),*) => {
        type Routes = ($(($($module::Routes),*)),*);
        const ROUTES: Routes = ($(($($module::Routes),*)),*);
    };
}

routes!(
    (organization, ledger, asset, asset_rate, portfolio, segment, account_type, account, balance),
    (operation_route, transaction_route, transactions, operations, period, reports),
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
    let service = service();
    let (docs, spec) = (contract::rename_generics(&service.swagger_ui_html()), contract());
    // All answers share one copy of each.
    let file = |text: String, kind| {
        let bytes = hyper::body::Bytes::from(text);
        make_sync(move |_| poem::Response::builder().content_type(kind).body(bytes.clone()))
    };
    let (docs, spec) = (file(docs, "text/html; charset=utf-8"), file(spec, "application/json"));
    let routes = PathSplit {
        is_apart: |path| [DOCS_PATH, CONTRACT_PATH].contains(&path),
        apart: Route::new().at(DOCS_PATH, poem::get(docs)).at(CONTRACT_PATH, poem::get(spec)).boxed(),
        main: service.into_endpoint(),
    };
    let on_panic = |_| reply::failure(&Error::internal("a handler panicked")).into_response();
    edge::Edge { inner: routes.with(CatchPanic::new().with_handler(on_panic)), service: Arc::new(shared) }
}

#[cfg(test)]
#[test]
fn the_committed_contract_is_current() {
    let is_current = contract() == include_str!("../../openapi/partida.json");
    assert!(is_current, "run `cargo run -- openapi > openapi/partida.json`");
}
