//! Signing in and out. The session is just the viewer's token, in a cookie that scripts and other sites cannot use.

use maud::{Html, html};
use poem::http::{HeaderMap, StatusCode, header};
use poem::web::Redirect;
use poem::web::headers::{Cookie, HeaderMapExt};
use poem::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::error::{PageError, Result};
use super::request::PageRequest;
use super::ui::{InputKind, Tone};
use super::{PATH, is_console_path, layout, ui};
use crate::error::Code;

const TOKEN_COOKIE: &str = "partida_token";
/// Browsers silently drop a cookie that is larger than 4 KiB.
const TOKEN_BYTES_MAX: usize = 4000;

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
}

pub fn token(headers: &HeaderMap) -> Option<String> {
    let cookies = headers.typed_get::<Cookie>()?;
    let token = cookies.get(TOKEN_COOKIE)?;
    if token.is_empty() { None } else { Some(token.into()) }
}

/// Sends an unauthenticated viewer to the sign-in page, which leads back to the requested page afterwards.
pub fn redirect_to_sign_in(request: &PageRequest) -> impl IntoResponse {
    Redirect::see_other(request.url("/sign-in", &[("next", &request.current_url())]))
}

/// Responds to a form that was submitted without a valid session. Signing in leads back to the form with what was
/// entered, and does not submit it again.
pub fn session_expired_page(request: &PageRequest, not_done_message: &str) -> Response {
    let advice = "Your session has ended, so sending the form just now did nothing. \
                  Sign in to go back to it, with what you entered.";
    let notice = ui::alert(Tone::Warning, not_done_message, advice);
    sign_in_page(request, &request.current_url(), notice).with_status(StatusCode::UNAUTHORIZED).into_response()
}

pub async fn form(request: PageRequest) -> Result<Response> {
    let has_ended = request.token.is_some()
        && check_token(&request).await.is_err_and(|error| error.status == StatusCode::UNAUTHORIZED);
    let notice = html! { @if has_ended { p { "Your session has ended." } } };
    Ok(sign_in_page(&request, request.field("next"), notice))
}

fn sign_in_page(request: &PageRequest, next: &str, notice: Html) -> Response {
    let action = request.url("/sign-in", &[]);
    let by_client = html! {
        form.fields method="post" action=(action) {
            (ui::hidden_input("next", next))
            (ui::input(request, "Client id", "client_id", InputKind::Required, ""))
            (ui::input(request, "Client secret", "client_secret", InputKind::Secret, ""))
            (ui::primary_button("Sign in"))
        }
    };
    let by_token = html! {
        form.fields method="post" action=(action) {
            (ui::hidden_input("next", next))
            (ui::input(request, "Access token", "token", InputKind::Secret, "From your identity provider"))
            (ui::secondary_button("Use this token"))
        }
    };
    let content = html! {
        (notice)
        p.muted { "Use the credentials that " code { "partida tenant create" } " printed." }
        (ui::card("", by_client))
        (ui::card("", by_token))
    };
    layout::signed_out_page(request, "Sign in", content)
}

pub async fn sign_in(request: PageRequest) -> Result<Response> {
    let next = request.field("next");
    let is_safe_redirect = is_console_path(next) && next.bytes().all(|byte| byte.is_ascii_graphic());
    let destination = if is_safe_redirect { next } else { PATH };
    Ok(match obtain_token(request.clone()).await {
        Ok(token) => redirect_with_cookie(&request, destination, Some(&token)),
        Err(error) => sign_in_page(&request.clone().with_error(error), next, html! {}),
    })
}

async fn obtain_token(mut request: PageRequest) -> Result<String> {
    let mut token = request.field("token").trim_start_matches("Bearer ").to_owned();
    if token.is_empty() {
        let login = json!({
            "grantType": "client_credentials",
            "clientId": request.field("client_id"),
            "clientSecret": request.field("client_secret"),
        });
        token = request.post::<TokenResponse>("/login/oauth/access_token", login).await?.access_token;
    }
    let is_jwt = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if token.len() > TOKEN_BYTES_MAX || !is_jwt {
        let message = format!("A token is a JWT of at most {TOKEN_BYTES_MAX} characters. Copy it again.");
        return Err(PageError::new(StatusCode::BAD_REQUEST, message));
    }
    request.token = Some(token.clone());
    check_token(&request).await?;
    Ok(token)
}

/// Checks the token by making an API call with it. A token that only lacks the scope for that call is valid.
async fn check_token(request: &PageRequest) -> Result<()> {
    match request.get::<IgnoredAny>("/organizations", &[("limit", "1")]).await {
        Err(error) if !error.is(Code::TooLittleScope) => Err(error),
        _ => Ok(()),
    }
}

pub async fn sign_out(request: PageRequest) -> Result<Response> {
    Ok(redirect_with_cookie(&request, &request.url("/sign-in", &[]), None))
}

/// Redirects to `next`, and stores the token in the session cookie. Without a token, it deletes the cookie.
fn redirect_with_cookie(request: &PageRequest, next: &str, token: Option<&str>) -> Response {
    let mut cookie = match token {
        Some(token) => format!("{TOKEN_COOKIE}={token}"),
        None => format!("{TOKEN_COOKIE}=; Max-Age=0"),
    };
    cookie += &format!("; Path={PATH}; HttpOnly; SameSite=Strict");
    // TLS ends at a proxy, so only the browser's `Origin` header tells whether the viewer uses HTTPS.
    let is_https = request.headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    if is_https {
        cookie += "; Secure";
    }
    Redirect::see_other(next).with_header(header::SET_COOKIE, cookie).into_response()
}
