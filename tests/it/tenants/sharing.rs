//! Tenants side by side on one server: keys, quotas and load.

use anyhow::Result;
use harness::client::{Credentials, Reply, eventually, until};
use harness::server::{Installation, Shape};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{ORGANIZATIONS, customer, knock, platform};
use crate::bank::{at_once, tally};

on_shapes!([Embedded, Redis]: an_idempotency_key_is_one_tenants_own);

async fn an_idempotency_key_is_one_tenants_own(shape: Shape) {
    let server = platform(shape).await.start().await;
    for (name, amount) in [("a", "1"), ("b", "1"), ("c", "2")] {
        let (_, book) = customer(&server, &format!("{name} --id {name}")).await;
        for is_repeat in [false, true] {
            let reply = book.fund("wallet", amount).key("same").await;
            assert_eq!((reply.status, reply.replayed()), (201, is_repeat), "{reply}");
        }
        assert_eq!(book.available("wallet").await, amount);
        if shape == Shape::Redis {
            let key = format!("partida:*:{name}:{{{}}}:state", book.ledger);
            assert_eq!(server.installation().redis(&["KEYS", &key]).await.lines().count(), 1);
        }
    }
}

#[track_caller]
fn assert_over_quota(reply: Reply) {
    assert_eq!(reply.header("Retry-After"), "1", "{reply}");
    reply.refused(429, "P005");
}

#[tokio::test]
async fn a_tenant_past_its_rate_is_refused_and_another_is_not() {
    let server = platform(Shape::Embedded).await.start().await;
    let ((_, loud), (_, quiet)) = (customer(&server, "loud").await, customer(&server, "quiet").await);
    server.installation().registry("quota loud --requests-per-second 2").await;
    let mut posted = 0;
    let refusal = eventually("the quota holds", async || {
        let flood = at_once((0..10).map(|_| loud.fund("wallet", 1).key(fastrand::u64(..))));
        let (flood, others) = tokio::join!(flood, at_once((0..10).map(|_| knock(&quiet))));
        assert_eq!(tally(&others), ["10 x 200"]);
        posted += flood.iter().filter(|reply| reply.status == 201).count();
        flood.into_iter().find(|reply| reply.status != 201)
    });
    assert_over_quota(refusal.await);
    assert_eq!(server.installation().sql("SELECT count(*) FROM postings").await, posted.to_string());
    until("the tenant is served again", async || knock(&loud).await.status == 200).await;
}

#[tokio::test]
async fn a_tenant_with_too_much_in_flight_is_refused_and_another_is_not() -> Result<()> {
    let server = platform(Shape::Embedded).await.with("TENANT_REQUESTS_IN_FLIGHT", 1).start().await;
    let ((credentials, slow), (_, quiet)) = (customer(&server, "slow").await, customer(&server, "quiet").await);

    // The server asks for the body only once it has admitted the request, which then stays in flight.
    let head = format!(
        "POST {ORGANIZATIONS} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {}\r\n\
         Content-Type: application/json\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n",
        credentials.token(&server).await
    );
    let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).await?;
    stream.write_all(head.as_bytes()).await?;
    assert_eq!(BufReader::new(&mut stream).lines().next_line().await?.as_deref(), Some("HTTP/1.1 100 Continue"));

    assert_over_quota(knock(&slow).await);
    knock(&quiet).await.expect(200);
    drop(stream);
    until("the tenant is served again", async || knock(&slow).await.status == 200).await;
    Ok(())
}

#[tokio::test]
async fn bench_spreads_its_load_over_new_tenants() {
    let installation = platform(Shape::Postgres).await;
    let server = installation.start().await;
    let token = Credentials::of_new_client(&installation, "--admin").await.token(&server).await;
    let command = format!("bench --url {} --tenants 3 --connections 3 --duration 1 --accounts 6", server.url());
    let bench = Installation::embedded().with("LEDGER_TOKEN", token);
    let report = bench.run(&command.split(' ').collect::<Vec<_>>()).await.success();
    assert!(report.contains("The balances are right."), "{report}");
    assert_eq!(installation.sql("SELECT count(DISTINCT tenant_id) FROM journals WHERE head > 1").await, "3");
    installation.verify().await;
}
