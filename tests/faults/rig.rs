//! Two replicas on one ledger, and the means to break what they depend on.

mod queue;
mod recording;

use std::ops::Deref;
use std::time::{Duration, Instant};

use harness::client::{Book, Reply, Request, eventually, transfer, until};
use harness::proxy::Proxy;
use harness::server::{Installation, Server, Shape};
use harness::services::{Kind, Service};
use serde_json::Value;
use tokio::sync::RwLockReadGuard;

pub use queue::Interceptor;
pub use recording::Recording;

/// Travels with a posting in the clear, so that a proxy can tell it from other traffic.
pub const TAG: &str = "follow this payment";

/// How long a server is given to show a wrong answer, where the right thing is to wait.
const WATCH: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Sync,
    Async,
}

/// At the start `alice` has 100, `bob` has nothing, and all of that is recorded.
pub struct Rig {
    /// In async mode, the queue's active consumer.
    pub a: Replica,
    pub b: Replica,
    /// Reaches the services without a proxy.
    pub installation: Installation,
    pub recording: Recording,
    pub redis: Service,
    _turn: RwLockReadGuard<'static, ()>,
}

/// A server that reaches each service through a proxy of its own. It is also a client for the ledger.
pub struct Replica {
    pub server: Server,
    pub to_database: Proxy,
    pub to_redis: Proxy,
    /// Leads nowhere that matters in sync mode.
    pub to_broker: Proxy,
    book: Book,
}

impl Rig {
    pub async fn start(mode: Mode) -> Self {
        Self::start_with(mode, &[]).await
    }

    pub async fn start_with(mode: Mode, settings: &[(&str, &str)]) -> Self {
        let turn = crate::shared_turn().await;
        // A snapshot then holds every write that was answered.
        let redis = Service::start(Kind::Redis, &["appendfsync always"]).await;
        let installation = Installation::new(Shape::Postgres).await.with("REDIS_URL", redis.url()).with_queue();
        let installation = installation.with_all(settings.iter().copied());
        let a = Replica::start(&installation, mode, None).await;
        if mode == Mode::Async {
            queue::await_consumer(&installation).await;
        }
        let b = Replica::start(&installation, mode, Some(&a)).await;
        let recording = Recording::control(&installation).await;
        // Both post, so that neither meets the ledger for the first time during the test.
        for replica in [&a, &b] {
            replica.fund("alice", 50).key(replica.server.pid()).await.created();
        }
        let rig = Self { a, b, installation, recording, redis, _turn: turn };
        rig.recorded(2).await;
        rig
    }

    /// Waits until the database holds this many postings, without a request to any replica.
    pub async fn recorded(&self, postings: usize) {
        let count = async || self.installation.sql("SELECT count(*) FROM postings").await;
        until(&format!("{postings} postings are recorded"), async || count().await == postings.to_string()).await;
    }

    /// A payment from `alice` to `bob` on the first replica, which has the [`TAG`].
    pub fn tagged_payment(&self, amount: u32) -> Request {
        let mut body = transfer("alice", "bob", amount);
        body["description"] = TAG.into();
        self.a.send(body).key("tagged")
    }

    pub async fn flush_redis(&self) {
        assert_eq!(self.redis.control("FLUSHALL").await, "OK");
    }

    /// Runs `fault` while both replicas are dead, so that nothing they held in memory can make up for it.
    pub async fn while_down(&mut self, fault: impl AsyncFnOnce(&mut Self)) {
        self.a.server.kill();
        self.b.server.kill();
        fault(self).await;
        self.a.server.restart().await;
        self.b.server.restart().await;
    }

    /// Asserts that both replicas show `alice` to have paid this much to `bob`, and that the books are sound.
    pub async fn assert_paid(&self, amount: u32) {
        for replica in [&self.a, &self.b] {
            assert_eq!(available(answer(replica.balances("alice")).await), (100 - amount).to_string());
            assert_eq!(available(answer(replica.balances("bob")).await), amount.to_string());
        }
        self.installation.verify().await;
    }
}

impl Replica {
    async fn start(installation: &Installation, mode: Mode, first: Option<&Book>) -> Self {
        let proxy = async |name| Proxy::to(installation.setting(name)).await;
        let (to_database, to_redis) = (proxy("DATABASE_URL").await, proxy("REDIS_URL").await);
        let to_broker = proxy("RABBITMQ_URL").await;
        let proxied = installation.with("DATABASE_URL", to_database.url()).with("REDIS_URL", to_redis.url());
        let server = match mode {
            Mode::Sync => proxied.without("RABBITMQ_URL").without("RABBITMQ_TRANSACTION_ASYNC").start().await,
            Mode::Async => start_with_broker(&proxied.with("RABBITMQ_URL", to_broker.url())).await,
        };
        let book = match first {
            Some(book) => book.on(&server),
            None => open_book(&server).await,
        };
        Self { server, to_database, to_redis, to_broker, book }
    }
}

impl Deref for Replica {
    type Target = Book;

    fn deref(&self) -> &Book {
        &self.book
    }
}

/// A ledger with the empty accounts `alice` and `bob`.
pub async fn open_book(server: &Server) -> Book {
    let book = Book::open(server).await;
    book.account("alice").await;
    book.account("bob").await;
    book
}

pub async fn start_with_broker(installation: &Installation) -> Server {
    let server = installation.start().await;
    broker_is_up(&server).await;
    server
}

pub async fn broker_is_up(server: &Server) {
    until("the broker is reported up", async || broker_check(server).await["status"] == "up").await;
}

/// What `/readyz` says of the broker, which never makes a replica unready.
pub async fn broker_check(server: &Server) -> Value {
    server.client().get("/readyz").await.expect(200)["checks"]["rabbitmq"].take()
}

/// Repeats a request while the ledger says that it is busy recovering. A posting needs a key for this.
pub async fn answer(request: Request) -> Reply {
    eventually("the ledger answers", async || Some(request.clone().await).filter(is_answer)).await
}

/// Like [`answer`], for a ledger that may rightly have none to give yet.
pub async fn early_answer(request: Request) -> Option<Reply> {
    let start = Instant::now();
    while start.elapsed() < WATCH {
        match request.clone().timeout(WATCH).attempt().await {
            Ok(reply) if is_answer(&reply) => return Some(reply),
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
    None
}

fn is_answer(reply: &Reply) -> bool {
    reply.status != 503 || reply.code() == "P001"
}

#[track_caller]
pub fn available(balances: Reply) -> String {
    balances.expect(200)["items"][0]["available"].as_str().expect("an amount").to_owned()
}

/// Asserts the 503 of an unknown outcome, and returns the transaction that it names.
#[track_caller]
pub fn unknown_outcome(reply: Reply) -> String {
    reply.refused(503, "0095")["transactionId"].as_str().expect("the error names the transaction").to_owned()
}
