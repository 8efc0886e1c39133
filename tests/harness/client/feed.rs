//! Reading events as a consumer does.

use std::collections::HashSet;

use serde_json::Value;

use super::{Client, Request, eventually};

/// A reader of a stream of events, which remembers its place.
#[derive(Clone)]
pub struct Feed {
    client: Client,
    query: String,
    pub cursor: Option<String>,
}

impl Feed {
    /// The stream of a ledger, or of a tenant if the client's prefix is `/v1`.
    pub fn of(client: &Client) -> Self {
        Self::filtered(client, "limit=100")
    }

    pub fn filtered(client: &Client, query: &str) -> Self {
        Self { client: client.clone(), query: query.into(), cursor: None }
    }

    /// The same place, through another server.
    pub fn via(&self, client: &Client) -> Self {
        Self { client: client.clone(), ..self.clone() }
    }

    /// Asks for the next page.
    pub fn request(&self) -> Request {
        let cursor = self.cursor.iter().map(|cursor| ("cursor", cursor));
        let url = reqwest::Url::parse_with_params(&format!("feed:?{}", self.query), cursor).expect("a query");
        self.client.get(&format!("/events?{}", url.query().unwrap_or_default()))
    }

    /// Moves past a page, and returns its events and whether there are more.
    pub fn turn(&mut self, mut page: Value) -> (Vec<Value>, bool) {
        self.cursor = Some(page["next_cursor"].as_str().expect("every page has a cursor").into());
        (serde_json::from_value(page["items"].take()).expect("items"), page["has_more"].as_bool().expect("has_more"))
    }

    /// All that has come since the last reading.
    pub async fn read(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let (items, has_more) = self.turn(self.request().await.expect(200));
            events.extend(items);
            if !has_more {
                return events;
            }
        }
    }

    /// Like [`read`](Self::read), but waits until that is at least `count` events.
    pub async fn next(&mut self, count: usize) -> Vec<Value> {
        let mut events = Vec::new();
        eventually(&format!("the feed has {count} more events"), async || {
            events.extend(self.read().await);
            (events.len() >= count).then(|| std::mem::take(&mut events))
        })
        .await
    }
}

/// Leaves out the repeats that delivery at least once allows.
pub fn first_deliveries(ids: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    ids.into_iter().filter(|id| seen.insert(id.clone())).collect()
}
