//! Paging and filtering the feed, and how long it keeps events.

use harness::client::{Book, Feed, until};
use harness::receiver::Answer;
use harness::server::Shape;
use serde_json::{Value, json};

use super::{Hook, announcing, calling, each, feed_from_now};
use crate::bank::{Bank, UNKNOWN_ID, text, with};

on_shapes!([Embedded, Postgres]: pages_and_filters_miss_nothing, delivered_events_expire_and_others_never_do);

async fn pages_and_filters_miss_nothing(shape: Shape) {
    let bank = Bank::open(shape).await;
    // Pages of every size end between the events of one posting, and between those of one change.
    let messages = json!([{"topic": "a", "payload": 1}, {"topic": "b", "payload": 2}]);
    for round in 1..=3 {
        bank.send(announcing(round, messages.clone())).await.created();
        bank.account(&format!("account-{round}")).await;
        bank.hold("wallet", "shop", round).await.created();
    }
    let all = Feed::of(&bank).read().await;
    assert_eq!(each(&all, "/type").iter().filter(|kind| kind.starts_with("transaction.")).count(), 7);

    type IsWanted = fn(&str) -> bool;
    let filters: [(_, IsWanted); 4] = [
        ("", |_| true),
        ("&type=message", |kind| kind == "message"),
        ("&type=transaction.*", |kind| kind.starts_with("transaction.")),
        ("&type=transaction.held,account.*", |kind| kind == "transaction.held" || kind.starts_with("account.")),
    ];
    for ((filter, is_wanted), limit) in filters.into_iter().flat_map(|filter| [1, 2, 5].map(|limit| (filter, limit))) {
        let mut feed = Feed::filtered(&bank, &format!("limit={limit}{filter}"));
        let wanted: Vec<Value> = all.iter().filter(|event| is_wanted(text(&event["type"]))).cloned().collect();
        assert_eq!(feed.request().await.expect(200)["items"], json!(wanted[..limit]), "{filter}");
        assert_eq!(feed.read().await, wanted, "by {limit} with {filter}");
        assert!(feed.read().await.is_empty());
    }
}

#[tokio::test]
async fn a_wrong_question_to_the_feed_is_refused() {
    let bank = Bank::open(Shape::Embedded).await;
    for query in ["cursor=nonsense", "limit=0", "limit=1000000", "type=transaction.creatd", "type=transactions.*"] {
        let reply = bank.get(&format!("/events?{query}")).await;
        assert!(reply.status == 400 && reply.is_error(), "{reply}");
    }
    let unknown = bank.under(&bank.prefix().replace(&bank.ledger, UNKNOWN_ID));
    assert_eq!(unknown.get("/events").await.status, 404);
}

async fn delivered_events_expire_and_others_never_do(shape: Shape) {
    let bank = Bank::at(&calling(shape).await.with("EVENT_RETENTION_SECONDS", 2)).await;
    let hook = Hook::register(&bank, &["message", "portfolio.*"]).await;
    hook.receiver.answer(Answer::Status(500));
    let before_undelivered = feed_from_now(&bank).await;
    bank.send(announcing(1, json!([{"topic": "kept", "payload": 1}]))).await.created();
    bank.post("/portfolios", json!({"name": "Kept"})).await.created();
    let held = json!([{"topic": "held", "payload": 1}]);
    let hold = bank.send(with(&announcing(2, held), json!({"pending": true}))).await.created();

    // Younger events, of which the webhook wants none, go while their ledger is never at rest.
    let busy = Book::open(&bank.server).await;
    let mut early = Feed::of(&busy);
    early.read().await;
    until("the busy ledger's first events are removed", async || {
        let alias = fastrand::u64(..).to_string();
        busy.account(&alias).await;
        busy.fund(&alias, 1).await.created();
        early.request().await.status == 410
    })
    .await;
    early.request().await.refused(410, "P008");
    assert!(!each(&Feed::of(&busy).read().await, "/type").contains(&"asset.created"));
    let kept = ["transaction.created", "message", "portfolio.created", "transaction.held"];
    assert_eq!(each(&before_undelivered.clone().read().await, "/type"), kept);

    hook.receiver.answer(Answer::Status(204));
    assert_eq!(each(&hook.events(2).await, "/type"), kept[1..3]);
    let rows = "SELECT (SELECT count(*) FROM outbox), (SELECT count(*) FROM messages)";
    until("only the held message is left", async || bank.installation().sql(rows).await == "0|1").await;
    before_undelivered.request().await.refused(410, "P008");
    bank.act(&hold, "commit").await.created();
    assert_eq!(hook.events(3).await[2]["topic"], "held");
    bank.audit(3).await;
}
