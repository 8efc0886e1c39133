//! The statements that wait for a connection, in groups that will each run as one.
//!
//! There is no timer: a lone statement goes at once, and load makes groups. Unlike a [`Batcher`](crate::store::Batcher),
//! which takes whatever waits, a connection takes only the oldest group, so the others go on growing meanwhile.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::{FutureExt, TryStreamExt};
use sea_orm::sqlx::postgres::PgRow;
use sea_orm::sqlx::{self, AssertSqlSafe, Row};
use sea_orm::{QueryResult, Statement, Values};
use sea_query_sqlx::SqlxValues;
use tokio::sync::oneshot;

use super::merged;
use crate::error::{Error, Result};
use crate::store::session::DedicatedConnection;
use crate::store::with_timeout;

/// A statement that asks for more rows gains little by sharing, and would hold up the others.
const STATEMENT_ROWS_MAX: usize = 256;
const GROUP_ROWS_MAX: usize = 2048;
/// A group's statement is broken off once it has returned this much, since only then is the size of its rows known.
const GROUP_BYTES_MAX: usize = 2 << 20;
/// The memory that a row takes besides its values.
const ROW_BYTES: usize = 256;
/// For this long, nothing is shared with the tenant that had most of those bytes.
const EXCLUSION: Duration = Duration::from_secs(10);

pub struct Queue(Mutex<State>);

struct State {
    waiting: VecDeque<Group>,
    idle: Vec<DedicatedConnection>,
    excluded_until: HashMap<Arc<str>, Instant>,
}

/// Its askers have statements of the same text. There is at least one.
struct Group {
    askers: Vec<Asker>,
    expected_rows: usize,
}

struct Asker {
    tenant_id: Option<Arc<str>>,
    statement: Arc<Statement>,
    reply: oneshot::Sender<Vec<QueryResult>>,
}

enum Outcome {
    /// The rows of each asker.
    Rows(Vec<Vec<QueryResult>>),
    /// The bytes that each asker had when the statement was broken off.
    TooLarge(Vec<usize>),
}

impl Queue {
    pub fn new(connections: Vec<DedicatedConnection>) -> Arc<Self> {
        let state = State { waiting: VecDeque::new(), idle: connections, excluded_until: HashMap::default() };
        Arc::new(Self(Mutex::new(state)))
    }

    /// `None` means that the caller must run the statement itself. So no asker gets an error that another has caused.
    pub async fn ask(
        self: &Arc<Self>,
        tenant_id: Option<Arc<str>>,
        statement: Arc<Statement>,
    ) -> Option<Vec<QueryResult>> {
        let expected_rows = merged::expected_rows(&statement).filter(|&rows| rows <= STATEMENT_ROWS_MAX)?;
        let (reply, rows) = oneshot::channel();
        {
            let mut state = self.state();
            if tenant_id.as_deref().is_some_and(|id| state.excludes(id)) {
                return None;
            }
            state.add(Asker { tenant_id, statement, reply }, expected_rows);
            if let Some(connection) = state.idle.pop() {
                tokio::spawn(self.clone().serve(connection));
            }
        }
        rows.await.ok()
    }

    /// Runs groups until none is waiting.
    async fn serve(self: Arc<Self>, connection: DedicatedConnection) {
        loop {
            let askers = {
                let mut state = self.state();
                let Some(askers) = state.next_group() else { return state.idle.push(connection) };
                askers
            };
            // A panic would otherwise lose the connection for good.
            let outcome = AssertUnwindSafe(with_timeout(run(&connection, &askers))).catch_unwind().await;
            match outcome.unwrap_or_else(|_| Err(Error::internal("it panicked"))) {
                Ok(Outcome::Rows(rows)) => {
                    for (asker, rows) in askers.into_iter().zip(rows) {
                        asker.reply.send(rows).ok();
                    }
                }
                Ok(Outcome::TooLarge(bytes)) => self.state().exclude_largest(&askers, &bytes),
                // The askers' own attempts will report a database that is away.
                Err(error) if error.is_transient() => {}
                Err(error) => tracing::warn!("a shared statement failed, so its reads run one by one: {error}"),
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn add(&mut self, asker: Asker, expected_rows: usize) {
        let fits = |group: &&mut Group| {
            group.expected_rows + expected_rows <= GROUP_ROWS_MAX
                && group.askers[0].statement.sql == asker.statement.sql
        };
        match self.waiting.iter_mut().find(fits) {
            Some(group) => {
                group.askers.push(asker);
                group.expected_rows += expected_rows;
            }
            None => self.waiting.push_back(Group { askers: vec![asker], expected_rows }),
        }
    }

    /// Leaves out the askers that have given up, and those whose tenant has been excluded while they waited.
    fn next_group(&mut self) -> Option<Vec<Asker>> {
        loop {
            let mut askers = self.waiting.pop_front()?.askers;
            askers.retain(|asker| {
                !asker.reply.is_closed() && !asker.tenant_id.as_deref().is_some_and(|id| self.excludes(id))
            });
            if !askers.is_empty() {
                return Some(askers);
            }
        }
    }

    fn excludes(&self, tenant_id: &str) -> bool {
        self.excluded_until.get(tenant_id).is_some_and(|&until| Instant::now() < until)
    }

    fn exclude_largest(&mut self, askers: &[Asker], bytes: &[usize]) {
        let mut of_tenants = HashMap::<_, usize>::default();
        for (asker, bytes) in askers.iter().zip(bytes) {
            *of_tenants.entry(&asker.tenant_id).or_default() += bytes;
        }
        let now = Instant::now();
        self.excluded_until.retain(|_, until| now < *until);
        if let Some((Some(tenant_id), _)) = of_tenants.into_iter().max_by_key(|&(_, bytes)| bytes) {
            tracing::info!(tenant = %tenant_id, "a tenant's rows are large, so its reads run one by one for a while");
            self.excluded_until.insert(tenant_id.clone(), now + EXCLUSION);
        }
    }
}

/// A connection whose statement is broken off is closed, which is what stops the database.
async fn run(dedicated: &DedicatedConnection, askers: &[Asker]) -> Result<Outcome> {
    let (sql, values) = merged::merge(&Vec::from_iter(askers.iter().map(|asker| &*asker.statement)));
    let mut rows = Vec::from_iter(askers.iter().map(|_| Vec::new()));
    let mut bytes = vec![0; askers.len()];
    let mut bytes_in_all = 0;
    let mut connection = dedicated.take().await?;
    let mut found = sqlx::query_with(AssertSqlSafe(sql), SqlxValues(Values(values))).fetch(&mut connection);
    while let Some(row) = found.try_next().await? {
        let index = row.try_get::<i32, _>(merged::ASKER)? as usize - 1;
        let size = bytes_of(&row);
        bytes[index] += size;
        bytes_in_all += size;
        if bytes_in_all > GROUP_BYTES_MAX {
            return Ok(Outcome::TooLarge(bytes));
        }
        rows[index].push(row.into());
    }
    drop(found);
    dedicated.keep(connection).await;
    Ok(Outcome::Rows(rows))
}

fn bytes_of(row: &PgRow) -> usize {
    let values = (0..row.len()).flat_map(|index| row.try_get_raw(index));
    let present = values.filter(|value| !sqlx::ValueRef::is_null(value));
    ROW_BYTES + present.flat_map(|value| value.as_bytes()).map(<[u8]>::len).sum::<usize>()
}
