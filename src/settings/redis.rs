//! Settings for Redis and for balance sync.

use std::num::{NonZeroU16, NonZeroU32};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::*;
use confique::Config;
use deadpool_redis::redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, TlsCertificates,
};

use super::{Text, millis};
use crate::journal::live::RedisAddress;
use crate::upkeep::SyncSettings;

/// A Sentinel has no databases, and the client selects none when it is given this one.
const SENTINEL_DB: u16 = 0;

#[derive(Config)]
pub struct Redis {
    /// redis://user:password@host:6379/0, or rediss:// for TLS. A private CA goes in SSL_CERT_FILE or REDIS_CA_CERT.
    #[config(env = "REDIS_URL")]
    url: Option<Text>,
    /// host:port, or several with commas: a Redis, a Cluster, or with REDIS_MASTER_NAME its Sentinels. REDIS_URL wins.
    #[config(env = "REDIS_HOST")]
    hosts: Option<Text>,
    #[config(env = "REDIS_MASTER_NAME")]
    master_name: Option<Text>,
    /// An ACL user, with REDIS_HOST.
    #[config(env = "REDIS_USER")]
    user: Option<Text>,
    #[config(env = "REDIS_PASSWORD")]
    password: Option<Text>,
    /// Only if the Sentinels themselves ask for a login.
    #[config(env = "REDIS_SENTINEL_USER")]
    sentinel_user: Option<Text>,
    #[config(env = "REDIS_SENTINEL_PASSWORD")]
    sentinel_password: Option<Text>,
    #[config(env = "REDIS_DB", default = 0)]
    db: u16,
    #[config(env = "REDIS_TLS", default = false)]
    tls: bool,
    /// A PEM file in base64. For a single Redis only.
    #[config(env = "REDIS_CA_CERT")]
    ca_cert: Option<Text>,
    /// Balance sync runs with or without Redis. Balance rows in one statement.
    #[config(env = "BALANCE_SYNC_BATCH_SIZE", default = 50)]
    sync_batch_size: NonZeroU16,
    /// How long after it changed a balance's row is written.
    #[config(env = "BALANCE_SYNC_FLUSH_TIMEOUT_MS", default = 500)]
    sync_flush_after: NonZeroU32,
    #[config(env = "BALANCE_SYNC_POLL_INTERVAL_MS", default = 50)]
    sync_poll_interval: NonZeroU32,
}

impl Redis {
    pub fn address(&self) -> anyhow::Result<Option<RedisAddress>> {
        let mut nodes = self.nodes()?;
        // Without a password the client would not log in, and so act as the default user.
        ensure!(self.user.is_none() || self.password.is_some(), "REDIS_USER needs REDIS_PASSWORD");
        ensure!(
            self.sentinel_user.is_none() || self.sentinel_password.is_some(),
            "REDIS_SENTINEL_USER needs REDIS_SENTINEL_PASSWORD"
        );
        let master_name = self.master_name.as_ref().filter(|_| self.url.is_none());
        let is_single = nodes.len() <= 1 && master_name.is_none();
        ensure!(is_single || self.ca_cert.is_none(), "REDIS_CA_CERT is for a single Redis; use SSL_CERT_FILE");
        if nodes.is_empty() {
            return Ok(None);
        }
        let address = match master_name {
            Some(name) => {
                let login = login(SENTINEL_DB, &self.sentinel_user, &self.sentinel_password);
                let sentinels = nodes.iter().map(|node| node.clone().set_redis_settings(login.clone())).collect();
                RedisAddress::Sentinel { sentinels, name: name.to_string(), master: nodes.remove(0) }
            }
            None if is_single => RedisAddress::Single(self.with_ca(nodes.remove(0)).context("REDIS_CA_CERT")?),
            None => RedisAddress::Cluster(nodes),
        };
        Ok(Some(address))
    }

    pub fn sync(&self) -> SyncSettings {
        SyncSettings {
            batch_size: self.sync_batch_size.get().into(),
            flush_after: millis(self.sync_flush_after),
            poll_interval: millis(self.sync_poll_interval),
        }
    }

    pub(super) fn is_plaintext(&self) -> anyhow::Result<bool> {
        Ok(self.nodes()?.iter().any(|node| matches!(node.addr(), ConnectionAddr::Tcp(..))))
    }

    fn nodes(&self) -> anyhow::Result<Vec<ConnectionInfo>> {
        if let Some(url) = &self.url {
            ensure!(
                !self.tls || url.starts_with("rediss:"),
                "REDIS_TLS is true, so REDIS_URL must start with rediss://"
            );
            let node = (**url).into_connection_info();
            return Ok(vec![node.map_err(|_| anyhow!("REDIS_URL must be like redis://:password@host:6379/0"))?]);
        }
        let scheme = if self.tls { "rediss" } else { "redis" };
        let Some(hosts) = &self.hosts else { return Ok(Vec::new()) };
        let mut nodes = Vec::new();
        for host in hosts.split(',') {
            let node = format!("{scheme}://{}", host.trim()).into_connection_info();
            let node = node.map_err(|_| anyhow!("REDIS_HOST must be host:port, or several with commas"))?;
            nodes.push(node.set_redis_settings(login(self.db, &self.user, &self.password)));
        }
        Ok(nodes)
    }

    fn with_ca(&self, node: ConnectionInfo) -> anyhow::Result<ConnectionInfo> {
        let Some(ca_cert) = &self.ca_cert else { return Ok(node) };
        let certificates = TlsCertificates { client_tls: None, root_cert: Some(BASE64_STANDARD.decode(&**ca_cert)?) };
        Ok(Client::build_with_tls(node, certificates)?.get_connection_info().clone())
    }
}

fn login(db: u16, user: &Option<Text>, password: &Option<Text>) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default().set_db(db.into());
    if let Some(user) = user {
        login = login.set_username(&**user);
    }
    if let Some(password) = password {
        login = login.set_password(&**password);
    }
    login
}
