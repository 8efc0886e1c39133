//! The trial balance as of a date.

use maud::{Html, ToHtml, html};
use poem::Response;
use uuid::Uuid;

use super::accounts;
use super::download::{self, CsvDownload};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{NamedEntity, TrialBalance, TrialBalanceLine};
use super::request::PageRequest;
use super::ui::Column::{Number, Text};
use super::ui::{self, InputKind, SelectOption};
use crate::posting::DEFAULT_KEY;
use crate::values::Total;

const REPORT_PATH: &str = "reports/trial-balance";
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

pub async fn show(mut request: PageRequest) -> Result<Response> {
    let starts_download = CsvDownload::take_start_flag(&mut request);
    let tables = match normalize_filters(&mut request) {
        Ok(()) => report(&request).await,
        Err(error) => Err(error),
    };
    let content = html! {
        form.filters id=(download::FORM_ID) autocomplete="off" {
            (ui::input(&request, "At the end of", "date", InputKind::Date, ""))
            (ui::select(&request, "By", "by", &GROUPINGS))
            (ui::secondary_button("Show"))
            (csv_download().button(&request))
        }
        (ui::or_error(tables))
    };
    let subtitle = match request.field("date") {
        "" => "As the books stand now.".into(),
        date => format!("As the books stood at the end of {date}, in the ledger's time zone."),
    };
    let page = layout::page(&request, Heading::new("Trial balance", &subtitle), ui::card("", content))?;
    Ok(if starts_download { csv_download().start_after_load(&request, page) } else { page })
}

pub async fn download(mut request: PageRequest) -> Result<Response> {
    normalize_filters(&mut request)?;
    if csv_download().is_page_stale(&request) {
        return csv_download().redirect_via_page(&request);
    }
    request.download_csv(REPORT_PATH, &query(&request), "trial-balance").await
}

fn csv_download() -> CsvDownload {
    CsvDownload { page: "trial-balance".into(), file: "trial-balance.csv".into(), fields: &["date", "by"] }
}

/// Validates the request's fields and fills in the default grouping, so that the form, the page and the CSV file all
/// use the same values.
fn normalize_filters(request: &mut PageRequest) -> Result<()> {
    request.set_field("by", grouping(request).value);
    request.date_field("date")?;
    Ok(())
}

fn grouping(request: &PageRequest) -> SelectOption<'static> {
    GROUPINGS.into_iter().find(|option| option.value == request.field("by")).unwrap_or(GROUPINGS[0])
}

fn query(request: &PageRequest) -> [(&str, &str); 2] {
    let group_by = match grouping(request).value {
        // The API lists each account if it is given no grouping.
        "account" => "",
        other => other,
    };
    [("date", request.field("date")), ("group_by", group_by)]
}

async fn report(request: &PageRequest) -> Result<Html> {
    let TrialBalance { lines, totals } = request.get(REPORT_PATH, &query(request)).await?;
    if lines.is_empty() {
        return Ok(ui::empty_state("Every balance is zero", "Choose a later date, or post a transfer."));
    }
    let mut tables = Vec::new();
    for total in &totals {
        let asset = &total.asset_code;
        let lines: Vec<_> = lines.iter().filter(|line| line.asset_code == *asset).collect();
        let number_or_blank = |amount: &Total| html! { @if *amount != Total::ZERO { (ui::number(amount, asset)) } };
        let mut rows = Vec::new();
        for line in lines.iter().take(LINES_SHOWN_MAX) {
            rows.push([label(request, line).await, number_or_blank(&line.debit), number_or_blank(&line.credit)]);
        }
        let totals = ["Total".to_html(), ui::money(&total.debit, asset), ui::money(&total.credit, asset)];
        let columns = [Text(grouping(request).label), Number("Debit"), Number("Credit")];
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

async fn label(request: &PageRequest, line: &TrialBalanceLine) -> Html {
    if let (Some(id), Some(alias)) = (line.account_id, &line.account_alias) {
        let key = line.balance_key.as_deref().unwrap_or(DEFAULT_KEY);
        return accounts::link(request, id, alias, key, &[("end_date", request.field("date"))]);
    }
    let group = line.group.as_deref().filter(|group| !group.is_empty()).unwrap_or("None");
    // The report gives only the id of a portfolio or a segment. If its name cannot be read, the id is shown.
    let grouped_by = grouping(request).value;
    if matches!(grouped_by, "portfolio" | "segment")
        && let Ok(id) = group.parse::<Uuid>()
        && let Ok(entity) = request.get::<NamedEntity>(&format!("{grouped_by}s/{id}"), &[]).await
    {
        return entity.name.to_html();
    }
    group.to_html()
}
