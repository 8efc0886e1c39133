//! The web console. Its pages are rendered on the server. They get their data by calling the API with the viewer's own
//! token, so the console has no permissions and no business rules of its own. A page's path is the API's, with
//! `/console` in place of `/v1`.
//!
//! To follow a request, start at [`routes`]. The request passes the `security` middleware, is parsed into a
//! [`PageRequest`], and goes to a page's handler. The handler calls the API through `api_client`, builds its content
//! from the components in `ui`, and has `layout` put the header and the navigation around it.

mod account;
mod accounts;
mod api_client;
mod chart;
mod confirmation;
mod deliveries;
mod download;
mod error;
mod history;
mod hold;
mod home;
mod layout;
mod model;
mod organizations;
mod query;
mod request;
mod security;
mod session;
mod statement;
mod transaction;
mod transactions;
mod transfer;
mod trial_balance;
mod ui;

use std::sync::Arc;

use poem::endpoint::{make, make_sync};
use poem::http::{StatusCode, header};
use poem::web::Redirect;
use poem::{Endpoint, EndpointExt, IntoResponse, Request, Response, Route, RouteMethod};

use self::api_client::ApiEndpoint;
use self::error::{PageError, Result};
use self::request::PageRequest;
use crate::http::PathSplit;

pub const PATH: &str = "/console";

struct StaticFile {
    name: &'static str,
    content_type: &'static str,
    bytes: &'static [u8],
}

const STATIC_FILES: [StaticFile; 2] = [
    StaticFile { name: "console.css", content_type: "text/css; charset=utf-8", bytes: include_bytes!("console.css") },
    StaticFile {
        name: "console.js",
        content_type: "text/javascript; charset=utf-8",
        bytes: include_bytes!("console.js"),
    },
];

/// Serves the console below [`PATH`], and the API everywhere else.
pub fn with_console(api: impl Endpoint + 'static) -> impl Endpoint {
    let api: ApiEndpoint = Arc::new(api.map_to_response().boxed());
    let console = routes().around(security::middleware).data(api.clone()).boxed();
    PathSplit { is_side_path: is_console_path, side: console, main: api }
}

fn is_console_path(path: &str) -> bool {
    path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}

fn routes() -> Route {
    let root = |path: &str| format!("{PATH}{path}");
    let ledger = |path: &str| format!("{PATH}/organizations/:organization/ledgers/:ledger{path}");
    let not_created: NotDoneMessage = |_| "Nothing was created";
    let not_posted: NotDoneMessage = |_| "Nothing was posted";
    let not_replayed: NotDoneMessage = |_| "Nothing was replayed";
    let sign_in = make(|http_request| serve_page(http_request, session::sign_in));
    let sign_out = make(|http_request| serve_page(http_request, session::sign_out));
    let mut routes = Route::new()
        .at(root(""), form_route(home::organizations, organizations::create, not_created))
        .at(root("/"), poem::get(make_sync(|_| Redirect::see_other(PATH))))
        .at(root("/sign-in"), page_route(session::form).post(sign_in))
        .at(root("/sign-out"), page_route(session::form).post(sign_out))
        .at(root("/deliveries"), form_route(deliveries::list, deliveries::replay, not_replayed))
        .at(root("/organizations/:organization"), form_route(home::ledgers, home::create_ledger, not_created))
        .at(ledger(""), page_route(accounts::list))
        .at(ledger("/assets/new"), form_route(accounts::asset_form, accounts::create_asset, not_created))
        .at(ledger("/accounts/new"), form_route(accounts::account_form, accounts::create_account, not_created))
        .at(ledger("/accounts/:id"), page_route(account::show))
        .at(ledger("/accounts/:id/statement.csv"), page_route(statement::download))
        .at(ledger("/transactions"), page_route(transactions::search))
        .at(ledger("/transactions/:id"), form_route(transaction::show, hold::settle, hold::not_done_message))
        .at(ledger("/transfer"), page_route(transfer::form))
        .at(ledger("/transfer/preview"), form_route(transfer::preview, transfer::post, not_posted))
        .at(ledger("/trial-balance"), page_route(trial_balance::show))
        .at(ledger("/trial-balance.csv"), page_route(trial_balance::download))
        .at(ledger("/deliveries"), form_route(deliveries::list, deliveries::replay, not_replayed));
    for file in STATIC_FILES {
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
trait Handler: Fn(PageRequest) -> Self::Future + Copy + Send + Sync + 'static {
    type Future: Future<Output = Result<Response>> + Send;
}

impl<F, R> Handler for F
where
    F: Fn(PageRequest) -> R + Copy + Send + Sync + 'static,
    R: Future<Output = Result<Response>> + Send,
{
    type Future = R;
}

fn page_route(view: impl Handler) -> RouteMethod {
    poem::get(make(move |http_request| serve_page(http_request, view)))
}

/// Returns a message such as "Nothing was posted", for a viewer who submits a form after the session has expired.
type NotDoneMessage = fn(&PageRequest) -> &'static str;

/// Routes a page whose form posts to the page's own URL: GET runs `view`, and POST runs `action`.
fn form_route(view: impl Handler, action: impl Handler, not_done_message: NotDoneMessage) -> RouteMethod {
    page_route(view).post(make(move |http_request| serve_form(http_request, view, action, not_done_message)))
}

async fn serve_page(http_request: Request, handler: impl Handler) -> Response {
    let mut request = match PageRequest::parse(http_request).await {
        Ok(request) => request,
        Err(error) => return layout::error_page(&error),
    };
    match run_handler(&mut request, handler).await {
        Ok(response) => response,
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            session::redirect_to_sign_in(&request).into_response()
        }
        Err(error) => layout::error_page_with_navigation(&request, &error),
    }
}

/// Runs a form's action. If that fails, the form's page is shown again, with the error and with what was entered.
async fn serve_form(
    http_request: Request,
    view: impl Handler,
    action: impl Handler,
    not_done_message: NotDoneMessage,
) -> Response {
    let mut request = match PageRequest::parse(http_request).await {
        Ok(request) => request,
        Err(error) => return layout::error_page(&error),
    };
    let error: PageError = match run_handler(&mut request, action).await {
        Ok(response) => return response,
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            return session::session_expired_page(&request, not_done_message(&request));
        }
        Err(error) => error,
    };
    // If the page fails too, the action's error is still the one to show, because it says what happened to the form.
    match view(request.clone().with_error(error.clone())).await {
        Ok(page_with_error) => page_with_error,
        Err(_) => layout::error_page_with_navigation(&request, &error),
    }
}

async fn run_handler(request: &mut PageRequest, handler: impl Handler) -> Result<Response> {
    *request = request.clone().load_names().await?;
    handler(request.clone()).await
}
