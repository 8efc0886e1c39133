//! Labelled form fields.

use maud::{Markup, html};

use crate::console::visit::Visit;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Optional,
    Required,
    Date,
    Secret,
}

#[derive(Clone, Copy)]
pub struct SelectOption<'a> {
    pub value: &'a str,
    pub label: &'a str,
}

impl<'a> SelectOption<'a> {
    /// Makes an option that shows its value as its label.
    pub fn plain(value: &'a str) -> Self {
        Self { value, label: value }
    }
}

/// Renders a text, date or password field. Except for a password, it is filled with the request's value for `name`.
pub fn input(visit: &Visit, label: &str, name: &str, input: Input, hint: &str) -> Markup {
    let input_type = match input {
        Input::Optional | Input::Required => "text",
        Input::Date => "date",
        Input::Secret => "password",
    };
    let value = if input == Input::Secret { "" } else { visit.field(name) };
    let is_required = matches!(input, Input::Required | Input::Secret);
    let control = html! {
        input id=(name) name=(name) type=(input_type) value=(value) placeholder=(hint) required[is_required]
            autocapitalize="off" spellcheck="false";
    };
    labelled(label, name, control)
}

pub fn select(visit: &Visit, label: &str, name: &str, options: &[SelectOption]) -> Markup {
    let control = html! {
        select id=(name) name=(name) {
            @for option in options {
                option value=(option.value) selected[option.value == visit.field(name)] { (option.label) }
            }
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
