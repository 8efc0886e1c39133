//! Clients that pay, hold, settle, refund, read and change rules, each time through any replica.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::database::{ACCOUNTS, ledger_id, new_balance};
use super::history::{Answer, ClientKey, Request, TransactionState};
use super::lock;
use super::network::up_to;
use super::replica::Replica;
use super::world::World;
use crate::error::{Code, Result};
use crate::journal::{Command, Key};
use crate::posting::tests::{cents, transfer};
use crate::posting::{Action, Kind, Transaction};
use crate::store::balance_finder::BalanceFilter;
use crate::store::records::RecordsTransaction;

const TRIES_MAX: usize = 4;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
const IMPLIED_KEY_WINDOW: Duration = Duration::from_hours(1);

pub async fn run(world: &World, requests: usize) {
    for _ in 0..requests {
        sleep(up_to(world.pause_ms_max)).await;
        let ledger = fastrand::usize(..world.ledgers);
        let request = choose(world, ledger);
        let may_repeat = !matches!(request, Request::Post { key: ClientKey::None, .. } | Request::ChangeRule { .. });
        if may_repeat && fastrand::u8(..4) == 0 {
            // An impatient client sends it again before the first answer.
            let again = async {
                sleep(up_to(15)).await;
                send(world, ledger, &request, 1).await;
            };
            tokio::join!(send(world, ledger, &request, 1), again);
        } else {
            send(world, ledger, &request, if may_repeat { TRIES_MAX } else { 1 }).await;
        }
    }
}

/// The amounts are such that accounts often run out of funds.
fn choose(world: &World, ledger: usize) -> Request {
    let history = lock(&world.history);
    let recent = |kinds: &[Kind]| {
        let ids = Vec::from_iter(history.acknowledged(ledger).filter(|it| kinds.contains(&it.kind)).map(|it| it.id));
        fastrand::choice(&ids[ids.len().saturating_sub(3)..]).copied()
    };
    let account = fastrand::usize(1..ACCOUNTS);
    let amount = fastrand::i64(1..10);
    let part = fastrand::bool().then(|| cents(fastrand::i64(1..4)));
    let pay = |from, to, is_held| transfer(&vec![(from, amount)], &vec![(to, amount)], is_held).expect("it adds up");
    let other = account % (ACCOUNTS - 1) + 1;
    let action = match (fastrand::u8(..16), recent(&[Kind::Hold]), recent(&[Kind::Direct, Kind::Hold])) {
        (0, ..) => return Request::ChangeRule { account, allows_sending: fastrand::bool() },
        (1..=3, ..) => return Request::ReadBalance { account },
        (4, _, Some(id)) => return Request::ReadTransaction { id },
        (5, Some(hold), _) => Action::Commit(hold, part),
        (6, Some(hold), _) => Action::Cancel(hold),
        (7, _, Some(id)) => Action::Revert(id, part),
        (8..=9, ..) => pay(account, other, true),
        (10..=12, ..) => pay(account, other, false),
        _ => pay(0, account, false),
    };
    let key = match fastrand::u8(..8) {
        0 => ClientKey::None,
        1 => ClientKey::Implied(fastrand::u64(..)),
        _ => ClientKey::Given(fastrand::u64(..)),
    };
    Request::Post { action: action.into(), key }
}

/// Tries again until the answer is final. Returns whether it was.
pub async fn send(world: &World, ledger: usize, request: &Request, tries: usize) -> bool {
    for _ in 0..tries {
        let replica = fastrand::choice(lock(&world.replicas).iter()).expect("there is a replica").clone();
        let call = lock(&world.history).begin(ledger, request.clone());
        world.note(format_args!(
            "call {call} to replica {}, ledger {ledger}: {}",
            replica.process.replica,
            outline(request)
        ));
        let serve = async {
            replica.process.running().await;
            serve(&replica, ledger, call, request).await
        };
        if let Ok(Some(answer)) = timeout(ANSWER_TIMEOUT, replica.process.crashed.run_until_cancelled(serve)).await {
            match &answer {
                Ok(Answer::Posted { posting, is_replay }) => {
                    world.note(format_args!("call {call} posted {}, replay: {is_replay}", posting.id));
                }
                Ok(answer) => world.note(format_args!("call {call}: {answer:?}")),
                Err(error) => world.note(format_args!("call {call}: {:?} {error}", error.code)),
            }
            let may_pass = [Code::Unavailable, Code::OutcomeUnknown, Code::Busy];
            let is_final = !answer.as_ref().is_err_and(|error| may_pass.contains(&error.code));
            lock(&world.history).end(call, answer);
            if is_final {
                return true;
            }
        }
        sleep(up_to(100)).await;
    }
    false
}

fn outline(request: &Request) -> String {
    match request {
        Request::Post { action, key } if let Some(transfer) = action.transfer() => {
            let [from, to] = [0, 1].map(|leg| &transfer.legs[leg].balance.address);
            format!("{:?} of {} from {from} to {to}, key {key:?}", transfer.kind, transfer.amount)
        }
        other => format!("{other:?}"),
    }
}

/// Does what the request's route does.
async fn serve(replica: &Replica, ledger: usize, call: usize, request: &Request) -> Result<Answer> {
    let Replica { journals, database, .. } = replica;
    let id = ledger_id(ledger);
    match *request {
        Request::Post { ref action, key } => {
            let key = match key {
                ClientKey::None => None,
                ClientKey::Given(key) => Some(Key::given(id, &key.to_be_bytes(), b"request", None)),
                ClientKey::Implied(key) => Some(Key::implied(id, &key.to_be_bytes(), IMPLIED_KEY_WINDOW)),
            };
            let command = Command { request_id: Some(call.to_string()), ..Command::single(Action::clone(action), key) };
            let receipt = journals.post(id, command).await?.remove(0)?;
            Ok(Answer::Posted { posting: receipt.posting, is_replay: receipt.is_replay })
        }
        Request::ReadBalance { account } => {
            let filter = BalanceFilter::Id(new_balance(account).identity.id);
            Ok(Answer::Balance(journals.find_balances(id, filter).await?[0].position))
        }
        Request::ReadTransaction { id: transaction } => {
            let tail = journals.unrecorded(id).await?;
            let recorded = journals.records.postings_about(ledger as _, &[transaction]).await?;
            let found = Transaction::assemble(transaction, recorded.iter().chain(tail.postings()));
            Ok(Answer::Transaction(found.map(TransactionState::of)))
        }
        Request::ChangeRule { account, allows_sending } => {
            let only_account = fastrand::bool().then(|| new_balance(account).identity.account_id);
            let transaction = database.transaction();
            journals.barrier(&*transaction, id, only_account).await?;
            transaction.change_rule(call, account, allows_sending).await?;
            transaction.finish().await.map(|()| Answer::Changed)
        }
    }
}
