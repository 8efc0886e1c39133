//! What a batch needs from the database.
//!
//! Every batch reads the journal's row and the claims on its keys, in one statement that ledgers share. Cold
//! rules and the subjects of commits, cancels and reverts are read before it, and only when there are some.
//! Recorded facts never change and the tail covers all after the view's base, so these reads need no common snapshot.

use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, Query, SelectStatement, UnionType};
use sea_orm::{ConnectionTrait, DbBackend};
use uuid::Uuid;

use super::request::{Command, Request};
use super::working_set::{Epoch, PostingIndex, WorkingSet};
use super::{Journals, epoch};
use crate::error::{Error, Result};
use crate::ids::{EpochId, KeyDigest, PostingId};
use crate::posting::{Action, Kind, Posting, Transaction};
use crate::store::sql::{LIST_MAX, any_of};
use crate::store::tables::journal::{self, State};
use crate::store::tables::{LedgerNumber, posting};
use crate::store::{BatchQuery, Session, postings, with_timeout};

pub struct RecordedFacts {
    /// The database had this head when it last answered, with the view's epoch still open.
    pub recorded: i64,
    pub postings: PostingIndex,
    /// Subjects that nobody knew.
    unknown: Vec<PostingId>,
    /// The batches whose postings have been looked up.
    batches: Vec<PostingId>,
}

impl RecordedFacts {
    /// Whether another replica's entry has brought a subject or a batch since, for which there is more to look up.
    pub fn are_outdated(&self, ledger: &WorkingSet, requests: &[Request]) -> bool {
        self.unknown.iter().any(|&id| Transaction::assemble(id, ledger.tail.about(id)).is_some())
            || batches(&ledger.tail, requests).any(|batch| !self.batches.contains(&batch.id))
    }
}

pub async fn look_up(journals: &Journals, ledger: &mut WorkingSet, requests: &[Request]) -> Result<RecordedFacts> {
    let (db, number) = (&journals.db.point_reads, ledger.epoch.journal.number);
    let commands = || requests.iter().filter_map(Request::command);
    let (mut found, mut subjects, mut unknown) = (PostingIndex::default(), Vec::new(), Vec::new());

    let ids: Vec<_> = commands().flat_map(Command::actions).filter_map(Action::subject).collect();
    postings::about(db, number, &ids).await?.iter().for_each(|posting| found.add(posting));
    for id in ids {
        match Transaction::assemble(id, found.about(id).iter().chain(ledger.tail.about(id))) {
            Some(subject) => subjects.push(subject.opening),
            None => unknown.push(id),
        }
    }
    let transfers: Vec<_> = commands().flat_map(Command::actions).filter_map(Action::transfer).collect();
    if !(transfers.is_empty() && subjects.is_empty()) {
        let mut addresses: Vec<_> =
            transfers.iter().flat_map(|new| &new.legs).map(|leg| &leg.balance.address).collect();
        addresses.extend(subjects.iter().flat_map(|old| old.client_legs()).map(|leg| &leg.balance.address));
        let mut labels: Vec<_> = transfers.iter().map(|new| (&new.labels, false)).collect();
        labels.extend(subjects.iter().map(|old| (&old.labels, old.kind == Kind::Hold)));
        ledger.rules.load(journals, ledger.epoch.journal.ledger_id, &addresses, &labels).await?;
    }

    let keys = commands().flat_map(Command::keys).map(|key| key.digest).collect();
    let (recorded, claimants) = fence(journals, &ledger.epoch, keys).await?;
    // The claims of subjects may have been superseded; those found by key are the latest.
    found.claims.clear();
    postings::by_id(db, number, &claimants).await?.iter().for_each(|posting| found.add(posting));

    let repeated: Vec<_> = batches(&ledger.tail, requests).chain(batches(&found, requests)).cloned().collect();
    let items: Vec<_> = repeated.iter().flat_map(|batch| batch.outcomes()).flatten().copied().collect();
    postings::by_id(db, number, &items).await?.iter().for_each(|posting| found.add_unclaimed(posting));
    Ok(RecordedFacts { recorded, postings: found, unknown, batches: repeated.iter().map(|batch| batch.id).collect() })
}

/// The postings that hold the keys of the batches among the requests.
fn batches<'a>(index: &'a PostingIndex, requests: &'a [Request]) -> impl Iterator<Item = &'a Arc<Posting>> {
    requests.iter().filter_map(|request| index.claims.get(&request.command()?.batch_key()?.digest))
}

/// Fails unless the epoch is still open. Returns the recorded head, and the latest posting to claim each key.
pub async fn fence(journals: &Journals, epoch: &Epoch, keys: Vec<KeyDigest>) -> Result<(i64, Vec<PostingId>)> {
    let known = epoch.marks().recorded;
    let answer = journals.lookups.ask(Input { number: epoch.journal.number, keys }).await?;
    match answer.open {
        Some((id, recorded)) if id == epoch.journal.epoch && recorded < known => {
            let journal = journal::Model { state: State::Open, ..epoch.journal.clone() };
            Err(epoch::halt_if_behind(journals, &journal, known).await?.unwrap_or_else(closed))
        }
        Some((id, recorded)) if id == epoch.journal.epoch => {
            epoch.mark_recorded(recorded);
            Ok((recorded, answer.claimants.into_values().collect()))
        }
        _ => Err(closed()),
    }
}

fn closed() -> Error {
    Error::unavailable("The ledger", "its epoch was closed")
}

pub struct Lookup(pub Session);

pub struct Input {
    number: LedgerNumber,
    keys: Vec<KeyDigest>,
}

#[derive(Clone, Default)]
pub struct Output {
    /// The epoch and the recorded head, if the journal is open.
    open: Option<(EpochId, i64)>,
    claimants: HashMap<KeyDigest, PostingId>,
}

impl BatchQuery for Lookup {
    type Input = Input;
    type Output = Output;

    async fn run(&mut self, questions: &[Input]) -> Result<Vec<Output>> {
        let ledgers = Vec::from_iter(questions.iter().map(|question| question.number));
        let keys = Vec::from_iter(questions.iter().flat_map(|question| question.keys.iter().copied()));
        let mut rows = Vec::new();
        // The chunk that is read last has the last word on the journals.
        for keys in keys.chunks(LIST_MAX).chain(keys.is_empty().then_some(&keys[..])) {
            let select = heads_and_claims(self.0.get_database_backend(), &ledgers, keys);
            rows.extend(with_timeout(self.0.query_all(&select)).await?);
        }
        let mut answers = HashMap::<LedgerNumber, Output>::default();
        for row in rows {
            let (number, id, head, key): (_, Uuid, Option<i64>, Option<KeyDigest>) = row.try_get_many_by_index()?;
            let answer = answers.entry(number).or_default();
            match key {
                Some(key) => {
                    let latest = answer.claimants.entry(key).or_default();
                    *latest = Ord::max(PostingId(id), *latest);
                }
                None => answer.open = head.map(|head| (EpochId(id), head)),
            }
        }
        Ok(questions.iter().map(|question| answers.get(&question.number).cloned().unwrap_or_default()).collect())
    }
}

fn heads_and_claims(backend: DbBackend, ledgers: &[LedgerNumber], keys: &[KeyDigest]) -> SelectStatement {
    let mut claims = Query::select();
    claims
        .columns([posting::Column::Ledger, posting::Column::Id])
        .exprs([Expr::null(), Expr::col(posting::Column::Key)])
        .from(posting::Entity)
        .and_where(any_of(backend, posting::Column::Key, keys.iter().copied()));
    Query::select()
        .columns([journal::Column::Number, journal::Column::Epoch])
        .exprs([Expr::cust("CASE state WHEN 'open' THEN head END"), Expr::null()])
        .from(journal::Entity)
        .and_where(any_of(backend, journal::Column::Number, ledgers.iter().copied()))
        .union(UnionType::All, claims)
        .take()
}
