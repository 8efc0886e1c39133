//! Why a page or an action failed, and what its viewer can do about it.

use maud::{Output, ToHtml};
use poem::http::StatusCode;
use serde::Deserialize;
use uuid::Uuid;

use super::ui::{self, Tone};
use crate::error::Code;

pub type Result<T> = std::result::Result<T, PageError>;

/// An error to show to the viewer. It is either deserialized from the API's error body or made by the console.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageError {
    #[serde(skip)]
    pub status: StatusCode,
    code: String,
    pub title: String,
    message: String,
    /// The transaction that an earlier copy of the request has created, or whose outcome is unknown.
    pub transaction_id: Option<Uuid>,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self { status, code: String::new(), title, message: message.to_string(), transaction_id: None }
    }

    /// Makes the error for a required field that was left empty.
    pub fn missing(label: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("Enter the {label}.")).with_title("Missing Field")
    }

    pub fn with_title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == code.describe().1
    }

    pub fn leaves_outcome_unknown(&self) -> bool {
        self.status.is_server_error() && self.transaction_id.is_some()
    }

    fn advice(&self) -> &'static str {
        let is_taken =
            [Code::LedgerNameTaken, Code::AssetTaken, Code::AliasTaken].into_iter().any(|code| self.is(code));
        if is_taken {
            "No second one was made. If you have sent this form before, that made the first."
        } else if self.is(Code::TooLittleScope) {
            "Sign in with credentials that have it."
        } else if self.status == StatusCode::NOT_FOUND {
            "Check what was asked for."
        } else if self.status == StatusCode::TOO_MANY_REQUESTS || self.status.is_server_error() {
            "Wait a moment and try again: a form that is sent twice posts once."
        } else {
            ""
        }
    }
}

impl ToHtml for PageError {
    fn append_html_to(&self, output: &mut Output) {
        let message = backticks_to_quotes(&self.message);
        output.push(ui::alert(Tone::Danger, &self.title, &format!("{message} {}", self.advice())));
    }
}

/// The API's messages put names between backticks, where a page should have quotation marks.
fn backticks_to_quotes(message: &str) -> String {
    let mut quoted = String::new();
    for (index, part) in message.split('`').enumerate() {
        let is_name = index % 2 == 1;
        if is_name {
            quoted += &format!("“{part}”");
        } else {
            quoted += part;
        }
    }
    quoted
}

impl From<poem::Error> for PageError {
    fn from(error: poem::Error) -> Self {
        match error.status() {
            StatusCode::NOT_FOUND => Self::new(error.status(), "There is no such page."),
            status => Self::new(status, error),
        }
    }
}
