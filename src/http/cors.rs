//! Lets the pages of listed origins call the API from a browser.
//!
//! poem's middleware does not fit. It refuses every other origin, and so the server's own `/docs` page too, and what
//! it answers by itself has neither a request id nor the shape of the API's errors.

use poem::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use poem::{Request, Response};

const METHODS: &str = "GET, HEAD, POST, PUT, PATCH, DELETE";
/// How long a browser may remember a preflight's answer.
const PREFLIGHT_MAX_AGE_SECONDS: &str = "600";

pub enum AllowedOrigins {
    None,
    /// Each as a browser writes it in the `Origin` header.
    Listed(Vec<String>),
    Any,
}

impl AllowedOrigins {
    /// The request's origin, if it is allowed.
    pub(super) fn origin_of(&self, request: &Request) -> Option<HeaderValue> {
        let sent = || request.headers().get(header::ORIGIN).cloned();
        match self {
            Self::None => None,
            Self::Listed(origins) => sent().filter(|sent| origins.iter().any(|origin| sent == origin)),
            Self::Any => sent(),
        }
    }

    /// Lets the page read the response with all its headers. Tokens are not cookies, so credentials stay forbidden.
    pub(super) fn add_headers(&self, allowed_origin: Option<HeaderValue>, headers: &mut HeaderMap) {
        if !matches!(self, Self::None) {
            // A cache must not give one origin the response that was meant for another, or for none.
            headers.append(header::VARY, HeaderValue::from_static("Origin"));
        }
        if let Some(origin) = allowed_origin {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        }
    }
}

/// A browser asks this, without a token, before it sends a page's request.
pub(super) fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

pub(super) fn answer_preflight(request: &Request) -> Response {
    let mut response = Response::builder()
        .status(StatusCode::NO_CONTENT)
        .header(header::ACCESS_CONTROL_ALLOW_METHODS, METHODS)
        .header(header::ACCESS_CONTROL_MAX_AGE, PREFLIGHT_MAX_AGE_SECONDS);
    // The headers are repeated by name, because `*` does not cover `Authorization`.
    if let Some(names) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response = response.header(header::ACCESS_CONTROL_ALLOW_HEADERS, names);
    }
    response.finish()
}
