//! Reads a server's metrics.

use std::collections::BTreeMap;

use harness::client::{Client, until};

/// Each value by its series, like `partida_outbox_age_seconds{destination="webhook"}`.
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    pub async fn of(client: &Client) -> Self {
        let reply = client.get("/metrics").await;
        assert_eq!(reply.status, 200, "{reply}");
        let samples = reply.text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').expect("a series and its value");
            (series.to_owned(), value.parse().expect("a number"))
        });
        Self(samples.collect())
    }

    /// Adds up the series that have a name and some labels, given like `name status="201" operation="x"`.
    #[track_caller]
    pub fn sum(&self, selector: &str) -> f64 {
        let mut parts = selector.split(' ');
        let name = parts.next();
        let values = self.0.iter().filter(|(series, _)| {
            series.split('{').next() == name && parts.clone().all(|label| series.contains(label))
        });
        values.map(|(_, value)| *value).reduce(|a, b| a + b).unwrap_or_else(|| panic!("{selector} is not served"))
    }
}

/// Waits for a metric to become positive.
pub async fn rises(client: &Client, selector: &str) {
    until(&format!("{selector} rises"), async || Scrape::of(client).await.sum(selector) > 0.0).await;
}

/// Waits for a metric to have a value.
pub async fn reaches(client: &Client, selector: &str, value: f64) {
    until(&format!("{selector} is {value}"), async || Scrape::of(client).await.sum(selector) == value).await;
}
