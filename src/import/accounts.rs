//! Lines that are accounts. One whose alias the ledger has is never changed, and must agree with its line.

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use uuid::Uuid;

use super::report::Report;
use super::sheet::column::{Column, looks_like_alias, looks_like_asset};
use super::sheet::{RecordStart, Row, Sheet};
use super::{ApiError, Fault, Importer, Outcome, digest, spelling};
use crate::client::{Api, ensure_success, send_with_retries, text};
use crate::entities::account::check_alias;
use crate::error::Code;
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

/// The API takes any status, but with one such as `CLOSED` an account would go on transacting.
const STATUSES: [&str; 3] = ["ACTIVE", "INACTIVE", "BLOCKED"];
const REQUESTS_IN_FLIGHT: usize = 16;

pub struct AccountImporter<'a> {
    api: Api,
    sheet: &'a Sheet,
    assets: Vec<String>,
}

impl<'a> AccountImporter<'a> {
    pub async fn new(api: Api, sheet: &'a Sheet) -> anyhow::Result<Self> {
        let mut assets = Vec::new();
        for page in 1.. {
            let response = send_with_retries(api.request(Method::GET, &format!("assets?page={page}"))).await?;
            let Exact(page) = ensure_success(response).await?.json().await?;
            let Some(items) = page["items"].as_array().filter(|items| !items.is_empty()) else { break };
            assets.extend(items.iter().filter_map(|asset| asset["code"].as_str().map(String::from)));
        }
        Ok(Self { api, sheet, assets })
    }

    /// The request that creates a line's account. An empty cell is a null there.
    fn creation_request(&self, start: RecordStart) -> Result<Value, Fault> {
        let row = self.sheet.row(start)?;
        let alias = check_alias(row.text("alias").into()).map_err(|error| error.message)?;
        let asset = row.text("asset").to_uppercase();
        if !self.assets.contains(&asset) {
            return Err(row.fault("asset", "is not an asset of this ledger. Create the asset first"));
        }
        let status = |text: &str| STATUSES.into_iter().find(|status| status.eq_ignore_ascii_case(text));
        let status = optional(&row, "status", status, "is none of active, inactive and blocked")?;
        let id = |column| optional(&row, column, |text| text.parse::<Uuid>().ok(), "is not a UUID");
        Ok(json!({
            "alias": alias,
            "assetCode": asset,
            "type": row.text("type"),
            "name": row.non_empty("name"),
            "blocked": optional(&row, "blocked", spelling::parse_bool, "is neither true nor false")?,
            "status": status.map(|code| json!({"code": code})),
            "entityId": row.non_empty("entity id"),
            "parentAccountId": id("parent account id")?,
            "portfolioId": id("portfolio id")?,
            "segmentId": id("segment id")?,
            "metadata": row.metadata,
        }))
    }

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

    async fn create(&self, wanted: &Value) -> anyhow::Result<Outcome> {
        let response = send_with_retries(self.api.request(Method::POST, "accounts").json(wanted)).await?;
        if matches!(response.status().as_u16(), 200..300 | 401 | 403) {
            // Reading the answer to its end frees the connection for the next.
            ensure_success(response).await?.bytes().await?;
            return Ok(Outcome::New);
        }
        let refusal: ApiError = response.json().await?;
        // Somebody may have made it since the check, or an attempt whose answer was lost.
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
            match *first_lines.entry(digest(alias)).or_insert(start.line) {
                first if first == start.line => Ok(wanted),
                first => Err(format!("`alias` \"{alias}\" is also on line {first}.")),
            }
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

    async fn send(&self, starts: &[RecordStart], new: &[usize], report: &mut Report) -> anyhow::Result<()> {
        let create = async |start: RecordStart| match self.creation_request(start) {
            Ok(wanted) => self.create(&wanted).await,
            Err(fault) => Ok(Outcome::Refused(fault)),
        };
        let mut created = stream::iter(new).map(|&index| create(starts[index])).buffered(REQUESTS_IN_FLIGHT);
        for &index in new {
            let outcome = created.next().await.expect("an outcome for each line")?;
            report.count(starts[index].line, &outcome);
            report.step();
        }
        Ok(())
    }
}

fn optional<T>(row: &Row, column: &str, parse: impl Fn(&str) -> Option<T>, problem: &str) -> Result<Option<T>, Fault> {
    row.non_empty(column).map(|text| parse(text).ok_or_else(|| row.fault(column, problem))).transpose()
}

/// Where an account is not as its line says, such as `type "deposit"`. An empty cell says nothing.
fn differences(wanted: &Value, found: &Value) -> Vec<String> {
    let mut differences = Vec::new();
    let mut compare = |name: &str, wanted: &Value, found: &Value, is_equivalent: fn(&str, &str) -> bool| {
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match found {
            _ if wanted.is_null() => {}
            Value::Null => differences.push(format!("no {name}")),
            _ if is_equivalent(&as_text(wanted), &as_text(found)) => {}
            _ => differences.push(format!("{name} \"{}\"", as_text(found))),
        }
    };
    for field in ["assetCode", "type", "blocked", "parentAccountId", "portfolioId", "segmentId"] {
        compare(field, &wanted[field], &found[field], str::eq_ignore_ascii_case);
    }
    compare("status", &wanted["status"]["code"], &found["status"]["code"], str::eq_ignore_ascii_case);
    for field in ["name", "entityId"] {
        compare(field, &wanted[field], &found[field], spelling::is_equivalent);
    }
    for (key, value) in wanted["metadata"].as_object().into_iter().flatten() {
        compare(&format!("metadata.{key}"), value, &found["metadata"][key], spelling::is_equivalent);
    }
    differences
}
