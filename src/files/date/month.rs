//! The names of the months in English, Portuguese, Spanish, French and German.

const NAMES: [&[&str]; 12] = [
    &["january", "janeiro", "enero", "janvier", "jänner"],
    &["february", "fevereiro", "febrero", "février", "fevrier"],
    &["march", "março", "marco", "marzo", "mars", "märz", "mrz"],
    &["april", "abril", "avril"],
    &["may", "maio", "mayo"],
    &["june", "junho", "junio", "juin"],
    &["july", "julho", "julio", "juillet"],
    &["august", "agosto", "août", "aout"],
    &["september", "setembro", "septiembre", "septembre"],
    &["october", "outubro", "octubre", "octobre", "oktober"],
    &["november", "novembro", "noviembre", "novembre"],
    &["december", "dezembro", "diciembre", "décembre", "decembre", "dezember"],
];
const LETTERS_MIN: usize = 3;

/// Reads a name, or a start of one that no other month has. January is 1.
pub fn number_of(text: &str) -> Option<u32> {
    let start = Some(text.to_lowercase()).filter(|start| start.chars().count() >= LETTERS_MIN)?;
    let mut months = (1..).zip(NAMES).filter(|(_, names)| names.iter().any(|name| name.starts_with(&start)));
    let (number, _) = months.next()?;
    months.next().is_none().then_some(number)
}
