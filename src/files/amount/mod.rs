//! Parses amounts as people and spreadsheets write them. An ambiguous amount is refused.

mod symbols;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::values::Amount;

const GROUP_MARKS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMark {
    /// 1,234.50
    Point,
    /// 1.234,50
    Comma,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("could be {0} or {1}. Say which with --decimal-mark point or --decimal-mark comma")]
    Ambiguous(Amount, Amount),
    #[error("does not go with the --decimal-mark given")]
    OtherMark,
    #[error("has an exponent, which may hide digits that the spreadsheet dropped. Format the column as a number")]
    Exponent,
    #[error("is not a number such as 1234.50, with no sign or code of a currency but its own asset's")]
    Malformed,
}

/// Reads an amount, which may have the code or a symbol of `asset` beside it, and may be negative: `-5`, `5-` or `(5)`.
pub fn read(cell: &str, asset: &str, mark: Option<DecimalMark>) -> Result<Amount, ParseError> {
    let cell = String::from_iter(cell.chars().map(normalize_character));
    let SignedDigits { digits, is_negative } = SignedDigits::parse(&cell, asset);
    let signed = |amount: Amount| if is_negative { -amount } else { amount };
    let with_point = parse_with_mark(&digits, '.').map(signed);
    let with_comma = parse_with_mark(&digits, ',').map(signed);
    let Some(either) = with_point.or(with_comma) else { return Err(diagnose(&digits)) };
    match mark {
        Some(DecimalMark::Point) => with_point.ok_or(ParseError::OtherMark),
        Some(DecimalMark::Comma) => with_comma.ok_or(ParseError::OtherMark),
        None => match (with_point, with_comma) {
            (Some(point), Some(comma)) if point != comma => Err(ParseError::Ambiguous(point, comma)),
            _ => Ok(either),
        },
    }
}

/// Whether a text is the code of `asset`, or a sign that is used for it.
pub fn is_symbol_of(text: &str, asset: &str) -> bool {
    text.eq_ignore_ascii_case(asset) || symbols::for_asset(asset).iter().any(|symbol| symbol == text)
}

/// Replaces the wide characters of East Asian keyboards, and the dashes of typeset text, with the usual ones.
fn normalize_character(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - u32::from('！') + u32::from('!')).unwrap_or(character),
        '￥' => '¥',
        '￦' => '₩',
        '−' | '–' => '-',
        _ => character,
    }
}

/// A cell without its currency symbols, split into its number and its sign.
struct SignedDigits {
    digits: String,
    is_negative: bool,
}

impl SignedDigits {
    /// The minus may come before or after the symbol: `-$5` and `$-5`.
    fn parse(cell: &str, asset: &str) -> Self {
        let text = without_symbols(cell, asset);
        // In Germany and Switzerland a dash stands for no cents: `5,-` and `Fr. 5.-`.
        if text.ends_with(",-") || text.ends_with(".-") {
            return Self::parse(&format!("{}00", &text[..text.len() - 1]), asset);
        }
        let in_brackets = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let negated = in_brackets.or(text.strip_prefix('-')).or(text.strip_suffix('-'));
        let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
        Self { digits: without_symbols(unsigned, asset).into(), is_negative: negated.is_some() }
    }
}

/// Strips up to two symbols, since a cell formatted as currency may have both a sign and a code, as in `$5 USD`.
fn without_symbols<'a>(text: &'a str, asset: &str) -> &'a str {
    let mut text = text.trim();
    if text.starts_with(|first: char| first.is_ascii_digit()) && text.ends_with(|last: char| last.is_ascii_digit()) {
        return text;
    }
    let symbols = symbols::for_asset(asset);
    for _ in 0..2 {
        let strip = |symbol: &String| {
            // The point of "USD.5" may belong to the symbol or to the number.
            let is_apart = |rest: &&str| !(symbol.ends_with(char::is_alphabetic) && rest.starts_with(['.', ',']));
            text.strip_prefix(symbol.as_str()).filter(is_apart).or_else(|| text.strip_suffix(symbol.as_str()))
        };
        text = symbols.iter().find_map(strip).unwrap_or(text).trim();
    }
    text
}

/// Parses an unsigned number whose decimal mark is `mark`, and whose digits may be grouped.
fn parse_with_mark(text: &str, mark: char) -> Option<Amount> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<_> = match whole.chars().find(|character| GROUP_MARKS.contains(character)) {
        Some(group_mark) => whole.split(group_mark).collect(),
        None => vec![whole],
    };
    let whole = groups.concat();
    let has_only_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if !has_only_digits || !is_grouped_well(&groups) {
        return None;
    }
    format!("{whole}.{fraction}").parse().ok()
}

/// Digits are grouped in threes or, as in India, in pairs before the last three: 12,34,567.
fn is_grouped_well(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return true };
    [3, 2].into_iter().any(|size| {
        let starts_well = (1..=size).contains(&first.len()) && !first.starts_with('0');
        starts_well && middle.iter().all(|group| group.len() == size) && last.len() == 3
    })
}

/// Finds out why a text is not an amount.
fn diagnose(text: &str) -> ParseError {
    let is_number = |text: &str| parse_with_mark(text, '.').or(parse_with_mark(text, ',')).is_some();
    match text.split_once(['e', 'E']) {
        Some((digits, exponent)) if is_number(digits) && exponent.parse::<i32>().is_ok() => ParseError::Exponent,
        _ => ParseError::Malformed,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::DecimalMark::{Comma, Point};
    use super::*;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_with_one_meaning_are_read() {
        for (meant, spellings) in [
            ("1234.5", &["1234.50", "1234,5", "1,234.50", "1.234,50", "1 234,5", "1\u{202f}234,5", "1'234.50"][..]),
            ("1234.5", &["$1,234.50", "USD 1234.5", "1.234,50\u{a0}$", "+1234.5"]),
            (
                "1234.5",
                &["US$1,234.50", "US $1,234.50", "1 234,50 $ US", "$1,234.50 USD", "usd 1234.5", "１２３４．５"],
            ),
            ("1234", &["1.234,-", "1'234.–", "+$1234", "$+1234"]),
            ("-5", &["-5", "−5", "5-", "(5.00)", "-$5", "$-5", "($5)", "$(5)", "-5 USD", "-5,-"]),
            ("0.5", &["$.50"]),
            ("1234567", &["1,234,567", "1.234.567", "12,34,567"]),
            ("0.125", &["0.125", "0,125", ".125"]),
            ("1234.567", &["1234.567", "1,234.567"]),
        ] {
            for text in spellings {
                assert_eq!(read(text, "USD", None), Ok(amount(meant)), "{text}");
            }
        }
    }

    #[test]
    fn a_sign_is_read_only_with_its_own_currency() {
        for (text, asset) in [
            ("R$ 12,50", "BRL"),
            ("12,50 €", "EUR"),
            ("£12.50", "GBP"),
            ("CA$12.50", "CAD"),
            ("A$12.50", "AUD"),
            ("HK$12.50", "HKD"),
            ("JP¥12.5", "JPY"),
            ("12.5元", "CNY"),
            ("Rs.12.50", "INR"),
            ("Fr. 12.50", "CHF"),
            ("12,50 kr.", "DKK"),
            ("12,50 zł", "PLN"),
            ("₿12.5", "BTC"),
        ] {
            assert_eq!(read(text, asset, None), Ok(amount("12.5")), "{text}");
            assert_eq!(read(text, "USD", None), Err(ParseError::Malformed), "{text}");
        }
        assert_eq!(read("$12.50", "BRL", None), Err(ParseError::Malformed));
    }

    #[test]
    fn the_rest_are_refused_with_their_reason() {
        for (reason, spellings) in [
            (ParseError::Ambiguous(amount("1.234"), amount("1234")), &["1.234", "$1.234"][..]),
            (ParseError::Ambiguous(amount("12500"), amount("12.5")), &["12,500"]),
            (ParseError::Exponent, &["1.23457E+11", "1e3"]),
            (
                ParseError::Malformed,
                &[
                    "", "n/a", "#REF!", "1,23,4", "1.2.3", "1 2", "€5", "5 EUR", "5%", "5²", "USD.5", "R$5", "CA$5",
                    "--5", "(-5)", "$",
                ],
            ),
        ] {
            for text in spellings {
                assert_eq!(read(text, "USD", None).as_ref(), Err(&reason), "{text}");
            }
        }
        assert_eq!(read("12,5", "USD", Some(Point)), Err(ParseError::OtherMark));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_formatted_amount_is_read_exactly_or_called_ambiguous(
            groups in "[1-9][0-9]{0,2}(_[0-9]{3}){0,3}",
            fraction in "([0-9]{1,4})?",
            (mark, decimal, group) in prop::sample::select(&[
                (Point, ".", ""), (Point, ".", ","), (Point, ".", "'"),
                (Comma, ",", ""), (Comma, ",", "."), (Comma, ",", "\u{a0}"),
            ][..]),
        ) {
            let meant = amount(&format!("{}.{fraction}", groups.replace('_', "")));
            let text = groups.replace('_', group) + if fraction.is_empty() { "" } else { decimal } + &fraction;
            prop_assert_eq!(read(&text, "EUR", Some(mark)), Ok(meant));

            let reads_two_ways = matches!(
                text.split(['.', ',']).collect::<Vec<_>>()[..],
                [before, after] if before.len() <= 3 && after.len() == 3
            );
            match read(&text, "EUR", None) {
                Err(ParseError::Ambiguous(one, other)) => prop_assert!(reads_two_ways && [one, other].contains(&meant)),
                other => prop_assert!(!reads_two_ways && other == Ok(meant)),
            }
        }

        #[test]
        fn no_mark_changes_what_is_read_without_one(text in r"[-+()0-9.,' €e]{0,9}|[0-9.,]{1,9}|(?s:.{0,9})") {
            if let Ok(unaided) = read(&text, "EUR", None) {
                let aided = [Point, Comma].map(|mark| read(&text, "EUR", Some(mark)).ok());
                prop_assert!(aided.contains(&Some(unaided)) && aided.iter().flatten().all(|&read| read == unaided));
            }
        }
    }
}
