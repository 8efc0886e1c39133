//! Reads a broker's URL.

use anyhow::anyhow;
use lapin::uri::AMQPUri;

/// The broker drops a frozen consumer after about three missed heartbeats, so that it cannot delay a drain for long.
const HEARTBEAT_SECONDS: u16 = 2;
const CONNECT_TIMEOUT_MS: u64 = 5000;

/// Parses a URL and fills in its defaults. `name` is the setting or the secret that it came from, for the error.
pub fn amqp_uri(name: &str, text: &str) -> anyhow::Result<AMQPUri> {
    // The parser's message would quote the password.
    let mut uri: AMQPUri =
        text.parse().map_err(|_| anyhow!("{name} must be like amqp://user:password@host:5672/vhost"))?;
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    uri.query.connection_timeout.get_or_insert(CONNECT_TIMEOUT_MS);
    Ok(uri)
}
