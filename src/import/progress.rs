//! What a pass tells its user: how far it is, and which lines are at fault.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Outcome, Pass};

/// In a check. One missing option can be a fault on a million lines.
const FAULTS_SHOWN_MAX: u64 = 100;
/// Where there is no terminal to draw a bar on, a line is logged this often.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Tally {
    pub new: u64,
    pub known: u64,
    pub unfunded: u64,
    pub faults: u64,
}

impl Tally {
    pub fn lines(&self) -> u64 {
        self.new + self.known + self.unfunded + self.faults
    }
}

pub struct Progress {
    pass: Pass,
    bar: ProgressBar,
    logged_at: Instant,
    tally: Tally,
}

impl Progress {
    pub fn new(pass: Pass, bytes: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("a sound template");
        let bar = ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { pass, bar, logged_at: Instant::now(), tally: Tally::default() }
    }

    pub fn count(&mut self, line: u64, outcome: Outcome) {
        match outcome {
            Outcome::New => self.tally.new += 1,
            Outcome::Known => self.tally.known += 1,
            Outcome::Unfunded(_) if self.pass == Pass::Check => self.tally.unfunded += 1,
            Outcome::Unfunded(fault) | Outcome::Refused(fault) => {
                self.tally.faults += 1;
                if self.pass == Pass::Send || self.tally.faults <= FAULTS_SHOWN_MAX {
                    self.bar.suspend(|| eprintln!("line {line}: {fault}"));
                }
            }
        }
    }

    pub fn advance(&mut self, bytes_read: u64) {
        let verb = if self.pass == Pass::Check { "Checked" } else { "Sent" };
        self.bar.set_message(format!("{verb} {} lines", self.tally.lines()));
        self.bar.set_position(bytes_read);
        if self.bar.is_hidden() && self.logged_at.elapsed() >= LOG_INTERVAL {
            eprintln!("{}, {}%", self.bar.message(), bytes_read * 100 / self.bar.length().unwrap_or(1).max(1));
            self.logged_at = Instant::now();
        }
    }

    pub fn finish(self) -> Tally {
        self.bar.finish_and_clear();
        if self.pass == Pass::Check && self.tally.faults > FAULTS_SHOWN_MAX {
            eprintln!("Only the first {FAULTS_SHOWN_MAX} faults are shown.");
        }
        self.tally
    }
}
