//! Keys that the server's JSON library also uses for itself. The tests' copy of it would misread them, so answers are
//! compared as text.

use harness::client::{Book, Reply, transfer, until};
use harness::server::{Installation, Shape};
use serde_json::{Value, json};

use crate::bank::{Bank, with};
use crate::export::{export, import};
use crate::lookup::{account_path, with_legs};

on_shapes!([Embedded, Async]: every_key_of_metadata_and_payloads_is_kept);

const NUMBER: &str = "$serde_json::private::Number";
const RAW: &str = "$serde_json::private::RawValue";

#[track_caller]
fn assert_shows(reply: &Reply, field: &str, value: &Value) {
    assert!(reply.status < 300 && reply.text.contains(&format!("\"{field}\":{value}")), "no {field} {value}: {reply}");
}

async fn every_key_of_metadata_and_payloads_is_kept(shape: Shape) {
    let bank = Bank::open(shape).await;
    let long: Value = "123456789012345678901234567890123456789012.5000".parse().expect("a number");
    let (number, raw) = (json!({NUMBER: "12", "long": long}), json!({RAW: "[1]"}));
    let payload = json!([{NUMBER: "12"}, {NUMBER: long}, {RAW: {RAW: "no JSON"}}, long]);
    let body = with_legs(&transfer("wallet", "shop", 1), json!({"metadata": number}), json!({}));
    let sending = |payload: &Value| {
        let messages = json!([{"topic": "keys", "payload": payload, "metadata": {NUMBER: "7"}}]);
        bank.send(with(&body, json!({"metadata": raw, "messages": messages}))).key("once")
    };

    let posted = sending(&payload).await;
    assert_shows(&posted, "metadata", &raw);
    assert_shows(&posted, "metadata", &number);
    assert_eq!(sending(&payload).await.text, posted.text);
    let mut lookalike = payload.clone();
    lookalike[0] = json!(12);
    sending(&lookalike).await.refused(409, "0084");

    let (wallet, shop) = (account_path(&bank, "wallet").await, account_path(&bank, "shop").await);
    let amended = format!("/transactions/{}", bank.pay("wallet", "shop", 2).await.created());
    let patched = [(wallet, json!({NUMBER: "3"})), (shop, json!({RAW: "4"})), (amended, json!({RAW: true}))];
    for (path, metadata) in &patched {
        assert_shows(&bank.patch(path, json!({"metadata": metadata})).await, "metadata", metadata);
    }

    let last = &patched[2].1.to_string();
    until("the feed has the last patch", async || bank.get("/events").await.text.contains(last)).await;
    let events = bank.get("/events").await;
    assert_shows(&events, "payload", &payload);
    for metadata in [&raw, &number, &json!({NUMBER: "7"}), &patched[0].1, &patched[1].1] {
        assert_shows(&events, "metadata", metadata);
    }

    let assert_stored = async |book: &Book| {
        for (path, metadata) in &patched {
            assert_shows(&book.get(path).await, "metadata", metadata);
        }
        let found = book.get(&format!("/transactions?metadata.{RAW}=[1]")).await;
        assert_shows(&found, "metadata", &raw);
        assert_shows(&found, "metadata", &number);
    };
    assert_stored(&bank).await;
    let elsewhere = Installation::embedded();
    import(&elsewhere, &export(bank.installation(), &bank).await).await.success();
    let server = elsewhere.start().await;
    assert_stored(&bank.on(&server)).await;
}
