//! The forms in which names and metadata are stored to be searched. Stored rows depend on them, so they never change.

use unicode_normalization::UnicodeNormalization;

/// Stands for rows of `table`, within what `owner` names, whose `field` is `value`.
pub fn tag(table: &str, owner: &[u8], field: &str, value: &str) -> i64 {
    let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 8]);
    for part in [table.as_bytes(), owner, field.as_bytes(), value.as_bytes()] {
        hasher.update(&(part.len() as u32).to_be_bytes()).update(part);
    }
    hasher.finalize_xof().fill(&mut digest);
    i64::from_be_bytes(digest)
}

/// The tag of a metadata string, or of a boolean as `true` or `false`.
pub fn text_tag(table: &str, owner: &[u8], key: &str, text: &str) -> i64 {
    tag(table, owner, &format!("metadata.{key}"), text)
}

/// The tag of a metadata number, which must be valid JSON. All spellings of one number have the same tag, since
/// PostgreSQL does not keep the one that was sent.
pub fn number_tag(table: &str, owner: &[u8], key: &str, number: &str) -> i64 {
    tag(table, owner, &format!("number.{key}"), &shortest_spelling(number))
}

/// The digits without zeros at either end, and a power of ten: `15e-1` for `1.50`.
fn shortest_spelling(number: &str) -> String {
    let (sign, unsigned) = number.strip_prefix('-').map_or(("", number), |unsigned| ("-", unsigned));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = format!("{whole}{fraction}");
    let digits = all_digits.trim_end_matches('0');
    let shift = whole.len() as i128 - digits.len() as i128;
    match (digits.trim_start_matches('0'), exponent.parse::<i64>()) {
        ("", _) => "0".into(),
        (digits, Ok(exponent)) => format!("{sign}{digits}e{}", i128::from(exponent) + shift),
        // No stored number has such an exponent.
        (_, Err(_)) => number.into(),
    }
}

/// A name in the one form that all its spellings in any case have, with its accents typed in either way.
pub fn search_form(name: &str) -> String {
    let folded = caseless::default_case_fold_str(&name.nfd().collect::<String>());
    // Turkish pairs `I` with `ı` and `İ` with `i`, so in a name of unknown language all four must be one letter.
    folded.replace("i\u{307}", "i").replace('ı', "i").nfc().collect()
}
