//! Recognises a text after a spreadsheet or a wrong encoding has changed its spelling.
//!
//! The forms made here are only compared. What is stored is always the cell's own text.

use chrono::{Datelike, NaiveDate};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::files::amount::{self, DecimalMark};
use crate::files::date;
use crate::files::sheet::{to_nfc, unescaped};
use crate::values::{Amount, Time};

/// Excel saves a whole number of this many digits with an exponent, and keeps six of them.
const SHORTENED_DIGITS_MIN: usize = 12;

/// Release 0.1.0 could mistake a file in any of these encodings for windows-1252, and so posted garbled text.
pub const MISTAKEN_ENCODINGS: [&Encoding; 20] = [
    UTF_8,
    encoding_rs::WINDOWS_1250,
    encoding_rs::WINDOWS_1251,
    encoding_rs::WINDOWS_1253,
    encoding_rs::WINDOWS_1254,
    encoding_rs::WINDOWS_1255,
    encoding_rs::WINDOWS_1256,
    encoding_rs::WINDOWS_1257,
    encoding_rs::WINDOWS_1258,
    encoding_rs::WINDOWS_874,
    encoding_rs::ISO_8859_2,
    encoding_rs::ISO_8859_4,
    encoding_rs::ISO_8859_13,
    encoding_rs::ISO_8859_15,
    encoding_rs::KOI8_U,
    encoding_rs::MACINTOSH,
    encoding_rs::SHIFT_JIS,
    encoding_rs::GBK,
    encoding_rs::BIG5,
    encoding_rs::EUC_KR,
];

/// Returns the text as it reads when it is saved in `encoding` and then read as windows-1252.
pub fn garbled(text: &str, encoding: &'static Encoding) -> String {
    let (bytes, ..) = encoding.encode(text);
    to_nfc(WINDOWS_1252.decode_without_bom_handling(&bytes).0.trim())
}

/// Repairs UTF-8 that was read as windows-1252, as Excel does without a byte-order mark. Other text is unchanged.
pub fn ungarbled(text: &str) -> String {
    let (bytes, _, has_other_characters) = WINDOWS_1252.encode(text);
    match str::from_utf8(&bytes) {
        Ok(repaired) if !has_other_characters => to_nfc(repaired),
        _ => text.into(),
    }
}

/// Returns one form for all the spellings that a spreadsheet gives a value, such as `007` and `7`.
pub fn canonical(text: &str) -> String {
    let text = unescaped(text);
    if let Some(number) = parse_number(text) {
        return number.to_string();
    }
    if let Some(number) = parse_scientific(text) {
        return scientific(number);
    }
    // Short words such as "yes" and "no" are left alone, because a spreadsheet does not rewrite them.
    if let Some(flag) = parse_bool(text).filter(|_| text.len() > 3) {
        return flag.to_string();
    }
    if let Some(Time(time)) = date::read_in_either_order(text).next() {
        // The day and the month are sorted, since their order depends on the country where the file was saved.
        let lesser = time.day().min(time.month());
        let greater = time.day().max(time.month());
        return format!("{} {lesser} {greater} {}", time.year(), time.format("%H:%M"));
    }
    if let Some(month) = parse_month(text) {
        return month.format("%Y-%m").to_string();
    }
    Vec::from_iter(text.replace('"', "").split_whitespace()).join(" ")
}

/// Like [`canonical`], but also cuts a long number short as a spreadsheet does: `123456789012` to `1.23457E+11`.
pub fn shortened(text: &str) -> String {
    let canonical = canonical(text);
    let is_long = canonical.len() >= SHORTENED_DIGITS_MIN && canonical.bytes().all(|byte| byte.is_ascii_digit());
    match canonical.parse() {
        Ok(number) if is_long => scientific(number),
        _ => canonical,
    }
}

/// Whether a cell and a stored text differ only by what a spreadsheet or a wrong encoding does.
pub fn is_equivalent(cell: &str, stored: &str) -> bool {
    if cell == stored {
        return true;
    }
    let stored = [canonical(stored), shortened(stored)];
    let garblings = MISTAKEN_ENCODINGS.iter().map(|encoding| garbled(cell, encoding));
    [cell.into(), ungarbled(cell)].into_iter().chain(garblings).any(|text| stored.contains(&canonical(&text)))
}

pub fn parse_number(text: &str) -> Option<Amount> {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().find_map(|mark| amount::read(text, "", Some(mark)).ok())
}

/// Parses a number that a spreadsheet wrote with an exponent, such as `1.23457E+11`.
pub fn parse_scientific(text: &str) -> Option<f64> {
    if !text.contains("E+") {
        return None;
    }
    text.replace(',', ".").parse().ok()
}

fn scientific(number: f64) -> String {
    format!("{number:.5e}")
}

/// Parses a year and a month into the month's first day. A spreadsheet saves `2025-03` as `Mar-25`.
fn parse_month(text: &str) -> Option<NaiveDate> {
    let first_day = format!("{text} 1");
    let parse = |format| NaiveDate::parse_from_str(&first_day, format).ok().filter(|date| date.year() >= 1900);
    ["%Y-%m %d", "%m/%Y %d", "%b-%y %d"].into_iter().find_map(parse)
}

/// Parses true or false in several languages, since a spreadsheet saves them in its user's.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "wahr" | "vrai" | "verdadeiro" | "verdadero" | "vero" => Some(true),
        "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_respelt_text_is_the_same_and_an_edited_one_is_not() {
        for (cell, stored, is_respelt) in [
            ("7", "007", true),
            ("1,5", "1.50", true),
            ("1.23457E+11", "123456789012", true),
            ("WAHR", "true", true),
            ("3/4/2025", "2025-03-04", true),
            ("Mar-25", "2025-03", true),
            ("=1+1", "'=1+1", true),
            ("Záloha č. 5", "Záloha è. 5", true),
            ("CafÃ©", "Café", true),
            ("15", "1.5", false),
            ("123456789013", "123456789012", false),
            ("3/5/2025", "2025-03-04", false),
            ("за июнь", "за май", false),
            ("rent", "", false),
        ] {
            assert_eq!(is_equivalent(cell, stored), is_respelt, "{cell} and {stored}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_known_after_a_wrong_encoding(text in r"(?s:.{0,12})|[-0-9.,E+ ]{0,14}", which in 0..20usize) {
            prop_assert!(is_equivalent(&text, &garbled(&text, MISTAKEN_ENCODINGS[which])));
        }
    }
}
