//! Judges a run by promises 1 to 6 of `docs/architecture.md`.
//!
//! The recorded journal must be what one server would have decided, taking one request at a time. And each answer must
//! be true at some point of that journal which is not before any answer that its client could have known of.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::database::{ACCOUNTS, Database, Ledger, new_balance};
use super::history::{Answer, Call, ClientKey, History, Request, TransactionState};
use crate::error::{Code, Error};
use crate::ids::{PostingId, RouteId};
use crate::posting::{
    self, Address, Balance, Books, Head, Kind, LedgerRules, LegRoute, Position, Posting, Precision, Stamp, Transaction,
};
use crate::store::tables::journal::State;
use crate::values::Amount;

/// A ledger at one point of its journal.
#[derive(Clone)]
struct Point {
    balances: Vec<Balance>,
    postings: Vec<Arc<Posting>>,
    used_keys: Vec<ClientKey>,
    /// The call whose posting or change led here.
    call: Option<usize>,
}

pub fn check(database: &Database, history: &History) -> anyhow::Result<()> {
    for (number, ledger) in database.ledgers.iter().enumerate() {
        check_answers(&replay(ledger, history)?, history, number)?;
        ensure!(ledger.journal.halt_reason.is_none(), "promise 1: a ledger halted: {:?}", ledger.journal.halt_reason);
    }
    ensure!(database.quarantined.is_empty(), "promise 1: a message is in quarantine");
    Ok(())
}

/// All that is promised once the database or the queue has lost data.
pub fn check_kept_or_halted(database: &Database, history: &History) -> anyhow::Result<()> {
    for (number, ledger) in database.ledgers.iter().enumerate().filter(|(_, it)| it.journal.state != State::Halted) {
        if let Some(lost) = history.acknowledged(number).find(|&posting| !ledger.postings().any(|it| it == posting)) {
            bail!("promise 1: posting {} is lost, and its ledger has not halted", lost.id);
        }
    }
    Ok(())
}

/// Goes through the journal, and returns the ledger at each point.
fn replay(ledger: &Ledger, history: &History) -> anyhow::Result<Vec<Point>> {
    let balances = (0..ACCOUNTS).map(new_balance).collect();
    let mut point = Point { balances, postings: Vec::new(), used_keys: Vec::new(), call: None };
    let mut points = vec![point.clone()];
    let mut head = Head::default();
    for entry in ledger.entries.iter().map(Some).chain([None]) {
        for change in ledger.changes.iter().filter(|change| change.after_entry == head.number) {
            point.balances[change.account].allows_sending = change.allows_sending;
            points.push(Point { call: Some(change.call), ..point.clone() });
        }
        let Some(entry) = entry else { break };
        // Events are read from the recorded postings, in the order of their ids.
        let ids = [head.stamp.id].into_iter().chain(entry.postings.iter().map(|posting| posting.id));
        let is_in_order = entry.follows(head) && ids.is_sorted_by(|one, next| one < next);
        ensure!(is_in_order, "promise 6: entry {} is recorded twice or out of order", entry.number);
        head = entry.head();
        for posting in entry.postings.iter().filter(|posting| posting.kind != Kind::Barrier) {
            point.post(posting, history).with_context(|| format!("posting {}", posting.id))?;
            let call = points.iter().find(|earlier| earlier.call == point.call);
            ensure!(call.is_none(), "promise 3: call {:?} posted twice", point.call);
            points.push(point.clone());
        }
    }
    Ok(points)
}

fn check_answers(points: &[Point], history: &History, ledger: usize) -> anyhow::Result<()> {
    // After so many calls had ended, some client knew of this point.
    let mut known = vec![0];
    for &number in &history.ended {
        let call = &history.calls[number];
        let mut latest = known[known.len() - 1];
        if call.ledger == ledger {
            let earliest = known[call.ended_before];
            latest = latest.max(place_of(number, call, points, earliest).with_context(|| format!("call {number}"))?);
        }
        known.push(latest);
    }
    Ok(())
}

/// The first point at which a call's answer is true, from `earliest` on.
fn place_of(number: usize, call: &Call, points: &[Point], earliest: usize) -> anyhow::Result<usize> {
    let own = points.iter().position(|point| point.call == Some(number));
    let first_where = |is_true: &dyn Fn(&Point) -> bool| (earliest..points.len()).find(|&at| is_true(&points[at]));
    let answer = call.answer.as_ref().expect("the call has ended");
    match (&call.request, answer) {
        (_, Err(error)) if is_bug(error) => bail!("it failed: {error}"),
        (_, Ok(Answer::Posted { posting, is_replay })) => {
            let place = first_where(&|point| point.postings.contains(posting)).context("promise 1: it is lost")?;
            ensure!(own.is_some() != *is_replay, "promise 3: it was wrongly told whether it is a repeat");
            ensure!(own.is_none_or(|own| own > earliest), "promise 5: it is before a posting that it followed");
            Ok(place)
        }
        (_, Ok(Answer::Changed)) => own.context("promise 1: its change is lost"),
        (Request::ReadBalance { account }, Ok(answer)) => {
            first_where(&|point| *answer == Answer::Balance(point.balances[*account].position))
                .context("promise 5: the balance is behind, or has vanished")
        }
        (Request::ReadTransaction { id }, Ok(answer)) => {
            first_where(&|point| *answer == Answer::Transaction(point.transaction(*id).map(TransactionState::of)))
                .context("promise 5: the transaction is behind, or has vanished")
        }
        (Request::Post { action, key }, Err(error)) => {
            if let Some(posting) = own.and_then(|own| points[own].postings.last()) {
                let names_it = error.transaction_id == Some(posting.transaction_id());
                ensure!(error.code == Code::OutcomeUnknown && names_it, "promise 4: it posted, and was told {error}");
            }
            let is_refused = |point: &Point| match key {
                _ if !point.used_keys.contains(key) => posting::decide(action, point, Stamp::default())
                    .is_err_and(|refusal| refusal.message == error.message),
                ClientKey::Implied(_) => error.code == Code::Repeated,
                _ => false,
            };
            match error.code {
                Code::Unavailable | Code::OutcomeUnknown | Code::Busy | Code::Halted => Ok(0),
                _ => {
                    first_where(&is_refused).context("promise 5: its refusal is behind, or rests on what has vanished")
                }
            }
        }
        _ => Ok(0),
    }
}

/// A task that panics is noticed only by those who waited for it.
fn is_bug(error: &Error) -> bool {
    error.code == Code::Internal || error.to_string().contains("its sequencer stopped")
}

impl Point {
    fn post(&mut self, posting: &Arc<Posting>, history: &History) -> anyhow::Result<()> {
        let call: usize =
            posting.extra.as_ref().and_then(|extra| extra.request_id.as_ref()).context("no call")?.parse()?;
        let Request::Post { action, key } = &history.calls[call].request else { bail!("no call asked for it") };
        ensure!(!self.used_keys.contains(key), "promise 3: its key had been used");
        let expected = posting::decide(action, self, posting.stamp()).context("promise 2: the rules forbid it")?;
        ensure!(expected.operations == posting.operations, "promise 2: it rests on other balances than it follows");

        for (_, leg, operation) in posting.operations_with_legs() {
            self.balances[leg.balance.number as usize].position = operation.after;
            ensure!(leg.balance.is_external || operation.after.available >= Amount::ZERO, "promise 2: it overdraws");
        }
        let worths = self.balances.iter().filter_map(|balance| balance.position.worth(balance.identity.direction));
        ensure!(Amount::checked_sum(worths) == Some(Amount::ZERO), "promise 2: the books do not balance");

        self.used_keys.extend(Some(*key).filter(|key| *key != ClientKey::None));
        self.postings.push(posting.clone());
        self.call = Some(call);
        Ok(())
    }
}

impl Books for Point {
    fn rules(&self) -> LedgerRules {
        LedgerRules::default()
    }

    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.iter().find(|balance| balance.identity.address == *address)
    }

    fn position(&self, balance: &Balance) -> Position {
        balance.position
    }

    fn precision(&self, _: &str) -> Precision {
        Precision::Scale(2)
    }

    fn transaction(&self, id: PostingId) -> Option<Transaction> {
        Transaction::assemble(id, &self.postings)
    }

    fn route(&self, _: RouteId) -> Option<&[LegRoute]> {
        None
    }
}
