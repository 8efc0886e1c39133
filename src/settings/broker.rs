//! Settings for RabbitMQ: the queue of async mode, its consumer and the circuit breaker.

use std::num::{NonZeroU16, NonZeroU32};

use anyhow::{Context, anyhow, ensure};
use confique::Config;
use lapin::types::ShortString;
use lapin::uri::{AMQPScheme, AMQPUri, AMQPUserInfo};

use super::{Text, millis, seconds};
use crate::broker::{BreakerSettings, BrokerSettings, Topology, amqp_uri};

#[derive(Config)]
pub struct Broker {
    /// Answer a posting once RabbitMQ has confirmed it. When false, a configured queue is still emptied.
    #[config(env = "RABBITMQ_TRANSACTION_ASYNC", default = false)]
    is_async: bool,
    /// amqp://user:password@host:5672/vhost, or amqps:// for TLS. A private CA goes in SSL_CERT_FILE.
    #[config(env = "RABBITMQ_URL")]
    url: Option<Text>,
    /// Midaz's way to say the same. RABBITMQ_URL wins.
    #[config(env = "RABBITMQ_HOST")]
    host: Option<Text>,
    /// Only the scheme: amqp or amqps.
    #[config(env = "RABBITMQ_URI", default = "amqp")]
    scheme: Text,
    /// The AMQP port, by default the scheme's. Midaz's RABBITMQ_PORT_AMQP is the management port, and is not used.
    #[config(env = "RABBITMQ_PORT_HOST")]
    port: Option<NonZeroU16>,
    #[config(env = "RABBITMQ_VHOST", default = "/")]
    vhost: Text,
    #[config(env = "RABBITMQ_DEFAULT_USER")]
    user: Option<Text>,
    #[config(env = "RABBITMQ_DEFAULT_PASS")]
    password: Option<Text>,
    /// Refuse to start unless the scheme is amqps.
    #[config(env = "RABBITMQ_TLS", default = false)]
    demands_tls: bool,
    /// A login for consuming, which needs only to read the queue. By default the same as for publishing.
    #[config(env = "RABBITMQ_CONSUMER_USER")]
    consumer_user: Option<Text>,
    #[config(env = "RABBITMQ_CONSUMER_PASS")]
    consumer_password: Option<Text>,
    /// The default queue and key get the installation's name appended. Others must be this installation's alone.
    #[config(
        env = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE",
        default = "transaction.transaction_balance_operation.queue"
    )]
    queue: Text,
    #[config(
        env = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_KEY",
        default = "transaction.transaction_balance_operation.key"
    )]
    key: Text,
    #[config(
        env = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_EXCHANGE",
        default = "transaction.transaction_balance_operation.exchange"
    )]
    exchange: Text,
    /// A publish that is not confirmed in this time is written directly.
    #[config(env = "RABBITMQ_OPERATION_TIMEOUT", default = "2s")]
    publish_timeout: Text,
    /// The consumer holds up to workers × prefetch messages. A message carries a batch of postings.
    #[config(env = "RABBITMQ_NUMBERS_OF_WORKERS", default = 5)]
    workers: NonZeroU16,
    #[config(env = "RABBITMQ_NUMBERS_OF_PREFETCH", default = 10)]
    prefetch: NonZeroU16,
    /// Record many messages in one database transaction. When false, one at a time.
    #[config(env = "BULK_RECORDER_ENABLED", default = true)]
    is_bulk: bool,
    /// Messages in one transaction. 0 means workers × prefetch.
    #[config(env = "BULK_RECORDER_SIZE", default = 0)]
    bulk_size: u16,
    /// How long the first message of a bulk waits for the others.
    #[config(env = "BULK_RECORDER_FLUSH_TIMEOUT_MS", default = 100)]
    bulk_wait: NonZeroU32,
    /// Rows of one table in one statement. A larger journal entry is still written whole.
    #[config(env = "BULK_RECORDER_MAX_ROWS_PER_INSERT", default = 1000)]
    statement_rows_max: NonZeroU32,
    /// With one tenant, a breaker opens after this many failures in a row...
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_CONSECUTIVE_FAILURES", default = 15)]
    consecutive_failures: NonZeroU32,
    /// ...or at this percentage of failures, among at least MIN_REQUESTS publishes in a window of INTERVAL seconds.
    #[config(
        env = "RABBITMQ_CIRCUIT_BREAKER_FAILURE_RATIO",
        default = 50,
        validate((1..=100).contains(failure_percent), "must be a percentage from 1 to 100")
    )]
    failure_percent: u32,
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_MIN_REQUESTS", default = 10)]
    calls_min: NonZeroU32,
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_INTERVAL", default = 120)]
    window: NonZeroU32,
    /// It stays open for this many seconds, and then lets MAX_REQUESTS probes through.
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_TIMEOUT", default = 30)]
    open_for: NonZeroU32,
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_MAX_REQUESTS", default = 3)]
    probes: NonZeroU32,
    /// A health check, every so many seconds, closes it as soon as the broker is well.
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_HEALTH_CHECK_INTERVAL", default = 30)]
    health_check_interval: NonZeroU32,
    #[config(env = "RABBITMQ_CIRCUIT_BREAKER_HEALTH_CHECK_TIMEOUT", default = 10)]
    health_check_timeout: NonZeroU32,
}

impl Broker {
    pub fn settings(&self) -> anyhow::Result<Option<BrokerSettings>> {
        let Some(producer) = self.producer()? else {
            ensure!(!self.is_async, "RABBITMQ_TRANSACTION_ASYNC needs RABBITMQ_URL or RABBITMQ_HOST");
            return Ok(None);
        };
        let mut consumer = producer.clone();
        set_credentials(&mut consumer, &self.consumer_user, &self.consumer_password);
        let name = |part: &str, text: &Text| {
            ShortString::try_new(text.to_string())
                .map_err(|_| anyhow!("RABBITMQ_TRANSACTION_BALANCE_OPERATION_{part} must be at most 255 bytes"))
        };
        let messages_in_flight = self.workers.get().saturating_mul(self.prefetch.get());
        let bulk_size = match self.bulk_size {
            _ if !self.is_bulk => 1,
            0 => messages_in_flight,
            size => size,
        };
        Ok(Some(BrokerSettings {
            producer,
            consumer,
            topology: Topology {
                exchange: name("EXCHANGE", &self.exchange)?,
                key: name("KEY", &self.key)?,
                queue: name("QUEUE", &self.queue)?,
            },
            exchange_suffix: String::new(),
            is_async: self.is_async,
            publish_timeout: humantime::parse_duration(&self.publish_timeout).context("RABBITMQ_OPERATION_TIMEOUT")?,
            breaker: Some(BreakerSettings {
                consecutive_failures: self.consecutive_failures.get(),
                failure_percent: self.failure_percent,
                calls_min: self.calls_min.get(),
                window: seconds(self.window),
                open_for: seconds(self.open_for),
                probes: self.probes.get(),
            }),
            health_check_interval: seconds(self.health_check_interval),
            health_check_timeout: seconds(self.health_check_timeout),
            // With a prefetch smaller than a bulk, no bulk could fill up, and each would wait for its timeout.
            prefetch: messages_in_flight.max(bulk_size),
            bulk_size: bulk_size.into(),
            bulk_wait: millis(self.bulk_wait),
        }))
    }

    pub fn statement_rows_max(&self) -> usize {
        self.statement_rows_max.get() as usize
    }

    pub(super) fn is_plaintext(&self) -> anyhow::Result<bool> {
        Ok(self.producer()?.is_some_and(|uri| uri.scheme == AMQPScheme::AMQP))
    }

    fn producer(&self) -> anyhow::Result<Option<AMQPUri>> {
        let uri = match (&self.url, &self.host) {
            (Some(url), _) => amqp_uri("RABBITMQ_URL", url)?,
            (None, Some(host)) => {
                let mut uri = amqp_uri("RABBITMQ_URI with RABBITMQ_HOST", &format!("{}://{}", &*self.scheme, &**host))?;
                uri.authority.port = self.port.map_or(uri.authority.port, NonZeroU16::get);
                uri.vhost = self.vhost.to_string();
                set_credentials(&mut uri, &self.user, &self.password);
                uri
            }
            (None, None) => return Ok(None),
        };
        ensure!(
            !self.demands_tls || uri.scheme == AMQPScheme::AMQPS,
            "RABBITMQ_TLS is true, so the scheme must be amqps"
        );
        Ok(Some(uri))
    }
}

fn set_credentials(uri: &mut AMQPUri, user: &Option<Text>, password: &Option<Text>) {
    if let Some(user) = user {
        uri.authority.userinfo =
            AMQPUserInfo { username: user.to_string(), password: password.as_deref().unwrap_or_default().into() };
    }
}
