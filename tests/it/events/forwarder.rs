//! `partida forward`, alone and beside others.

use harness::client::{Feed, first_deliveries};
use harness::receiver::Answer;
use harness::server::Shape;
use harness::tap::{Tap, message_id};
use serde_json::json;

use super::{Hook, by_origin, calling, each, pay};
use crate::bank::{Bank, at_once};

on_shapes!([Embedded, Redis]: a_forwarder_alone_delivers_what_servers_leave);

async fn a_forwarder_alone_delivers_what_servers_leave(shape: Shape) {
    let installation = calling(shape).await.with_broker();
    let tap = Tap::on(&installation).await;
    let mut bank = Bank::at(&installation.with("FORWARDER_ENABLED", false)).await;
    let hook = Hook::register(&bank, &[]).await;
    let backlog = pay(&bank).await;
    hook.delivery(&bank, "pending").await;
    assert!(hook.receiver.calls().is_empty() && tap.take().await.is_empty());

    bank.server.terminate().await.success();
    let mut forwarder = installation.without("REDIS_URL").forward().await;
    assert_eq!(each(&hook.events(1).await, "/payload/id"), [&backlog]);
    bank.server.restart().await;
    let fresh = pay(&bank).await;
    assert_eq!(each(&hook.events(2).await, "/payload/id"), [backlog, fresh]);

    let events = Feed::of(&bank).read().await;
    let ids = each(&events, "/id");
    let published = tap.take_until(|all| all.iter().any(|it| Some(&&*message_id(it)) == ids.last())).await;
    assert_eq!(first_deliveries(published.iter().map(message_id).filter(|id| ids.contains(&id.as_str()))), ids);
    forwarder.terminate().await.success();
}

#[tokio::test]
async fn two_forwarders_deliver_each_event_once_and_in_order() {
    let installation = calling(Shape::Postgres).await;
    let bank = Bank::at(&installation.with("FORWARDER_ENABLED", false)).await;
    let _forwarders = tokio::join!(installation.forward(), installation.forward());
    let mut feed = Feed::of(&bank);
    feed.read().await;
    let hooks = [Hook::register(&bank, &[]).await, Hook::register(&bank, &[]).await];
    for round in 0..5 {
        let payments = (0..10).map(|number| bank.pay("wallet", "shop", 1).key(format!("{round} {number}")));
        at_once(payments.chain([bank.post("/portfolios", json!({"name": "One more"}))])).await;
    }

    let events = feed.next(55).await;
    for hook in hooks {
        assert_eq!(by_origin(hook.events(55).await), by_origin(events.clone()));
        hook.delivery(&bank, "idle").await;
        assert_eq!(hook.receiver.calls().len(), 55);
    }
}

#[tokio::test]
async fn a_forwarder_takes_over_from_one_that_was_killed_or_frozen_in_a_call() {
    let installation = calling(Shape::Postgres).await.with("WEBHOOK_TIMEOUT_SECONDS", 120);
    let bank = Bank::at(&installation.with("FORWARDER_ENABLED", false)).await;
    let hook = Hook::register(&bank, &[]).await;
    hook.receiver.answer(Answer::Silence);
    let payments = [pay(&bank).await, pay(&bank).await];
    let mut killed = installation.forward().await;
    hook.receiver.called(1).await;
    let mut frozen = installation.forward().await;
    killed.kill();
    hook.receiver.called(2).await;

    hook.receiver.answer(Answer::Status(204));
    frozen.pause();
    let _heir = installation.forward().await;
    assert_eq!(each(&hook.events(2).await, "/payload/id"), payments);
    hook.delivery(&bank, "idle").await;
    frozen.resume();
    frozen.terminate().await.success();
    pay(&bank).await;
    hook.events(3).await;
    assert_eq!(hook.receiver.calls().len(), 5, "the frozen forwarder did not turn the delivery back");
}
