//! The recorded files.

use std::path::{Path, PathBuf};

use harness::server::{Installation, Server};
use reqwest::Method;
use serde_json::Value;

use crate::bank::text;

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("it/upgrade/0.1.0").join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
}

/// An installation that does not call the recorded webhook, and keeps the recorded events however old they are.
pub fn quiet(installation: Installation) -> Installation {
    installation.with("FORWARDER_ENABLED", false).with("EVENT_RETENTION_SECONDS", u32::MAX).with_loopback_webhooks()
}

/// What the clients of a recorded database kept: paths, secrets, a cursor, and each request that had a key.
pub struct Kept(Value);

impl Kept {
    pub fn read(name: &str) -> Self {
        Self(serde_json::from_str(&read(name)).expect("JSON"))
    }

    /// `field` has a `/` for depth.
    pub fn value(&self, field: &str) -> &Value {
        self.0.pointer(&format!("/{field}")).unwrap_or_else(|| panic!("the clients kept no {field}"))
    }

    pub fn text(&self, field: &str) -> &str {
        text(self.value(field))
    }

    /// The id of the main ledger's transaction that was posted with this key.
    pub fn id(&self, key: &str) -> &str {
        let request = self.requests("requests").iter().find(|request| request["key"] == key);
        text(&request.unwrap_or_else(|| panic!("no request had the key {key}"))["id"])
    }

    /// Sends each request of a list again, and asserts that it gets its first answer.
    pub async fn assert_replayed(&self, server: &Server, list: &str) {
        for first in self.requests(list) {
            let request = server.client().request(Method::POST, text(&first["path"])).body(text(&first["body"]));
            let reply = request.key(text(&first["key"])).await;
            assert!(reply.status == 201 && reply.replayed() && reply.body["id"] == first["id"], "{first}: {reply}");
        }
    }

    fn requests(&self, list: &str) -> &[Value] {
        self.value(list).as_array().expect("a list of requests")
    }
}
