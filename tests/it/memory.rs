//! No tenant and no stranger takes a server past its memory, or another tenant's share of it.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use harness::client::{
    Book, Credentials, EXTERNAL, Exchange, Reply, Request, TOKEN_PATH, batch_of_nested_objects, split, within,
};
use harness::receiver::{Answer, Receiver};
use harness::server::{Installation, Server, Shape};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::bank::{Bank, UNKNOWN_ID, text};
use crate::tenants::customer;

/// Well below the minute for which a request may last, and a ledger stays in memory.
const SOON: Duration = Duration::from_secs(20);

/// A tenant's share of it has room for one large request.
async fn small_server(client_timeout_seconds: u32) -> Server {
    let installation = Installation::embedded().with_loopback_webhooks().with("MULTI_TENANT_ENABLED", true);
    installation.with("MEMORY_BUDGET_MB", 36).with("CLIENT_TIMEOUT_SECONDS", client_timeout_seconds).start().await
}

/// Sends the request again for as long as it gets 429.
async fn served(request: Request) -> Reply {
    within(SOON, "there is memory", async || Some(request.clone().await).filter(|reply| reply.status != 429)).await
}

async fn soon(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    within(SOON, what, async || condition().await.then_some(())).await;
}

/// Posts transactions of 800 KB each, and returns their ids.
async fn post_large(book: &Book, count: usize) -> Vec<String> {
    let mut large = split("4", &[(EXTERNAL, "4")], &[("wallet", "1"); 4]);
    for leg in large["send"]["distribute"]["to"].as_array_mut().expect("legs") {
        leg["metadata"] = (0..100).map(|key| (key.to_string(), "m".repeat(2000))).collect();
    }
    let (large, mut ids) = (large.to_string(), Vec::new());
    for key in 0..count {
        ids.push(served(book.send(&large).key(key)).await.created());
    }
    ids
}

fn ids(page: &Value) -> Vec<&str> {
    page["items"].as_array().expect("items").iter().map(|item| text(&item["id"])).collect()
}

#[tokio::test]
async fn small_routes_take_small_bodies() {
    let bank = Bank::open(Shape::Embedded).await;
    let padded = format!("{{}}{}", " ".repeat(16 << 10));
    bank.server.client().post(TOKEN_PATH, &padded).await.refused(413, "P413");
    bank.post(&format!("/transactions/{UNKNOWN_ID}/commit"), &padded).await.refused(413, "P413");
}

#[tokio::test]
async fn an_unfinished_body_takes_only_its_tenants_share_and_is_cut_off() -> Result<()> {
    let server = small_server(3).await;
    let ((_, loud), (_, quiet)) = (customer(&server, "loud").await, customer(&server, "quiet").await);
    let batch = json!({"atomic": true, "transactions": [split("1", &[(EXTERNAL, "1")], &[("wallet", "1")])]});
    let batch = loud.post("/transactions/batch", batch.to_string() + &" ".repeat(2 << 20));

    // The server asks for the body once it has the memory for it.
    let mut unfinished = Exchange::send_all_but(&batch.clone().header("Expect", "100-continue"), 2 << 20).await?;
    assert_eq!(unfinished.status().await?, 100);
    let refusal = batch.clone().await;
    assert_eq!(refusal.header("Retry-After"), "1", "{refusal}");
    refusal.refused(429, "P005");
    quiet.fund("wallet", 1).await.created();
    assert_eq!(loud.available("wallet").await, "0");

    assert_eq!(unfinished.status().await?, 408);
    served(batch).await.expect(201);
    Ok(())
}

#[tokio::test]
async fn a_batch_of_nested_objects_is_posted_in_little_memory() {
    let bank = Bank::open(Shape::Embedded).await;
    let before = bank.server.peak_mib();
    bank.post("/transactions/batch", batch_of_nested_objects(16)).await.expect(201);
    let growth = bank.server.peak_mib() - before;
    assert!(growth < 70, "a batch of 1 MB took {growth} MiB");

    let unusable = format!("[{}0]", r#"{"":{"":0}},"#.repeat(300_000));
    bank.refuses(bank.post("/transactions/batch", unusable), 413, "P413").await;
}

#[tokio::test]
async fn an_unread_page_takes_only_its_tenants_share_and_is_cut_off() -> Result<()> {
    let server = small_server(2).await;
    let ((_, loud), (_, quiet)) = (customer(&server, "loud").await, customer(&server, "quiet").await);
    let posted = post_large(&loud, 10).await;

    // It is larger than what the sockets' buffers take.
    let page = loud.get("/transactions?limit=9");
    let unread = within(SOON, "there is memory", async || {
        let mut exchange = Exchange::send(&page).await.ok()?;
        (exchange.status().await.ok()? == 200).then_some(exchange)
    });
    let unread = unread.await;
    page.clone().await.refused(429, "P005");
    quiet.get("/transactions").await.expect(200);
    soon("the reader is cut off", async || unread.was_cut_off()).await;
    assert!(unread.finish().await.is_err(), "a part passed for the whole");

    let first = served(page).await.expect(200);
    assert_eq!(ids(&first), posted[..9]);
    let last = served(loud.get(&format!("/transactions?cursor={}", text(&first["next_cursor"])))).await.expect(200);
    assert_eq!((ids(&last), &last["next_cursor"]), (vec![&*posted[9]], &Value::Null));
    let back = served(loud.get(&format!("/transactions?limit=2&cursor={}", text(&last["prev_cursor"])))).await;
    assert_eq!(ids(&back.expect(200)), posted[7..9]);
    Ok(())
}

#[tokio::test]
async fn a_page_of_large_events_is_shorter_and_says_that_more_follow() {
    let bank = Bank::open(Shape::Embedded).await;
    post_large(&bank, 7).await;
    let first = bank.get("/events?type=transaction.created").await.expect(200);
    assert!(ids(&first).len() < 8 && first["has_more"] == true, "{} events", ids(&first).len());
    let rest = bank.get(&format!("/events?type=transaction.created&cursor={}", text(&first["next_cursor"])));
    let rest = rest.await.expect(200);
    assert_eq!((ids(&first).len() + ids(&rest).len(), &rest["has_more"]), (8, &json!(false)));
}

#[tokio::test]
async fn silent_webhooks_hold_little_memory_and_delay_no_other_tenant() {
    let server = small_server(30).await;
    let ((_, loud), (_, quiet)) = (customer(&server, "loud").await, customer(&server, "quiet").await);
    let (silent, listening) = (Receiver::start().await, Receiver::start().await);
    silent.answer(Answer::Silence);
    post_large(&loud, 2).await;
    let subscribe = async |book: &Book, receiver: &Receiver| {
        let webhook = json!({"url": receiver.url(), "eventTypes": ["transaction.created"]});
        let (api, id) = (book.under("/v1/webhooks"), book.under("/v1").post("/webhooks", webhook).await.created());
        api.post(&format!("/{id}/replay"), json!({"since": "2020-01-01"})).await.expect(204);
    };
    for _ in 0..20 {
        subscribe(&loud, &silent).await;
    }
    silent.called(1).await;
    subscribe(&quiet, &listening).await;
    quiet.fund("wallet", 1).await.created();
    listening.called(1).await;
    // Each call that waits holds an event of 800 KB, and the tenant's share for deliveries is 2 MB.
    assert!(silent.calls().len() <= 4, "{} calls", silent.calls().len());
}

#[tokio::test]
async fn the_tails_of_idle_ledgers_give_their_memory_back() {
    let server = small_server(30).await;
    let (_, first) = customer(&server, "loud").await;
    let mut books = Vec::new();
    for _ in 0..4 {
        books.push(Book::open_as(&first.under("")).await);
        books[books.len() - 1].account("wallet").await;
    }
    for book in &books {
        post_large(book, 1).await;
    }
    let filling = " ".repeat(2 << 20);
    served(first.post("/transactions/batch", filling)).await.refused(400, "0094");
}

#[tokio::test]
async fn strangers_past_their_share_are_cut_off_and_a_tenant_still_logs_in() -> Result<()> {
    let server = small_server(30).await;
    let credentials = Credentials::of_new_tenant(server.installation(), "quiet").await;
    let login = server.client().post(TOKEN_PATH, " ".repeat(16 << 10));
    let strangers = try_join_all((0..60).map(|_| Exchange::send_all_but(&login, 1))).await?;
    credentials.token(&server).await;
    soon("most are cut off", async || strangers.iter().filter(|one| one.was_cut_off()).count() > 40).await;
    credentials.token(&server).await;
    Ok(())
}

#[tokio::test]
async fn a_tenant_keeps_only_its_share_of_connections_open() -> Result<()> {
    let server = small_server(30).await;
    let ((_, loud), (_, quiet)) = (customer(&server, "loud").await, customer(&server, "quiet").await);
    let ask = async |book: &Book| {
        let padded = book.get("/assets").header("X-Padding", "x".repeat(20_000)).header("Connection", "keep-alive");
        let mut exchange = Exchange::send(&padded).await?;
        assert_eq!(exchange.status().await?, 200);
        let is_kept = !exchange.headers().await?.contains("connection: close");
        anyhow::Ok(is_kept.then_some(exchange))
    };
    let mut kept = Vec::new();
    for _ in 0..30 {
        kept.extend(ask(&loud).await?);
    }
    assert!((5..15).contains(&kept.len()), "{} are kept", kept.len());
    assert!(ask(&quiet).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn an_http2_client_that_takes_nothing_of_an_answer_is_cut_off() -> Result<()> {
    let bank = Bank::at(&Installation::embedded().with("CLIENT_TIMEOUT_SECONDS", 1)).await;
    post_large(&bank, 1).await;
    let address = bank.server.url().replace("http://", "");
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let literal = |index: u8, text: &str| [&[index, text.len() as u8], text.as_bytes()].concat();
    // GET and http, then the path and the authority. The client never widens its window.
    let request = [vec![0x82, 0x86], literal(4, &format!("{}/transactions", bank.prefix())), literal(1, &address)];
    let opening =
        [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frame(4, 0, 0, &[]), frame(1, 5, 1, &request.concat())];
    let (mut stream, mut received) = (TcpStream::connect(&address).await?, Vec::new());
    stream.write_all(&opening.concat()).await?;
    timeout(SOON, stream.read_to_end(&mut received)).await?.expect_err("a reset");
    assert!((60_000..70_000).contains(&received.len()), "{} bytes", received.len());
    Ok(())
}

#[tokio::test]
async fn a_tenants_past_statements_take_two_connections() {
    let server = Installation::new(Shape::Postgres).await.with("MULTI_TENANT_ENABLED", true).start().await;
    let (installation, (_, loud)) = (server.installation(), customer(&server, "loud").await);
    let account = loud.account("shop").await;
    loud.fund("shop", 1).await.created();
    let count_locks = async |is_granted: bool| {
        let of_here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        let condition = format!("{of_here} AND relation = 'operations'::regclass AND granted = {is_granted}");
        installation.sql(&format!("SELECT count(*) FROM pg_locks WHERE {condition}")).await.parse().unwrap_or(0)
    };
    let statement = loud.get(&format!("/reports/statement?account_id={account}&end_date=2020-01-01"));
    let mut most_waiting = 0;
    let ask = async {
        soon("the table is locked", async || count_locks(true).await > 0).await;
        let watch = soon("the lock is released", async || {
            let waiting: u32 = count_locks(false).await;
            most_waiting = most_waiting.max(waiting);
            waiting == 0 && most_waiting > 0
        });
        tokio::join!(join_all((0..12).map(|_| statement.clone().into_future())), watch).0
    };
    let (replies, _) = tokio::join!(ask, installation.sql("BEGIN; LOCK operations; SELECT pg_sleep(2); COMMIT"));
    assert!(replies.iter().all(|reply| reply.status == 200), "{}", replies[0]);
    // One more may be the sync of a balance.
    assert!(most_waiting <= 3, "{most_waiting} connections waited");
}
