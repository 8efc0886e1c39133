//! The keys that sign the built-in issuer's tokens.

use std::time::Instant;

use base64::prelude::*;
use harness::client::{Credentials, KEYS_PATH, until};
use harness::server::Shape;
use ring::signature::{ED25519, UnparsedPublicKey};
use serde_json::{Value, json};

use super::provider::token;
use super::{knock, platform};
use crate::bank::{UNKNOWN_ID, text};

fn decode(text: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(text).expect("base64")
}

#[tokio::test]
async fn each_server_signs_with_its_own_key_and_stores_only_the_public_half() {
    let installation = platform(Shape::Redis).await;
    let credentials = Credentials::of_new_tenant(&installation, "acme").await;
    let first = installation.start().await;
    let of_first = credentials.token(&first).await;
    let mut second = installation.start().await;
    let of_second = credentials.token(&second).await;
    second.kill();
    knock(&first.client().with_token(&of_second)).await.expect(200);
    assert_eq!(installation.sql("SELECT count(signing_key) FROM registry").await, "0");

    let published = first.client().get(KEYS_PATH).await.expect(200);
    let public_halves = [&of_first, &of_second].map(|token| {
        let (message, signature) = token.rsplit_once('.').expect("a JWT");
        let header: Value =
            serde_json::from_slice(&decode(message.split('.').next().expect("a header"))).expect("JSON");
        let keys = published["keys"].as_array().expect("a JWK Set");
        let public = decode(text(&keys.iter().find(|key| key["kid"] == header["kid"]).expect("its key")["x"]));
        UnparsedPublicKey::new(&ED25519, &public).verify(message.as_bytes(), &decode(signature)).expect("it verifies");
        String::from_iter(public.iter().map(|byte| format!("{byte:02x}")))
    });
    assert_ne!(public_halves[0], public_halves[1]);
    let stored = installation.sql("SELECT encode(public_key, 'hex') FROM token_keys ORDER BY id").await;
    assert_eq!(stored, public_halves.join("\n"));

    second.restart().await;
    knock(&second.client().with_token(&of_first)).await.expect(200);
}

#[tokio::test]
async fn unknown_keys_cause_few_queries() {
    let (installation, began) = (platform(Shape::Postgres).await, Instant::now());
    let mut server = installation.start().await;
    let reads = async || {
        let count = installation.sql("SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'registry'").await;
        count.parse::<u128>().expect("a number")
    };
    let stranger =
        server.client().with_token(&token("EdDSA", &format!("partida-{UNKNOWN_ID}"), &json!({}), |_| [0; 64]));
    let (asking, mut asked) = (Instant::now(), 0);
    while asking.elapsed().as_secs() < 1 {
        knock(&stranger).await.refused(401, "INVALID_TOKEN");
        asked += 1;
    }
    let allowed = 10 + u128::from(began.elapsed().as_secs()) + asking.elapsed().as_millis() / 25;
    // A session's statistics are complete once it has ended.
    server.kill();
    let sessions =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'partida'";
    until("the server's sessions have ended", async || installation.sql(sessions).await == "0").await;
    let reads = reads().await;
    assert!((1..=allowed).contains(&reads), "{asked} tokens caused {reads} reads");
}
