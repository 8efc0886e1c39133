//! Whether a line and a transaction are the same payment, although their requests differ.
//!
//! Each gives a few fingerprints, and they are alike if they share one. So a million lines can be paired by hashing.

use serde_json::{Value, json};

use super::payment::Payment;
use crate::import::respelling::{self, MISTAKEN_ENCODINGS};
use crate::import::sheet::column::METADATA;
use crate::import::sheet::{Header, Source};
use crate::import::{Digest, digest};
use crate::values::Time;

const SECOND_MICROS: i64 = 1_000_000;
const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
const DAY_MICROS: i64 = 24 * 60 * MINUTE_MICROS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Equal,
    /// A spreadsheet has spelt the line's texts in another way.
    Respelt,
    /// A spreadsheet has also dropped the end of a time or of a long number.
    Shortened,
    /// One of the two has garbled text, or the transaction lacks the columns that were not read before `--map`.
    Incomplete,
}

impl Likeness {
    pub const CLOSEST_FIRST: [Self; 4] = [Self::Equal, Self::Respelt, Self::Shortened, Self::Incomplete];
}

/// The optional columns that a file has. What it has no column for is not compared.
pub struct Details {
    date: Option<Detail>,
    /// The description and the metadata.
    texts: Vec<Detail>,
}

struct Detail {
    column: String,
    is_renamed: bool,
}

/// The details of one payment, in the order of [`Details`].
#[derive(Clone, PartialEq)]
struct Values {
    date: Option<Time>,
    texts: Vec<String>,
}

impl Values {
    fn respelt(&self, respell: impl Fn(&str) -> String) -> Self {
        Self { date: self.date, texts: self.texts.iter().map(|text| respell(text)).collect() }
    }

    fn fingerprint(&self, payment: &Payment) -> Digest {
        let Payment { from, to, amount, asset, .. } = payment;
        digest(&json!([from, to, amount, asset, self.date, self.texts]).to_string())
    }
}

impl Details {
    pub fn of(header: &Header) -> Self {
        let mut details = Self { date: None, texts: Vec::new() };
        for (name, field) in &header.fields {
            let detail = Detail { column: name.clone(), is_renamed: matches!(field.source, Source::Renamed(_)) };
            if name == "date" {
                details.date = Some(detail);
            } else if name == "description" || name.starts_with(METADATA) {
                details.texts.push(detail);
            }
        }
        details
    }

    fn values(&self, payment: &Payment) -> Values {
        let text = |detail: &Detail| match detail.column.strip_prefix(METADATA).map(|key| payment.metadata.get(key)) {
            None => payment.description.clone(),
            Some(None) => String::new(),
            Some(Some(Value::String(text))) => text.clone(),
            Some(Some(other)) => other.to_string(),
        };
        Values { date: payment.date.filter(|_| self.date.is_some()), texts: self.texts.iter().map(text).collect() }
    }

    /// Two lines with the same one would post the same.
    pub fn identity(&self, line: &Payment) -> Digest {
        digest(&json!([self.values(line).fingerprint(line), line.reference]).to_string())
    }

    pub fn of_line(&self, line: &Payment, likeness: Likeness) -> Vec<Digest> {
        let values = self.values(line);
        let forms = match likeness {
            Likeness::Equal => return vec![values.fingerprint(line)],
            Likeness::Respelt | Likeness::Shortened => vec![values],
            Likeness::Incomplete => [self.without_renamed(&values), values].into_iter().flat_map(misreadings).collect(),
        };
        forms.iter().map(|form| form.respelt(respelling::plain).fingerprint(line)).collect()
    }

    pub fn of_posted(&self, posted: &Payment, likeness: Likeness) -> Vec<Digest> {
        let values = self.values(posted);
        let mut forms = match likeness {
            Likeness::Equal => vec![values],
            Likeness::Respelt => vec![values.respelt(respelling::plain)],
            Likeness::Shortened | Likeness::Incomplete => {
                let spellings = [values.respelt(respelling::plain), values.respelt(respelling::shortened)];
                let with_date = |date| spellings.clone().map(|spelling| Values { date, ..spelling });
                shortened_dates(values.date).into_iter().flat_map(with_date).collect()
            }
        };
        forms.dedup();
        forms.iter().map(|form| form.fingerprint(posted)).collect()
    }

    pub fn likeness(&self, line: &Payment, posted: &Payment) -> Option<Likeness> {
        Likeness::CLOSEST_FIRST.into_iter().find(|&likeness| {
            let of_posted = self.of_posted(posted, likeness);
            self.of_line(line, likeness).iter().any(|fingerprint| of_posted.contains(fingerprint))
        })
    }

    fn without_renamed(&self, values: &Values) -> Values {
        let kept = |(detail, text): (&Detail, &String)| if detail.is_renamed { String::new() } else { text.clone() };
        Values {
            date: values.date.filter(|_| self.date.as_ref().is_some_and(|date| !date.is_renamed)),
            texts: self.texts.iter().zip(&values.texts).map(kept).collect(),
        }
    }

    /// The first thing that the transaction has and the line does not, such as `amount "60"`.
    pub fn difference(&self, line: &Payment, posted: &Payment) -> String {
        let required = |payment: &Payment| {
            let Payment { from, to, amount, asset, .. } = payment.clone();
            [("from", from), ("to", to), ("amount", amount.to_string()), ("asset", asset)]
        };
        let (ours, theirs) = (self.values(line), self.values(posted));
        let mut required = required(line).into_iter().zip(required(posted));
        let in_required = required.find(|(ours, theirs)| ours != theirs).map(|(_, theirs)| theirs);
        let in_date = !shortened_dates(theirs.date).contains(&ours.date);
        let in_date = in_date.then(|| ("date", theirs.date.map(|date| date.to_string()).unwrap_or_default()));
        let in_text = (0..self.texts.len()).find(|&at| !respelling::is_same(&ours.texts[at], &theirs.texts[at]));
        let in_text = in_text.map(|at| (self.texts[at].column.as_str(), theirs.texts[at].clone()));
        match in_required.or(in_date).or(in_text) {
            Some((column, text)) if text.is_empty() => format!("no `{column}`"),
            Some((column, text)) => format!("`{column}` \"{text:.100}\""),
            None => "details that are spelt otherwise".into(),
        }
    }
}

/// The values as they are, and as they are after each mistake about their encoding.
fn misreadings(values: Values) -> Vec<Values> {
    if values.texts.iter().all(|text| text.is_ascii()) {
        return vec![values];
    }
    let garbled = MISTAKEN_ENCODINGS.map(|encoding| values.respelt(|text| respelling::garbled(text, encoding)));
    [values.respelt(respelling::ungarbled), values].into_iter().chain(garbled).collect()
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
