//! The trial balance as of a date.

use maud::{Markup, Render, html};
use poem::Response;
use uuid::Uuid;

use super::accounts;
use super::download::{self, Download};
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Named, TrialBalance, TrialLine};
use super::ui::Column::{Number, Text};
use super::ui::{self, Input, SelectOption};
use super::visit::Visit;
use crate::posting::DEFAULT_KEY;
use crate::values::Total;

const REPORT: &str = "reports/trial-balance";
/// The first grouping is the default, because its report stays short however many accounts there are.
const GROUPINGS: [SelectOption; 5] = [
    SelectOption { value: "type", label: "Account type" },
    SelectOption { value: "account", label: "Account" },
    SelectOption { value: "alias_prefix", label: "Alias prefix" },
    SelectOption { value: "portfolio", label: "Portfolio" },
    SelectOption { value: "segment", label: "Segment" },
];
/// The page shows at most this many lines for each asset.
const LINES_SHOWN_MAX: usize = 200;

pub async fn show(mut visit: Visit) -> Result<Response> {
    let starts_download = Download::take_start(&mut visit);
    let figures = match choose(&mut visit) {
        Ok(()) => report(&visit).await,
        Err(failure) => Err(failure),
    };
    let content = html! {
        form.filters id=(download::FORM) autocomplete="off" {
            (ui::input(&visit, "At the end of", "date", Input::Date, ""))
            (ui::select(&visit, "By", "by", &GROUPINGS))
            (ui::quiet_button("Show"))
            (file().button(&visit))
        }
        (ui::or_failure(figures))
    };
    let subtitle = match visit.field("date") {
        "" => "As the books stand now.".into(),
        date => format!("As the books stood at the end of {date}, UTC."),
    };
    let page = layout::page(&visit, Heading::new("Trial balance", &subtitle), ui::card("", content))?;
    Ok(if starts_download { file().start_from(&visit, page) } else { page })
}

pub async fn download(mut visit: Visit) -> Result<Response> {
    choose(&mut visit)?;
    if file().is_page_behind(&visit) {
        return file().by_way_of_page(&visit);
    }
    visit.download(REPORT, &query(&visit), "trial-balance").await
}

fn file() -> Download {
    Download { page: "trial-balance".into(), file: "trial-balance.csv".into(), fields: &["date", "by"] }
}

/// Validates the request's fields and fills in the default grouping, so that the form, the page and the CSV file all
/// use the same values.
fn choose(visit: &mut Visit) -> Result<()> {
    visit.set("by", grouping(visit).value);
    visit.date("date")?;
    Ok(())
}

fn grouping(visit: &Visit) -> SelectOption<'static> {
    GROUPINGS.into_iter().find(|option| option.value == visit.field("by")).unwrap_or(GROUPINGS[0])
}

fn query(visit: &Visit) -> [(&str, &str); 2] {
    let group_by = match grouping(visit).value {
        // The API lists each account if it is given no grouping.
        "account" => "",
        other => other,
    };
    [("date", visit.field("date")), ("group_by", group_by)]
}

async fn report(visit: &Visit) -> Result<Markup> {
    let TrialBalance { lines, totals } = visit.get(REPORT, &query(visit)).await?;
    if lines.is_empty() {
        return Ok(ui::empty("Every balance is zero", "Choose a later date, or post a transfer."));
    }
    let mut tables = Vec::new();
    for total in &totals {
        let asset = &total.asset_code;
        let lines: Vec<_> = lines.iter().filter(|line| line.asset_code == *asset).collect();
        let figure = |amount: &Total| html! { @if *amount != Total::ZERO { (ui::number(amount, asset)) } };
        let mut rows = Vec::new();
        for line in lines.iter().take(LINES_SHOWN_MAX) {
            rows.push([label(visit, line).await, figure(&line.debit), figure(&line.credit)]);
        }
        let totals = ["Total".render(), ui::money(&total.debit, asset), ui::money(&total.credit, asset)];
        let columns = [Text(grouping(visit).label), Number("Debit"), Number("Credit")];
        tables.push(html! {
            section.report {
                h2 { (asset) }
                (ui::table_with_totals(columns, rows, Some(totals)))
                @if lines.len() > LINES_SHOWN_MAX {
                    p.muted { (LINES_SHOWN_MAX) " of " (lines.len()) " lines. The total and the CSV have all." }
                }
            }
        });
    }
    Ok(html! { @for table in tables { (table) } })
}

async fn label(visit: &Visit, line: &TrialLine) -> Markup {
    if let (Some(id), Some(alias)) = (line.account_id, &line.account_alias) {
        let key = line.balance_key.as_deref().unwrap_or(DEFAULT_KEY);
        return accounts::link(visit, id, alias, key, &[("end_date", visit.field("date"))]);
    }
    let group = line.group.as_deref().filter(|group| !group.is_empty()).unwrap_or("None");
    // The report gives only the id of a portfolio or a segment. If its name cannot be read, the id is shown.
    let grouped_by = grouping(visit).value;
    if matches!(grouped_by, "portfolio" | "segment")
        && let Ok(id) = group.parse::<Uuid>()
        && let Ok(entity) = visit.get::<Named>(&format!("{grouped_by}s/{id}"), &[]).await
    {
        return entity.name.render();
    }
    group.render()
}
