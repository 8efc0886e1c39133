//! Tokens from an outside identity provider.

use harness::client::{Client, until};
use harness::server::{Server, Shape};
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
