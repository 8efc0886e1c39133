//! Imports accounts. An account that the ledger already has is never changed, and must agree with its line.

use anyhow::ensure;
use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::report::Report;
use super::{BATCH_BYTES_MAX, BATCH_LINES_MAX, Importer, Outcome, digest, spelling};
use crate::client::{Api, ApiError, ensure_success, send_with_retries, text};
use crate::entities::account::check_alias;
use crate::error::Code;
use crate::files::Fault;
use crate::files::sheet::column::{Column, looks_like_alias, looks_like_asset};
use crate::files::sheet::{RecordStart, Row, Sheet};
use crate::values::json::Exact;

pub const COLUMNS: &[Column] = &[
    Column::required(&["alias", "account alias"], 100, looks_like_alias).hinted_by(&["account", "code", "number"]),
    Column::required(&["asset", "asset code", "currency"], 100, looks_like_asset).hinted_by(&["ccy"]),
    Column::required(&["type", "account type"], 256, |_| true).hinted_by(&["kind", "class", "category"]),
    Column::optional(&["name", "account name"], 256).hinted_by(&["description", "title", "holder"]),
    Column::optional(&["blocked", "is blocked"], 100).hinted_by(&["frozen", "locked", "suspended", "disabled"]),
    Column::optional(&["status", "account status"], 100).hinted_by(&["state"]),
    Column::optional(&["entity id"], 256).hinted_by(&["entity", "external id", "customer id"]),
    Column::optional(&["parent account id"], 100).hinted_by(&["parent"]),
    Column::optional(&["portfolio id"], 100).hinted_by(&["portfolio"]),
    Column::optional(&["segment id"], 100).hinted_by(&["segment"]),
];

/// The statuses that a file may give. The API takes any, but an account with one such as `CLOSED` would still transact.
const STATUSES: [&str; 3] = ["ACTIVE", "INACTIVE", "BLOCKED"];
const REQUESTS_IN_FLIGHT: usize = 16;

#[derive(Deserialize)]
struct BatchResults {
    results: Vec<BatchResult>,
}

#[derive(Deserialize)]
struct BatchResult {
    error: Option<ApiError>,
}

pub struct AccountImporter<'a> {
    api: Api,
    sheet: &'a Sheet,
    assets: Vec<String>,
}

impl<'a> AccountImporter<'a> {
    pub async fn new(api: Api, sheet: &'a Sheet) -> anyhow::Result<Self> {
        let assets = asset_codes(&api).await?;
        Ok(Self { api, sheet, assets })
    }

    /// Builds the body of the request that creates a line's account. An empty cell becomes a null.
    fn creation_request(&self, start: RecordStart) -> Result<Value, Fault> {
        let row = self.sheet.row(start)?;
        let alias = check_alias(row.text("alias").into()).map_err(|error| error.message)?;
        let asset = row.text("asset").to_uppercase();
        if !self.assets.contains(&asset) {
            return Err(row.fault("asset", "is not an asset of this ledger. Create the asset first"));
        }
        let parse_status = |text: &str| STATUSES.into_iter().find(|status| status.eq_ignore_ascii_case(text));
        let status = parse_optional(&row, "status", parse_status, "is none of active, inactive and blocked")?;
        let id = |column| parse_optional(&row, column, |text| text.parse::<Uuid>().ok(), "is not a UUID");
        Ok(json!({
            "alias": alias,
            "assetCode": asset,
            "type": row.text("type"),
            "name": row.non_empty("name"),
            "blocked": parse_optional(&row, "blocked", spelling::parse_bool, "is neither true nor false")?,
            "status": status.map(|code| json!({"code": code})),
            "entityId": row.non_empty("entity id"),
            "parentAccountId": id("parent account id")?,
            "portfolioId": id("portfolio id")?,
            "segmentId": id("segment id")?,
            "metadata": row.metadata,
        }))
    }

    /// Looks the account up by its alias, and compares it with its line if it exists.
    async fn compare(&self, wanted: &Value) -> anyhow::Result<Outcome> {
        let alias = text(wanted, "alias")?;
        let response = send_with_retries(self.api.request(Method::GET, &format!("accounts/alias/{alias}"))).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(Outcome::New);
        }
        let Exact(found) = ensure_success(response).await?.json().await?;
        let differences = differences(wanted, &found);
        if differences.is_empty() {
            return Ok(Outcome::AlreadyImported);
        }
        Ok(Outcome::Refused(format!(
            "the ledger already has {alias}, with {}. An import changes no account: \
             change it through the API, or change the line.",
            differences.join(" and ")
        )))
    }

    /// Creates the accounts of a batch, each by itself, and returns one outcome for each.
    async fn create(&self, accounts: &[&Value]) -> anyhow::Result<Vec<Outcome>> {
        if accounts.is_empty() {
            return Ok(Vec::new());
        }
        let body = json!({"atomic": false, "accounts": accounts});
        let response = send_with_retries(self.api.request(Method::POST, "accounts/batch").json(&body)).await?;
        let BatchResults { results } = ensure_success(response).await?.json().await?;
        ensure!(results.len() == accounts.len(), "the server did not answer for each account");
        let mut outcomes = Vec::with_capacity(results.len());
        for (wanted, BatchResult { error }) in accounts.iter().zip(results) {
            outcomes.push(match error {
                None => Outcome::New,
                Some(refusal) => self.outcome_of_refusal(wanted, refusal).await?,
            });
        }
        Ok(outcomes)
    }

    async fn outcome_of_refusal(&self, wanted: &Value, refusal: ApiError) -> anyhow::Result<Outcome> {
        // Somebody else may have created the account since the check, or we did in an attempt whose answer was lost.
        if refusal.is(Code::AliasTaken)
            && let outcome @ (Outcome::AlreadyImported | Outcome::Refused(_)) = self.compare(wanted).await?
        {
            return Ok(outcome);
        }
        Ok(Outcome::Refused(refusal.message))
    }
}

impl Importer for AccountImporter<'_> {
    const VERB: &'static str = "created";

    async fn check(&mut self, starts: &[RecordStart], report: &mut Report) -> anyhow::Result<Vec<Outcome>> {
        let mut first_lines = HashMap::default();
        let requests = starts.iter().map(|&start| {
            let wanted = self.creation_request(start)?;
            let alias = wanted["alias"].as_str().unwrap_or_default();
            let first = *first_lines.entry(digest(alias)).or_insert(start.line);
            if first != start.line {
                return Err(format!("`alias` \"{alias}\" is also on line {first}."));
            }
            Ok(wanted)
        });
        let compare = async |request: Result<Value, Fault>| match request {
            Ok(wanted) => self.compare(&wanted).await,
            Err(fault) => Ok(Outcome::Refused(fault)),
        };
        let mut compared = stream::iter(requests).map(compare).buffered(REQUESTS_IN_FLIGHT);
        let mut outcomes = Vec::with_capacity(starts.len());
        report.begin("Checking", starts.len());
        while let Some(outcome) = compared.next().await {
            outcomes.push(outcome?);
            report.step();
        }
        Ok(outcomes)
    }

    async fn send(&self, starts: &[RecordStart], indexes: &[usize], report: &mut Report) -> anyhow::Result<()> {
        let mut lines = indexes.iter().map(|&index| starts[index]).peekable();
        while lines.peek().is_some() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while let Some(start) = lines.next_if(|_| batch.len() < BATCH_LINES_MAX && bytes < BATCH_BYTES_MAX) {
                let request = self.creation_request(start);
                bytes += request.as_ref().map_or(0, |wanted| wanted.to_string().len());
                batch.push((start.line, request));
            }
            let accounts = Vec::from_iter(batch.iter().filter_map(|(_, request)| request.as_ref().ok()));
            let mut created = self.create(&accounts).await?.into_iter();
            for (line, request) in batch {
                let outcome = match request {
                    Ok(_) => created.next().expect("an outcome for each account"),
                    Err(fault) => Outcome::Refused(fault),
                };
                report.count(line, &outcome);
                report.step();
            }
        }
        Ok(())
    }
}

/// Lists the codes of all the ledger's assets.
async fn asset_codes(api: &Api) -> anyhow::Result<Vec<String>> {
    let mut codes = Vec::new();
    for page_number in 1.. {
        let response = send_with_retries(api.request(Method::GET, &format!("assets?page={page_number}"))).await?;
        let Exact(page) = ensure_success(response).await?.json().await?;
        let Some(assets) = page["items"].as_array().filter(|items| !items.is_empty()) else { break };
        codes.extend(assets.iter().filter_map(|asset| asset["code"].as_str().map(String::from)));
    }
    Ok(codes)
}

/// Parses a cell that may be empty. If `parse` fails, the fault ends with `problem`.
fn parse_optional<T>(
    row: &Row,
    column: &str,
    parse: impl Fn(&str) -> Option<T>,
    problem: &str,
) -> Result<Option<T>, Fault> {
    let Some(text) = row.non_empty(column) else { return Ok(None) };
    let value = parse(text).ok_or_else(|| row.fault(column, problem))?;
    Ok(Some(value))
}

/// Describes each field in which the account differs from its line, such as `type "deposit"`. Empty cells are skipped.
fn differences(wanted: &Value, found: &Value) -> Vec<String> {
    let mut differences = Vec::new();
    let mut compare = |name: &str, wanted: &Value, found: &Value, is_equivalent: fn(&str, &str) -> bool| {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        if wanted.is_null() {
            return;
        }
        if found.is_null() {
            differences.push(format!("no {name}"));
        } else if !is_equivalent(&as_text(wanted), &as_text(found)) {
            differences.push(format!("{name} \"{}\"", as_text(found)));
        }
    };
    for field in ["assetCode", "type", "blocked", "parentAccountId", "portfolioId", "segmentId"] {
        compare(field, &wanted[field], &found[field], str::eq_ignore_ascii_case);
    }
    compare("status", &wanted["status"]["code"], &found["status"]["code"], str::eq_ignore_ascii_case);
    for field in ["name", "entityId"] {
        compare(field, &wanted[field], &found[field], spelling::is_equivalent);
    }
    if let Some(metadata) = wanted["metadata"].as_object() {
        for (key, value) in metadata {
            compare(&format!("metadata.{key}"), value, &found["metadata"][key], spelling::is_equivalent);
        }
    }
    differences
}
