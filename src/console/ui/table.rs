//! Tables. On a narrow screen the style sheet lays each row out over several lines, so that no column is cut off.

use maud::{Markup, html};
use maud_ui::primitives::table::{self, CellMarkup};

#[derive(Clone, Copy)]
pub enum Column {
    Text(&'static str),
    Number(&'static str),
    /// Left out on a narrow screen.
    WideText(&'static str),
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

    /// A number carries its column's title, which a narrow screen shows above it in place of the table's head.
    fn cell(self, content: Markup) -> CellMarkup {
        let has_label = self.is_number() && !content.0.is_empty();
        CellMarkup::markup(
            if has_label {
                html! { span data-label=(self.title()) { (content) } }
            } else {
                content
            },
            false,
        )
    }
}

pub fn table<const N: usize>(columns: [Column; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    table_with_totals(columns, rows, None)
}

pub fn table_with_totals<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    totals: Option<[Markup; N]>,
) -> Markup {
    let cells = |row: [Markup; N]| Vec::from_iter(columns.iter().zip(row).map(|(column, cell)| column.cell(cell)));
    table::render(table::Props {
        headers: columns.iter().map(|column| column.title().into()).collect(),
        right_align_cols: (0..N).filter(|&index| columns[index].is_right_aligned()).collect(),
        hide_cols_sm: (0..N).filter(|&index| columns[index].is_wide_only()).collect(),
        rich_rows: rows.into_iter().map(cells).collect(),
        footer_row: totals.map(cells).unwrap_or_default(),
        ..Default::default()
    })
}
