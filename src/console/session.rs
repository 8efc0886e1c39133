//! Signing in and out. The session is just the viewer's token, in a cookie that scripts and other sites cannot use.

use maud::{Markup, html};
use poem::http::{HeaderMap, StatusCode, header};
use poem::web::Redirect;
use poem::web::headers::{Cookie, HeaderMapExt};
use poem::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::failure::{Failure, Result};
use super::ui::{Input, Tone};
use super::visit::Visit;
use super::{PATH, is_within, layout, ui};
use crate::error::Code;

const COOKIE: &str = "partida_token";
/// Browsers silently drop a cookie that is larger than 4 KiB.
const TOKEN_BYTES_MAX: usize = 4000;

#[derive(Deserialize)]
struct Issued {
    access_token: String,
}

pub fn token(headers: &HeaderMap) -> Option<String> {
    let cookies = headers.typed_get::<Cookie>()?;
    let token = cookies.get(COOKIE)?;
    if token.is_empty() { None } else { Some(token.into()) }
}

/// Sends an unauthenticated viewer to the sign-in page, which leads back to the requested page afterwards.
pub fn demand(visit: &Visit) -> impl IntoResponse {
    Redirect::see_other(visit.link("/sign-in", &[("next", &visit.link_here())]))
}

/// Responds to a form that was submitted without a valid session. Signing in leads back to the form with what was
/// entered, and does not submit it again.
pub fn interrupt(visit: &Visit, undone: &str) -> Response {
    let advice = "Your session has ended, so sending the form just now did nothing. \
                  Sign in to go back to it, with what you entered.";
    let notice = ui::alert(Tone::Warning, undone, advice);
    sign_in_page(visit, &visit.link_here(), notice).with_status(StatusCode::UNAUTHORIZED).into_response()
}

pub async fn form(visit: Visit) -> Result<Response> {
    let has_ended = visit.token.is_some()
        && check_token(&visit).await.is_err_and(|failure| failure.status == StatusCode::UNAUTHORIZED);
    let notice = html! { @if has_ended { p { "Your session has ended." } } };
    Ok(sign_in_page(&visit, visit.field("next"), notice))
}

fn sign_in_page(visit: &Visit, next: &str, notice: Markup) -> Response {
    let action = visit.link("/sign-in", &[]);
    let by_client = html! {
        form.fields method="post" action=(action) {
            (ui::hidden("next", next))
            (ui::input(visit, "Client id", "client_id", Input::Required, ""))
            (ui::input(visit, "Client secret", "client_secret", Input::Secret, ""))
            (ui::button("Sign in"))
        }
    };
    let by_token = html! {
        form.fields method="post" action=(action) {
            (ui::hidden("next", next))
            (ui::input(visit, "Access token", "token", Input::Secret, "From your identity provider"))
            (ui::quiet_button("Use this token"))
        }
    };
    let content = html! {
        (notice)
        p.muted { "Use the credentials that " code { "partida tenant create" } " printed." }
        (ui::card("", by_client))
        (ui::card("", by_token))
    };
    layout::bare(visit, "Sign in", content)
}

pub async fn sign_in(visit: Visit) -> Result<Response> {
    let next = visit.field("next");
    let is_ours = is_within(next) && next.bytes().all(|byte| byte.is_ascii_graphic());
    let destination = if is_ours { next } else { PATH };
    Ok(match new_token(visit.clone()).await {
        Ok(token) => leave(&visit, destination, Some(&token)),
        Err(failure) => sign_in_page(&visit.clone().after(failure), next, html! {}),
    })
}

async fn new_token(mut visit: Visit) -> Result<String> {
    let mut token = visit.field("token").trim_start_matches("Bearer ").to_owned();
    if token.is_empty() {
        let login = json!({
            "grantType": "client_credentials",
            "clientId": visit.field("client_id"),
            "clientSecret": visit.field("client_secret"),
        });
        token = visit.post::<Issued>("/login/oauth/access_token", login).await?.access_token;
    }
    let is_jwt = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if token.len() > TOKEN_BYTES_MAX || !is_jwt {
        let message = format!("A token is a JWT of at most {TOKEN_BYTES_MAX} characters. Copy it again.");
        return Err(Failure::new(StatusCode::BAD_REQUEST, message));
    }
    visit.token = Some(token.clone());
    check_token(&visit).await?;
    Ok(token)
}

/// Checks the token by making an API call with it. A token that only lacks the scope for that call is valid.
async fn check_token(visit: &Visit) -> Result<()> {
    match visit.get::<IgnoredAny>("/organizations", &[("limit", "1")]).await {
        Err(failure) if !failure.is(Code::TooLittleScope) => Err(failure),
        _ => Ok(()),
    }
}

pub async fn sign_out(visit: Visit) -> Result<Response> {
    Ok(leave(&visit, &visit.link("/sign-in", &[]), None))
}

/// Redirects to `next`, and stores the token in the session cookie. Without a token, it deletes the cookie.
fn leave(visit: &Visit, next: &str, token: Option<&str>) -> Response {
    let mut cookie = match token {
        Some(token) => format!("{COOKIE}={token}"),
        None => format!("{COOKIE}=; Max-Age=0"),
    };
    cookie += &format!("; Path={PATH}; HttpOnly; SameSite=Strict");
    // TLS ends at a proxy, so only the browser's `Origin` header tells whether the viewer uses HTTPS.
    let is_https = visit.headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    if is_https {
        cookie += "; Secure";
    }
    Redirect::see_other(next).with_header(header::SET_COOKIE, cookie).into_response()
}
