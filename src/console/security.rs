//! Middleware around every console route. It rejects forms from other sites, sets the content security policy that
//! keeps injected markup from running, and keeps pages out of the browser's caches.

use std::sync::Arc;

use poem::http::{HeaderName, HeaderValue, StatusCode, header};
use poem::{Endpoint, Request, Response, Route};
use uuid::Uuid;

use super::error::PageError;
use super::{PATH, layout};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
                                       img-src data:; form-action 'self'; \
                                       frame-ancestors 'none'; base-uri 'none'";
/// Each of these is added to a response unless the response has set that header itself.
const DEFAULT_HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn middleware(routes: Arc<Route>, request: Request) -> poem::Result<Response> {
    let mut response = if request.method().is_safe() || is_same_origin(&request) {
        routes.call(request).await.unwrap_or_else(|error| layout::error_page(&error.into()))
    } else {
        layout::error_page(&PageError::new(
            StatusCode::FORBIDDEN,
            "The form was sent from another site, and did nothing.",
        ))
    };
    if !response.headers().contains_key(header::CACHE_CONTROL) {
        response.headers_mut().append(header::SET_COOKIE, cache_busting_cookie());
    }
    for (name, value) in DEFAULT_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(response)
}

/// Despite `no-store`, Chromium keeps a page in its back/forward cache, and Back would show old amounts below edited
/// filters. It fetches the page again only if an `HttpOnly` cookie has changed, so every page changes this one. Nothing
/// reads it.
fn cache_busting_cookie() -> HeaderValue {
    let cookie = format!("partida_page={}; Path={PATH}; HttpOnly; SameSite=Strict", Uuid::new_v4());
    HeaderValue::try_from(cookie).expect("the cookie is ASCII")
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS or to a loopback address. Elsewhere this falls back on `Origin`,
/// which they send with every posted form.
fn is_same_origin(request: &Request) -> bool {
    if let Some(site) = request.header("Sec-Fetch-Site") {
        return site == "same-origin";
    }
    let origin = request.header(header::ORIGIN).and_then(|origin| origin.split_once("://"));
    origin.is_some_and(|(_, host)| Some(host) == request.header(header::HOST))
}
