//! Tokens from the built-in issuer.

use base64::prelude::*;
use harness::client::{Book, Credentials, TOKEN_PATH, eventually, until};
use harness::server::{Installation, Server, Shape};
use reqwest::Method;
use serde_json::{Value, json};

use super::{comes_to, customer, knock, platform};
use crate::bank::{at_once, column, text, with};

on_shapes!([Embedded, Postgres]: a_secret_is_neither_stored_nor_logged);

async fn start(installation: &Installation) -> (Server, Credentials) {
    let credentials = Credentials::of_new_tenant(installation, "acme").await;
    (installation.start().await, credentials)
}

#[tokio::test]
async fn a_token_is_given_and_taken_in_every_form() {
    let (server, credentials) = start(&platform(Shape::Embedded).await).await;
    let (anyone, Credentials { client, secret, .. }) = (server.client(), &credentials);
    let form = |fields: &str| anyone.request(Method::POST, TOKEN_PATH).form(fields);
    let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
    let pair = format!("{client}:{secret}");
    // As `openid-client` sends it.
    let form_encoded = pair.replace('-', "%2D").replace('_', "%5F");
    let login = format!("client_id={client}&client_secret={secret}");
    let (midaz, oauth) = (["accessToken", "tokenType", "expiresIn"], ["access_token", "token_type", "expires_in"]);
    for (request, [token, kind, lifetime]) in [
        (credentials.ask(&anyone), midaz),
        (form(&format!("grant_type=client_credentials&{login}")), oauth),
        (form("grant_type=client_credentials").header("Authorization", basic(&pair)), oauth),
        (form("grant_type=client_credentials").header("Authorization", basic(&form_encoded)), oauth),
    ] {
        let reply = request.await;
        assert_eq!(reply.header("Cache-Control"), "no-store");
        let answer = reply.expect(200);
        assert_eq!(json!([answer[kind], answer[lifetime]]), json!(["Bearer", 3600]));
        for scheme in ["", "Bearer "] {
            knock(&anyone).header("Authorization", format!("{scheme}{}", text(&answer[token]))).await.expect(200);
        }
    }
    form(&format!("grant_type=password&{login}")).await.refused(400, "unsupported_grant_type");
    form(&format!("grant_type=client_credentials&{login}x")).await.refused(401, "invalid_client");
    form("grant_type=client_credentials").await.refused(401, "invalid_client");
}

#[tokio::test]
async fn a_scope_can_be_narrowed_but_not_widened() {
    let (server, _) = start(&platform(Shape::Embedded).await).await;
    let reader = Credentials::of_new_client(server.installation(), "acme --scope *:read").await;
    let login = json!({"grantType": "client_credentials", "clientId": reader.client, "clientSecret": reader.secret});
    let ask = |scope| server.client().post(TOKEN_PATH, with(&login, json!({"scope": scope})));
    for (scope, status) in [("organizations:read", 200), ("ledgers:read", 403)] {
        let answer = ask(scope).await.expect(200);
        knock(&server.client().with_token(text(&answer["accessToken"]))).await.expect(status);
    }
    for scope in ["ledgers:write", "tenants:admin", "everything"] {
        ask(scope).await.refused(400, "invalid_scope");
    }
}

#[tokio::test]
async fn a_token_cannot_be_edited_or_taken_to_another_installation() {
    let (server, credentials) = start(&platform(Shape::Embedded).await).await;
    let token = credentials.token(&server).await;
    knock(&server.client().with_token(&token)).await.expect(200);
    let payload = token.split('.').nth(1).expect("a payload");
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).expect("base64")).expect("JSON");
    let edited = BASE64_URL_SAFE_NO_PAD.encode(with(&claims, json!({"tenantId": "default"})).to_string());
    knock(&server.client().with_token(&token.replace(payload, &edited))).await.refused(401, "INVALID_TOKEN");

    let other = platform(Shape::Embedded).await.start().await;
    let error = knock(&other.client().with_token(&token)).await.refused(401, "INVALID_TOKEN");
    assert!(text(&error["message"]).contains("signature"), "each installation has its own key: {error}");
}

#[tokio::test]
async fn a_token_expires_although_it_is_cached() {
    let (server, credentials) = start(&platform(Shape::Embedded).await.with("AUTH_TOKEN_SECONDS", 2)).await;
    let client = credentials.login(&server).await;
    knock(&client).await.expect(200);
    comes_to(&client, 401, "INVALID_TOKEN").await;
}

#[tokio::test]
async fn replicas_follow_what_happens_to_a_client() {
    let installation = platform(Shape::Redis).await;
    let (first, second) = tokio::join!(installation.start(), installation.start());
    let old = Credentials::of_new_tenant(&installation, "acme").await;
    let change = async |action| installation.registry(&format!("client {action} {}", old.client)).await;
    let client = old.login(&first).await.via(&second);
    knock(&client).await.expect(200);

    let new = Credentials::read(&change("rotate").await);
    comes_to(&client, 401, "INVALID_TOKEN").await;
    old.ask(&second.client()).await.refused(401, "invalid_client");
    let client = new.login(&second).await;
    for (action, status, code) in
        [("suspend", 401, "INVALID_TOKEN"), ("resume", 200, ""), ("revoke", 401, "INVALID_TOKEN")]
    {
        change(action).await;
        tokio::join!(comes_to(&client, status, code), async { comes_to(&client.via(&first), status, code).await });
        new.ask(&second.client()).await.expect(status);
    }
    assert!(!installation.run(&["tenant", "client", "resume", &old.client]).await.status.success());
}

async fn a_secret_is_neither_stored_nor_logged(shape: Shape) {
    let installation = platform(shape).await.with("LOG_LEVEL", "debug");
    let server = installation.start().await;
    let (credentials, _) = customer(&server, "acme").await;
    let token = credentials.token(&server).await;
    knock(&server.client().with_token(&token)).await.expect(200);

    let bytes = if shape == Shape::Embedded { "hex(secret_hash)" } else { "secret_hash" };
    let rows = installation.sql(&format!("SELECT {bytes}, clients.* FROM clients")).await;
    let hex: String = credentials.secret.bytes().map(|byte| format!("{byte:02x}")).collect();
    assert!(!rows.is_empty() && !rows.to_lowercase().contains(&hex));
    for seen in [rows, installation.registry("client list acme").await.to_string(), server.log(), server.stdout()] {
        assert!(!seen.contains(&credentials.secret) && !seen.contains(&token), "{seen}");
    }
}

#[tokio::test]
async fn the_token_endpoint_is_limited_for_each_client_and_for_guesses() {
    let (server, eager) = start(&platform(Shape::Embedded).await).await;
    let (anyone, calm) = (server.client(), Credentials::of_new_client(server.installation(), "acme").await);
    let guess = Credentials { secret: "wrong".into(), ..calm.clone() };
    for credentials in [&eager, &guess] {
        let flood = async || at_once((0..60).map(|_| credentials.ask(&anyone))).await;
        let reply = eventually("it is limited", async || flood().await.into_iter().find(|it| it.status == 429)).await;
        assert_eq!((reply.code(), reply.header("Retry-After")), ("P005", "1"));
        calm.ask(&anyone).await.expect(200);
    }
    until("the limit has passed", async || eager.ask(&anyone).await.status == 200).await;
}

#[tokio::test]
async fn a_single_tenant_can_demand_a_token() {
    let open = Installation::embedded();
    let mut server = open.start().await;
    let book = Book::open(&server).await;
    server.client().get("/v1/admin/tenants").await.refused(403, "P003");
    let own = Credentials::of_new_client(&open, "default").await;
    let other = Credentials::of_new_tenant(&open, "other").await;
    for (name, status_of_other) in [("AUTH_ENABLED", 404), ("PLUGIN_AUTH_ENABLED", 404), ("MULTI_TENANT_ENABLED", 200)]
    {
        server.restart_as(&open.with(name, true)).await;
        knock(&book).await.refused(401, "MISSING_TOKEN");
        let list = knock(&own.login(&server).await).header("Host", "ledger.invalid").await.expect(200);
        assert_eq!(column(&list, "id"), [&book.organization]);
        knock(&other.login(&server).await).await.expect(status_of_other);
    }
}
