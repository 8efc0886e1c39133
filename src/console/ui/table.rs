//! Tables. On a narrow screen the style sheet lays each row out over several lines, so that no column is cut off.

use maud::{Html, html};

/// A column's kind of content, with its title.
#[derive(Clone, Copy)]
pub enum Column {
    Text(&'static str),
    Number(&'static str),
    /// Text that is hidden on a narrow screen.
    WideText(&'static str),
    /// A number that is hidden on a narrow screen.
    WideNumber(&'static str),
    /// A button at the end of a row.
    Action,
}

impl Column {
    fn title(self) -> &'static str {
        match self {
            Self::Text(title) | Self::Number(title) | Self::WideText(title) | Self::WideNumber(title) => title,
            Self::Action => "Action",
        }
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Number(_) | Self::WideNumber(_))
    }

    fn is_right_aligned(self) -> bool {
        self.is_number() || matches!(self, Self::Action)
    }

    fn is_wide_only(self) -> bool {
        matches!(self, Self::WideText(_) | Self::WideNumber(_))
    }

    fn header(self) -> Html {
        html! { th.numeric[self.is_right_aligned()].wide-only[self.is_wide_only()] scope="col" { (self.title()) } }
    }

    /// A narrow screen hides the table's header, so each number carries its column's title to be shown above it.
    fn cell(self, content: Html) -> Html {
        let markup = content.into_string();
        let has_label = self.is_number() && !markup.is_empty();
        let content = Html::from_already_escaped(markup);
        html! {
            td.numeric[self.is_right_aligned()].wide-only[self.is_wide_only()] {
                @if has_label { span data-label=(self.title()) { (content) } } @else { (content) }
            }
        }
    }
}

pub fn table<const N: usize>(columns: [Column; N], rows: impl IntoIterator<Item = [Html; N]>) -> Html {
    table_with_totals(columns, rows, None)
}

pub fn table_with_totals<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Html; N]>,
    totals: Option<[Html; N]>,
) -> Html {
    let table_row = |cells: [Html; N]| {
        html! { tr { @for (column, content) in columns.iter().zip(cells) { (column.cell(content)) } } }
    };
    html! {
        // A table that is too wide scrolls. The `tabindex` lets a keyboard do that too.
        div.table-scroll tabindex="0" {
            table {
                thead { tr { @for column in columns { (column.header()) } } }
                tbody { @for cells in rows { (table_row(cells)) } }
                @if let Some(totals) = totals { tfoot { (table_row(totals)) } }
            }
        }
    }
}
