//! Async mode with many tenants, each with a queue and connections of its own.

use anyhow::Result;
use harness::client::{Book, until};
use harness::proxy::Proxy;
use harness::server::{Installation, Server, Shape};

use super::{customer, platform};
use crate::bank::recorded;
use crate::broker::Broker;

/// A tenant's ledger, and its queue as the broker sees it.
struct Queued {
    book: Book,
    broker: Broker,
    posted: usize,
}

impl Queued {
    async fn open(server: &Server, id: &str, options: &str) -> Result<Self> {
        let installation = server.installation();
        let names = ["QUEUE", "KEY"].map(|part| format!("RABBITMQ_TRANSACTION_BALANCE_OPERATION_{part}"));
        let own = names.iter().map(|name| (name, format!("{}.{id}", installation.setting(name))));
        let broker = Broker::of(&installation.with_all(own)).await?;
        let (_, book) = customer(server, format!("{id} --id {id} {options}").trim_end()).await;
        Ok(Self { book, broker, posted: 0 })
    }

    /// Posts once, and tells whether that went through the tenant's queue.
    async fn publishes(&mut self) -> bool {
        self.posted += 1;
        self.book.fund("wallet", 1).key(self.posted).await.created();
        !self.broker.published().await.expect("the tap can be read").is_empty()
    }

    /// A tenant's postings are written directly while its connection is being opened.
    async fn comes_to_publish(&mut self) {
        until("the tenant publishes", async || self.publishes().await).await;
    }

    async fn assert_direct(&mut self) {
        for _ in 0..3 {
            assert!(!self.publishes().await);
            assert_eq!(self.book.count().await, self.posted, "direct writes are recorded before the answer");
        }
    }
}

async fn audit(installation: &Installation, tenants: [Queued; 2]) {
    for Queued { book, posted, .. } in tenants {
        recorded(&book, posted).await;
        assert_eq!(book.available("wallet").await, posted.to_string());
    }
    installation.verify().await;
}

#[tokio::test]
async fn a_tenant_whose_broker_is_down_is_alone_in_writing_directly() -> Result<()> {
    let installation = platform(Shape::Async).await;
    let proxy = Proxy::to(installation.setting("RABBITMQ_URL")).await;
    let server = installation.with("TENANT_SECRET_MQ", proxy.url()).start().await;
    let mut own = Queued::open(&server, "own", "--broker-secret MQ").await?;
    let mut shared = Queued::open(&server, "shared", "").await?;
    own.comes_to_publish().await;
    assert!(shared.broker.published().await?.is_empty(), "a queue gets only its own tenant's postings");
    shared.comes_to_publish().await;

    proxy.cut();
    own.assert_direct().await;
    assert!(shared.publishes().await);
    assert_eq!(server.client().get("/readyz").await.expect(200)["checks"]["rabbitmq"]["status"], "degraded");

    proxy.mend();
    own.comes_to_publish().await;
    audit(server.installation(), [own, shared]).await;
    Ok(())
}

#[tokio::test]
async fn a_tenant_past_the_cap_writes_directly_until_an_idle_one_is_closed() -> Result<()> {
    let limits = [("TENANT_BROKERS_MAX", 1), ("LEDGER_IDLE_SECONDS", 3)];
    let server = platform(Shape::Embedded).await.with_queue().with_all(limits).start().await;
    let (mut first, mut second) =
        (Queued::open(&server, "first", "").await?, Queued::open(&server, "second", "").await?);
    first.comes_to_publish().await;
    second.assert_direct().await;

    until("the first tenant's queue is consumed", async || first.broker.state().await.consumer_count() == 1).await;
    until("the idle tenant is closed", async || first.broker.state().await.consumer_count() == 0).await;
    second.comes_to_publish().await;
    audit(server.installation(), [first, second]).await;
    Ok(())
}

/// Without Redis, the queue holds the only copy of what the killed server had not recorded.
#[tokio::test]
async fn a_backlog_is_recorded_after_a_restart_even_if_its_tenant_is_suspended() -> Result<()> {
    let installation = platform(Shape::Postgres).await.with_queue();
    let mut server = installation.start().await;
    let mut tenants = [Queued::open(&server, "silent", "").await?, Queued::open(&server, "suspended", "").await?];
    let mut obstructions = Vec::new();
    for tenant in &mut tenants {
        tenant.broker.declare("quorum", &[("x-single-active-consumer", true.into())]).await?;
        obstructions.push(tenant.broker.obstruct().await?);
        tenant.comes_to_publish().await;
    }
    for tenant in &mut tenants {
        assert!(tenant.publishes().await);
    }
    server.kill();
    installation.registry("suspend suspended").await;
    for (tenant, (channel, _)) in tenants.iter().zip(&obstructions) {
        channel.close(200, "".into()).await?;
        until("the backlog is ready", async || tenant.broker.state().await.message_count() > 0).await;
    }

    server.restart().await;
    let posted = tenants.iter().map(|tenant| tenant.posted).sum::<usize>().to_string();
    until("the backlog is recorded", async || installation.sql("SELECT count(*) FROM postings").await == posted).await;
    for tenant in &tenants {
        until("the queue is consumed", async || tenant.broker.state().await.message_count() == 0).await;
    }
    tenants[1].book.fund("wallet", 1).await.refused(403, "0131");
    installation.verify().await;
    Ok(())
}
