//! The web console. Its pages are rendered on the server. They get their data by calling the API with the viewer's own
//! token, so the console has no permissions and no business rules of its own. A page's path is the API's, with
//! `/console` in place of `/v1`.
//!
//! To follow a request, start at [`routes`]. The request passes the `security` middleware, is parsed into a
//! [`PageRequest`], and goes to a page's handler. The handler calls the API through `api_client`, builds its content
//! from the components in `ui`, and has `layout` put the header and the navigation around it.

mod account;
mod accounts;
mod calls;
mod chart;
mod confirmation;
mod deliveries;
mod download;
mod failure;
mod history;
mod hold;
mod home;
mod layout;
mod model;
mod organizations;
mod query;
mod session;
mod shield;
mod statement;
mod transaction;
mod transactions;
mod transfer;
mod trial_balance;
mod ui;
mod visit;

use std::sync::Arc;

use poem::endpoint::{make, make_sync};
use poem::http::{StatusCode, header};
use poem::web::Redirect;
use poem::{Endpoint, EndpointExt, IntoResponse, Request, Response, Route, RouteMethod};

use self::calls::Api;
use self::failure::{Failure, Result};
use self::visit::Visit;
use crate::api::Beside;

pub const PATH: &str = "/console";

struct StaticFile {
    name: &'static str,
    content_type: &'static str,
    bytes: &'static [u8],
}

const FILES: [StaticFile; 2] = [
    StaticFile { name: "console.css", content_type: "text/css; charset=utf-8", bytes: include_bytes!("console.css") },
    StaticFile {
        name: "console.js",
        content_type: "text/javascript; charset=utf-8",
        bytes: include_bytes!("console.js"),
    },
];

/// Serves the console below [`PATH`], and the API everywhere else.
pub fn beside(api: impl Endpoint + 'static) -> impl Endpoint {
    let api: Api = Arc::new(api.map_to_response().boxed());
    let console = routes().around(shield::around).data(api.clone()).boxed();
    Beside { is_apart: is_within, apart: console, main: api }
}

fn is_within(path: &str) -> bool {
    path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}

fn routes() -> Route {
    let root = |path: &str| format!("{PATH}{path}");
    let ledger = |path: &str| format!("{PATH}/organizations/:organization/ledgers/:ledger{path}");
    let not_created: Undone = |_| "Nothing was created";
    let not_posted: Undone = |_| "Nothing was posted";
    let not_replayed: Undone = |_| "Nothing was replayed";
    let mut routes = Route::new()
        .at(root(""), form(home::organizations, organizations::create, not_created))
        .at(root("/"), poem::get(make_sync(|_| Redirect::see_other(PATH))))
        .at(root("/sign-in"), page(session::form).post(make(|request| serve(request, session::sign_in))))
        .at(root("/sign-out"), page(session::form).post(make(|request| serve(request, session::sign_out))))
        .at(root("/deliveries"), form(deliveries::list, deliveries::replay, not_replayed))
        .at(root("/organizations/:organization"), form(home::ledgers, home::create_ledger, not_created))
        .at(ledger(""), page(accounts::list))
        .at(ledger("/assets/new"), form(accounts::asset_form, accounts::create_asset, not_created))
        .at(ledger("/accounts/new"), form(accounts::account_form, accounts::create_account, not_created))
        .at(ledger("/accounts/:id"), page(account::show))
        .at(ledger("/accounts/:id/statement.csv"), page(statement::download))
        .at(ledger("/transactions"), page(transactions::search))
        .at(ledger("/transactions/:id"), form(transaction::show, hold::settle, hold::undone))
        .at(ledger("/transfer"), page(transfer::form))
        .at(ledger("/transfer/preview"), form(transfer::preview, transfer::post, not_posted))
        .at(ledger("/trial-balance"), page(trial_balance::show))
        .at(ledger("/trial-balance.csv"), page(trial_balance::download))
        .at(ledger("/deliveries"), form(deliveries::list, deliveries::replay, not_replayed));
    for file in FILES {
        routes = routes.at(format!("{PATH}/static/{}", file.name), static_route(file));
    }
    routes
}

fn static_route(file: StaticFile) -> RouteMethod {
    poem::get(make_sync(move |_| {
        Response::builder()
            .content_type(file.content_type)
            .header(header::CACHE_CONTROL, "max-age=3600")
            .body(file.bytes)
    }))
}

/// An async function that answers a request with a page, a download or a redirect.
trait Handler: Fn(Visit) -> Self::Future + Copy + Send + Sync + 'static {
    type Future: Future<Output = Result<Response>> + Send;
}

impl<F, R> Handler for F
where
    F: Fn(Visit) -> R + Copy + Send + Sync + 'static,
    R: Future<Output = Result<Response>> + Send,
{
    type Future = R;
}

fn page(view: impl Handler) -> RouteMethod {
    poem::get(make(move |request| serve(request, view)))
}

/// Returns a message such as "Nothing was posted", for a viewer who submits a form after the session has expired.
type Undone = fn(&Visit) -> &'static str;

/// Routes a page whose form posts to the page's own URL: GET runs `view`, and POST runs `action`.
fn form(view: impl Handler, action: impl Handler, undone: Undone) -> RouteMethod {
    page(view).post(make(move |request| submit(request, view, action, undone)))
}

async fn serve(request: Request, handler: impl Handler) -> Response {
    let mut visit = match Visit::of(request).await {
        Ok(visit) => visit,
        Err(failure) => return layout::failed(&failure),
    };
    match answer(&mut visit, handler).await {
        Ok(response) => response,
        Err(failure) if failure.status == StatusCode::UNAUTHORIZED => session::demand(&visit).into_response(),
        Err(failure) => layout::failed_in(&visit, &failure),
    }
}

/// Runs a form's action. If that fails, the form's page is shown again, with the error and with what was entered.
async fn submit(request: Request, view: impl Handler, action: impl Handler, undone: Undone) -> Response {
    let mut visit = match Visit::of(request).await {
        Ok(visit) => visit,
        Err(failure) => return layout::failed(&failure),
    };
    let failure: Failure = match answer(&mut visit, action).await {
        Ok(response) => return response,
        Err(failure) if failure.status == StatusCode::UNAUTHORIZED => {
            return session::interrupt(&visit, undone(&visit));
        }
        Err(failure) => failure,
    };
    // If the page fails too, the action's error is still the one to show, because it says what happened to the form.
    match view(visit.clone().after(failure.clone())).await {
        Ok(page_with_error) => page_with_error,
        Err(_) => layout::failed_in(&visit, &failure),
    }
}

async fn answer(visit: &mut Visit, handler: impl Handler) -> Result<Response> {
    *visit = visit.clone().enter().await?;
    handler(visit.clone()).await
}
