//! Tells the user on standard error how far an import is, and which lines have faults.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Outcome;
use crate::terminal::printable;

/// The check shows only this many faults, since one missing flag can cause a fault on a million lines.
const FAULTS_SHOWN_MAX: u64 = 100;
/// Where there is no terminal to draw a bar on, a line is logged this often.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Check,
    Send,
}

#[derive(Default)]
pub struct Counts {
    pub new: u64,
    pub already_imported: u64,
    pub unfunded: u64,
    pub faults: u64,
}

/// The progress bar and the counts of one pass over the file.
pub struct Report {
    pass: Pass,
    bar: ProgressBar,
    logged_at: Instant,
    counts: Counts,
}

impl Report {
    pub fn new(pass: Pass) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("a sound template");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { pass, bar, logged_at: Instant::now(), counts: Counts::default() }
    }

    /// Prints a message above the progress bar. It is escaped, since it may quote the file or the server.
    pub fn print(&self, message: &str) {
        self.bar.suspend(|| eprintln!("{}", printable(message)));
    }

    /// Starts the bar anew, for a stage such as "Checking" that has this many steps.
    pub fn begin(&mut self, stage: &'static str, steps: usize) {
        self.bar.reset();
        self.bar.set_length(steps as u64);
        self.bar.set_message(stage);
    }

    pub fn step(&mut self) {
        self.bar.inc(1);
        if self.bar.is_hidden() && self.logged_at.elapsed() >= LOG_INTERVAL {
            let steps = self.bar.length().unwrap_or_default();
            self.print(&format!("{}: {} of {steps}", self.bar.message(), self.bar.position()));
            self.logged_at = Instant::now();
        }
    }

    /// Counts the outcome of the line with this number, and prints it if it is a fault.
    pub fn count(&mut self, line: usize, outcome: &Outcome) {
        match outcome {
            Outcome::New => self.counts.new += 1,
            Outcome::AlreadyImported => self.counts.already_imported += 1,
            Outcome::Unfunded(_) if self.pass == Pass::Check => self.counts.unfunded += 1,
            Outcome::Unfunded(fault) | Outcome::Refused(fault) => {
                self.counts.faults += 1;
                if self.pass == Pass::Send || self.counts.faults <= FAULTS_SHOWN_MAX {
                    self.print(&format!("line {line}: {fault}"));
                }
            }
        }
    }

    pub fn finish(self) -> Counts {
        self.bar.finish_and_clear();
        if self.pass == Pass::Check && self.counts.faults > FAULTS_SHOWN_MAX {
            self.print(&format!("Only the first {FAULTS_SHOWN_MAX} faults are shown."));
        }
        self.counts
    }
}
