//! Runs the examples of the README and the manual as a reader would.

use std::path::Path;

use crate::server::{Server, binary, finish};

const DEFAULT_URL: &str = "http://127.0.0.1:3002";

/// Runs the `sh` blocks of some sections of a page in one shell, and asserts that they print the `text` blocks.
///
/// `page` is a path from the repository's root, and a heading is given whole, as in `"## Walk-through"`. The shell
/// has the server's settings and working folder, and the command `partida`.
pub async fn follow(server: &Server, page: &str, headings: &[&str]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page);
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {page}: {error}"));
    let [script, expected] = ["sh", "text"]
        .map(|language| headings.iter().map(|heading| blocks(&text, heading, language)).collect::<String>());
    assert!(!script.is_empty() && !expected.is_empty(), "{headings:?} of {page} show no example with its output");
    assert_eq!(script.matches("://").count(), script.matches(DEFAULT_URL).count(), "every address can be swapped");

    let script = format!("partida() {{ \"$PARTIDA_BIN\" \"$@\"; }}\n{}", script.replace(DEFAULT_URL, &server.url()));
    let mut shell = server.installation().command("sh");
    shell.args(["-euc", &script]).env("PARTIDA_BIN", binary()).env("no_proxy", "*");
    shell.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    let printed = finish(shell).await.success();
    assert!(printed.lines().eq(expected.trim().lines()), "{headings:?} of {page} printed:\n{printed}");
}

/// The blocks in a language from a heading to the next one of its level or above, joined.
fn blocks(page: &str, heading: &str, language: &str) -> String {
    let level = |line: &str| line.split_once("# ").map(|(marks, _)| marks.len()).filter(|_| line.starts_with('#'));
    let mut lines = page.lines().skip_while(|line| *line != heading);
    assert!(lines.next().is_some(), "the page has no heading {heading:?}");
    let (mut found, mut fence) = (String::new(), None);
    for line in lines {
        match (fence, line.strip_prefix("```")) {
            (None, None) if level(line).is_some() && level(line) <= level(heading) => break,
            (None, opening) => fence = opening,
            (Some(_), Some(_)) => fence = None,
            (Some(open), None) if open == language => found.extend([line, "\n"]),
            (Some(_), None) => {}
        }
    }
    found
}
