//! A Redis in memory, which runs the real `ledger.lua`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use deadpool_redis::redis::{self, Arg, ScriptInvocation, Value};
use mlua::{Function, IntoLua, Lua, Variadic};
use tokio::time::Instant;

use super::lock;
use super::network::{Process, Service};
use crate::error::{Error, Result};
use crate::journal::live::Scripts;

type Bytes = Vec<u8>;
/// Every key is a hash. A sorted set is kept as one too, from its members to their scores.
type Data = BTreeMap<Bytes, BTreeMap<Bytes, Bytes>>;

pub struct Redis {
    /// The last is the master. Those before it were deposed, and do not know it.
    servers: Vec<Server>,
    /// What the master had when it last wrote to its disk, and to its standby.
    saved: Data,
    incarnations: usize,
    started_at: Instant,
}

#[derive(Default)]
struct Server {
    data: Data,
    incarnation: usize,
}

impl Redis {
    pub fn new() -> Self {
        Self { servers: vec![Server::default()], saved: Data::new(), incarnations: 0, started_at: Instant::now() }
    }

    pub fn save(&mut self) {
        self.saved = self.master().data.clone();
    }

    pub fn flush(&mut self) {
        self.master().data.clear();
    }

    /// The master starts again with what it had saved.
    pub fn restore(&mut self) {
        *self.master() = self.server_from_saved();
    }

    /// The standby becomes the master. The old one goes on serving those who are connected to it.
    pub fn fail_over(&mut self) {
        let promoted = self.server_from_saved();
        self.servers.push(promoted);
    }

    fn server_from_saved(&mut self) -> Server {
        self.incarnations += 1;
        Server { data: self.saved.clone(), incarnation: self.incarnations }
    }

    fn master(&mut self) -> &mut Server {
        self.servers.last_mut().expect("there is always a master")
    }
}

pub struct Connection {
    process: Arc<Process>,
    redis: Arc<Mutex<Redis>>,
    /// The server that it leads to. After a failure it is made anew, to the master.
    server: Mutex<Option<usize>>,
}

impl Connection {
    pub fn new(process: Arc<Process>, redis: Arc<Mutex<Redis>>) -> Self {
        Self { process, redis, server: Mutex::default() }
    }
}

#[async_trait]
impl Scripts for Connection {
    async fn run(&self, script: &ScriptInvocation<'_>) -> Result<Value> {
        Ok(self.run_on_master(script).await?.0)
    }

    async fn run_on_master(&self, script: &ScriptInvocation<'_>) -> Result<(Value, String)> {
        let words = words_of(script);
        let redis = self.redis.clone();
        let server = *lock(&self.server).get_or_insert(lock(&redis).servers.len() - 1);
        let run = async move {
            let mut redis = lock(&redis);
            let now_ms = redis.started_at.elapsed().as_millis() as u64;
            let server = &mut redis.servers[server];
            let answer = SCRIPT.with(|script| script.run(&mut server.data, &words, now_ms));
            Ok((answer.map_err(Error::internal)?, server.incarnation.to_string()))
        };
        self.process.call(Service::Redis, run).await.inspect_err(|_| *lock(&self.server) = None)
    }

    async fn rediscover(&self) {
        *lock(&self.server) = None;
    }

    async fn ping(&self) -> Result<()> {
        self.process.call(Service::Redis, async { Ok(()) }).await
    }
}

/// `EVALSHA`, the script's hash, the number of keys, the keys and the arguments.
fn words_of(script: &ScriptInvocation<'_>) -> Vec<Bytes> {
    let mut pipeline = redis::pipe();
    let words = pipeline.invoke_script(script).cmd_iter().flat_map(|command| command.args_iter());
    words.filter_map(|word| if let Arg::Simple(bytes) = word { Some(bytes.to_vec()) } else { None }).collect()
}

thread_local! {
    static SCRIPT: Script = Script::load().expect("the script is valid");
}

struct Script {
    lua: Lua,
    function: Function,
}

/// What `redis.call` works on while the script runs.
struct Running {
    data: Data,
    now_ms: u64,
}

impl Script {
    fn load() -> mlua::Result<Self> {
        let lua = Lua::new();
        let call = lua.create_function(|lua, words: Variadic<mlua::BString>| {
            let mut running = lua.app_data_mut::<Running>().expect("a script is running");
            running.call(lua, Vec::from_iter(words.into_iter().map(Bytes::from)))
        })?;
        lua.globals().set("redis", lua.create_table_from([("call", call)])?)?;
        let function = lua.load(include_str!("../journal/live/ledger.lua")).into_function()?;
        Ok(Self { lua, function })
    }

    fn run(&self, data: &mut Data, words: &[Bytes], now_ms: u64) -> mlua::Result<Value> {
        let key_count = String::from_utf8_lossy(&words[2]).parse().expect("it is a number");
        let (keys, arguments) = words[3..].split_at(key_count);
        for (name, words) in [("KEYS", keys), ("ARGV", arguments)] {
            self.lua.globals().set(name, Vec::from_iter(words.iter().cloned().map(mlua::BString::from)))?;
        }
        self.lua.set_app_data(Running { data: std::mem::take(data), now_ms });
        let answer = self.function.call(());
        *data = self.lua.remove_app_data::<Running>().expect("it was just set").data;
        reply(answer?)
    }
}

impl Running {
    /// Only the commands that the script uses for the protocol.
    fn call(&mut self, lua: &Lua, words: Vec<Bytes>) -> mlua::Result<mlua::Value> {
        let [command, key, rest @ ..] = &words[..] else {
            return [self.now_ms / 1000, self.now_ms % 1000 * 1000].into_lua(lua);
        };
        let hash = self.data.entry(key.clone()).or_default();
        let get = |field| {
            hash.get(field).map_or(Ok(mlua::Value::Boolean(false)), |value| lua.create_string(value)?.into_lua(lua))
        };
        match &command[..] {
            b"HGET" => return get(&rest[0]),
            b"HMGET" => return rest.iter().map(get).collect::<mlua::Result<Vec<_>>>()?.into_lua(lua),
            b"HLEN" => return hash.len().into_lua(lua),
            b"EXISTS" => return u8::from(!hash.is_empty()).into_lua(lua),
            b"HSET" => hash.extend(rest.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone()))),
            b"ZADD" => hash.extend(rest.rchunks_exact(2).map(|pair| (pair[1].clone(), pair[0].clone()))),
            b"HDEL" | b"ZREM" => hash.retain(|field, _| !rest.contains(field)),
            b"UNLINK" => self.data.retain(|key, _| !words[1..].contains(key)),
            other => return Err(mlua::Error::runtime(format!("no command {}", other.escape_ascii()))),
        }
        1.into_lua(lua)
    }
}

fn reply(value: mlua::Value) -> mlua::Result<Value> {
    Ok(match value {
        mlua::Value::Integer(number) => Value::Int(number),
        mlua::Value::String(text) => Value::BulkString(text.as_bytes().to_vec()),
        mlua::Value::Table(list) => {
            Value::Array(list.sequence_values().map(|item| reply(item?)).collect::<Result<_, _>>()?)
        }
        mlua::Value::Nil | mlua::Value::Boolean(false) => Value::Nil,
        other => return Err(mlua::Error::runtime(format!("the script returned {other:?}"))),
    })
}
