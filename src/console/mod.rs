//! The web console. Its pages are rendered here from what the API answers to the viewer's own token, so it has no
//! rights and no rules of its own. A page's path is the API's, with `/console` in place of `/v1`.

mod account;
mod accounts;
mod chart;
mod deliveries;
mod failure;
mod home;
mod layout;
mod model;
mod session;
mod shield;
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

use self::failure::{Failure, Result};
use self::visit::{Api, Visit};
use crate::api::Beside;

pub const PATH: &str = "/console";

const CSS: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &[u8]); 4] = [
    ("kit.css", CSS, maud_ui::assets::CSS_MIN.as_bytes()),
    ("fonts/InterVariable.woff2", "font/woff2", maud_ui::assets::INTER_WOFF2),
    ("console.css", CSS, include_bytes!("console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_bytes!("console.js")),
];

/// Serves the console below [`PATH`], and the API everywhere else.
pub fn beside(api: impl Endpoint + 'static) -> impl Endpoint {
    let api: Api = Arc::new(api.map_to_response().boxed());
    Beside { is_apart: is_within, apart: routes().around(shield::around).data(api.clone()).boxed(), main: api }
}

fn is_within(path: &str) -> bool {
    path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}

fn routes() -> Route {
    let ledger = |path| format!("/organizations/:organization/ledgers/:ledger{path}");
    let pages = [
        (String::new(), form(home::organizations, home::create_organization)),
        ("/".into(), poem::get(make_sync(|_| Redirect::see_other(PATH)))),
        ("/sign-in".into(), form(session::form, session::sign_in)),
        ("/sign-out".into(), form(session::form, session::sign_out)),
        ("/deliveries".into(), form(deliveries::list, deliveries::replay)),
        ("/organizations/:organization".into(), form(home::ledgers, home::create_ledger)),
        (ledger(""), page(accounts::list)),
        (ledger("/assets/new"), form(accounts::asset_form, accounts::create_asset)),
        (ledger("/accounts/new"), form(accounts::account_form, accounts::create_account)),
        (ledger("/accounts/:id"), page(account::show)),
        (ledger("/accounts/:id/statement.csv"), page(account::download)),
        (ledger("/transactions"), page(transactions::search)),
        (ledger("/transactions/:id"), form(transaction::show, transaction::settle)),
        (ledger("/transfer"), page(transfer::form)),
        (ledger("/transfer/preview"), form(transfer::preview, transfer::post)),
        (ledger("/trial-balance"), page(trial_balance::show)),
        (ledger("/trial-balance.csv"), page(trial_balance::download)),
        (ledger("/deliveries"), form(deliveries::list, deliveries::replay)),
    ];
    let files = FILES.map(|(name, kind, bytes)| {
        let file = make_sync(move |_| {
            Response::builder().content_type(kind).header(header::CACHE_CONTROL, "max-age=3600").body(bytes)
        });
        (format!("/static/{name}"), poem::get(file))
    });
    pages.into_iter().chain(files).fold(Route::new(), |routes, (path, page)| routes.at(format!("{PATH}{path}"), page))
}

/// Answers a visit with a page, a download or a redirect.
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

/// A page that posts to its own address. If the action is refused, the page comes again with the reason and the input.
fn form(view: impl Handler, action: impl Handler) -> RouteMethod {
    let act = move |visit: Visit| async move {
        match action(visit.clone()).await {
            Err(failure) => view(visit.after(failure)).await,
            done => done,
        }
    };
    page(view).post(make(move |request| serve(request, act)))
}

async fn serve(request: Request, handler: impl Handler) -> Response {
    let visit = match Visit::of(request).await {
        Ok(visit) => visit,
        Err(failure) => return layout::failed(&failure),
    };
    let (visit, answer) = match visit.clone().enter().await {
        Ok(entered) => (entered.clone(), handler(entered).await),
        Err(failure) => (visit, Err(failure)),
    };
    answer.unwrap_or_else(|failure: Failure| match failure.status {
        StatusCode::UNAUTHORIZED => session::demand(&visit).into_response(),
        _ => layout::failed_in(&visit, &failure),
    })
}
