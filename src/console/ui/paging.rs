//! Going through a list.

use maud::{Markup, html};

use super::link_button;
use crate::console::model::Page;
use crate::console::visit::Visit;

pub fn page_number(visit: &Visit) -> usize {
    visit.field("page").parse::<u32>().unwrap_or(1).max(1) as usize
}

pub fn numbered_pager(visit: &Visit, has_more: bool) -> Markup {
    let page = page_number(visit);
    let [previous, next] = [(page > 1, page - 1), (has_more, page + 1)].map(|(is, to)| is.then(|| to.to_string()));
    pager(visit, "page", [("Previous", previous), ("Next", next)])
}

pub fn cursor_pager<T>(visit: &Visit, page: &Page<T>) -> Markup {
    pager(visit, "cursor", [("Previous", page.prev_cursor.clone()), ("Next", page.next_cursor.clone())])
}

/// Each link has a label and, if it leads anywhere, a value for the field.
pub fn pager(visit: &Visit, field: &str, links: [(&str, Option<String>); 2]) -> Markup {
    html! {
        @if links.iter().any(|(_, value)| value.is_some()) {
            nav.actions aria-label="Pages" {
                @for (label, value) in &links {
                    @if let Some(value) = value { (link_button(label, &visit.link_with(field, value))) }
                }
            }
        }
    }
}
