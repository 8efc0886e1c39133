//! Clients that hang up, and servers that are stopped or killed while they work.

use std::cell::RefCell;

use futures_util::future::{join, join_all};
use harness::client::{Book, EXTERNAL, Request, transfer, until};
use harness::server::{Installation, Shape};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::bank::{Bank, at_once, tally};

on_shapes!(all:
    a_client_that_hangs_up_leaves_nothing_half_done,
    sigterm_finishes_what_is_in_flight,
    kill_9_loses_nothing,
);
on_shapes!([Embedded, Postgres]: a_second_server_on_the_same_data_is_refused);

const CLIENTS: usize = 16;
const POSTINGS_PER_CLIENT_MAX: usize = 2000;

/// A request, and the id that it was answered with, if it was.
type Sent = (Request, Option<String>);

/// Has clients fund `shop` with 1 at a time, each until its first failure, and interrupts them once they are busy.
async fn under_load(book: &Book, round: usize, interrupt: impl AsyncFnOnce()) -> Vec<Sent> {
    let sent = RefCell::new(Vec::new());
    let client = async |client| {
        for number in 0..POSTINGS_PER_CLIENT_MAX {
            let request = book.fund("shop", 1).key(format!("{round}-{client}-{number}"));
            let reply = request.clone().attempt().await.ok().filter(|reply| reply.status != 503);
            let failed = reply.is_none();
            sent.borrow_mut().push((request, reply.map(|reply| reply.created())));
            if failed {
                break;
            }
        }
    };
    join(join_all((0..CLIENTS).map(client)), async {
        until("the load is under way", async || sent.borrow().len() >= 100).await;
        interrupt().await;
    })
    .await;
    sent.into_inner()
}

async fn a_client_that_hangs_up_leaves_nothing_half_done(shape: Shape) {
    let bank = Bank::open(shape).await;
    let host = bank.server.url().replace("http://", "");
    let body = transfer("wallet", "shop", 1).to_string();
    let hang_up = async |key: &str, sent: usize, turns: usize| {
        let head = format!(
            "POST {}/transactions/json HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
             X-Idempotency: {key}\r\nContent-Length: {}\r\n\r\n",
            bank.prefix(),
            body.len(),
        );
        let mut stream = TcpStream::connect(&host).await.expect("a connection");
        stream.write_all((head + &body[..sent]).as_bytes()).await.expect("the request is sent");
        // Other calls set the pace, so that the hang-ups fall in different stages of a posting on any machine.
        for _ in 0..turns {
            bank.server.client().get("/health").await;
        }
    };

    hang_up("cut short", body.len() - 1, 1).await;
    for key in 0..24 {
        hang_up(&key.to_string(), body.len(), key % 4).await;
    }
    let retries = at_once((0..24).map(|key| bank.send(&body).key(key))).await;
    assert_eq!(tally(&retries), ["24 x 201"]);
    assert!(retries.iter().any(|retry| retry.replayed()), "some of the abandoned requests had arrived");
    assert_eq!(bank.funds().await, ["76", "24", "0"]);
    bank.audit(25).await;
}

async fn sigterm_finishes_what_is_in_flight(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let sent = under_load(&bank.clone(), 0, async || drop(bank.server.terminate().await.success())).await;
    let acknowledged = sent.iter().filter(|(_, id)| id.is_some()).count();

    bank.server.restart().await;
    assert_eq!(bank.available("shop").await, acknowledged.to_string(), "exactly what was answered is posted");
    bank.audit(1 + acknowledged).await;
}

async fn kill_9_loses_nothing(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let mut total = 0;
    for round in 0..2 {
        let sent = under_load(&bank.clone(), round, async || bank.server.kill()).await;
        bank.server.restart().await;
        for requests in sent.chunks(CLIENTS) {
            let retries = at_once(requests.iter().map(|(request, _)| request.clone())).await;
            for (retry, (_, acknowledged)) in retries.into_iter().zip(requests) {
                let id = retry.created();
                assert!(acknowledged.as_ref().is_none_or(|first| *first == id), "{acknowledged:?} was lost");
            }
        }
        total += sent.len();
        assert_eq!(bank.available("shop").await, total.to_string());
        assert_eq!(bank.available(EXTERNAL).await, (100 + total).to_string());
    }
    bank.audit(1 + total).await;
}

async fn a_second_server_on_the_same_data_is_refused(shape: Shape) {
    let installation = Installation::new(shape).await;
    let bank = Bank::at(&installation).await;
    let second = installation.try_start().await.err().expect("the second server exits");
    assert!(!second.status.success() && second.stderr.contains("another server"), "{second}");
    bank.pay("wallet", "shop", 1).await.created();
}
