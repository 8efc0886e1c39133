//! Keeps a report's fields, its figures and its file in agreement.
//!
//! The button sends the fields as they stand. If the page's figures are for other values, the page comes again with
//! the new ones, and the download starts from there.

use maud::{Markup, html};
use poem::http::header;
use poem::{IntoResponse, Response};

use super::failure::Result;
use super::query;
use super::visit::Visit;

/// The id of the form that has the report's fields.
pub const FORM: &str = "report";

/// The field in which the button tells what the page's figures are for.
const SHOWN: &str = "shown";
/// The field that makes a page start its download.
const START: &str = "download";

pub struct Download {
    pub page: String,
    pub file: String,
    pub fields: &'static [&'static str],
}

impl Download {
    /// It must come after the form's own button, which Enter presses for being the first.
    pub fn button(&self, visit: &Visit) -> Markup {
        html! {
            button.button form=(FORM) formaction=(visit.link(&self.file, &[]))
                name=(SHOWN) value=(self.choice(visit)) { "Download CSV" }
        }
    }

    /// Whether the button was pressed on a page whose figures are not for what its fields now say.
    pub fn is_page_behind(&self, visit: &Visit) -> bool {
        !visit.field(SHOWN).is_empty() && visit.field(SHOWN) != self.choice(visit)
    }

    pub fn by_way_of_page(&self, visit: &Visit) -> Result<Response> {
        let mut query = visit.fields(self.fields);
        query.push((START, "csv"));
        visit.redirect(&self.page, &query)
    }

    /// Returns whether the page is to start its download, and keeps that out of the page's own links.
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
