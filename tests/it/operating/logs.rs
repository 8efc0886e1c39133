//! A failed request can be found in the log by machine.

use harness::client::{Book, Credentials};
use harness::proxy::Proxy;
use harness::server::{Installation, Shape};
use serde_json::{Value, json};

use crate::bank::assert_includes;

#[tokio::test]
async fn a_json_log_names_the_request_and_its_tenant() {
    let installation = Installation::new(Shape::Redis).await;
    let redis = Proxy::to(installation.setting("REDIS_URL")).await;
    let settings = [("REDIS_URL", redis.url()), ("MULTI_TENANT_ENABLED", "true"), ("LOG_FORMAT", "json")];
    let server = installation.with_all(settings).start().await;
    let acme = Credentials::of_new_tenant(&installation, "acme").await;
    let token = acme.token(&server).await;
    let book = Book::open_as(&server.client().with_token(&token)).await;
    book.account("wallet").await;

    redis.cut();
    let request_id = r#"order "7""#;
    let error = book.fund("wallet", 1).header("X-Request-Id", request_id).await.expect(503);

    let log = server.log();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines = Vec::from_iter(whole_lines.map(|line| serde_json::from_str::<Value>(line).expect(line)));
    let line = lines.iter().find(|line| line["request_id"] == request_id).unwrap_or_else(|| panic!("not in {log}"));
    assert_includes(line, &json!({"level": "ERROR", "tenant": acme.tenant, "code": error["code"]}));
    assert!(!log.contains(&token) && !log.contains(&acme.secret), "{log}");
}
