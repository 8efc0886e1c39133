//! Retrying as a careful client does, and checking each "not now" on the way.

use std::time::{Duration, Instant};

use harness::client::{Reply, Request};
use serde_json::Value;

/// Short, so that clients leave a frozen replica with requests still in it. It doubles each time it runs out.
const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(4);
/// Grows with each retry, so that failing requests do not take the processor from a service that is starting.
const PAUSE: Duration = Duration::from_millis(30);
const GIVE_UP: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Answer {
    pub reply: Reply,
    pub retries: usize,
    /// The attempts whose outcome is unknown, each with the transaction that its 503 named, if it got one.
    pub unknowns: Vec<Option<String>>,
}

impl Answer {
    /// A new request can only be a replay of an attempt whose outcome was unknown.
    pub fn explains_replay(&self) -> bool {
        let could_be = |named: &Option<String>| named.as_ref().is_none_or(|id| self.posted().any(|it| it["id"] == *id));
        !self.reply.replayed() || self.unknowns.iter().any(could_be)
    }

    fn posted(&self) -> impl Iterator<Item = &Value> {
        let results = self.reply.body["results"].as_array().into_iter().flatten();
        results.map(|result| &result["transaction"]).chain([&self.reply.body])
    }
}

/// Sends `request(0)`, `request(1)` and so on, until the answer is neither a 503 nor a 429.
pub async fn insist(request: impl Fn(usize) -> Request) -> Answer {
    retry(FIRST_TIMEOUT, request).await
}

/// For a request without a key. No attempt is abandoned, because it might take effect after a later request.
pub async fn insist_patiently(request: impl Fn(usize) -> Request) -> Answer {
    retry(GIVE_UP, request).await
}

async fn retry(mut timeout: Duration, request: impl Fn(usize) -> Request) -> Answer {
    let (start, mut unknowns, mut retries) = (Instant::now(), Vec::new(), 0);
    loop {
        let sent = Instant::now();
        let attempt = request(retries).timeout(timeout).attempt().await;
        match &attempt {
            Err(_) => unknowns.push(None),
            Ok(reply) => match (reply.status, reply.code(), reply.body["transactionId"].as_str()) {
                (503, "0095", Some(id)) if reply.is_error() => unknowns.push(Some(id.to_owned())),
                (503, "P503", None) if reply.is_error() => {}
                // Attempts that were given up on count against the tenant's quota until they are decided.
                (429, "P429" | "P005", None) if reply.is_error() && !reply.header("Retry-After").is_empty() => {}
                (429 | 500.., ..) => panic!("not a failure that a client is told to expect: {reply}"),
                _ => return Answer { reply: attempt.expect("it is a reply"), retries, unknowns },
            },
        }
        assert!(start.elapsed() < GIVE_UP, "no answer in {GIVE_UP:?}: {attempt:?}");
        if sent.elapsed() >= timeout {
            timeout = LONGEST_TIMEOUT.min(timeout * 2);
        }
        retries += 1;
        tokio::time::sleep(PAUSE * retries.min(10) as u32).await;
    }
}
