//! An identity provider on loopback: it signs tokens and publishes its keys.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use base64::prelude::*;
use harness::server::{Installation, finish};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::watch;

const ISSUER: &str = "https://provider.invalid";
const AUDIENCE: &str = "ledger";
/// The subject that may administer tenants.
const OPERATOR: &str = "operator";

pub struct Provider {
    url: String,
    keys: watch::Sender<Value>,
}

impl Provider {
    /// It runs until the test ends.
    pub async fn start(keys: &[&Key]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/keys", listener.local_addr().expect("an address"));
        let provider = Self { url, keys: watch::Sender::default() };
        provider.publish(keys);
        let keys = provider.keys.subscribe();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut stream).lines();
                while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
                let response = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}", *keys.borrow());
                stream.write_all(response.as_bytes()).await.ok();
            }
        });
        provider
    }

    pub fn publish(&self, keys: &[&Key]) {
        self.keys.send_replace(json!({"keys": keys.iter().map(|key| key.jwk()).collect::<Value>()}));
    }

    pub fn trusted_by(&self, installation: &Installation) -> Installation {
        installation.with_all([
            ("AUTH_JWKS_URL", &*self.url),
            ("AUTH_ISSUER", ISSUER),
            ("AUTH_AUDIENCE", AUDIENCE),
            ("AUTH_ADMIN_SUBJECTS", OPERATOR),
        ])
    }
}

pub enum Key {
    /// With its public half as PEM.
    Rsa(&'static str, RsaKeyPair, String),
    Elliptic(&'static str, EcdsaKeyPair),
}

impl Key {
    pub async fn rsa(id: &'static str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let openssl = async |arguments: &str| {
            let mut command = Command::new("openssl");
            command.args(arguments.split(' ')).current_dir(&folder);
            finish(command).await.success()
        };
        openssl("genrsa -out key.pem 2048").await;
        openssl("pkcs8 -topk8 -nocrypt -in key.pem -outform DER -out key.der").await;
        let pair = RsaKeyPair::from_pkcs8(&fs::read(folder.path().join("key.der")).expect("a file")).expect("a key");
        Self::Rsa(id, pair, openssl("rsa -in key.pem -pubout").await + "\n")
    }

    pub fn elliptic(id: &'static str) -> Self {
        let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).expect("a key");
        Self::Elliptic(id, EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random).expect("a key"))
    }

    pub fn sign(&self, claims: &Value) -> String {
        let random = SystemRandom::new();
        match self {
            Self::Rsa(id, pair, _) => token("RS256", id, claims, |message| {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).expect("a signature");
                signature
            }),
            Self::Elliptic(id, pair) => {
                token("ES256", id, claims, |message| pair.sign(&random, message).expect("a signature"))
            }
        }
    }

    fn jwk(&self) -> Value {
        match self {
            Self::Rsa(id, pair, _) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public().into();
                json!({"kty": "RSA", "kid": id, "n": encode(n), "e": encode(e)})
            }
            Self::Elliptic(id, pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "crv": "P-256", "kid": id, "x": encode(x), "y": encode(y)})
            }
        }
    }
}

/// Claims that are good for an hour. Without a tenant, they are the operator's.
pub fn claims(tenant: Option<&str>, scope: &str) -> Value {
    let subject = tenant.unwrap_or(OPERATOR);
    json!({"iss": ISSUER, "aud": AUDIENCE, "sub": subject, "exp": now() + 3600, "tenantId": tenant, "scope": scope})
}

pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().expect("it is after 1970").as_secs()
}

pub fn token<S: AsRef<[u8]>>(algorithm: &str, key_id: &str, claims: &Value, sign: impl Fn(&[u8]) -> S) -> String {
    let header = json!({"typ": "JWT", "alg": algorithm, "kid": key_id});
    let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
    format!("{message}.{}", encode(sign(message.as_bytes())))
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
