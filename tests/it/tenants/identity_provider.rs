//! Tokens from an outside identity provider.

use harness::client::{Client, until};
use harness::server::{Installation, Server, Shape};
use serde_json::{Value, json};

use super::provider::{Key, Provider, claims, now};
use super::{customer, knock, platform};
use crate::bank::{column, with};

fn reader() -> Value {
    claims(Some("default"), "openid *:read")
}

async fn trusting(provider: &Provider) -> Server {
    provider.trusted_by(&platform(Shape::Embedded).await).start().await
}

fn bearing(server: &Server, key: &Key, claims: &Value) -> Client {
    server.client().with_token(&key.sign(claims))
}

#[tokio::test]
async fn both_kinds_of_key_work_and_rotate_without_a_restart() {
    let (old, new) = (Key::rsa("old").await, Key::elliptic("new"));
    let provider = Provider::start(&[&old]).await;
    let server = trusting(&provider).await;
    knock(&bearing(&server, &old, &reader())).await.expect(200);
    let early = bearing(&server, &new, &reader());
    knock(&early).await.refused(401, "INVALID_TOKEN");

    provider.publish(&[&new]);
    until("the new key is accepted", async || knock(&early).await.status == 200).await;
    let late = bearing(&server, &old, &with(&reader(), json!({"jti": "not cached"})));
    knock(&late).await.refused(401, "INVALID_TOKEN");
}

#[tokio::test]
async fn each_claim_is_checked() {
    let key = Key::elliptic("key");
    let server = trusting(&Provider::start(&[&key]).await).await;
    for (claim, code) in
        [("iss", "INVALID_TOKEN"), ("aud", "INVALID_TOKEN"), ("exp", "INVALID_TOKEN"), ("tenantId", "MISSING_TENANT")]
    {
        let mut claims = reader();
        claims.as_object_mut().expect("an object").remove(claim);
        knock(&bearing(&server, &key, &claims)).await.refused(401, code);
    }
    for (change, status, code) in [
        (json!({"nbf": now() + 600}), 401, "INVALID_TOKEN"),
        (json!({"tenantId": 7}), 401, "INVALID_TENANT"),
        (json!({"tenantId": "nobody"}), 404, "TENANT_NOT_FOUND"),
        (json!({"scope": null}), 403, "P003"),
        (json!({"scope": null, "scp": ["organizations:read"]}), 200, ""),
        (json!({"aud": ["other", reader()["aud"]]}), 200, ""),
    ] {
        let reply = knock(&bearing(&server, &key, &with(&reader(), change.clone()))).await;
        assert_eq!((reply.status, reply.code()), (status, code), "with {change}: {reply}");
    }
}

#[tokio::test]
async fn only_the_claim_names_the_tenant() {
    let key = Key::elliptic("key");
    let server = trusting(&Provider::start(&[&key]).await).await;
    let (_, ours) = customer(&server, "ours --id ours").await;
    customer(&server, "theirs --id theirs").await;
    let ask = |tenant| knock(&bearing(&server, &key, &claims(tenant, "*:read"))).header("X-Tenant-ID", "theirs");
    assert_eq!(column(&ask(Some("ours")).await.expect(200), "id"), [&ours.organization]);
    ask(None).await.refused(401, "MISSING_TENANT");
}

#[tokio::test]
async fn only_a_subject_that_the_operator_names_can_administer() {
    let key = Key::elliptic("key");
    let trusting = Provider::start(&[&key]).await.trusted_by(&platform(Shape::Embedded).await);
    let mut server = trusting.start().await;
    let list = |server: &Server, changes| {
        bearing(server, &key, &with(&claims(None, "tenants:admin"), changes)).get("/v1/admin/tenants")
    };
    list(&server, json!({"sub": "anyone"})).await.refused(403, "P003");
    list(&server, json!({"sub": null})).await.refused(403, "P003");
    list(&server, json!({"scope": "*:read"})).await.refused(403, "P003");
    list(&server, json!({})).await.expect(200);
    // Every token of Entra names a tenant.
    list(&server, json!({"tenantId": "default"})).await.expect(200);
    server.restart_as(&trusting.without("AUTH_ADMIN_SUBJECTS")).await;
    list(&server, json!({})).await.refused(403, "P003");
}

#[tokio::test]
async fn with_one_tenant_a_token_need_not_name_it() {
    let key = Key::elliptic("key");
    let single = Provider::start(&[&key]).await.trusted_by(&Installation::embedded().with("AUTH_ENABLED", true));
    let server = single.start().await;
    knock(&bearing(&server, &key, &claims(None, "*:read"))).await.expect(200);
    knock(&bearing(&server, &key, &claims(Some("other"), "*:read"))).await.refused(404, "TENANT_NOT_FOUND");
}

/// The settings are those of the table in `docs/tenants.md`. `for_another_api` changes the audience of `token`, which
/// may read organizations and which has a scope for ledgers in a place that must not count.
async fn assert_provider_works(settings: &[(&str, &str)], token: Value, for_another_api: Value) {
    let key = Key::elliptic("key");
    let installation = Provider::start(&[&key]).await.trusted_by(&platform(Shape::Embedded).await);
    let server = installation.with_all(settings.iter().copied()).start().await;
    let (_, book) = customer(&server, "acme --id acme").await;
    let token = with(&token, json!({"iss": reader()["iss"], "exp": now() + 3600}));
    let client = bearing(&server, &key, &token);
    assert_eq!(column(&knock(&client).await.expect(200), "id"), [&book.organization]);
    client.get(book.prefix()).await.refused(403, "P003");
    knock(&bearing(&server, &key, &with(&token, for_another_api))).await.refused(401, "INVALID_TOKEN");
}

#[tokio::test]
async fn keycloaks_tokens_work() {
    let token = json!({
        "sub": "5d1c4f0e-6a0b-4c3e-9d51-0f6f1f3c8a11", "typ": "Bearer", "azp": "shop", "aud": ["ledger", "account"],
        "scope": "profile email", "realm_access": {"roles": ["offline_access"]}, "tenantId": "acme",
        "resource_access": {"ledger": {"roles": ["organizations:read"]}, "account": {"roles": ["ledgers:read"]}},
    });
    let settings = [("AUTH_SCOPE_CLAIMS", "/resource_access/ledger/roles")];
    assert_provider_works(&settings, token, json!({"aud": "account"})).await;
}

#[tokio::test]
async fn auth0s_tokens_work() {
    let token = json!({
        "sub": "auth0|64f1c0", "azp": "Zx81", "aud": ["https://ledger.example.com", "https://example.auth0.com/userinfo"],
        "scope": "openid ledgers:read", "permissions": ["organizations:read"], "https://example.com/tenant": "acme",
    });
    let settings = [
        ("AUTH_AUDIENCE", "https://ledger.example.com"),
        ("AUTH_SCOPE_CLAIMS", "permissions"),
        ("AUTH_TENANT_CLAIM", "https://example.com/tenant"),
    ];
    assert_provider_works(&settings, token, json!({"aud": "https://crm.example.com"})).await;
}

#[tokio::test]
async fn cognitos_tokens_work() {
    let token = json!({
        "sub": "4lqm2v7c", "client_id": "4lqm2v7c", "token_use": "access", "version": 2, "tenantId": "acme",
        "scope": "ledger/organizations:read crm/ledgers:read ledgers:read",
    });
    let settings = [
        ("AUTH_AUDIENCE_CLAIM", "client_id"),
        ("AUTH_AUDIENCE", "7hd0s3ka, 4lqm2v7c"),
        ("AUTH_SCOPE_PREFIX", "ledger/"),
    ];
    assert_provider_works(&settings, token, json!({"client_id": "9zz1b5ne"})).await;
}

#[tokio::test]
async fn entras_tokens_work() {
    let token = json!({
        "sub": "c3b1e7a2-52f4-4d0c-8a77-1f0e9b6d2c45", "aud": "6e74172b-be56-4843-9ff4-e66a39bb12e3", "ver": "2.0",
        "nbf": now(), "tid": "acme", "roles": ["organizations:read"], "scp": "ledgers:read",
    });
    let settings = [
        ("AUTH_AUDIENCE", "6e74172b-be56-4843-9ff4-e66a39bb12e3"),
        ("AUTH_SCOPE_CLAIMS", "roles"),
        ("AUTH_TENANT_CLAIM", "tid"),
    ];
    assert_provider_works(&settings, token, json!({"aud": "00000003-0000-0000-c000-000000000000"})).await;
}
