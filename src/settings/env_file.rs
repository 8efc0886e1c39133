//! Reads `.env`. A value is taken as it is written, or the file is refused.
//!
//! Shells, Compose and the libraries for these files disagree about `$`, backslashes and stray quotes, and a password
//! can have any of them. So only the spellings that have one meaning are read. No error quotes the file.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Context, bail, ensure};

const QUOTING_ADVICE: &str = "To take a value as it is written, put it in single quotes";

struct Variable {
    value: String,
    line: usize,
}

type Variables = BTreeMap<String, Variable>;

/// Adds `.env` from the working folder to the environment, which wins. Call it before any thread starts.
pub fn read_env_file() -> anyhow::Result<()> {
    let text = match std::fs::read_to_string(".env") {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        result => result.context("cannot read .env")?,
    };
    for (name, Variable { value, .. }) in parse(&text, |name| std::env::var(name).ok())? {
        // dotenvy is the way to set a variable without `unsafe`. It cannot be given the file itself: it cuts a value
        // at `$`, and drops the lines after a comment that has an apostrophe.
        dotenvy::from_read(format!("{name}={}", double_quoted(&value)).as_bytes()).ok().context("cannot apply .env")?;
    }
    Ok(())
}

fn double_quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$"))
}

fn parse(text: &str, environment: impl Fn(&str) -> Option<String>) -> anyhow::Result<Variables> {
    let mut variables = Variables::new();
    for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let look_up = |name: &str| environment(name).or_else(|| Some(variables.get(name)?.value.clone()));
        let assignment = parse_line(text, look_up).with_context(|| format!("line {line} of .env"))?;
        let Some(Assignment { name, value }) = assignment else { continue };
        // An empty value counts as unset, so a copy of `.env.example` can be extended at its end.
        match variables.get(name).filter(|earlier| !earlier.value.is_empty()) {
            None => {
                variables.insert(name.into(), Variable { value, line });
            }
            Some(earlier) if earlier.value == value => {}
            Some(earlier) => bail!("lines {} and {line} of .env give {name} different values", earlier.line),
        }
    }
    Ok(variables)
}

struct Assignment<'a> {
    name: &'a str,
    value: String,
}

/// Parses `NAME=VALUE`. Returns `None` for a blank line or a comment.
fn parse_line(line: &str, look_up: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Assignment<'_>>> {
    ensure!(
        !line.contains(|character: char| character.is_control() && character != '\t'),
        "it has a control character"
    );
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let line = line.strip_prefix("export ").unwrap_or(line);
    let (name, written) =
        line.split_once('=').filter(|(name, _)| is_name(name.trim())).context("it is not of the form NAME=VALUE")?;
    let value = if is_end(written) { String::new() } else { parse_value(written.trim_start(), look_up)? };
    Ok(Some(Assignment { name: name.trim(), value }))
}

fn parse_value(written: &str, look_up: impl Fn(&str) -> Option<String>) -> anyhow::Result<String> {
    const UNCLOSED: &str = "a quote is not closed on its line";
    let (value, rest) = if let Some(quoted) = written.strip_prefix('\'') {
        let (value, rest) = quoted.split_once('\'').context(UNCLOSED)?;
        (value.to_owned(), rest)
    } else if let Some(quoted) = written.strip_prefix('"') {
        let (value, rest) = expand(quoted, Quotes::Double, look_up)?;
        (value, rest.strip_prefix('"').context(UNCLOSED)?)
    } else {
        ensure!(!written.starts_with('#'), "the value starts with `#`, as a comment does. {QUOTING_ADVICE}");
        expand(written, Quotes::None, look_up)?
    };
    ensure!(is_end(rest), "the value has a space, a quote or a backslash in it. {QUOTING_ADVICE}");
    Ok(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    None,
    Double,
}

/// Reads up to the first character that cannot be part of the value. Returns the value, and the rest of the line.
fn expand(mut text: &str, quotes: Quotes, look_up: impl Fn(&str) -> Option<String>) -> anyhow::Result<(String, &str)> {
    let is_special = |character: char| match quotes {
        Quotes::Double => matches!(character, '$' | '\\' | '"'),
        Quotes::None => matches!(character, '$' | '\\' | '"' | '\'') || character.is_whitespace(),
    };
    let mut value = String::new();
    loop {
        let (plain, rest) = text.split_at(text.find(is_special).unwrap_or(text.len()));
        value.push_str(plain);
        if rest.starts_with('$') {
            let (replacement, after) = substitute(rest, &look_up).with_context(|| {
                format!("a `$` is not part of ${{NAME}} for a variable that is set. {QUOTING_ADVICE}")
            })?;
            value.push_str(&replacement);
            text = after;
        } else if let Some(escaped) = rest.strip_prefix('\\').filter(|_| quotes == Quotes::Double) {
            ensure!(escaped.starts_with(is_special), "a backslash is not before `$`, `\"` or `\\`. {QUOTING_ADVICE}");
            value.push_str(&escaped[..1]);
            text = &escaped[1..];
        } else {
            return Ok((value, rest));
        }
    }
}

/// Reads `${NAME}` at the start of `text`. Returns the variable's value and the rest of the text, if it is set.
fn substitute(text: &str, look_up: impl Fn(&str) -> Option<String>) -> Option<(String, &str)> {
    let (name, rest) = text.strip_prefix("${")?.split_once('}')?;
    if !is_name(name) {
        return None;
    }
    Some((look_up(name)?, rest))
}

/// Whether nothing is left of a line but perhaps a comment, which a space must come before.
fn is_end(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(char::is_whitespace) && rest.trim_start().starts_with('#')
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '_' | '.'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value_of_a(text: &str) -> anyhow::Result<String> {
        let environment = |name: &str| (name == "HOST").then(|| "db".to_owned());
        Ok(parse(text, environment)?.remove("A").context("there is no A")?.value)
    }

    #[test]
    fn a_spelling_with_one_meaning_is_read() {
        for (text, expected) in [
            ("A=pa#word=9", "pa#word=9"),
            (r#"A='pa$word \n "9" #\'"#, r#"pa$word \n "9" #\"#),
            (r#"A="it's \$5 \\ \"x\"" # Why"#, r#"it's $5 \ "x""#),
            ("\u{feff}export A = 1 \r\nB=2\r\n", "1"),
            ("B=1  # It's a comment\nA=2", "2"),
            ("A= # Unset", ""),
            ("HOST=other\nPORT=5432\nA=${HOST}:${PORT}", "db:5432"),
            ("A=\nA=1\nA=1", "1"),
        ] {
            assert_eq!(value_of_a(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn any_other_is_refused_by_its_line_and_is_not_shown() {
        let values = ["s3$word9", "s3${word}", "s3$HOST", "\"s3$word\"", "#s3", "s3 x", "s3'x'", "'s3'x", "s3\\\\x"];
        let lines = ["A=\"s3\\new\"", "A='s3", "A=\"s3", "s3", "A: s3", "s3/x==", "# s3\rA=1", "A=s3\0"];
        for line in values.map(|value| format!("A={value}")).into_iter().chain(lines.map(String::from)) {
            let error = format!("{:#}", value_of_a(&format!("B=1\n{line}\nC='x'")).unwrap_err());
            assert!(error.starts_with("line 2 of .env: ") && !error.contains("s3"), "{line}: {error}");
        }
        for repeat in ["A=s3", "A="] {
            let error = value_of_a(&format!("A=1\n\n{repeat}")).unwrap_err();
            assert_eq!(error.to_string(), "lines 1 and 3 of .env give A different values");
        }
    }

    #[test]
    fn the_example_is_read() {
        assert_eq!(parse(&crate::settings::example(), |_| None).unwrap()["DATA_DIR"].value, "data");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_bare_value_is_whole_or_refused(value in r#"[aé$#\\{}=][aé$#'"\\{}=]{0,8}"#) {
            if let Ok(read) = value_of_a(&format!("A={value}")) {
                prop_assert_eq!(read, value);
            }
        }

        #[test]
        fn any_value_can_be_quoted_and_reaches_the_environment_whole(value in r#"[an é$#'"\\{}=\t]{0,12}"#) {
            let line = format!("A={}", double_quoted(&value));
            prop_assert_eq!(&value_of_a(&line).unwrap(), &value);
            let set: Vec<_> = dotenvy::from_read_iter(line.as_bytes()).map(Result::unwrap).collect();
            prop_assert_eq!(set, [("A".to_owned(), value)]);
        }
    }
}
