//! Signing in and out. The session is the viewer's token, in a cookie that scripts and other sites do not get.

use maud::html;
use poem::http::{HeaderMap, StatusCode, header};
use poem::web::Redirect;
use poem::web::headers::{Cookie, HeaderMapExt};
use poem::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::failure::{Failure, Result};
use super::ui::Input;
use super::visit::Visit;
use super::{PATH, is_within, layout, ui};
use crate::error::Code;

const COOKIE: &str = "partida_token";
/// Browsers drop a cookie of more than 4 KiB without a word.
const TOKEN_BYTES_MAX: usize = 4000;

#[derive(Deserialize)]
struct Issued {
    access_token: String,
}

pub fn token(headers: &HeaderMap) -> Option<String> {
    headers.typed_get::<Cookie>()?.get(COOKIE).filter(|token| !token.is_empty()).map(String::from)
}

/// Sends a visit that the API does not know to the form, and from there back.
pub fn demand(visit: &Visit) -> impl IntoResponse {
    let here = visit.uri.path_and_query().map_or(PATH, |here| here.as_str());
    Redirect::see_other(visit.link("/sign-in", &[("next", here), ("ended", visit.token.as_ref().map_or("", |_| "1"))]))
}

pub async fn form(visit: Visit) -> Result<Response> {
    let by_client = html! {
        form.fields method="post" {
            (ui::input(&visit, "Client id", "client_id", Input::Required, ""))
            (ui::input(&visit, "Client secret", "client_secret", Input::Secret, ""))
            (ui::button("Sign in"))
        }
    };
    let by_token = html! {
        form.fields method="post" {
            (ui::input(&visit, "Access token", "token", Input::Secret, "From your identity provider"))
            (ui::quiet_button("Use this token"))
        }
    };
    let content = html! {
        p.muted {
            @if !visit.field("ended").is_empty() { "Your session has ended. " }
            "Use the credentials that " code { "partida tenant create" } " printed."
        }
        (ui::card("", by_client))
        (ui::card("", by_token))
    };
    layout::bare(&visit, "Sign in", content)
}

pub async fn sign_in(mut visit: Visit) -> Result<Response> {
    let mut token = visit.field("token").trim_start_matches("Bearer ").to_owned();
    if token.is_empty() {
        let (id, secret) = (visit.field("client_id"), visit.field("client_secret"));
        let login = json!({"grantType": "client_credentials", "clientId": id, "clientSecret": secret});
        token = visit.post::<Issued>("/login/oauth/access_token", login, None).await?.access_token;
    }
    let is_jwt = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if token.len() > TOKEN_BYTES_MAX || !is_jwt {
        let message = format!("A token is a JWT of at most {TOKEN_BYTES_MAX} characters. Copy it again.");
        return Err(Failure::new(StatusCode::BAD_REQUEST, message));
    }
    visit.token = Some(token.clone());
    if let Err(failure) = visit.get::<IgnoredAny>("/organizations", &[("limit", "1")]).await
        && !failure.is(Code::TooLittleScope)
    {
        return Err(failure);
    }
    let is_ours = |next: &&str| is_within(next) && next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(leave(&visit, Some(visit.field("next")).filter(is_ours).unwrap_or(PATH), &token))
}

pub async fn sign_out(visit: Visit) -> Result<Response> {
    Ok(leave(&visit, &visit.link("/sign-in", &[]), "; Max-Age=0"))
}

/// A proxy ends TLS, so only the browser can tell whether there was any.
fn leave(visit: &Visit, next: &str, cookie: &str) -> Response {
    let is_https = visit.headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie =
        format!("{COOKIE}={cookie}; Path={PATH}; HttpOnly; SameSite=Strict{}", if is_https { "; Secure" } else { "" });
    Redirect::see_other(next).with_header(header::SET_COOKIE, cookie).into_response()
}
