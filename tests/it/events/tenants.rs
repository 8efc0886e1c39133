//! A tenant's events reach only its own feeds, topics and webhooks.

use harness::client::{Book, Credentials, Feed, transfer};
use harness::server::{Installation, Server, Shape};
use harness::tap::{Tap, header, message_id};
use serde_json::{Value, json};

use super::{Hook, calling, each};
use crate::bank::{column, text, with};

struct Tenant {
    id: &'static str,
    book: Book,
    hook: Hook,
    tap: Tap,
}

impl Tenant {
    /// It posts once, with a message on a topic that every tenant uses.
    async fn at_work(server: &Server, id: &'static str, options: &str, tap: Tap) -> Self {
        let arguments = format!("{id} --id {id} {options}");
        let client = Credentials::of_new_tenant(server.installation(), arguments.trim_end()).await.login(server).await;
        let hook = Hook::register(&client, &[]).await;
        let book = Book::open_as(&client).await;
        book.account("wallet").await;
        let messages = json!({"messages": [{"topic": "news", "payload": id}]});
        book.send(with(&transfer("@external/USD", "wallet", 1), messages)).await.created();
        Self { id, book, hook, tap }
    }

    async fn assert_alone(&self) {
        let mut events = Feed::of(&self.hook.api).read().await;
        assert_eq!(each(&events, "/payload/id"), [&self.book.organization, &self.book.ledger]);
        events.extend(Feed::of(&self.book).read().await);
        assert_eq!(events.last().map(|event| text(&event["payload"])), Some(self.id));

        let published = self.tap.take_until(|all| all.len() >= events.len()).await;
        assert!(published.iter().all(|delivery| header(delivery, "X-Tenant-ID") == self.id));
        let ids = |events: &[Value]| sorted(each(events, "/id").into_iter().map(String::from));
        assert_eq!(sorted(published.iter().map(message_id)), ids(&events));
        assert_eq!(ids(&self.hook.events(events.len()).await), ids(&events));
        assert_eq!(column(&self.hook.api.get("/webhooks").await.expect(200), "id"), [&self.hook.id]);
    }
}

on_shapes!([Embedded, Redis]: tenants_hear_only_of_their_own);

async fn tenants_hear_only_of_their_own(shape: Shape) {
    let own_database = Installation::new(Shape::Postgres).await;
    let installation = calling(shape).await.with_broker().with("MULTI_TENANT_ENABLED", true);
    let secrets = [
        ("TENANT_SECRET_DB", own_database.setting("DATABASE_URL")),
        ("TENANT_SECRET_MQ", installation.setting("RABBITMQ_URL")),
    ];
    let server = installation.with_all(secrets).start().await;
    let shared = |id| Tap::on_tenant(&installation, id);
    let (acme, other, apart) = tokio::join!(
        Tenant::at_work(&server, "acme", "", shared("acme").await),
        Tenant::at_work(&server, "other", "", shared("other").await),
        // On a broker of its own, the exchanges have their plain names.
        Tenant::at_work(&server, "apart", "--database-secret DB --broker-secret MQ", Tap::on(&installation).await),
    );
    tokio::join!(acme.assert_alone(), other.assert_alone(), apart.assert_alone());

    let (delivery, webhook, stranger) =
        (acme.hook.delivery(&acme.book, "idle").await, acme.hook.path(), &other.hook.api);
    for request in [
        other.book.under(acme.book.prefix()).get("/events"),
        stranger.get(&webhook),
        stranger.patch(&webhook, json!({"url": other.hook.receiver.url()})),
        stranger.delete(&webhook),
        stranger.post(&format!("{webhook}/replay"), json!({})),
        stranger.post(&format!("/deliveries/{}/replay", text(&delivery["id"])), json!({})),
    ] {
        let reply = request.await;
        assert!(reply.status == 404 && reply.is_error(), "{reply}");
    }
    for query in [String::new(), format!("webhook_id={}", acme.hook.id), format!("ledger_id={}", acme.book.ledger)] {
        let list = stranger.get(&format!("/deliveries?{query}")).await;
        assert!(
            list.status == 200 && !list.text.contains(&acme.hook.id) && !list.text.contains(&acme.book.ledger),
            "{list}"
        );
    }
}

fn sorted(ids: impl Iterator<Item = String>) -> Vec<String> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort();
    ids
}
