//! Lines that are accounts. One whose alias the ledger has, with the same asset and type, is left as it is.

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::header::{Column, Row};
use super::{Fault, Kind, Outcome, Pass, Refusal, digest};
use crate::client::{Api, insist, successful, text};
use crate::entities::account::check_alias;
use crate::error::Code;

pub const COLUMNS: &[Column] = &[
    Column::required(&["alias", "account alias"], 100),
    Column::required(&["asset", "asset code", "currency"], 100),
    Column::required(&["type", "account type"], 256),
    Column::optional(&["name", "account name"], 256),
    Column::optional(&["entity id"], 256),
];

const REQUESTS_IN_FLIGHT: usize = 16;

#[derive(Clone)]
pub struct Accounts {
    api: Api,
    assets: Vec<String>,
    /// The line of each alias so far.
    seen: HashMap<[u8; 16], u32>,
}

impl Accounts {
    pub async fn of(api: Api) -> anyhow::Result<Self> {
        let mut assets = Vec::new();
        for page in 1.. {
            let response = insist(api.request(Method::GET, &format!("assets?page={page}"))).await?;
            let page: Value = successful(response).await?.json().await?;
            let Some(items) = page["items"].as_array().filter(|items| !items.is_empty()) else { break };
            assets.extend(items.iter().filter_map(|asset| asset["code"].as_str().map(String::from)));
        }
        Ok(Self { api, assets, seen: HashMap::default() })
    }

    async fn compare(&self, wanted: &Value) -> anyhow::Result<Outcome> {
        let alias = text(wanted, "alias")?;
        let response = insist(self.api.request(Method::GET, &format!("accounts/alias/{alias}"))).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(Outcome::New);
        }
        let found: Value = successful(response).await?.json().await?;
        let (asset, kind) = (text(&found, "assetCode")?, text(&found, "type")?);
        if wanted["assetCode"] == asset && text(wanted, "type")?.eq_ignore_ascii_case(kind) {
            return Ok(Outcome::Known);
        }
        Ok(Outcome::Refused(format!("the ledger already has {alias}, with the asset {asset} and the type {kind}.")))
    }

    async fn create(&self, wanted: &Value) -> anyhow::Result<Outcome> {
        let response = insist(self.api.request(Method::POST, "accounts").json(wanted)).await?;
        if matches!(response.status().as_u16(), 200..300 | 401 | 403) {
            // Reading the answer to its end frees the connection for the next.
            successful(response).await?.bytes().await?;
            return Ok(Outcome::New);
        }
        let refusal: Refusal = response.json().await?;
        Ok(if refusal.is(Code::AliasTaken) { Outcome::Known } else { Outcome::Refused(refusal.message) })
    }
}

impl Kind for Accounts {
    const VERB: &'static str = "created";

    fn read(&mut self, row: &Row) -> Result<Value, Fault> {
        let alias = check_alias(row.text("alias").into()).map_err(|error| error.message)?;
        let line = row.line.try_into().unwrap_or(u32::MAX);
        let first = *self.seen.entry(digest(&alias)).or_insert(line);
        if first != line {
            return Err(row.fault("alias", format!("is also on line {first}")));
        }
        let asset = row.text("asset").to_uppercase();
        if !self.assets.contains(&asset) {
            return Err(row.fault("asset", "is not an asset of this ledger. Create the asset first"));
        }
        Ok(json!({
            "alias": alias,
            "assetCode": asset,
            "type": row.text("type"),
            "name": row.text("name"),
            "entityId": row.get("entity id").filter(|id| !id.is_empty()),
            "metadata": row.metadata,
        }))
    }

    async fn submit(&self, bodies: Vec<Value>, pass: Pass) -> anyhow::Result<Vec<Outcome>> {
        let submit = async |body| if pass == Pass::Check { self.compare(body).await } else { self.create(body).await };
        stream::iter(&bodies).map(submit).buffered(REQUESTS_IN_FLIGHT).try_collect().await
    }
}
