//! The README's walk-through runs as written and prints what the README says.

use std::process::Command;

use harness::server::{Installation, finish};

const README: &str = include_str!("../../README.md");
const DEFAULT_URL: &str = "http://127.0.0.1:3002";

/// The first block in a language below the walk-through's heading.
fn block(language: &str) -> &'static str {
    let (_, section) = README.split_once("\n## Walk-through\n").expect("a walk-through");
    let (_, rest) = section.split_once(&format!("```{language}\n")).expect("a block");
    rest.split_once("```").expect("the end of the block").0
}

#[tokio::test]
async fn the_walk_through_prints_what_it_says() {
    let script = block("sh");
    assert_eq!(script.matches("://").count(), script.matches(DEFAULT_URL).count(), "every address can be swapped");
    let server = Installation::embedded().start().await;
    let mut shell = Command::new("sh");
    shell.args(["-euc", &script.replace(DEFAULT_URL, &server.url())]).env("no_proxy", "*");
    assert_eq!(finish(shell).await.success(), block("text").trim());
}
