//! HTTP: what all routes share, and the routes of transactions. The other routes are with their [`entities`].

mod admin;
mod at;
mod body;
mod contract;
mod edge;
mod filter;
mod guard;
mod listing;
mod login;
mod operations;
mod probes;
mod reply;
mod transactions;

use std::sync::Arc;

use poem::endpoint::make_sync;
use poem::middleware::CatchPanic;
use poem::{Endpoint, EndpointExt, FromRequest, IntoResponse, Request, RequestBody, Route};
use poem_openapi::{OpenApiService, Tags};

pub use at::At;
pub use body::Body;
pub use filter::Filter;
pub use listing::{Listed, Listing, Page, Paging};
pub use reply::{Created, Reply};

use self::contract::Contract;
use crate::auth::Auth;
use crate::entities::{account, asset, balance, ledger, organization};
use crate::error::Error;
use crate::tenancy::Platform;

pub const DOCS_PATH: &str = "/docs";

/// What every request is served with.
pub struct Service {
    pub platform: Arc<Platform>,
    /// Without it, every request is the default tenant's.
    pub auth: Option<Auth>,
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
    Accounts,
    Balances,
    Transactions,
    Operations,
    Login,
    Admin,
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
    login::Routes,
    admin::Routes,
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
        login::Routes,
        admin::Routes,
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

pub fn endpoint(shared: Service) -> impl Endpoint {
    let service = service();
    let (docs, spec) = (service.swagger_ui_html(), service.spec_endpoint());
    let docs = make_sync(move |_| poem::web::Html(docs.clone()));
    let routes =
        Route::new().at(DOCS_PATH, poem::get(docs)).at("/openapi.json", poem::get(spec)).nest_no_strip("/", service);
    let on_panic = |_| reply::failure(&Error::internal("a handler panicked")).into_response();
    edge::Edge { inner: routes.with(CatchPanic::new().with_handler(on_panic)), service: Arc::new(shared) }
}

#[cfg(test)]
#[test]
fn the_committed_contract_is_current() {
    let is_current = contract() == include_str!("../../openapi/partida.json");
    assert!(is_current, "run `cargo run -- openapi > openapi/partida.json`");
}
