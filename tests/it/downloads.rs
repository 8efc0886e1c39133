//! A report that breaks off never ends as a whole one does, in any version of HTTP.

use std::process::Command;

use harness::client::{EXTERNAL, transfer};
use harness::proxy::Proxy;
use harness::server::{Installation, Outcome, Shape, finish};
use serde_json::json;

use crate::bank::Bank;
use crate::lookup::account_id;

const VERSIONS: [&str; 3] = ["--http1.0", "--http1.1", "--http2-prior-knowledge"];
/// The exit statuses with which curl says that an answer was begun or awaited, and did not come whole.
const BROKEN: [i32; 4] = [16, 18, 56, 92];

/// The output starts with the answer's status line and headers.
async fn download(version: &str, url: &str) -> Outcome {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--include", "--noproxy", "*", version, url]);
    finish(curl).await
}

#[track_caller]
fn assert_broken(outcome: &Outcome, what: &str) {
    assert!(outcome.status.code().is_some_and(|code| BROKEN.contains(&code)), "{what}: {outcome}");
}

#[tokio::test]
async fn a_report_that_fails_halfway_breaks_its_download() {
    let bank = Bank::open(Shape::Embedded).await;
    // With these a statement is too long to be sent at once.
    let items: Vec<_> = (1..=1000).map(|value| transfer(EXTERNAL, "wallet", value)).collect();
    bank.post("/transactions/batch", json!({"atomic": true, "transactions": items})).await.expect(201);
    let wallet = account_id(&bank, "wallet").await;
    let api = format!("{}{}", bank.server.url(), bank.prefix());
    let console = api.replace("/v1/", "/console/");
    let reports = [
        (format!("{api}/reports/statement?account_id={wallet}&format=csv"), "\"CLOSING\""),
        (format!("{api}/reports/trial-balance?format=csv"), "\"total\""),
        (format!("{api}/reports/trial-balance"), "\"totals\""),
        (format!("{console}/accounts/{wallet}/statement.csv"), "\"CLOSING\""),
        (format!("{console}/trial-balance.csv?by=account"), "\"total\""),
    ];
    for version in VERSIONS {
        for (url, last_line) in &reports {
            assert!(download(version, url).await.success().contains(last_line), "{version} {url}");
        }
    }

    // Each report reads one of these only after its answer has begun.
    let damage = "UPDATE operations SET amount = 'damaged' WHERE amount = '1000'; \
                  UPDATE balances SET direction = 9 WHERE alias = 'fees'";
    bank.installation().sql(damage).await;
    for version in VERSIONS {
        for (url, last_line) in &reports {
            let outcome = download(version, url).await;
            assert_broken(&outcome, &format!("{version} {url}"));
            assert!(!outcome.stdout.contains(last_line), "{version} {url}: {outcome}");
        }
    }
}

#[tokio::test]
async fn a_download_breaks_if_postgres_or_the_server_goes_away() {
    let installation = Installation::new(Shape::Postgres).await;
    let postgres = Proxy::to(installation.setting("DATABASE_URL")).await;
    let mut bank = Bank::at(&installation.with("DATABASE_URL", postgres.url()).with_redis()).await;
    let wallet = account_id(&bank, "wallet").await;
    let path = format!("{}/reports/statement?account_id={wallet}&format=csv", bank.prefix());
    // Only the query for a statement's lines has this condition, and the answer has begun by then.
    let reading_lines = "\"noted\" =";

    postgres.hold_at(reading_lines);
    let url = bank.server.url() + &path;
    let (outcome, ()) = tokio::join!(download("--http1.0", &url), async {
        postgres.holding().await;
        bank.server.kill();
    });
    assert_broken(&outcome, "the server was killed");

    postgres.mend();
    bank.server.restart().await;
    postgres.hold_at(reading_lines);
    let url = bank.server.url() + &path;
    let (outcome, ()) = tokio::join!(download("--http1.1", &url), async {
        postgres.holding().await;
        postgres.cut();
    });
    assert_broken(&outcome, "PostgreSQL was cut off");
}
