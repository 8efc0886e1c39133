//! What a batch needs from the database.
//!
//! Every batch reads the journal's row and the claims on its keys, in one statement that ledgers share. Cold
//! balances and the subjects of commits, cancels and reverts are read before it, and only when there are some.
//! Recorded facts never change and the tail covers all after the view's base, so these reads need no common snapshot.

use std::collections::BTreeSet;

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, ExprTrait, Query, UnionType};
use sea_orm::{ColumnTrait, ConnectionTrait, DatabaseConnection, EntityTrait, QueryFilter};
use uuid::Uuid;

use super::batch::Request;
use super::view::{Epoch, Index, View};
use super::{Journals, epoch};
use crate::entities::balance;
use crate::error::{Error, Result};
use crate::posting::{Action, Address, Transaction};
use crate::store::sql::{any_of, probe_for_each};
use crate::store::tables::journal::{self, State};
use crate::store::tables::{LedgerNumber, posting};
use crate::store::{Session, Work, balances, in_time, postings};

/// Values in one statement's list, well within what SQLite can bind.
const LIST_MAX: usize = 8000;

pub struct Facts {
    /// The database had this head when it last answered, with the view's epoch still open.
    pub recorded: i64,
    pub postings: Index,
    /// Subjects that nobody knew. If one turns up in another replica's entry, its balances must be looked up.
    pub unknown: Vec<Uuid>,
}

pub async fn look_up(journals: &Journals, view: &mut View, requests: &[Request]) -> Result<Facts> {
    let (db, ledger) = (&journals.db.reader, view.epoch.journal.number);
    let commands = || requests.iter().filter_map(Request::command);
    let (mut found, mut unknown, mut cold) = (Index::default(), Vec::new(), BTreeSet::new());

    let subjects: Vec<_> = commands().filter_map(|command| command.action.subject()).collect();
    postings::about(db, ledger, &subjects).await?.iter().for_each(|posting| found.add(posting));
    for id in subjects {
        match Transaction::assemble(id, found.about(id).iter().chain(view.tail.about(id))) {
            Some(subject) => cold.extend(uncached(view, subject.opening.legs.iter().map(|leg| &leg.balance.address))),
            None => unknown.push(id),
        }
    }
    for command in commands() {
        if let Action::Transfer(transfer) = &command.action {
            cold.extend(uncached(view, transfer.legs.iter().map(|leg| &leg.balance)));
        }
    }
    for addresses in Vec::from_iter(cold).chunks(LIST_MAX) {
        load_balances(db, view, addresses).await?;
    }

    let keys = commands().filter_map(|command| command.key.as_ref()).map(|key| key.digest).collect();
    let (recorded, claimants) = fence(journals, &view.epoch, keys).await?;
    let claimants = postings::rows_by(db, ledger, posting::Column::Id, &claimants).await?;
    // The claims of subjects may have been superseded; those found by key are the latest.
    found.claims.clear();
    postings::complete(db, claimants).await?.iter().for_each(|posting| found.add(posting));
    Ok(Facts { recorded, postings: found, unknown })
}

/// Fails unless the epoch is still open. Returns the recorded head, and the latest posting to claim each key.
pub async fn fence(journals: &Journals, epoch: &Epoch, keys: Vec<Uuid>) -> Result<(i64, Vec<Uuid>)> {
    let known = epoch.marks().recorded;
    let answer = journals.lookups.ask(Question { ledger: epoch.journal.number, keys }).await?;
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

fn uncached<'a>(view: &mut View, addresses: impl Iterator<Item = &'a Address>) -> impl Iterator<Item = Address> {
    addresses.filter(|address| !view.touch(address)).cloned()
}

async fn load_balances(db: &DatabaseConnection, view: &mut View, addresses: &[Address]) -> Result<()> {
    let (wanted, named) = (addresses.iter().map(|at| (at.alias.clone(), at.key.clone())), |column| ("wanted", column));
    let matches = balance::Column::LedgerId
        .eq(view.epoch.journal.ledger_id)
        .and(balance::Column::DeletedAt.is_null())
        .and(Expr::col(balance::Column::Alias).equals(named("column1")))
        .and(Expr::col(balance::Column::Key).equals(named("column2")));
    let found = probe_for_each(db.get_database_backend(), "wanted", wanted, balance::Entity, matches);
    let numbers = Query::select().column(balance::Column::Number).from_subquery(found, "found").take();
    let select = balance::Entity::find().filter(balance::Column::Number.in_subquery(numbers));
    balances::read(db, select).await?.into_iter().for_each(|(_, balance)| view.cache(balance));
    Ok(())
}

pub struct Lookup(pub Session);

pub struct Question {
    ledger: LedgerNumber,
    keys: Vec<Uuid>,
}

#[derive(Clone, Default)]
pub struct Answer {
    /// The epoch and the recorded head, if the journal is open.
    open: Option<(Uuid, i64)>,
    claimants: HashMap<Uuid, Uuid>,
}

impl Work for Lookup {
    type Question = Question;
    type Answer = Answer;

    async fn answer(&mut self, questions: &[Question]) -> Result<Vec<Answer>> {
        let read = |db: DatabaseConnection| async move {
            let (ledgers, mut rows) = (Vec::from_iter(questions.iter().map(|question| question.ledger)), Vec::new());
            let keys: Vec<_> = questions.iter().flat_map(|question| question.keys.iter().copied()).collect();
            // The chunk that is read last has the last word on the journals.
            for keys in keys.chunks(LIST_MAX).chain(keys.is_empty().then_some(&keys[..])) {
                rows.extend(in_time(db.query_all(&heads_and_claims(&db, &ledgers, keys))).await?);
            }
            Ok(rows)
        };
        let mut answers = HashMap::<LedgerNumber, Answer>::default();
        for row in self.0.run(read).await? {
            let (ledger, id, head, key): (_, Uuid, Option<i64>, Option<Uuid>) = row.try_get_many_by_index()?;
            let answer = answers.entry(ledger).or_default();
            match key {
                Some(key) => {
                    let latest = answer.claimants.entry(key).or_default();
                    *latest = Ord::max(id, *latest);
                }
                None => answer.open = head.map(|head| (id, head)),
            }
        }
        Ok(questions.iter().map(|question| answers.get(&question.ledger).cloned().unwrap_or_default()).collect())
    }
}

fn heads_and_claims(
    db: &DatabaseConnection,
    ledgers: &[LedgerNumber],
    keys: &[Uuid],
) -> sea_orm::sea_query::SelectStatement {
    let backend = db.get_database_backend();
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
