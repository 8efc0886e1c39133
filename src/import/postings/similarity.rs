//! Whether a line and a transaction are the same payment, although their requests differ.
//!
//! Each gives a few fingerprints, and they are alike if they share one. So a million lines can be paired by hashing.

use serde_json::{Value, json};

use super::payment::Payment;
use crate::import::sheet::column::METADATA;
use crate::import::sheet::{Mapping, Source};
use crate::import::spelling::{self, MISTAKEN_ENCODINGS};
use crate::import::{Digest, digest};
use crate::values::Time;

const SECOND_MICROS: i64 = 1_000_000;
const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
const DAY_MICROS: i64 = 24 * 60 * MINUTE_MICROS;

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

/// The optional columns that a file has. What it has no column for is not compared.
pub struct Comparator {
    date: Option<DetailColumn>,
    /// The description and the metadata.
    texts: Vec<DetailColumn>,
}

struct DetailColumn {
    column: String,
    is_renamed: bool,
}

/// The details of one payment, in the order of [`Details`].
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
    pub fn of(mapping: &Mapping) -> Self {
        let mut comparator = Self { date: None, texts: Vec::new() };
        for (name, field) in &mapping.fields {
            let detail = DetailColumn { column: name.clone(), is_renamed: matches!(field.source, Source::Renamed(_)) };
            if name == "date" {
                comparator.date = Some(detail);
            } else if name == "description" || name.starts_with(METADATA) {
                comparator.texts.push(detail);
            }
        }
        comparator
    }

    fn details(&self, payment: &Payment) -> Details {
        let text =
            |detail: &DetailColumn| match detail.column.strip_prefix(METADATA).map(|key| payment.metadata.get(key)) {
                None => payment.description.clone(),
                Some(None) => String::new(),
                Some(Some(Value::String(text))) => text.clone(),
                Some(Some(other)) => other.to_string(),
            };
        Details { date: payment.date.filter(|_| self.date.is_some()), texts: self.texts.iter().map(text).collect() }
    }

    /// Two lines with the same one would post the same.
    pub fn identity(&self, line: &Payment) -> Digest {
        digest(&json!([self.details(line).fingerprint(line), line.reference]).to_string())
    }

    pub fn line_fingerprints(&self, line: &Payment, similarity: Similarity) -> Vec<Digest> {
        let details = self.details(line);
        let forms = match similarity {
            Similarity::Equal => return vec![details.fingerprint(line)],
            Similarity::Respelt | Similarity::Shortened => vec![details],
            Similarity::Incomplete => {
                [self.without_renamed(&details), details].into_iter().flat_map(encoding_variants).collect()
            }
        };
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
                shortened_dates(details.date).into_iter().flat_map(with_date).collect()
            }
        };
        forms.dedup();
        forms.iter().map(|form| form.fingerprint(posted)).collect()
    }

    pub fn similarity(&self, line: &Payment, posted: &Payment) -> Option<Similarity> {
        Similarity::CLOSEST_FIRST.into_iter().find(|&similarity| {
            let posted_fingerprints = self.posted_fingerprints(posted, similarity);
            self.line_fingerprints(line, similarity).iter().any(|fingerprint| posted_fingerprints.contains(fingerprint))
        })
    }

    fn without_renamed(&self, details: &Details) -> Details {
        let kept =
            |(detail, text): (&DetailColumn, &String)| if detail.is_renamed { String::new() } else { text.clone() };
        Details {
            date: details.date.filter(|_| self.date.as_ref().is_some_and(|date| !date.is_renamed)),
            texts: self.texts.iter().zip(&details.texts).map(kept).collect(),
        }
    }

    /// The first thing that the transaction has and the line does not, such as `amount "60"`.
    pub fn difference(&self, line: &Payment, posted: &Payment) -> String {
        let required = |payment: &Payment| {
            let Payment { from, to, amount, asset, .. } = payment.clone();
            [("from", from), ("to", to), ("amount", amount.to_string()), ("asset", asset)]
        };
        let (ours, theirs) = (self.details(line), self.details(posted));
        let mut required = required(line).into_iter().zip(required(posted));
        let in_required = required.find(|(ours, theirs)| ours != theirs).map(|(_, theirs)| theirs);
        let in_date = !shortened_dates(theirs.date).contains(&ours.date);
        let in_date = in_date.then(|| ("date", theirs.date.map(|date| date.to_string()).unwrap_or_default()));
        let in_text = (0..self.texts.len()).find(|&at| !spelling::is_equivalent(&ours.texts[at], &theirs.texts[at]));
        let in_text = in_text.map(|at| (self.texts[at].column.as_str(), theirs.texts[at].clone()));
        match in_required.or(in_date).or(in_text) {
            Some((column, text)) if text.is_empty() => format!("no `{column}`"),
            Some((column, text)) => format!("`{column}` \"{text:.100}\""),
            None => "details that are spelt otherwise".into(),
        }
    }
}

/// The values as they are, and as they are after each mistake about their encoding.
fn encoding_variants(details: Details) -> Vec<Details> {
    if details.texts.iter().all(|text| text.is_ascii()) {
        return vec![details];
    }
    let garbled = MISTAKEN_ENCODINGS.map(|encoding| details.respelt(|text| spelling::garbled(text, encoding)));
    [details.respelt(spelling::ungarbled), details].into_iter().chain(garbled).collect()
}

/// A spreadsheet saves a time as it shows it: to the second, to the minute, or only its day.
fn shortened_dates(date: Option<Time>) -> Vec<Option<Time>> {
    let Some(micros) = date.map(Time::micros) else { return vec![None] };
    let cut = |micros: i64, unit: i64| Time::from_micros(micros - micros.rem_euclid(unit));
    let rounded = cut(micros + SECOND_MICROS / 2, SECOND_MICROS);
    let mut dates =
        vec![date, rounded, cut(micros, SECOND_MICROS), cut(micros, MINUTE_MICROS), cut(micros, DAY_MICROS)];
    dates.dedup();
    dates
}
