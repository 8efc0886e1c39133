//! The loads. Each is a tenant of its own, or strangers, and stays within the default quotas.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use harness::client::{
    Book, Client, EXTERNAL, Exchange, Request, TOKEN_PATH, batch_of_nested_objects, split, tagged_transfer, transfer,
    until,
};
use harness::receiver::{Answer, Receiver};
use serde_json::{Value, json};

/// The webhooks are last, since their load goes on once it has been prepared.
pub const NAMES: [&str; 10] =
    ["logins", "batches", "unread", "nested", "tags", "refusals", "exponents", "pages", "statements", "webhooks"];
/// As `Retry-After` asks.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// Sends all but the last byte, and waits.
    Unfinished,
    /// Reads the answer's first line, and waits.
    Unread,
    /// Reads each answer, and asks again.
    Repeated,
}

#[derive(Clone)]
pub struct Load {
    clients: usize,
    manner: Manner,
    request: Arc<Request>,
    /// How often each status came. `None` is a broken connection.
    answers: Arc<Mutex<BTreeMap<Option<u16>, usize>>>,
    _target: Option<Arc<Receiver>>,
}

impl Load {
    pub async fn prepare(name: &str, stranger: &Client, book: Book) -> Self {
        let mut target = None;
        let (clients, manner, request) = match name {
            "logins" => (900, Manner::Unfinished, stranger.post(TOKEN_PATH, " ".repeat(1 << 20))),
            "batches" => (255, Manner::Unfinished, book.post("/transactions/batch", " ".repeat(4 << 20))),
            "nested" => (16, Manner::Repeated, book.post("/transactions/batch", batch_of_nested_objects(68)).key(1)),
            "tags" => (2, Manner::Repeated, again_and_again(&book, vec![tagged_transfer("wallet"); 333])),
            "refusals" => {
                let mut long = split("1", &[(EXTERNAL, "100%")], &[("wallet", "100%")]);
                long["send"]["asset"] = "A".repeat(3 << 20).into();
                (16, Manner::Repeated, again_and_again(&book, vec![long, transfer(EXTERNAL, "wallet", 1)]))
            }
            "exponents" => {
                let mut wide = split("430", &[(EXTERNAL, "430")], &[("wallet", "1"); 430]);
                for leg in wide["send"]["distribute"]["to"].as_array_mut().expect("legs") {
                    leg["metadata"] = Value::from_iter((0..100).map(|key| (key.to_string(), "HUGE")));
                }
                let request = book.send(wide.to_string().replace(r#""HUGE""#, "1e400"));
                (2, Manner::Repeated, request.key(1).header("X-TTL", 1))
            }
            "unread" => {
                post_wide(&book, "wallet", 50, None).await;
                (21, Manner::Unread, book.get("/transactions?limit=50"))
            }
            "pages" => {
                post_wide(&book, "wallet", 100, None).await;
                (2, Manner::Repeated, book.get("/transactions?limit=100"))
            }
            "statements" => {
                // A past figure has to add the operations that were backdated to before it.
                let account = book.account("shop").await;
                post_wide(&book, "shop", 30, Some("2020-01-01")).await;
                let period = "start_date=2020-06-01&end_date=2020-06-30";
                (64, Manner::Repeated, book.get(&format!("/reports/statement?account_id={account}&{period}")))
            }
            "webhooks" => {
                target = Some(Arc::new(silent_webhooks(&book).await));
                (0, Manner::Repeated, book.get(""))
            }
            _ => unreachable!("every name has a load"),
        };
        Self { clients, manner, request: Arc::new(request), answers: Arc::default(), _target: target }
    }

    /// Goes on until it is dropped.
    pub async fn run(&self) {
        join_all((0..self.clients).map(|_| self.run_client())).await;
        std::future::pending().await
    }

    /// Such as `3 x 200`, since the last call.
    pub fn take_answers(&self) -> Vec<String> {
        let answers = std::mem::take(&mut *self.answers.lock().expect("no holder panics"));
        let name = |status: Option<u16>| status.map_or("cut off".into(), |status| status.to_string());
        answers.into_iter().map(|(status, count)| format!("{count} x {}", name(status))).collect()
    }

    async fn run_client(&self) {
        loop {
            let answer = self.ask().await;
            let status = answer.as_ref().ok().map(|(status, _)| *status);
            *self.answers.lock().expect("no holder panics").entry(status).or_default() += 1;
            if self.manner != Manner::Repeated {
                return std::future::pending().await;
            }
            if status.is_none_or(|status| status >= 300) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Also returns the connection, unless the answer has been read.
    async fn ask(&self) -> io::Result<(u16, Option<Exchange>)> {
        let withheld = usize::from(self.manner == Manner::Unfinished);
        let mut exchange = Exchange::send_all_but(&self.request, withheld).await?;
        let status = exchange.status().await?;
        match self.manner {
            Manner::Repeated => exchange.finish().await.map(|()| (status, None)),
            _ => Ok((status, Some(exchange))),
        }
    }
}

/// A batch that is posted anew when it is sent again, since its key lasts only a second.
fn again_and_again(book: &Book, transactions: Vec<Value>) -> Request {
    book.post("/transactions/batch", json!({"atomic": false, "transactions": transactions})).key(1).header("X-TTL", 1)
}

/// Posts transactions of 1,000 legs.
async fn post_wide(book: &Book, alias: &str, count: usize, date: Option<&str>) {
    let mut wide = split("999", &[(EXTERNAL, "999")], &[(alias, "1"); 999]);
    wide["transactionDate"] = date.into();
    let wide = wide.to_string();
    for key in 0..count {
        until("it is posted", async || book.send(&wide).key(key).await.status == 201).await;
    }
}

/// 20 webhooks that never answer, and 4,000 ledgers that each have an event for all of them.
async fn silent_webhooks(book: &Book) -> Receiver {
    let (receiver, api) = (Receiver::start().await, book.under("/v1"));
    receiver.answer(Answer::Silence);
    let ledgers = format!("/organizations/{}/ledgers", book.organization);
    let open = async |number| api.post(&ledgers, json!({"name": format!("Ledger {number}")})).await.created();
    let opened: Vec<_> = stream::iter(0..4000).map(open).buffer_unordered(4).collect().await;
    for _ in 0..20 {
        api.post("/webhooks", json!({"url": receiver.url()})).await.created();
    }
    let announce = async |ledger| {
        api.post(&format!("{ledgers}/{ledger}/segments"), json!({"name": "Retail"})).await.created();
    };
    stream::iter(opened).for_each_concurrent(4, announce).await;
    receiver
}
