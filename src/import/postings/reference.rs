//! A line's reference, and the other spellings under which it may have been posted.
//!
//! A key is made of a reference's text, and spreadsheets rewrite what looks to them like a number or a date. So
//! before a line is taken for new, the ledger is asked about what its reference may have been.

use chrono::Month;

use crate::files::Fault;
use crate::files::amount::{self, DecimalMark};
use crate::files::date;
use crate::files::sheet::{Row, looks_like_formula};
use crate::import::spelling::{self, MISTAKEN_ENCODINGS};

/// A spreadsheet keeps this many digits of a number, and turns the rest into zeros.
const DIGITS_KEPT: usize = 15;
/// How many zeros a spreadsheet is supposed to have dropped from the end of a decimal, at most.
const ZEROS_DROPPED_MAX: usize = 4;
const DATE_FORMATS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%-d/%-m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%d-%m-%Y"];

/// Reads the line's reference, which is `None` if the file has no such column.
pub fn read(row: &Row) -> Result<Option<String>, Fault> {
    match row.get("reference") {
        Some("") => Err("`reference` is empty. Fill it in on every line, or say --ignore reference.".into()),
        Some(reference) if spelling::parse_scientific(reference).is_some() => Err(row.fault(
            "reference",
            "was shortened by a spreadsheet. Take the column from the original file again, and format it as text",
        )),
        reference => Ok(reference.map(String::from)),
    }
}

/// Spreadsheets take a reference of digits for a number, so `007` and `7` are the same one.
pub fn without_leading_zeros(reference: &str) -> &str {
    if is_digits(reference) { reference.trim_start_matches('0') } else { reference }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub struct Spelling {
    pub text: String,
    /// Whether it could just as well be another payment's reference: `1.1` and `1.10` may be the first and the tenth.
    pub is_doubtful: bool,
}

/// Returns what the reference may have been before a spreadsheet or a wrong encoding changed it.
pub fn other_spellings(reference: &str) -> Vec<Spelling> {
    let mut guesses = Guesses::default();
    if looks_like_formula(reference) {
        guesses.sure.push(format!("'{reference}"));
    }
    if is_digits(reference) {
        guesses.sure.push(format!("=\"{reference}\""));
    }
    if !reference.is_ascii() {
        guesses.sure.push(spelling::ungarbled(reference));
        guesses.sure.extend(MISTAKEN_ENCODINGS.map(|encoding| spelling::garbled(reference, encoding)));
    }
    match spelling::parse_number(reference) {
        Some(number) => guesses.add_numbers(reference, &number.to_string()),
        None => guesses.add_dates(reference),
    }

    let sure = guesses.sure.into_iter().map(|text| Spelling { text, is_doubtful: false });
    let doubtful = guesses.doubtful.into_iter().map(|text| Spelling { text, is_doubtful: true });
    let mut spellings = Vec::<Spelling>::new();
    for spelling in sure.chain(doubtful) {
        let is_other = without_leading_zeros(&spelling.text) != without_leading_zeros(reference);
        if is_other && spellings.iter().all(|known| known.text != spelling.text) {
            spellings.push(spelling);
        }
    }
    spellings
}

/// The spellings that a reference may have had, with duplicates.
#[derive(Default)]
struct Guesses {
    sure: Vec<String>,
    doubtful: Vec<String>,
}

impl Guesses {
    /// Adds the other ways to write `number`, which is the value of `reference`.
    fn add_numbers(&mut self, reference: &str, number: &str) {
        if number.contains('.') {
            let decimals_written = reference.rsplit(['.', ',']).next().unwrap_or_default().len();
            for zeros in 0..=ZEROS_DROPPED_MAX {
                let padded = format!("{number}{}", "0".repeat(zeros));
                let decimals = padded.rsplit('.').next().unwrap_or_default().len();
                let list = if decimals < decimals_written { &mut self.doubtful } else { &mut self.sure };
                list.extend([padded.replace('.', ","), padded]);
            }
        } else {
            self.sure.extend([format!("{number}.0"), format!("{number}.00"), format!("+{number}"), number.into()]);
        }
        // `1.234` is also how 1234 is written in many countries.
        if let Ok(with_comma) = amount::read(reference, "", Some(DecimalMark::Comma)) {
            self.doubtful.push(with_comma.to_string());
        }
        if let Some(kept) = number.strip_suffix('0').filter(|kept| kept.len() == DIGITS_KEPT && is_digits(kept)) {
            self.doubtful.extend((1..=9).map(|last| format!("{kept}{last}")));
        }
    }

    /// Adds the other ways to write `reference`, if it is a date.
    fn add_dates(&mut self, reference: &str) {
        let has_one_meaning = date::read(reference, None).is_ok() && !reference.contains(':');
        let list = if has_one_meaning { &mut self.sure } else { &mut self.doubtful };
        for day in date::read_in_either_order(reference) {
            list.extend(DATE_FORMATS.map(|format| day.0.format(format).to_string()));
        }
    }
}

/// Finds the references that have lost so much that what they were cannot be guessed.
#[derive(Default)]
pub struct DamageDetector {
    /// A spreadsheet rounds all long numbers, so one that is whole shows that the others end in zeros by chance.
    has_whole_long_number: bool,
}

impl DamageDetector {
    /// Must be called for every reference of the file before any is diagnosed.
    pub fn note(&mut self, reference: &str) {
        self.has_whole_long_number |=
            digits_not_kept(reference).is_some_and(|digits| digits.contains(|digit| digit != '0'));
    }

    /// Says what a spreadsheet seems to have done to the reference, or `None` if it looks intact.
    pub fn diagnose(&self, reference: &str) -> Option<&'static str> {
        let is_short_number = |text: &str| is_digits(text) && (1..=2).contains(&text.len());
        let is_month = |text: &str| text.len() == 3 && text.parse::<Month>().is_ok();
        let is_date =
            |(one, other)| (is_month(one) && is_short_number(other)) || (is_short_number(one) && is_month(other));
        if reference.replace(". ", "-").split_once(['-', '/', ' ']).is_some_and(is_date) {
            return Some("turned it into a date");
        }
        if !self.has_whole_long_number && digits_not_kept(reference).is_some_and(|digits| digits.len() > 1) {
            return Some("rounded it to 15 digits");
        }
        // The question mark of a URL has a parameter after it.
        (reference.contains('?') && !reference.contains('=')).then_some("put ? for a letter that it could not save")
    }
}

/// Returns the digits of a long number that a spreadsheet would turn into zeros.
fn digits_not_kept(reference: &str) -> Option<&str> {
    without_leading_zeros(reference).get(DIGITS_KEPT..).filter(|_| is_digits(reference))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_respelt_reference_leads_to_what_it_was() {
        for (now, before, is_doubtful) in [
            ("12", "12.0", false),
            ("5511999", "+5511999", false),
            ("1,234", "1234", false),
            ("1.234", "1234", true),
            ("2024,1", "2024.10", false),
            ("1.10", "1.1", true),
            ("1234567890123450", "1234567890123456", true),
            ("1/31/2024", "2024-01-31", false),
            ("1/2/2024", "2024-01-02", true),
            ("007", "=\"007\"", false),
            ("-A", "'-A", false),
            ("č5", "è5", false),
            ("Ã©1", "é1", false),
        ] {
            let found = other_spellings(now).into_iter().find(|spelling| spelling.text == before);
            assert_eq!(found.map(|spelling| spelling.is_doubtful), Some(is_doubtful), "{now} from {before}");
        }
        assert!(other_spellings("INV-17").is_empty());
        assert!(other_spellings("1.5").iter().all(|spelling| spelling.text != "15"));
    }

    #[test]
    fn a_damaged_reference_is_told_from_a_whole_one() {
        let mut damage = DamageDetector::default();
        for reference in ["Jan-24", "2-Feb", "02. Feb", "jan/24", "123456789012345000", "???-1"] {
            assert!(damage.diagnose(reference).is_some(), "{reference}");
        }
        damage.note("123456789012345001");
        for reference in ["rent Jan-24", "Jan-2024", "123456789012345000", "https://shop.example/?order=1"] {
            assert_eq!(damage.diagnose(reference), None, "{reference}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_reference_has_few_other_spellings(reference in r"[-+0-9.,/]{1,18}|(?s:.{1,18})") {
            let spellings = other_spellings(&reference);
            prop_assert!(spellings.len() < 50 && spellings.iter().all(|spelling| spelling.text != reference));
            prop_assert_eq!(DamageDetector::default().diagnose(&format!("x={reference}")), None);
        }
    }
}
