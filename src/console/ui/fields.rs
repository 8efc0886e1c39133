//! The fields of forms.

use maud::{Markup, html};

use crate::console::visit::Visit;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Optional,
    Required,
    Date,
    Secret,
}

/// Shows what the visit has in the field of that name.
pub fn input(visit: &Visit, label: &str, name: &str, input: Input, hint: &str) -> Markup {
    let (kind, value) = match input {
        Input::Optional | Input::Required => ("text", visit.field(name)),
        Input::Date => ("date", visit.field(name)),
        Input::Secret => ("password", ""),
    };
    let is_required = matches!(input, Input::Required | Input::Secret);
    let control = html! {
        input id=(name) name=(name) type=(kind) value=(value) placeholder=(hint) required[is_required]
            autocapitalize="off" spellcheck="false";
    };
    labelled(label, name, control)
}

/// `options` are values and their labels.
pub fn select(visit: &Visit, label: &str, name: &str, options: &[(&str, &str)]) -> Markup {
    let control = html! {
        select id=(name) name=(name) {
            @for &(value, label) in options { option value=(value) selected[value == visit.field(name)] { (label) } }
        }
    };
    labelled(label, name, control)
}

fn labelled(label: &str, id: &str, control: Markup) -> Markup {
    html! { div.field { label for=(id) { (label) } (control) } }
}

pub fn hidden(name: &str, value: impl std::fmt::Display) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}
