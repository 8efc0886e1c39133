//! Live state in Redis, shared by all replicas. Each call is one function of `ledger.lua`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use deadpool_redis::redis::{FromRedisValue, Script, ScriptInvocation, Value};
use uuid::Uuid;

use super::connection::{Client, RedisAddress, Scripts};
use super::{Appended, Changed, Health, Inspection, Journal, Live, Marks, Offer, changes};
use crate::error::{Error, Result};
use crate::ids::{DEFAULT_TENANT, EpochId};
use crate::posting::{BalanceNumber, Entry, Position};
use crate::protocol::Rule;
use crate::store::installation::Installation;
use crate::store::tables::journal::State;

const SOURCE: &str = include_str!("ledger.lua");
/// The same script is loaded twice. Redis refuses this one up front when it is out of memory, so that it never
/// stops halfway.
static GROWING: LazyLock<Script> = LazyLock::new(|| Script::new(&format!("#!lua\n{SOURCE}")));
/// Redis runs this one even when it is out of memory, so that reads and clean-ups go on.
static STEADY: LazyLock<Script> = LazyLock::new(|| Script::new(&format!("#!lua flags=allow-oom\n{SOURCE}")));
static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));

/// A Redis, which any number of installations may share.
#[derive(Clone)]
pub struct Redis {
    client: Arc<dyn Scripts>,
    /// A balance that is synced and has not changed for this long leaves Redis.
    cold_after: Duration,
}

/// What Redis knows of the database that uses it under an installation's name. The fields are those of
/// [`Installation`].
pub struct RedisClaim {
    /// This is in microseconds.
    pub settled_at: i64,
    pub mark: String,
    pub renewals: i64,
}

/// The ledgers of one installation.
struct Ledgers {
    client: Arc<dyn Scripts>,
    installation: String,
    /// Tells replicas apart when they take turns.
    replica: String,
    cold_after: Duration,
}

impl Redis {
    pub fn new(address: RedisAddress, cold_after: Duration) -> anyhow::Result<Self> {
        Ok(Self::through(Arc::new(Client::new(address)?), cold_after))
    }

    pub fn through(client: Arc<dyn Scripts>, cold_after: Duration) -> Self {
        Self { client, cold_after }
    }

    pub fn live_state(&self, installation_name: &str) -> Arc<dyn Live> {
        Arc::new(Ledgers {
            client: self.client.clone(),
            installation: installation_name.into(),
            replica: Uuid::new_v4().to_string(),
            cold_after: self.cold_after,
        })
    }

    pub async fn read_claim(&self, installation: &Installation) -> Result<Option<RedisClaim>> {
        self.run_claim(&claim_call(installation)).await
    }

    /// Returns the claim as it then is.
    pub async fn renew_claim(&self, installation: &Installation, renewals: i64) -> Result<Option<RedisClaim>> {
        let settled_at = installation.settled_at.micros();
        let mark = Uuid::new_v4().to_string();
        self.run_claim(claim_call(installation).arg(settled_at).arg(mark).arg(renewals)).await
    }

    async fn run_claim(&self, call: &ScriptInvocation<'_>) -> Result<Option<RedisClaim>> {
        let fields: Option<_> = parse(self.client.run(call).await?)?;
        Ok(fields.map(|(settled_at, mark, renewals)| RedisClaim { settled_at, mark, renewals }))
    }
}

fn claim_call(installation: &Installation) -> ScriptInvocation<'static> {
    CLAIM.key(format!("partida:{}:claim", installation.name))
}

impl Ledgers {
    /// The braces are a hash tag, which keeps a ledger's keys on one node of a Cluster.
    fn call(&self, script: &'static Script, function: &str, journal: &Journal) -> ScriptInvocation<'static> {
        let Journal { tenant_id, ledger_id, .. } = journal;
        let prefix = match (journal.is_unnamed(), tenant_id.as_str()) {
            (false, _) => format!("partida:{}:{tenant_id}:{{{ledger_id}}}:", self.installation),
            (true, DEFAULT_TENANT) => format!("partida:{{{ledger_id}}}:"),
            (true, _) => format!("partida:{tenant_id}:{{{ledger_id}}}:"),
        };
        let mut call = script.prepare_invoke();
        for name in ["state", "tail", "balances", "changed", "cooling"] {
            call.key([&prefix, name].concat());
        }
        call.arg(function).arg(journal.epoch.to_string());
        call
    }

    async fn run<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<T> {
        parse(self.client.run(call).await?)
    }

    async fn run_on_master<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<(T, String)> {
        let (answer, incarnation) = self.client.run_on_master(call).await?;
        Ok((parse(answer)?, incarnation))
    }

    async fn inspect_once(&self, journal: &Journal) -> Result<Inspection> {
        let mut call = self.call(&STEADY, "inspect", journal);
        let (answer, incarnation) = self.run_on_master(call.arg(journal.head)).await?;
        let (durable, recorded, health): (_, _, Option<(String, i64, u64)>) = answer;
        let health = health.filter(|(installed_on, ..)| is_trusted(installed_on, &incarnation));
        Ok(Inspection {
            marks: Marks { durable, recorded },
            health: health.map(|(_, head, idle)| Health { head, idle: Duration::from_millis(idle) }),
        })
    }
}

#[async_trait]
impl Live for Ledgers {
    async fn install(&self, journal: &Journal, previous_epoch: EpochId) -> Result<()> {
        let ((), incarnation) = self.run_on_master(&self.call(&STEADY, "locate", journal)).await?;
        let arguments = (journal.head, previous_epoch.to_string(), incarnation);
        self.run(self.call(&STEADY, "install", journal).arg(arguments)).await
    }

    async fn append(&self, journal: &Journal, head: i64, offer: Option<Offer<'_>>, marks: Marks) -> Result<Appended> {
        let entry = offer.and_then(|offer| offer.entry);
        let mut call = self.call(if entry.is_some() { &GROWING } else { &STEADY }, "append", journal);
        call.arg(head).arg(marks.durable).arg(marks.recorded).arg(&self.replica);
        if let Some(offer) = offer {
            call.arg(millis(offer.turn));
        }
        if let Some(entry) = entry {
            call.arg(entry.encoded());
            for (number, position) in changes(entry) {
                call.arg(number).arg(position.to_string());
            }
        }
        let (answer, incarnation) = self.run_on_master::<Option<(String, i64, Vec<Vec<u8>>, bool)>>(&call).await?;
        Ok(match answer.filter(|(installed_on, ..)| is_trusted(installed_on, &incarnation)) {
            None => Appended::Lost,
            Some((_, durable, missed, false)) if missed.is_empty() => Appended::Current { durable },
            Some((_, durable, missed, is_anothers_turn)) => {
                let missed = missed.iter().map(|bytes| Entry::decode(bytes)).collect::<Result<_, _>>()?;
                Appended::Behind { missed, durable, is_anothers_turn }
            }
        })
    }

    async fn inspect(&self, journal: &Journal) -> Result<Inspection> {
        let inspection = self.inspect_once(journal).await?;
        if inspection.health.is_some() || journal.state != State::Open {
            return Ok(inspection);
        }
        // After a failover, the epoch may be alive and well on the new master.
        self.client.rediscover().await;
        let second = self.inspect_once(journal).await?;
        Ok(Inspection { marks: std::cmp::max_by_key(inspection.marks, second.marks, |marks| marks.durable), ..second })
    }

    async fn retire(&self, journal: &Journal, idle: Duration) -> Result<bool> {
        let mut call = self.call(&STEADY, "retire", journal);
        let (installed_on, incarnation): (Option<String>, _) =
            self.run_on_master(call.arg(journal.head).arg(millis(idle))).await?;
        Ok(installed_on == Some(incarnation))
    }

    async fn discard(&self, closed: &Journal) -> Result<()> {
        self.run(self.call(&STEADY, "discard", closed).arg(closed.head)).await
    }

    async fn take_changed(&self, journal: &Journal, count: usize, age: Duration) -> Result<Changed> {
        let mut call = self.call(&STEADY, "take_changed", journal);
        let (taken, behind) = self.run(call.arg(count).arg(millis(age)).arg(millis(self.cold_after))).await?;
        Ok(Changed { taken, behind })
    }

    async fn synced(&self, journal: &Journal, versions: &[(BalanceNumber, i64)]) -> Result<()> {
        self.run(self.call(&STEADY, "synced", journal).arg(versions)).await
    }

    async fn balances(&self, journal: &Journal) -> Result<Vec<(BalanceNumber, Position)>> {
        let mut balances = Vec::new();
        let mut cursor = "0".to_owned();
        loop {
            let page: Vec<(BalanceNumber, String)>;
            (cursor, page) = self.run(self.call(&STEADY, "balances", journal).arg(&cursor)).await?;
            for (number, position) in page {
                balances.push((number, position.parse()?));
            }
            if cursor == "0" {
                return Ok(balances);
            }
        }
    }

    async fn ping(&self) -> Option<Result<()>> {
        Some(self.client.ping().await)
    }
}

fn is_trusted(installed_on: &str, incarnation: &str) -> bool {
    installed_on == incarnation || !Rule::Incarnation.is_kept()
}

fn parse<T: FromRedisValue>(answer: Value) -> Result<T> {
    T::from_redis_value(answer).map_err(|error| Error::unavailable("Redis", error))
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}
