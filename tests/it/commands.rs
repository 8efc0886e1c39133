//! The subcommands that operators run.

use futures_util::future::join_all;
use harness::client::{Book, Credentials, until};
use harness::server::{Installation, Shape};

use crate::bank::{Bank, UNKNOWN_ID, recorded};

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

#[tokio::test]
async fn only_serving_and_migrating_create_a_database() {
    let (mistyped, empty) =
        (Installation::embedded().with("DATA_DIR", "dta"), Installation::new(Shape::Postgres).await);
    let assert_refused = async |installation: &Installation, command: &str, words: &str| {
        let outcome = installation.run(&Vec::from_iter(command.split(' '))).await;
        let is_named = outcome.stderr.contains(words) && outcome.stderr.contains("partida migrate");
        assert!(outcome.status.code() == Some(1) && is_named && outcome.stdout.is_empty(), "{command}: {outcome}");
    };
    let (export, reopen) = (format!("export {UNKNOWN_ID}"), format!("reopen {UNKNOWN_ID}"));
    let everywhere = ["tenant create acme", "tenant client create --admin", "tenant list", "verify", &export, &reopen];
    let embedded = everywhere.iter().chain(&["quarantine list", "import ledger ledger.jsonl", "forward"]);
    tokio::join!(
        join_all(embedded.map(|command| assert_refused(&mistyped, command, "/dta/partida.db"))),
        join_all(everywhere.map(|command| assert_refused(&empty, command, "on PostgreSQL at 127.0.0.1:"))),
    );
    assert!(!mistyped.folder().join("dta").exists());
    assert_eq!(empty.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await, "0");
}

/// The manual starts the server in the background, and does not wait for it.
#[tokio::test]
async fn the_first_tenant_can_be_created_while_the_first_server_starts() {
    let installation = Installation::embedded().with("MULTI_TENANT_ENABLED", true);
    let (outcome, server) =
        tokio::join!(installation.run(&["tenant", "create", "acme", "--json"]), installation.start());
    let credentials = Credentials::read(&outcome.success().parse().expect("JSON"));
    credentials.login(&server).await.get("/v1/organizations").await.expect(200);
}

#[tokio::test]
async fn what_users_wrote_reaches_the_terminal_as_text() {
    let bank = Bank::open(Shape::Embedded).await;
    let installation = bank.installation();
    let (name, reason) = ("acme\u{202e}", "'a' || char(27) || '[2J' || char(10) || 'b'");
    installation.registry(&format!("create {name}")).await;
    installation.sql(&format!("UPDATE journals SET state = 'halted', halt_reason = {reason}")).await;
    let message =
        format!("X'{}', '2024-01-01T00:00:00+00:00', 'default', {reason}, X'1b'", UNKNOWN_ID.replace('-', ""));
    installation
        .sql(&format!("INSERT INTO quarantine (id, created_at, tenant_id, reason, body) VALUES ({message})"))
        .await;

    let shown_reason = r"a\u{1b}[2J\nb";
    for (arguments, expected) in [
        (&["tenant", "list"][..], r"name: acme\u{202e}"),
        (&["tenant", "list", "--json"], r#""name": "acme\u202e""#),
        (&["tenant", "suspend", "a\u{1b}[2J\nb"], shown_reason),
        (&["quarantine", "list"], shown_reason),
        (&["quarantine", "show", UNKNOWN_ID], shown_reason),
        (&["verify"], shown_reason),
        (&["reopen", &bank.ledger], shown_reason),
    ] {
        let printed = installation.run(arguments).await.to_string();
        assert!(printed.contains(expected) && !printed.contains(['\u{1b}', '\u{202e}']), "{arguments:?}: {printed:?}");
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

    let key = installation.redis_key(&bank.ledger, "balances").await;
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
