//! Decides whether a line and a transaction are the same payment, although their requests differ.
//!
//! Each gives a few fingerprints, and they match if they share one. So a million lines can be matched by hashing.

use serde_json::{Value, json};

use super::payment::Payment;
use crate::files::sheet::column::METADATA;
use crate::files::sheet::{Mapping, Source};
use crate::import::spelling::{self, MISTAKEN_ENCODINGS};
use crate::import::{Digest, digest};
use crate::values::{Calendar, Time};

const SECOND_MICROS: i64 = 1_000_000;
const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
const DAY_MICROS: i64 = 24 * 60 * MINUTE_MICROS;

/// How closely a line resembles a transaction that is the same payment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Similarity {
    Equal,
    /// A spreadsheet has spelt the line's texts in another way.
    Respelt,
    /// A spreadsheet has also dropped the end of a time or of a long number.
    Shortened,
    /// One of the two has garbled text, or the transaction lacks the columns that were not read before `--map`.
    Incomplete,
}

impl Similarity {
    pub const CLOSEST_FIRST: [Self; 4] = [Self::Equal, Self::Respelt, Self::Shortened, Self::Incomplete];
}

/// Compares payments by their accounts, amount and asset, and by those optional columns that the file has.
pub struct Comparator {
    date: Option<DetailColumn>,
    /// The columns of the description and the metadata.
    texts: Vec<DetailColumn>,
    calendar: Calendar,
}

struct DetailColumn {
    name: String,
    is_renamed: bool,
}

impl DetailColumn {
    /// Returns the payment's description or metadata value, whichever this column is. A missing value is empty.
    fn text_in(&self, payment: &Payment) -> String {
        let Some(key) = self.name.strip_prefix(METADATA) else { return payment.description.clone() };
        match payment.metadata.get(key) {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }
}

/// The values that one payment has in the [`Comparator`]'s columns.
#[derive(Clone, PartialEq)]
struct Details {
    date: Option<Time>,
    texts: Vec<String>,
}

impl Details {
    fn respelt(&self, respell: impl Fn(&str) -> String) -> Self {
        Self { date: self.date, texts: self.texts.iter().map(|text| respell(text)).collect() }
    }

    fn fingerprint(&self, payment: &Payment) -> Digest {
        let Payment { from, to, amount, asset, .. } = payment;
        digest(&json!([from, to, amount, asset, self.date, self.texts]).to_string())
    }
}

impl Comparator {
    pub fn new(mapping: &Mapping, calendar: Calendar) -> Self {
        let mut comparator = Self { date: None, texts: Vec::new(), calendar };
        for (name, field) in &mapping.fields {
            let column = DetailColumn { name: name.clone(), is_renamed: matches!(field.source, Source::Renamed(_)) };
            if name == "date" {
                comparator.date = Some(column);
            } else if name == "description" || name.starts_with(METADATA) {
                comparator.texts.push(column);
            }
        }
        comparator
    }

    fn details(&self, payment: &Payment) -> Details {
        let date = if self.date.is_some() { payment.date } else { None };
        Details { date, texts: self.texts.iter().map(|column| column.text_in(payment)).collect() }
    }

    /// Returns a digest that two lines share if they would post the same transaction.
    pub fn identity(&self, line: &Payment) -> Digest {
        digest(&json!([self.details(line).fingerprint(line), line.reference]).to_string())
    }

    pub fn line_fingerprints(&self, line: &Payment, similarity: Similarity) -> Vec<Digest> {
        let details = self.details(line);
        let mut forms = match similarity {
            Similarity::Equal => return vec![details.fingerprint(line)],
            Similarity::Respelt | Similarity::Shortened => vec![details],
            Similarity::Incomplete => {
                [self.without_renamed(&details), details].into_iter().flat_map(encoding_variants).collect()
            }
        };
        if line.date_in_utc != line.date {
            let in_utc = |form: &Details| Details { date: form.date.and(line.date_in_utc), ..form.clone() };
            forms.extend(Vec::from_iter(forms.iter().map(in_utc)));
        }
        forms.iter().map(|form| form.respelt(spelling::canonical).fingerprint(line)).collect()
    }

    pub fn posted_fingerprints(&self, posted: &Payment, similarity: Similarity) -> Vec<Digest> {
        let details = self.details(posted);
        let mut forms = match similarity {
            Similarity::Equal => vec![details],
            Similarity::Respelt => vec![details.respelt(spelling::canonical)],
            Similarity::Shortened | Similarity::Incomplete => {
                let spellings = [details.respelt(spelling::canonical), details.respelt(spelling::shortened)];
                let with_date = |date| spellings.clone().map(|spelling| Details { date, ..spelling });
                shortened_dates(details.date, &self.calendar).into_iter().flat_map(with_date).collect()
            }
        };
        forms.dedup();
        forms.iter().map(|form| form.fingerprint(posted)).collect()
    }

    /// Returns the closest similarity between the two, or `None` if they are different payments.
    pub fn similarity(&self, line: &Payment, posted: &Payment) -> Option<Similarity> {
        Similarity::CLOSEST_FIRST.into_iter().find(|&similarity| {
            let posted_fingerprints = self.posted_fingerprints(posted, similarity);
            self.line_fingerprints(line, similarity).iter().any(|fingerprint| posted_fingerprints.contains(fingerprint))
        })
    }

    /// Empties the columns that are read only because of `--map`, which an earlier run may not have had.
    fn without_renamed(&self, details: &Details) -> Details {
        let kept =
            |(column, text): (&DetailColumn, &String)| if column.is_renamed { String::new() } else { text.clone() };
        Details {
            date: details.date.filter(|_| self.date.as_ref().is_some_and(|date| !date.is_renamed)),
            texts: self.texts.iter().zip(&details.texts).map(kept).collect(),
        }
    }

    /// Describes the first value in which the transaction differs from the line, such as `amount "60"`.
    pub fn difference(&self, line: &Payment, posted: &Payment) -> String {
        if line.from != posted.from {
            return describe("from", &posted.from);
        }
        if line.to != posted.to {
            return describe("to", &posted.to);
        }
        if line.amount.to_string() != posted.amount.to_string() {
            return describe("amount", &posted.amount.to_string());
        }
        if line.asset != posted.asset {
            return describe("asset", &posted.asset);
        }
        let in_line = self.details(line);
        let in_posted = self.details(posted);
        if !shortened_dates(in_posted.date, &self.calendar).contains(&in_line.date) {
            return describe("date", &in_posted.date.map(|date| date.to_string()).unwrap_or_default());
        }
        for (index, column) in self.texts.iter().enumerate() {
            if !spelling::is_equivalent(&in_line.texts[index], &in_posted.texts[index]) {
                return describe(&column.name, &in_posted.texts[index]);
            }
        }
        "details that are spelt otherwise".into()
    }
}

/// Returns the details as they are, and as they would be after each mistake about their encoding.
fn encoding_variants(details: Details) -> Vec<Details> {
    if details.texts.iter().all(|text| text.is_ascii()) {
        return vec![details];
    }
    let garbled = MISTAKEN_ENCODINGS.map(|encoding| details.respelt(|text| spelling::garbled(text, encoding)));
    [details.respelt(spelling::ungarbled), details].into_iter().chain(garbled).collect()
}

/// Returns what a spreadsheet may make of a time, which it saves as shown: to the second, the minute or the day.
fn shortened_dates(date: Option<Time>, calendar: &Calendar) -> Vec<Option<Time>> {
    let Some(micros) = date.map(Time::micros) else { return vec![None] };
    let cut = |micros: i64, unit: i64| Time::from_micros(micros - micros.rem_euclid(unit));
    let rounded = cut(micros + SECOND_MICROS / 2, SECOND_MICROS);
    let day = date.map(|date| calendar.start(calendar.day_of(date).into()));
    let mut dates =
        vec![date, rounded, cut(micros, SECOND_MICROS), cut(micros, MINUTE_MICROS), cut(micros, DAY_MICROS), day];
    dates.dedup();
    dates
}

fn describe(column: &str, text: &str) -> String {
    if text.is_empty() { format!("no `{column}`") } else { format!("`{column}` \"{text:.100}\"") }
}
