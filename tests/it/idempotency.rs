//! One key gives one posting, and a repeat without a key is refused aloud.

use harness::client::{Book, Request, eventually, transfer};
use harness::server::{Installation, Shape};
use serde_json::{Value, json};

use crate::bank::{Bank, at_once, tally, text, with};

on_shapes!(all:
    a_repeat_gets_the_first_response_even_after_a_crash,
    a_key_is_bound_to_its_ledger_route_and_body,
    simultaneous_repeats_post_once,
    a_key_is_free_after_a_refusal_or_its_ttl,
    a_repeat_without_a_key_is_refused_within_the_window,
);

/// The body of an inflow to `shop` or an outflow from it.
fn one_sided(side: &str, direction: &str) -> Value {
    let legs = json!([{"accountAlias": "shop", "share": {"percentage": 100}}]);
    json!({"send": {"asset": "USD", "value": "9", side: {direction: legs}}})
}

async fn a_repeat_gets_the_first_response_even_after_a_crash(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let mut history = Vec::new();
    let mut first = async |request: Request| {
        let request = request.key(history.len());
        let reply = request.clone().await;
        assert_eq!(reply.header("X-Idempotency-Replayed"), "false", "{reply}");
        history.push((request, reply.body.clone()));
        reply.created()
    };
    first(bank.post("/transactions/inflow", one_sided("distribute", "to"))).await;
    first(bank.post("/transactions/outflow", one_sided("source", "from"))).await;
    for (action, pending) in [("revert", false), ("commit", true), ("cancel", true)] {
        let id = first(bank.send(with(&transfer("wallet", "shop", 5), json!({"pending": pending})))).await;
        first(bank.act(&id, action)).await;
    }

    let before = bank.snapshot().await;
    for crash in [false, true] {
        if crash {
            bank.server.restart().await;
        }
        for (request, response) in &history {
            let repeat = request.clone().await;
            assert!(repeat.replayed(), "{repeat}");
            assert_eq!(&repeat.expect(201), response);
        }
        assert_eq!(bank.snapshot().await, before);
    }
    bank.audit(7).await;
}

async fn a_key_is_bound_to_its_ledger_route_and_body(shape: Shape) {
    let bank = Bank::open(shape).await;
    let payment = bank.pay("wallet", "shop", 10).key("pay").await.created();
    let hold = bank.hold("wallet", "shop", 1).await.created();
    let other_hold = bank.hold("wallet", "shop", 2).await.created();
    bank.act(&hold, "commit").key("settle").await.created();
    for request in [
        bank.pay("wallet", "shop", 11).key("pay"),
        bank.hold("wallet", "shop", 10).key("pay"),
        bank.send(with(&transfer("wallet", "shop", 10), json!({"metadata": {"try": 2}}))).key("pay"),
        bank.post("/transactions/inflow", one_sided("distribute", "to")).key("pay"),
        bank.act(&payment, "revert").key("pay"),
        bank.act(&hold, "cancel").key("settle"),
        bank.act(&other_hold, "commit").key("settle"),
    ] {
        bank.refuses(request, 409, "0084").await;
    }

    let reformatted = format!("{:#}", transfer("wallet", "shop", 10));
    assert_eq!(bank.send(reformatted).key("pay").await.created(), payment, "white space is not another body");

    let other = Book::open(&bank.server).await;
    other.account("shop").await;
    other.fund("shop", 3).key("pay").await.created();
    assert_eq!(other.available("shop").await, "3");
}

async fn simultaneous_repeats_post_once(shape: Shape) {
    let bank = Bank::open(shape).await;
    let replies = at_once(vec![bank.pay("wallet", "shop", 10).key("same"); 24]).await;
    assert_eq!(tally(&replies), ["24 x 201"]);
    assert!(replies.iter().all(|reply| reply.body == replies[0].body));
    assert_eq!(replies.iter().filter(|reply| !reply.replayed()).count(), 1);

    let keyless = at_once(vec![bank.pay("wallet", "fees", 1); 24]).await;
    assert_eq!(tally(&keyless), ["1 x 201", "23 x 409 0084"]);
    assert_eq!(bank.funds().await, ["89", "10", "1"]);
    bank.audit(3).await;
}

async fn a_key_is_free_after_a_refusal_or_its_ttl(shape: Shape) {
    let bank = Bank::open(shape).await;
    let lasting = bank.pay("shop", "fees", 1).key("lasting");
    bank.refuses(lasting.clone(), 422, "0018").await;
    bank.fund("shop", 1).await.created();
    let kept = lasting.clone().await.created();

    let brief = bank.pay("wallet", "shop", 10).key("brief");
    let first = brief.clone().header("X-TTL", 1).await.created();
    let second = eventually("the key expires", async || Some(brief.clone().await.created()).filter(|id| *id != first));
    let second = second.await;
    assert_eq!(brief.await.created(), second, "the key now stands for the second posting");
    assert_eq!(lasting.await.created(), kept);
    assert_eq!(bank.funds().await, ["80", "20", "1"]);
    bank.audit(5).await;
}

async fn a_repeat_without_a_key_is_refused_within_the_window(shape: Shape) {
    let installation = Installation::new(shape).await;
    let mut bank = Bank::at(&installation).await;
    let payment = bank.pay("wallet", "shop", 10);
    let first = payment.clone().await.created();
    bank.server.restart().await;
    let refusal = bank.refuses(payment.clone(), 409, "0084").await;
    assert!([&first, "X-Idempotency"].iter().all(|word| text(&refusal["message"]).contains(word)), "{refusal}");
    payment.clone().key("on purpose").await.created();

    bank.server.restart_as(&installation.with("DUPLICATE_WINDOW_SECONDS", 0)).await;
    assert_eq!(tally(&at_once(vec![payment; 2]).await), ["2 x 201"]);

    bank.server.restart_as(&installation.with("DUPLICATE_WINDOW_SECONDS", 1)).await;
    let fee = bank.pay("wallet", "fees", 1);
    fee.clone().await.created();
    eventually("the window passes", async || Some(fee.clone().await).filter(|it| it.status != 409)).await.created();
    assert_eq!(bank.funds().await, ["58", "40", "2"]);
    bank.audit(7).await;
}
