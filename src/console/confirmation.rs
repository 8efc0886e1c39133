//! What follows a form that has done its work.

use maud::Markup;
use poem::Response;
use serde::de::IgnoredAny;

use super::failure::Result;
use super::layout::{self, Heading};
use super::visit::Visit;

pub struct Confirmation<'a> {
    /// The page that shows the result, as it reads it from the ledger.
    pub page: &'a str,
    /// The paths of the API that this page cannot do without.
    pub needs: &'a [&'a str],
    /// What the API has just answered, for a viewer who cannot open that page.
    pub answer: Markup,
}

/// The work is done, so nothing here may look like its failure: not a token that may only write, nor one that has
/// expired this very moment.
pub async fn show(visit: &Visit, confirmation: Confirmation<'_>) -> Result<Response> {
    for path in confirmation.needs {
        if visit.get::<IgnoredAny>(path, &[]).await.is_err() {
            return layout::page(visit, Heading::new("Confirmation", "The ledger's answer."), confirmation.answer);
        }
    }
    visit.redirect(confirmation.page, &[])
}
