//! The "Download CSV" button of a report. It makes sure that the page and the file are for the same filters.
//!
//! The button submits the filters as they are in the form. If the viewer has edited them since the page was rendered,
//! the browser is first redirected to the page with the new filters, and that page starts the download.

use maud::{Html, html};
use poem::http::header;
use poem::{IntoResponse, Response};

use super::error::Result;
use super::query;
use super::request::PageRequest;

/// The HTML id of the form that has the report's filters.
pub const FORM_ID: &str = "report";

/// The query parameter in which the button sends the filters that the page was rendered with.
const RENDERED_FILTERS_PARAMETER: &str = "shown";
/// The query parameter that tells a page to start the download once it has loaded.
const START_PARAMETER: &str = "download";

pub struct CsvDownload {
    /// The path of the report's page.
    pub page: String,
    /// The path of the CSV file.
    pub file: String,
    /// The names of the report's filters.
    pub fields: &'static [&'static str],
}

impl CsvDownload {
    /// Place this after the form's own submit button, because pressing Enter activates the first one.
    pub fn button(&self, request: &PageRequest) -> Html {
        html! {
            button.button form=(FORM_ID) formaction=(request.url(&self.file, &[]))
                name=(RENDERED_FILTERS_PARAMETER) value=(self.encoded_filters(request)) { "Download CSV" }
        }
    }

    /// Returns whether the viewer edited the filters between loading the page and pressing the button.
    pub fn is_page_stale(&self, request: &PageRequest) -> bool {
        !request.field(RENDERED_FILTERS_PARAMETER).is_empty()
            && request.field(RENDERED_FILTERS_PARAMETER) != self.encoded_filters(request)
    }

    pub fn redirect_via_page(&self, request: &PageRequest) -> Result<Response> {
        let mut query = request.field_pairs(self.fields);
        query.push((START_PARAMETER, "csv"));
        request.redirect(&self.page, &query)
    }

    /// Returns whether the page should start the download. It clears the parameter, so that the page's links do not
    /// start another one.
    pub fn take_start_flag(request: &mut PageRequest) -> bool {
        let should_start = !request.field(START_PARAMETER).is_empty();
        request.set_field(START_PARAMETER, "");
        should_start
    }

    pub fn start_after_load(&self, request: &PageRequest, page: Response) -> Response {
        let file = request.url(&self.file, &request.field_pairs(self.fields));
        page.with_header(header::REFRESH, format!("0; url={file}")).into_response()
    }

    fn encoded_filters(&self, request: &PageRequest) -> String {
        query::append("", &request.field_pairs(self.fields))
    }
}
