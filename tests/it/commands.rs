//! The subcommands that operators run.

use harness::client::{Book, until};
use harness::server::{Installation, Shape};

use crate::bank::{Bank, recorded};

on_shapes!(all: verify_finds_tampered_rows, bench_posts_and_checks_the_balances);
on_shapes!([Redis]: verify_finds_a_tampered_live_balance);
on_shapes!([Embedded, Postgres]: migrate_prepares_an_empty_database);

#[tokio::test]
async fn help_lists_the_subcommands() {
    let help = Installation::embedded().run(&["--help"]).await.success();
    for subcommand in ["serve", "migrate", "verify", "reopen", "quarantine", "tenant", "openapi", "bench"] {
        assert!(help.lines().any(|line| line.trim_start().starts_with(subcommand)), "{subcommand} is not in\n{help}");
    }
}

async fn migrate_prepares_an_empty_database(shape: Shape) {
    let installation = Installation::new(shape).await;
    for _ in 0..2 {
        installation.run(&["migrate"]).await.success();
        assert_eq!(installation.sql("SELECT count(*) FROM postings").await, "0");
    }
}

async fn assert_found(installation: &Installation, book: &Book, damage: &str) {
    let outcome = installation.run(&["verify", "--ledger", &book.ledger]).await;
    assert!(outcome.status.code() == Some(1) && outcome.stdout.contains(&book.ledger), "after {damage}: {outcome}");
}

async fn verify_finds_tampered_rows(shape: Shape) {
    let bank = Bank::open(shape).await;
    let installation = bank.installation();
    let this_ledger = "ledger = (SELECT max(number) FROM journals)";
    // Each statement damages a new ledger, which `$AMOUNT` tells from the others.
    let damages = [
        "UPDATE postings SET amount = '1' WHERE amount = '$AMOUNT'".into(),
        "UPDATE operations SET amount = '1' WHERE amount = '$AMOUNT'".into(),
        "UPDATE operations SET available = '1' WHERE available = '$AMOUNT'".into(),
        "DELETE FROM operations WHERE amount = '$AMOUNT' AND balance = (SELECT max(balance) FROM operations)".into(),
        "DELETE FROM postings WHERE amount = '$AMOUNT'".into(),
        "UPDATE balances SET available = '1' WHERE available = '$AMOUNT' AND alias = 'till'".into(),
        format!("UPDATE entries SET hash = (SELECT hash FROM journals ORDER BY number LIMIT 1) WHERE {this_ledger}"),
    ];
    for (amount, damage) in (7001..).zip(damages) {
        let book = Book::open(&bank.server).await;
        book.account("till").await;
        book.fund("till", amount).await.created();
        recorded(&book, 1).await;
        let synced = format!("SELECT count(*) FROM balances WHERE available = '{amount}'");
        until("the balance rows are up to date", async || installation.sql(&synced).await == "2").await;

        let damage = damage.replace("$AMOUNT", &amount.to_string());
        assert_ne!(installation.sql(&format!("{damage} RETURNING 1")).await, "", "no row for {damage}");
        assert_found(installation, &book, &damage).await;
    }
    installation.run(&["verify", "--ledger", &bank.ledger]).await.success();
    assert_eq!(installation.run(&["verify"]).await.status.code(), Some(1));
}

async fn verify_finds_a_tampered_live_balance(shape: Shape) {
    let bank = Bank::open(shape).await;
    let installation = bank.installation();
    bank.audit(1).await;

    let key = format!("partida:{{{}}}:balances", bank.ledger);
    let number = installation.sql("SELECT number FROM balances WHERE alias = 'wallet'").await;
    assert_eq!(installation.redis(&["HGET", &key, &number]).await, "1 100 0 0");
    installation.redis(&["HSET", &key, &number, "1 900 0 0"]).await;
    assert_found(installation, &bank, "raising a balance in Redis").await;
}

async fn bench_posts_and_checks_the_balances(shape: Shape) {
    let installation = Installation::new(shape).await;
    let server = installation.start().await;
    let url = server.url();
    let pattern: &[&str] = if matches!(shape, Shape::Embedded | Shape::Redis) { &["--hot"] } else { &["--legs", "4"] };
    let arguments = ["bench", "--url", &url, "--connections", "4", "--duration", "1", "--accounts", "8"];
    let report = Installation::embedded().run(&[&arguments, pattern].concat()).await.success();
    assert!(["postings/s", "p50", "p99"].iter().all(|figure| report.contains(figure)), "{report}");

    let postings = async || installation.sql("SELECT count(*) FROM postings").await.parse::<u32>().expect("a count");
    until("more than the funding is recorded", async || postings().await > 8).await;
    installation.verify().await;
}

#[tokio::test]
async fn bench_runs_every_load() {
    const LOADS: &str = "transfers,batches,holds,reverts,routed,accounts,balances,mixed,transactions,pages,operations,statements,events";
    let installation = Installation::new(Shape::Redis).await;
    let server = installation.start().await;
    let sizes = "--connections 2 --duration 1 --accounts 8 --history 25 --batch 10 --metadata 2";
    let command = format!("bench --url {} --load {LOADS} {sizes}", server.url());
    let report = Installation::embedded().run(&Vec::from_iter(command.split(' '))).await.success();
    for load in LOADS.split(',') {
        let line = report.lines().find_map(|line| line.strip_prefix(load)?.strip_prefix(": ")).expect(load);
        assert!(!line.starts_with("0 ") && line.ends_with(" 0 failed"), "{load}: {line}");
    }
    let kinds = "SELECT string_agg(DISTINCT kind::text, ' ') FROM postings";
    assert_eq!(installation.sql(kinds).await, "0 1 2 4 8 9", "transfers, holds, commits, reverts, barriers, batches");
    assert_ne!(installation.sql("SELECT count(route_code) FROM operations").await, "0");
    installation.verify().await;
}
