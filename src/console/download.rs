//! The "Download CSV" button of a report. It makes sure that the page and the file are for the same filters.
//!
//! The button submits the filters as they are in the form. If the viewer has edited them since the page was rendered,
//! the browser is first redirected to the page with the new filters, and that page starts the download.

use maud::{Markup, html};
use poem::http::header;
use poem::{IntoResponse, Response};

use super::failure::Result;
use super::query;
use super::visit::Visit;

/// The HTML id of the form that has the report's filters.
pub const FORM: &str = "report";

/// The query parameter in which the button sends the filters that the page was rendered with.
const SHOWN: &str = "shown";
/// The query parameter that tells a page to start the download once it has loaded.
const START: &str = "download";

pub struct Download {
    /// The path of the report's page.
    pub page: String,
    /// The path of the CSV file.
    pub file: String,
    /// The names of the report's filters.
    pub fields: &'static [&'static str],
}

impl Download {
    /// Place this after the form's own submit button, because pressing Enter activates the first one.
    pub fn button(&self, visit: &Visit) -> Markup {
        html! {
            button.button form=(FORM) formaction=(visit.link(&self.file, &[]))
                name=(SHOWN) value=(self.choice(visit)) { "Download CSV" }
        }
    }

    /// Returns whether the viewer edited the filters between loading the page and pressing the button.
    pub fn is_page_behind(&self, visit: &Visit) -> bool {
        !visit.field(SHOWN).is_empty() && visit.field(SHOWN) != self.choice(visit)
    }

    pub fn by_way_of_page(&self, visit: &Visit) -> Result<Response> {
        let mut query = visit.fields(self.fields);
        query.push((START, "csv"));
        visit.redirect(&self.page, &query)
    }

    /// Returns whether the page should start the download. It clears the parameter, so that the page's links do not
    /// start another one.
    pub fn take_start(visit: &mut Visit) -> bool {
        let is_asked = !visit.field(START).is_empty();
        visit.set(START, "");
        is_asked
    }

    pub fn start_from(&self, visit: &Visit, page: Response) -> Response {
        let file = visit.link(&self.file, &visit.fields(self.fields));
        page.with_header(header::REFRESH, format!("0; url={file}")).into_response()
    }

    fn choice(&self, visit: &Visit) -> String {
        query::append("", &visit.fields(self.fields))
    }
}
