//! Replicas are replaced as Kubernetes does it, under clients that never retry.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use futures_util::future::join_all;
use harness::client::{Book, until};
use harness::server::{Installation, Shape};

use crate::bank::recorded;

const CLIENTS: usize = 8;
const POSTINGS_BETWEEN_STEPS: usize = 50;

on_shapes!([Redis, Async]: rolling_two_replicas_fails_no_request);

async fn rolling_two_replicas_fails_no_request(shape: Shape) {
    let installation = Installation::new(shape).await.with("SHUTDOWN_DELAY_SECONDS", 3);
    let mut servers = VecDeque::from([installation.start().await, installation.start().await]);
    let book = Book::open(&servers[0]).await;
    book.account("wallet").await;
    // What a Service leads to. Emptying it ends the load.
    let endpoints = RefCell::new(VecDeque::from_iter(servers.iter().map(|server| book.on(server))));
    let sent = Cell::new(0_usize);
    let next_posting = || {
        let (endpoints, number) = (endpoints.borrow(), sent.get());
        let endpoint = &endpoints[number.checked_rem(endpoints.len())?];
        sent.set(number + 1);
        Some(endpoint.fund("wallet", 1).key(number))
    };
    let load = join_all((0..CLIENTS).map(async |_| {
        while let Some(posting) = next_posting() {
            posting.await.created();
        }
    }));
    let load_goes_on = async || {
        let goal = sent.get() + POSTINGS_BETWEEN_STEPS;
        until("more postings are made", async || sent.get() >= goal).await;
    };

    let roll = async {
        for _ in 0..2 {
            let new = installation.start().await;
            until("the new replica is ready", async || new.client().get("/readyz").await.status == 200).await;
            endpoints.borrow_mut().push_back(book.on(&new));
            servers.push_back(new);
            load_goes_on().await;

            let mut old = servers.pop_front().expect("an old replica");
            let probe = old.client();
            let withdraw = async {
                until("the old replica is unready", async || probe.get("/readyz").await.status == 503).await;
                let withdrawn = endpoints.borrow_mut().pop_front().expect("its endpoint");
                let late = withdrawn.balances("wallet").await;
                assert_eq!((late.status, late.header("Connection")), (200, "close"));
            };
            tokio::join!(old.terminate(), withdraw).0.success();
        }
        load_goes_on().await;
        endpoints.borrow_mut().clear();
    };
    tokio::join!(load, roll);

    let book = book.on(&servers[0]);
    assert_eq!(book.available("wallet").await, sent.get().to_string());
    recorded(&book, sent.get()).await;
    installation.verify().await;
}
