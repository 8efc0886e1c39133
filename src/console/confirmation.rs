//! The response to a form that has succeeded.

use maud::Html;
use poem::Response;
use serde::de::IgnoredAny;

use super::error::Result;
use super::layout::{self, Heading};
use super::request::PageRequest;

pub struct Confirmation<'a> {
    /// The path of the console page that shows the result. The viewer is redirected to it if possible.
    pub page: &'a str,
    /// The API paths that the viewer must be able to read for that page to work.
    pub required_api_paths: &'a [&'a str],
    /// A summary of the API's response, which is shown instead if the viewer cannot open that page.
    pub fallback: Html,
}

/// Redirects to the page with the result, or shows the fallback if that page would fail. The form has succeeded, so the
/// viewer must not see an error now, even with a token that may only write or that has just expired.
pub async fn show(request: &PageRequest, confirmation: Confirmation<'_>) -> Result<Response> {
    for path in confirmation.required_api_paths {
        if request.get::<IgnoredAny>(path, &[]).await.is_err() {
            return layout::page(request, Heading::new("Confirmation", "The ledger's answer."), confirmation.fallback);
        }
    }
    request.redirect(confirmation.page, &[])
}
