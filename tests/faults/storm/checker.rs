//! Checks what the clients saw of one account, and knows nothing else.
//!
//! Every operation raises a balance's version by one, and in the end the clients know the outcome of every request. So
//! the operations they were shown must number 1, 2, 3 and so on up to the final version. A lost posting shows as a
//! version given out twice; a doubled one, or a refusal that changed something, as a version nobody was shown.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Balance {
    pub version: usize,
    /// Less the overdraft used.
    pub available: i64,
    pub on_hold: i64,
}

/// What an acknowledged posting did to the balance.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// What the request should add to the available amount and to the amount on hold.
    pub change: (i64, i64),
    pub operations: usize,
    pub after: Balance,
    pub sent: Sent,
}

/// When a request was first sent, and the highest version that any client had been shown by then.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Instant,
    pub known_version: usize,
}

/// An answer that changed nothing, and that must be true of some version between its request and its arrival.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub claim: Claim,
    pub sent: Sent,
    pub answered: Instant,
}

#[derive(Clone, Copy, Debug)]
pub enum Claim {
    Is(Balance),
    HasLessThan(i64),
    IsNotAt { version: usize },
}

#[derive(Default)]
pub struct History {
    steps: Vec<Step>,
    sightings: Vec<Sighting>,
    known_version: usize,
}

impl History {
    pub fn sending(&self) -> Sent {
        Sent { at: Instant::now(), known_version: self.known_version }
    }

    pub fn posted(&mut self, step: Step) {
        self.known_version = self.known_version.max(step.after.version);
        self.steps.push(step);
    }

    pub fn saw(&mut self, claim: Claim, sent: Sent) {
        if let Claim::Is(balance) = claim {
            self.known_version = self.known_version.max(balance.version);
        }
        self.sightings.push(Sighting { claim, sent, answered: Instant::now() });
    }

    /// The account must have been funded first, and read last.
    pub fn check(&mut self, overdraft_limit: i64) -> Result<()> {
        self.steps.sort_by_key(|step| step.after.version);
        let mut before = Balance::default();
        for step in &self.steps {
            follows(before, step, overdraft_limit).with_context(|| format!("{step:?} after {before:?}"))?;
            before = step.after;
        }
        for sighting in &self.sightings {
            self.bears_out(sighting).with_context(|| format!("{sighting:?}"))?;
        }
        Ok(())
    }

    /// The balance in the end, once the history has been checked.
    pub fn last(&self) -> Balance {
        self.steps.last().map(|step| step.after).unwrap_or_default()
    }

    fn bears_out(&self, &Sighting { claim, sent, answered }: &Sighting) -> Result<()> {
        let since_sent =
            self.steps[self.steps.partition_point(|step| step.after.version < sent.known_version)..].iter();
        let mut possible = since_sent.take_while(|step| step.sent.at <= answered).map(|step| step.after);
        match claim {
            Claim::Is(read) => {
                ensure!(read.version >= sent.known_version, "a read was behind an earlier answer");
                ensure!(possible.any(|balance| balance == read), "a read showed what no acknowledged posting led to");
            }
            Claim::HasLessThan(amount) => {
                ensure!(possible.any(|balance| balance.available < amount), "a refusal rested on what was never so");
            }
            Claim::IsNotAt { version } => {
                ensure!(possible.any(|balance| balance.version != version), "a true condition was taken as false");
            }
        }
        Ok(())
    }
}

fn follows(before: Balance, &Step { change, operations, after, sent }: &Step, overdraft_limit: i64) -> Result<()> {
    ensure!(
        after.version >= before.version.max(sent.known_version) + operations,
        "a version was given out twice: one was lost"
    );
    ensure!(
        after.version == before.version + operations,
        "a version was skipped: something was posted twice or refused in vain"
    );
    let moved = (after.available - before.available, after.on_hold - before.on_hold);
    ensure!(moved == change, "the balance moved by {moved:?}");
    ensure!(after.available >= -overdraft_limit && after.on_hold >= 0, "the account was overdrawn");
    Ok(())
}

#[test]
fn the_checker_names_each_kind_of_broken_promise() {
    let balance = |version, available| Balance { version, available, on_hold: 0 };
    // After 10 was paid in and 4 paid out: one more posting as (change, version, available), or one more sighting.
    let cases = [
        (Some((-6, 3, 0)), Some(Claim::HasLessThan(1)), None),
        (Some((-1, 2, 9)), None, Some("given out twice")),
        (Some((-1, 4, 4)), None, Some("skipped")),
        (Some((-1, 3, 4)), None, Some("moved by")),
        (Some((-7, 3, -1)), None, Some("overdrawn")),
        (None, Some(Claim::Is(balance(1, 10))), Some("behind")),
        (None, Some(Claim::Is(balance(3, 5))), Some("no acknowledged posting")),
        (None, Some(Claim::HasLessThan(6)), Some("never so")),
        (None, Some(Claim::IsNotAt { version: 2 }), Some("taken as false")),
    ];
    for (posting, claim, expected) in cases {
        let mut history = History::default();
        for (change, version, available) in [(10, 1, 10), (-4, 2, 6)].into_iter().chain(posting) {
            history.posted(Step {
                change: (change, 0),
                operations: 1,
                after: balance(version, available),
                sent: history.sending(),
            });
        }
        claim.into_iter().for_each(|claim| history.saw(claim, history.sending()));
        match (history.check(0), expected) {
            (Ok(()), None) => {}
            (Err(error), Some(expected)) if error.root_cause().to_string().contains(expected) => {}
            (verdict, _) => panic!("expected {expected:?}, got {verdict:?}"),
        }
    }
}
