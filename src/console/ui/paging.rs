//! The links to the previous and the next page of a list.

use maud::{Html, html};

use super::link_button;
use crate::console::model::ListPage;
use crate::console::request::PageRequest;

pub struct PagerLink {
    pub label: &'static str,
    /// The page number or the cursor that the link leads to. Without one, the link is not shown.
    pub value: Option<String>,
}

pub fn page_number(request: &PageRequest) -> usize {
    request.field("page").parse::<u32>().unwrap_or(1).max(1) as usize
}

pub fn numbered_pager(request: &PageRequest, has_more: bool) -> Html {
    let page = page_number(request);
    let previous = PagerLink { label: "Previous", value: (page > 1).then(|| (page - 1).to_string()) };
    let next = PagerLink { label: "Next", value: has_more.then(|| (page + 1).to_string()) };
    pager(request, "page", [previous, next])
}

pub fn cursor_pager<T>(request: &PageRequest, page: &ListPage<T>) -> Html {
    let previous = PagerLink { label: "Previous", value: page.prev_cursor.clone() };
    let next = PagerLink { label: "Next", value: page.next_cursor.clone() };
    pager(request, "cursor", [previous, next])
}

/// Each link leads to the current page with another value in the query parameter `field`.
pub fn pager(request: &PageRequest, field: &str, links: [PagerLink; 2]) -> Html {
    html! {
        @if links.iter().any(|link| link.value.is_some()) {
            nav.actions aria-label="Pages" {
                @for link in &links {
                    @if let Some(value) = &link.value {
                        (link_button(link.label, &request.current_url_with(field, value)))
                    }
                }
            }
        }
    }
}
