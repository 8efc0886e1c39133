//! An entry of the journal, its hash, and its form in Redis and in the queue.

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use super::{Position, Posting, Stamp, audit};
use crate::error::{Error, Result};

/// This number starts everything that is encoded. It rises when an older server could not read the result.
const FORMAT: u32 = 3;
const OLDEST_FORMAT: u32 = 2;
const HASH_CONTEXT: &[u8] = b"partida journal entry 1";

pub type Hash = ByteArray<{ blake3::OUT_LEN }>;

/// Some postings, chained to the entry before it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub number: i64,
    pub previous: Hash,
    pub hash: Hash,
    pub postings: Vec<Arc<Posting>>,
    #[serde(skip)]
    encoded: OnceLock<Vec<u8>>,
    #[serde(skip)]
    bytes: OnceLock<usize>,
}

/// The end of a journal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Head {
    pub number: i64,
    pub hash: Hash,
    pub stamp: Stamp,
}

impl Entry {
    pub fn after(head: Head, postings: Vec<Arc<Posting>>) -> Self {
        let number = head.number + 1;
        let previous = head.hash;
        let hash = hash(number, previous, &postings);
        Self { number, previous, hash, postings, encoded: OnceLock::new(), bytes: OnceLock::new() }
    }

    pub fn head(&self) -> Head {
        let stamp = self.postings.last().map_or(Stamp::default(), |posting| posting.stamp());
        Head { number: self.number, hash: self.hash, stamp }
    }

    pub fn follows(&self, head: Head) -> bool {
        self.number - 1 == head.number && self.previous == head.hash
    }

    /// An equal hash is not enough, since it leaves out keys and labels.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.hash == other.hash && self.encoded() == other.encoded()
    }

    pub fn estimated_bytes(&self) -> usize {
        *self.bytes.get_or_init(|| self.postings.iter().map(|posting| posting.estimated_bytes()).sum())
    }

    pub fn encoded(&self) -> &[u8] {
        self.encoded.get_or_init(|| encode(self))
    }

    /// Reads an entry that comes from outside this process, and checks it against its hash and the money rules.
    pub fn decode(bytes: &[u8]) -> Result<Arc<Self>, Undecodable> {
        let entry: Self = decode(bytes)?;
        let broken = |why: &str| Undecodable::Broken(format!("entry {}: {why}", entry.number));
        entry.postings.iter().try_for_each(|posting| audit(posting)).map_err(broken)?;
        if entry.number < 1
            || entry.postings.is_empty()
            || entry.hash != hash(entry.number, entry.previous, &entry.postings)
        {
            return Err(broken("its content does not match its hash"));
        }
        Ok(Arc::new(Self { encoded: bytes.to_vec().into(), ..entry }))
    }
}

/// Covers the money facts, by public ids, so that it can be computed again from the rows or from an export.
fn hash(number: i64, previous: Hash, postings: &[Arc<Posting>]) -> Hash {
    let mut facts = Vec::with_capacity(postings.len() * 1024);
    let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| facts.extend_from_slice(part));
    let count = |length: usize| (length as u32).to_be_bytes();
    put(&[HASH_CONTEXT, &number.to_be_bytes(), &previous[..], &count(postings.len())]);
    for posting in postings {
        put(&[posting.id.0.as_bytes(), &[posting.kind as u8], posting.subject.unwrap_or_default().0.as_bytes()]);
        put(&[&count(posting.asset.len()), posting.asset.as_bytes(), &posting.amount.to_be_bytes()]);
        put(&[&posting.recorded_at.micros().to_be_bytes(), &posting.effective_at.micros().to_be_bytes()]);
        put(&[&count(posting.legs.len()), &count(posting.operations.len())]);
        for leg in &posting.legs {
            put(&[
                leg.balance.id.0.as_bytes(),
                leg.balance.account_id.0.as_bytes(),
                &[leg.side as u8],
                &leg.amount.to_be_bytes(),
            ]);
        }
        for operation in &posting.operations {
            let kind = operation.kind as u8;
            let direction = operation.direction as u8;
            put(&[&operation.leg.to_be_bytes(), &[kind, direction], &operation.amount.to_be_bytes()]);
            let Position { version, available, on_hold, overdraft_used } = operation.after;
            put(&[
                &version.to_be_bytes(),
                &available.to_be_bytes(),
                &on_hold.to_be_bytes(),
                &overdraft_used.to_be_bytes(),
            ]);
        }
    }
    Hash::new(blake3::hash(&facts).into())
}

#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error("it has format {0}, which only a newer Partida can read")]
    Newer(u32),
    #[error("{0}")]
    Broken(String),
}

impl From<Undecodable> for Error {
    fn from(error: Undecodable) -> Self {
        Self::unavailable("The journal", format!("cannot read an entry: {error}"))
    }
}

/// MessagePack `[format, content]`.
pub fn encode(content: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(&(FORMAT, content)).expect("nothing in the journal fails to serialize")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Undecodable> {
    // The format is read by itself first, since a newer one may have anything after it.
    const SHORT_ARRAY_MARKERS: std::ops::RangeInclusive<u8> = 0x91..=0x9f;
    let format = match bytes {
        [marker, elements @ ..] if SHORT_ARRAY_MARKERS.contains(marker) => rmp_serde::from_slice(elements).ok(),
        _ => None,
    };
    match format {
        Some(OLDEST_FORMAT..=FORMAT) => match rmp_serde::from_slice::<(u32, T)>(bytes) {
            Ok((_, content)) => Ok(content),
            Err(error) => Err(Undecodable::Broken(format!("it cannot be decoded: {error}"))),
        },
        Some(format) if format > FORMAT => Err(Undecodable::Newer(format)),
        _ => Err(Undecodable::Broken("it is not MessagePack of a known format".into())),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::prelude::*;

    use super::*;
    use crate::error::Code;
    use crate::posting::tests::{TestBooks, transfer};
    use crate::posting::{Action, Extra, Kind, Message, Refusal, Rubric};

    /// Stored entries must open in every later release. Add samples; never change one.
    const FORMAT_2: &str = include_str!("entry_format_2.base64");
    const FORMAT_3: &str = include_str!("entry_format_3.base64");

    /// It has every optional part of format 2.
    fn full_sample() -> Entry {
        let mut books = TestBooks::default();
        let hold = books.post(&transfer(&vec![(4, 300)], &vec![(1, 300)], true).unwrap()).unwrap();
        let mut commit = Posting::clone(&books.post(&Action::Commit(hold.id, "1".parse().ok())).unwrap());
        commit.operations[0].rubric = Some(Rubric { code: "1.1".into(), description: "Cash".into() });
        commit.messages.push(Message { topic: "won".into(), payload: "[1]".into(), metadata: None });
        let outcomes = vec![Ok(hold.id), Err(Refusal::of(&Code::InsufficientFunds.field("send", "is too much")))];
        let request_id = Some("r".into());
        commit.extra =
            Some(Extra { expires_at: Some(hold.recorded_at), request_id, outcomes, only_account: None }.into());
        Entry::after(Head::default(), vec![hold, commit.into()])
    }

    fn sample() -> Entry {
        let posting = TestBooks::default().post(&transfer(&vec![(0, 750)], &vec![(1, 750)], false).unwrap());
        Entry::after(Head::default(), vec![posting.unwrap()])
    }

    #[test]
    fn every_format_keeps_its_content_and_its_hash() {
        let mut postings = full_sample().postings;
        let extra = Extra { only_account: Some(postings[0].legs[0].balance.account_id), ..Extra::default() };
        let stamp = postings[1].stamp().next(postings[1].recorded_at, 7);
        postings.push(Posting { extra: Some(extra.into()), ..Posting::blank(Kind::Barrier, stamp) }.into());
        let with_barrier = Entry::after(Head::default(), postings);

        assert_eq!(BASE64_STANDARD.encode(with_barrier.encoded()), FORMAT_3.trim());
        for (text, sample) in [(FORMAT_2, full_sample()), (FORMAT_3, with_barrier)] {
            let stored = Entry::decode(&BASE64_STANDARD.decode(text.trim()).unwrap()).unwrap();
            assert_eq!((stored.head(), &stored.postings), (sample.head(), &sample.postings));
        }
    }

    #[test]
    fn another_request_for_the_same_money_is_no_copy() {
        let mut posting = Posting::clone(&sample().postings[0]);
        posting.labels.description = "another order".into();
        let other = Entry::after(Head::default(), vec![posting.into()]);
        assert_eq!(other.hash, sample().hash);
        assert!(!other.is_copy_of(&sample()));
        assert!(Entry::decode(other.encoded()).unwrap().is_copy_of(&other));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let newer = rmp_serde::to_vec(&(FORMAT + 1, "anything", "more")).unwrap();
        assert!(matches!(Entry::decode(&newer), Err(Undecodable::Newer(_))));
        assert!(matches!(Entry::decode(b"{}"), Err(Undecodable::Broken(_))));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_damaged_entry_is_refused_or_has_the_same_money(at: prop::sample::Index, byte: u8) {
            let mut bytes = sample().encoded().to_vec();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(read) = Entry::decode(&bytes) {
                prop_assert_eq!(&read.postings[0].operations, &sample().postings[0].operations);
            }
        }
    }
}
