//! Labelled form fields.

use maud::{Html, html};

use crate::console::request::PageRequest;

#[derive(Clone, Copy, PartialEq)]
pub enum InputKind {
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
pub fn input(request: &PageRequest, label: &str, name: &str, kind: InputKind, placeholder: &str) -> Html {
    let input_type = match kind {
        InputKind::Optional | InputKind::Required => "text",
        InputKind::Date => "date",
        InputKind::Secret => "password",
    };
    let value = if kind == InputKind::Secret { "" } else { request.field(name) };
    let is_required = matches!(kind, InputKind::Required | InputKind::Secret);
    let control = html! {
        input id=(name) name=(name) type=(input_type) value=(value) placeholder=(placeholder) required[is_required]
            autocapitalize="off" spellcheck="false";
    };
    labelled(label, name, control)
}

pub fn select(request: &PageRequest, label: &str, name: &str, options: &[SelectOption]) -> Html {
    let control = html! {
        select id=(name) name=(name) {
            @for option in options {
                option value=(option.value) selected[option.value == request.field(name)] { (option.label) }
            }
        }
    };
    labelled(label, name, control)
}

fn labelled(label: &str, id: &str, control: Html) -> Html {
    html! { div.field { label for=(id) { (label) } (control) } }
}

pub fn hidden_input(name: &str, value: impl std::fmt::Display) -> Html {
    html! { input type="hidden" name=(name) value=(value); }
}
