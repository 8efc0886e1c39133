//! `partida import` of CSV files.

mod accounts;
mod first_release;
mod reading;
mod reruns;

use std::fs;
use std::process::Command;

use harness::client::Book;
use harness::server::{Outcome, Server, Shape, binary, finish};
use serde_json::{Value, json};

use crate::bank::Bank;

const HEADER: &str = "from,to,amount,asset";

fn ledger_url(server: &Server, book: &Book) -> String {
    server.url() + book.prefix()
}

/// `arguments` start with `accounts` or `postings`, and are split at spaces.
fn command(server: &Server, book: &Book, arguments: &str, content: impl AsRef<[u8]>) -> Command {
    let file = server.installation().folder().join(format!("{}.csv", fastrand::u64(..)));
    fs::write(&file, content).expect("a file");
    let mut command = Command::new(binary());
    command.env_clear().current_dir(server.installation().folder());
    command.arg("import").args(arguments.split(' ')).arg(file).args(["--url", &ledger_url(server, book)]);
    command
}

async fn import(bank: &Bank, arguments: &str, content: impl AsRef<[u8]>) -> Outcome {
    finish(command(&bank.server, bank, arguments, content)).await
}

/// Asserts a success with these counts.
#[track_caller]
fn assert_posted(outcome: Outcome, new: usize, known: usize) {
    assert_eq!(outcome.success(), format!("{new} posted, {known} already posted, 0 refused."));
}

/// Asserts a failure whose message has all these words.
#[track_caller]
fn assert_says(outcome: &Outcome, words: &[&str]) {
    let has_words = words.iter().all(|words| outcome.stderr.contains(words));
    assert!(outcome.status.code() == Some(1) && has_words, "not {words:?}: {outcome}");
}

/// The transactions of the import with this name, in the order of posting.
async fn imported(book: &Book, name: &str) -> Value {
    book.get(&format!("/transactions?metadata.import={name}&limit=100")).await.expect(200)
}

/// Asserts a failure in which exactly these lines are at fault, each with a message that has the given words.
#[track_caller]
fn assert_faults(outcome: &Outcome, expected: &[(u32, &str)]) {
    let faults: Vec<_> = outcome.stderr.lines().filter(|line| line.starts_with("line ")).collect();
    assert!(outcome.status.code() == Some(1) && faults.len() == expected.len(), "{outcome}");
    for (fault, (line, words)) in faults.iter().zip(expected) {
        assert!(fault.starts_with(&format!("line {line}: ")) && fault.contains(words), "not {words}: {outcome}");
    }
}

#[tokio::test]
async fn the_samples_import_as_the_manual_says() {
    let bank = Bank::open(Shape::Embedded).await;
    let block = |language: &str| {
        let (_, rest) = include_str!("../../docs/import.md").split_once(&format!("```{language}\n")).expect("a block");
        rest.split_once("```").expect("the end of the block").0
    };
    let mut shell = Command::new("sh");
    shell.args(["-euc", &format!("partida() {{ \"$PARTIDA\" \"$@\"; }}\n{}", block("sh"))]);
    shell.env_clear().env("PARTIDA", binary()).env("LEDGER", ledger_url(&bank.server, &bank));
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../samples"),
        bank.installation().folder().join("samples"),
    )
    .expect("a link");
    shell.current_dir(bank.installation().folder());
    assert_eq!(finish(shell).await.success(), block("text").trim());

    for (alias, available) in [("@payouts", "23359.25"), ("@seller:cafe", "2484.56"), ("@seller:bikes", "80")] {
        assert_eq!(bank.available(alias).await, available);
    }
    let cafe = bank.get("/accounts/alias/@seller:cafe").await.expect(200);
    assert_eq!([&cafe["name"], &cafe["metadata"]], [&json!("Café on the corner"), &json!({"team": "marketplace"})]);
    let opening = bank.get("/transactions?metadata.reference=opening-books").await.expect(200);
    assert_eq!(opening["items"][0]["createdAt"], "2025-12-31T00:00:00Z");
    bank.audit(8).await;
}
