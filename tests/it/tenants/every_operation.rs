//! Every operation of the OpenAPI document, tried in every way that must get nowhere.

mod contract;
mod estate;

use harness::client::{Client, Credentials, KEYS_PATH, Request, TOKEN_PATH};
use harness::receiver::Receiver;
use harness::server::{Installation, Shape};
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};

use self::contract::Operation;
use self::estate::Estate;
use super::platform;
use super::provider::{Key, Provider, claims, now, token};
use crate::bank::with;
use crate::dsl::with_file;

const ADMIN: &str = "tenants:admin";
const EVERYTHING: &str = "*:read *:write";

on_shapes!([Embedded, Redis]: only_the_right_token_with_its_own_ids_gets_anywhere);

async fn only_the_right_token_with_its_own_ids_gets_anywhere(shape: Shape) {
    let (key, impostor) = tokio::join!(Key::rsa("key"), Key::rsa("key"));
    let installation = Provider::start(&[&key]).await.trusted_by(&platform(shape).await);
    let (server, receiver) =
        (installation.with("WEBHOOK_ALLOWED_NETWORKS", "127.0.0.1/32").start().await, Receiver::start().await);
    let anyone = server.client();
    let document = anyone.get("/openapi.json").await.expect(200);
    let (guarded, open): (Vec<_>, Vec<_>) =
        contract::operations(&document, receiver.url()).into_iter().partition(|it| it.scope.is_some());
    let mut open: Vec<_> = open.iter().map(|it| format!("{} {}", it.method, it.path)).collect();
    open.sort();
    assert_eq!(
        open,
        ["GET /health", "GET /readyz", &format!("GET {KEYS_PATH}"), "GET /version", &format!("POST {TOKEN_PATH}")]
    );

    Credentials::of_new_tenant(&installation, "mine --id mine").await;
    let neighbour = Credentials::of_new_tenant(&installation, "theirs").await.login(&server).await;
    let bearing = |claims: &Value| anyone.with_token(&key.sign(claims));
    let (owner, admin) = (bearing(&claims(Some("mine"), EVERYTHING)), bearing(&claims(None, ADMIN)));
    let theirs = Estate::of_neighbour(&neighbour, &admin, &receiver).await;
    let shared = Estate::of_tenant(&owner, "mine", &receiver, None).await;
    let mut trials = Vec::new();
    for operation in &guarded {
        let scope = operation.scope.as_deref().expect("it is guarded");
        // An operation that writes gets things of its own, so that no control spoils another.
        let mine = match scope {
            ADMIN => Estate::of_admin(&admin).await,
            _ if operation.method.is_safe() => Estate(shared.0.clone()),
            _ => Estate::of_tenant(&owner, "mine", &receiver, Some(operation)).await,
        };
        let claims = claims((scope != ADMIN).then_some("mine"), scope);
        trials.push(Trial { operation, scope, rightful: bearing(&claims), claims, mine });
    }

    let before = rows(&installation).await;
    for trial in &trials {
        trial.refused("no token", &anyone, 401, "MISSING_TOKEN").await;
        for (flaw, token) in flawed_tokens(&trial.claims, &key, &impostor) {
            trial.refused(flaw, &anyone.with_token(&token), 401, "INVALID_TOKEN").await;
        }
        let wider = trial.scope.split_once(':').map(|(_, verb)| format!("*:{verb}"));
        let mut others = contract::scopes(&document);
        others.retain(|word| *word != trial.scope && Some(*word) != wider.as_deref());
        let too_little = with(&trial.claims, json!({"scope": others.join(" ")}));
        trial.refused("every other scope", &bearing(&too_little), 403, "P003").await;
        match trial.scope {
            ADMIN => trial.refused("a tenant", &bearing(&claims(Some("mine"), ADMIN)), 403, "P003").await,
            _ => trial.refused("no tenant", &bearing(&claims(None, trial.scope)), 401, "MISSING_TENANT").await,
        }
        for template in trial.with_foreign_ids(&theirs) {
            trial.answers_as_if_unknown(&template, &theirs).await;
        }
    }
    assert!(rows(&installation).await == before, "a refused request changed the database");

    for trial in &trials {
        let reply = trial.request(&trial.rightful, &trial.mine.fill(&trial.operation.template())).await;
        assert!((200..300).contains(&reply.status), "the control failed: {reply}");
        assert!(trial.scope == ADMIN || theirs.blank(&reply.text) == reply.text, "it shows a neighbour: {reply}");
    }
    installation.verify().await;
}

fn flawed_tokens(claims: &Value, key: &Key, impostor: &Key) -> [(&'static str, String); 7] {
    let Key::Rsa(id, _, public) = key else { panic!("an RSA key is needed") };
    let hs256 = |claims: &Value, secret: &str| {
        token("HS256", id, claims, |message| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), message))
    };
    [
        ("an expired token", key.sign(&with(claims, json!({"exp": now() - 1})))),
        ("another key's signature", impostor.sign(claims)),
        ("the algorithm none", token("none", id, claims, |_| [])),
        ("the public key as a secret", hs256(claims, public)),
        ("the built-in issuer's name", hs256(&with(claims, json!({"iss": "partida", "aud": "partida"})), "")),
        ("another issuer", key.sign(&with(claims, json!({"iss": "https://other.invalid"})))),
        ("another audience", key.sign(&with(claims, json!({"aud": "other"})))),
    ]
}

/// All that a request could change. Balance rows are left out, since they follow the postings with a delay.
async fn rows(installation: &Installation) -> Vec<String> {
    let mut rows = Vec::new();
    let tables = "registry tenants clients organizations ledgers assets asset_rates portfolios segments account_types \
        accounts operation_routes transaction_routes periods metadata_indexes webhooks outbox postings amendments \
        bank_statements bank_lines bank_matches";
    for table in tables.split(' ') {
        rows.push(installation.sql(&format!("SELECT * FROM {table} ORDER BY 1, 2")).await);
    }
    rows
}

struct Trial<'a> {
    operation: &'a Operation,
    scope: &'a str,
    /// With just the scope that is needed.
    claims: Value,
    rightful: Client,
    mine: Estate,
}

impl Trial<'_> {
    fn request(&self, client: &Client, filled: &str) -> Request {
        let (path, body) = filled.split_once(' ').expect("a template has a space");
        assert!(!path.contains('{'), "an estate needs a value for each parameter of {path}");
        let request = client.request(self.operation.method.clone(), path);
        match body.parse() {
            Ok(Value::String(script)) if path.ends_with("/dsl") => with_file(request, "payment.gold", &script),
            Ok(Value::String(file)) => request.body(file),
            Ok(_) => request.body(body),
            Err(_) => request,
        }
    }

    async fn refused(&self, flaw: &str, client: &Client, status: u16, code: &str) {
        let reply = self.request(client, &self.mine.fill(&self.operation.template())).await;
        let code = if self.operation.method == Method::HEAD { "" } else { code };
        assert_eq!((reply.status, reply.code()), (status, code), "with {flaw}: {reply}");
    }

    /// Templates in which only the places for a neighbour's ids are left open: each place alone, each with all before
    /// it, and every kind of id in each id field of the body.
    fn with_foreign_ids(&self, theirs: &Estate) -> Vec<String> {
        let (template, fill) = (self.operation.template(), |text: &str| self.mine.fill(text));
        let mut templates = Vec::new();
        // No tenant is foreign to an administrator, but one tenant's client is foreign to another.
        for name in theirs.0.keys().filter(|name| **name != "tenant") {
            for (start, place) in template.match_indices(&format!("{{{name}}}")) {
                let (before, after) = (&template[..start], fill(&template[start + place.len()..]));
                templates.push(format!("{}{place}{after}", fill(before)));
                templates.extend((self.scope != ADMIN).then(|| format!("{before}{place}{after}")));
            }
        }
        for field in &self.operation.id_fields {
            let body = fill(&self.operation.body.as_ref().expect("a body").to_string());
            let body = serde_json::from_str(&body).expect("JSON");
            for name in theirs.0.keys().filter(|name| name.ends_with("_id")) {
                let body = with(&body, json!({field: format!("{{{name}}}")}));
                templates.push(format!("{} {body}", fill(&self.operation.path)));
            }
        }
        templates
    }

    async fn answers_as_if_unknown(&self, template: &str, theirs: &Estate) {
        let nobodys = theirs.unknown();
        let foreign = self.request(&self.rightful, &theirs.fill(template)).await;
        let unknown = self.request(&self.rightful, &nobodys.fill(template)).await;
        let seen = (foreign.status, theirs.blank(&foreign.text));
        assert_eq!(seen, (unknown.status, nobodys.blank(&unknown.text)), "{template}");
        let path = template.split(' ').next().expect("a path");
        let got_nowhere = match path {
            _ if path.split('?').next().is_some_and(|route| route.contains("_id}")) => foreign.status == 404,
            _ if path.contains('{') => foreign.status == 404 || foreign.body["items"] == json!([]),
            _ => (400..500).contains(&foreign.status),
        };
        assert!(got_nowhere, "{template}: {foreign}");
    }
}
