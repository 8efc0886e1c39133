//! What surrounds the API: probes, request ids, the docs, and who may call.

use harness::client::{Book, Client, Credentials, Request, TOKEN_PATH};
use harness::server::{Installation, Shape};
use reqwest::Method;
use serde_json::{Value, json};

use crate::bank::{Bank, text};
use crate::broker::connected;

on_shapes!(all: probes_report_the_services_in_use);
on_shapes!([Embedded]: every_response_has_a_request_id, foreign_hosts_and_origins_are_refused, the_docs_work_offline);

async fn probes_report_the_services_in_use(shape: Shape) {
    let server = Installation::new(shape).await.start().await;
    let client = server.client();
    if shape == Shape::Async {
        connected(&server).await;
    }
    let health = client.get("/health").await;
    assert_eq!((health.status, &*health.text), (200, "healthy"));

    let ready = client.get("/readyz").await.expect(200);
    let expected = match shape {
        Shape::Embedded | Shape::Postgres => ["up", "skipped", "skipped"],
        Shape::Redis => ["up", "up", "skipped"],
        Shape::Async => ["up", "up", "up"],
    };
    assert_eq!(["database", "redis", "rabbitmq"].map(|service| text(&ready["checks"][service]["status"])), expected);
    assert_eq!(ready["status"], "healthy");

    let version = client.get("/version").await.expect(200);
    assert!(text(&version["version"]).contains(env!("CARGO_PKG_VERSION")), "{version}");
    assert_eq!(ready["version"], version["version"]);
}

async fn every_response_has_a_request_id(shape: Shape) {
    let bank = Bank::open(shape).await;
    let client = bank.server.client();
    for (request, status) in [
        (client.get("/health"), 200),
        (bank.pay("wallet", "shop", 1).key("once"), 201),
        (bank.send("{"), 400),
        (client.get("/v1/nowhere"), 404),
        (client.request(Method::DELETE, "/v1/organizations"), 405),
    ] {
        let echoed = request.clone().header("X-Request-Id", "trace-17").await;
        assert_eq!((echoed.status, echoed.header("X-Request-Id")), (status, "trace-17"), "{echoed}");
        assert_eq!(echoed.is_error(), status >= 400, "{echoed}");

        let (one, another) = (request.clone().await, request.await);
        assert_eq!(one.header("X-Request-Id").len(), 36, "a UUID is generated");
        assert_ne!(one.header("X-Request-Id"), another.header("X-Request-Id"));
    }
}

/// A web page must not reach a ledger that has no authentication through its visitor's browser.
async fn foreign_hosts_and_origins_are_refused(shape: Shape) {
    let bank = Bank::open(shape).await;
    let url = bank.server.url();
    let port = url.rsplit(':').next().expect("a port");
    for (header, value, status) in [
        ("Host", format!("ledger.example:{port}"), 403),
        ("Host", format!("127.0.0.1.example:{port}"), 403),
        ("Origin", "https://ledger.example".into(), 403),
        ("Origin", "http://localhost.example".into(), 403),
        ("Origin", "null".into(), 403),
        ("Host", format!("localhost:{port}"), 201),
        ("Origin", url.clone(), 201),
    ] {
        let reply = bank.pay("wallet", "shop", 1).key(&value).header(header, &value).await;
        assert_eq!((reply.status, reply.is_error()), (status, status == 403), "{header}: {value}");
    }
    assert_eq!(bank.funds().await, ["98", "2", "0"]);
}

/// What a browser asks before a page of `origin` may post with a token and a key.
fn preflight(client: &Client, path: &str, origin: &str) -> Request {
    let request = client.request(Method::OPTIONS, path).header("Origin", origin);
    request
        .header("Access-Control-Request-Method", "POST")
        .header("Access-Control-Request-Headers", "authorization,content-type,x-idempotency")
}

#[tokio::test]
async fn the_pages_of_listed_origins_can_use_the_api() {
    const APP: &str = "https://app.example";
    const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";
    let closed = Installation::embedded().with("AUTH_ENABLED", true);
    let mut server =
        closed.with("CORS_ALLOWED_ORIGINS", "http://localhost:5173, HTTPS://App.example:443/").start().await;
    let (anyone, credentials) = (server.client(), Credentials::of_new_client(server.installation(), "default").await);
    let book = Book::open_as(&credentials.login(&server).await).await;
    book.account("wallet").await;

    for path in [TOKEN_PATH, &format!("{}/transactions/json", book.prefix())] {
        let reply = preflight(&anyone, path, APP).await;
        assert_eq!((reply.status, reply.header(ALLOW_ORIGIN)), (204, APP), "{reply}");
        assert_eq!(reply.header("Access-Control-Allow-Headers"), "authorization,content-type,x-idempotency");
        assert_eq!(reply.header("Access-Control-Allow-Methods"), "GET, HEAD, POST, PUT, PATCH, DELETE");
    }
    for (request, status) in [
        (book.fund("wallet", 1), 201),
        (book.send("{"), 400),
        (anyone.get("/v1/organizations"), 401),
        (anyone.get("/v1/nowhere"), 404),
    ] {
        let reply = request.header("Origin", APP).await;
        let headers = [ALLOW_ORIGIN, "Access-Control-Expose-Headers", "Vary"].map(|name| reply.header(name));
        assert_eq!((reply.status, headers), (status, [APP, "*", "Origin"]), "{reply}");
    }

    // The server's own origin is not listed either, and its `/docs` page must go on working.
    for origin in ["https://app.example.org", "http://app.example", "null", &server.url()] {
        let reply = preflight(&anyone, TOKEN_PATH, origin).await;
        assert_eq!((reply.status, reply.code(), reply.header(ALLOW_ORIGIN)), (403, "P403", ""), "{origin}");
        let reply = book.get("").header("Origin", origin).await;
        assert_eq!((reply.status, reply.header(ALLOW_ORIGIN), reply.header("Vary")), (200, "", "Origin"), "{origin}");
    }

    server.restart_as(&closed.with("CORS_ALLOWED_ORIGINS", "*")).await;
    assert_eq!(preflight(&anyone, TOKEN_PATH, "https://any.example").await.header(ALLOW_ORIGIN), "https://any.example");
    server.restart_as(&closed).await;
    preflight(&anyone, TOKEN_PATH, APP).await.refused(403, "P403");
    let reply = book.get("").header("Origin", APP).await;
    assert_eq!((reply.status, reply.header(ALLOW_ORIGIN), reply.header("Vary")), (200, "", ""));
}

#[tokio::test]
async fn without_authentication_a_listed_origin_does_not_open_other_hosts() {
    const APP: &str = "http://localhost:5173";
    let server = Installation::embedded().with("CORS_ALLOWED_ORIGINS", APP).start().await;
    let asking = |origin| preflight(&server.client(), "/v1/organizations", origin);
    asking(APP).await.expect(204);
    asking(APP).header("Host", "ledger.example").await.refused(403, "P403");
    asking("http://localhost:8080").await.refused(403, "P403");
    asking("https://app.example").await.refused(403, "P403");
}

async fn the_docs_work_offline(shape: Shape) {
    let installation = Installation::new(shape).await;
    let server = installation.start().await;
    let docs = server.client().get("/docs").await;
    assert!(server.stdout().contains(&format!("{}/docs", server.url())), "{}", server.stdout());
    assert!(docs.status == 200 && docs.header("Content-Type").starts_with("text/html"), "{docs}");
    assert!(docs.text.contains("/transactions/json"), "the page carries the contract");
    for tag in docs.text.split('<').filter(|tag| tag.starts_with("script ") || tag.starts_with("link ")) {
        let attributes = tag.split('>').next().unwrap_or_default();
        assert!(!attributes.contains("//"), "the page loads <{attributes}>");
    }

    let served = server.client().get("/openapi.json").await.expect(200);
    let printed: Value = serde_json::from_str(&installation.run(&["openapi"]).await.success()).expect("JSON");
    assert_eq!(served["openapi"], json!("3.0.0"));
    assert!(served == printed, "`partida openapi` prints the contract that is served");
}
