//! Redis Cluster, and services that speak TLS only. The storm covers Sentinel.

use std::path::Path;
use std::process::Command;

use futures_util::future::join_all;
use harness::client::until;
use harness::server::{Installation, Shape, finish};
use harness::services::{Kind, Service};

use crate::redis::{LOGIN, USER, assert_stops, url_with_login};
use crate::rig::{Recording, answer, available, open_book, start_with_broker};

#[tokio::test]
async fn a_redis_cluster_serves_and_recovers_from_a_flush() {
    let _turn = crate::shared_turn().await;
    let masters = join_all([(); 3].map(|()| Service::start(Kind::Redis, &["cluster-enabled yes", USER]))).await;
    let addresses: Vec<_> = masters.iter().map(Service::address).collect();
    form_cluster(&masters).await;
    let installation = Installation::new(Shape::Postgres).await.with("REDIS_HOST", addresses.join(",")).with_all(LOGIN);
    let by_one_address = installation.with("REDIS_URL", url_with_login(&masters[0]));
    let (a, b) = (installation.start().await, by_one_address.start().await);

    let mut books = Vec::new();
    until("every master holds a ledger", async || {
        let book = open_book(&a).await;
        book.fund("alice", 100).await.created();
        book.on(&b).pay("alice", "bob", 30).await.created();
        books.push(book);
        let ledgers = join_all(masters.iter().map(|master| master.control("KEYS partida:*:balances"))).await;
        ledgers.iter().all(|keys| !keys.is_empty())
    })
    .await;

    for master in &masters {
        assert_eq!(master.control("FLUSHALL").await, "OK");
    }
    for book in &books {
        answer(book.pay("alice", "bob", 71).key("too much")).await.refused(422, "0018");
        answer(book.on(&b).pay("alice", "bob", 70).key("the rest")).await.created();
        assert_eq!(available(answer(book.balances("bob")).await), "100");
    }
    installation.verify().await;

    assert_stops(&installation.with("REDIS_USER", "stranger"), "cannot use Redis").await;
    assert_eq!(masters[2].control("CONFIG SET maxmemory-policy allkeys-lru").await, "OK");
    assert_stops(&by_one_address, "allkeys-lru").await;
    for master in &masters {
        assert_eq!(master.control("ACL SETUSER partida -cluster").await, "OK");
    }
    assert_stops(&installation, "cluster|slots").await;
}

#[tokio::test]
async fn every_service_is_reached_over_tls_and_its_certificate_is_checked() {
    let _turn = crate::shared_turn().await;
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = |name| folder.path().join(name);
    make_certificates(folder.path()).await;
    let (certificate, key, authority, stranger) =
        (file("server.crt"), file("server.key"), file("ca.crt"), file("other.crt"));
    let start = |kind| Service::start_with_tls(kind, &certificate, &key);
    let (postgres, redis, broker) = tokio::join!(start(Kind::Postgres), start(Kind::Redis), start(Kind::RabbitMq));
    let database = |root: &Path| format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), root.display());
    let installation = Installation::from_settings([("REDIS_URL", redis.url()), ("ALLOW_INSECURE_TLS", "false")])
        .with("DATABASE_URL", database(&authority))
        .with("SSL_CERT_FILE", authority.display())
        .with_queue_at(broker.url());

    let server = start_with_broker(&installation).await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();
    let recording = Recording::control(&installation).await;
    recording.pay_through_queue(&book, 30).await;
    recording.resume().await;
    until("both postings are recorded", async || book.count().await == 2).await;
    installation.verify().await;
    drop(server);

    let distrustful = installation.with("SSL_CERT_FILE", stranger.display());
    let Err(outcome) = distrustful.with("DATABASE_URL", database(&stranger)).try_start().await else {
        panic!("PostgreSQL was trusted on an unknown authority");
    };
    assert!(outcome.stderr.contains("certificate"), "{outcome}");
    let required = |root| distrustful.with("DATABASE_URL", database(root).replace("verify-full", "require"));
    assert_stops(&required(&stranger), "certificate").await;
    let server = required(&authority).start().await;
    for service in ["Redis", "RabbitMQ"] {
        let is_refusal = |line: &str| line.contains(service) && line.contains("certificate");
        until(&format!("{service}'s certificate is refused"), async || server.log().lines().any(is_refusal)).await;
    }
    assert_eq!(server.client().get("/readyz").await.expect(503)["checks"]["redis"]["status"], "down");
}

async fn form_cluster(masters: &[Service]) {
    for (master, slots) in masters.iter().zip(["0 5460", "5461 10922", "10923 16383"]) {
        assert_eq!(master.control(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await, "OK");
        let (port, bus) = (masters[0].port(), masters[0].port() + 1);
        assert_eq!(master.control(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}")).await, "OK");
    }
    for master in masters {
        until("the cluster is formed", async || master.control("CLUSTER INFO").await.contains("state:ok")).await;
    }
}

/// Two authorities, `ca` and `other`, and a certificate for 127.0.0.1 from the first.
async fn make_certificates(folder: &Path) {
    let signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, extra) in [("ca", ""), ("other", ""), ("server", signed)] {
        let request = format!("req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt");
        let mut command = Command::new("openssl");
        command.current_dir(folder).args(request.split(' ')).args(extra.split_whitespace());
        finish(command).await.success();
    }
}
