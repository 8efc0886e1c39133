//! A Redis that allows less than everything.

use harness::server::{Installation, Shape};
use harness::services::{Kind, Service};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::rig::open_book;

/// The rights that the manual names.
pub const USER: &str = "user partida on >secret ~partida:* +@connection +@scripting +@read +@write -@dangerous \
    +time +info +role +cluster|slots";
pub const LOGIN: [(&str, &str); 2] = [("REDIS_USER", "partida"), ("REDIS_PASSWORD", "secret")];

pub fn url_with_login(redis: &Service) -> String {
    format!("redis://partida:secret@{}", redis.address())
}

pub async fn assert_stops(installation: &Installation, reason: &str) {
    let Err(outcome) = installation.try_start().await else { panic!("the server started in spite of {reason}") };
    assert!(outcome.stderr.contains(reason) && !outcome.stderr.contains("secret"), "{outcome}");
}

#[tokio::test]
async fn an_acl_user_is_enough_with_sentinel() {
    let _turn = crate::shared_turn().await;
    let redis = Service::start(Kind::Redis, &[USER]).await;
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", redis.port());
    let sentinel = Service::start(Kind::Sentinel, &[&monitor, "user watcher on >other +@all"]).await;
    let installation = Installation::new(Shape::Postgres).await.with_all(LOGIN).with_all([
        ("REDIS_HOST", sentinel.address().as_str()),
        ("REDIS_MASTER_NAME", "main"),
        ("REDIS_SENTINEL_USER", "watcher"),
        ("REDIS_SENTINEL_PASSWORD", "other"),
    ]);
    let server = installation.start().await;
    server.client().get("/readyz").await.expect(200);
    open_book(&server).await.fund("alice", 100).await.created();
    assert_stops(&installation.with("REDIS_USER", "stranger"), "cannot use Redis").await;
}

#[tokio::test]
async fn a_redis_that_cannot_take_postings_stops_the_start_or_fails_the_probe() {
    let _turn = crate::shared_turn().await;
    let redis = Service::start(Kind::Redis, &[USER]).await;
    let installation = Installation::new(Shape::Postgres).await.with("REDIS_URL", url_with_login(&redis));
    let tell = async |command| assert_eq!(redis.control(command).await, "OK");
    for (fault, reason, mend) in [
        ("CONFIG SET maxmemory-policy volatile-lru", "volatile-lru", "CONFIG SET maxmemory-policy noeviction"),
        ("ACL SETUSER partida -info", "'info'", "ACL SETUSER partida +info"),
        ("ACL SETUSER partida -evalsha", "'evalsha'", "ACL SETUSER partida +evalsha"),
        ("ACL SETUSER partida -zadd", "cannot use Redis", "ACL SETUSER partida +zadd"),
        ("ACL SETUSER partida resetkeys", "cannot use Redis", "ACL SETUSER partida ~partida:*"),
    ] {
        tell(fault).await;
        assert_stops(&installation, reason).await;
        tell(mend).await;
    }

    let server = installation.start().await;
    let check = async || server.client().get("/readyz").await.body["checks"]["redis"]["status"].take();
    assert_eq!(check().await, "up");
    for (fault, mend) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("ACL SETUSER partida -hset", "ACL SETUSER partida +hset"),
    ] {
        tell(fault).await;
        assert_eq!(check().await, "down", "{fault}");
        tell(mend).await;
        assert_eq!(check().await, "up", "{mend}");
    }
}

/// Redis Cloud and Redis Software refuse `INFO` there.
#[tokio::test]
async fn a_promotion_is_noticed_without_info_in_a_script() -> std::io::Result<()> {
    let _turn = crate::shared_turn().await;
    let redis = Service::start(Kind::Redis, &["enable-debug-command yes"]).await;
    let mut monitor = BufReader::new(TcpStream::connect(redis.address()).await?);
    monitor.write_all(b"MONITOR\r\n").await?;
    let installation = Installation::new(Shape::Postgres).await.with("REDIS_URL", redis.url());
    let server = installation.start().await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();

    // As behind a proxy, the connection outlasts the change.
    let epoch = async || installation.sql("SELECT epoch FROM journals").await;
    let first = epoch().await;
    assert_eq!(redis.control("DEBUG CHANGE-REPL-ID").await, "OK");
    book.pay("alice", "bob", 30).await.created();
    assert_ne!(epoch().await, first);
    assert_eq!(book.available("bob").await, "30");

    redis.control("ECHO the-end").await;
    let mut commands = Vec::new();
    while !commands.ends_with(b"\"the-end\"\r\n") && monitor.read_until(b'\n', &mut commands).await? > 0 {}
    let commands = String::from_utf8_lossy(&commands);
    assert!(commands.contains(r#"lua] "HSET""#) && !commands.contains(r#"lua] "INFO""#));
    Ok(())
}
