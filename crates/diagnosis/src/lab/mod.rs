//! Where trials are run: a work queue.

mod first_run;
mod queue;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::first_run::first_run;
pub(crate) use self::first_run::watch;
pub(crate) use self::queue::Queue;
use crate::report::Finding;
use crate::verify::Checks;
use crate::{Conditions, Failure, Run, TestId, Trial};

/// Numbers the work in the order that it was submitted.
pub type Ticket = u64;
/// Work with a lower number starts first.
pub type Priority = u8;
/// For work that a search waits for. It is worth another process if that gives the answer sooner.
pub const URGENT: Priority = 0;
/// Before any scan, but it can wait for the job that has its process.
pub const SOON: Priority = 1;

pub trait Lab {
    fn submit(&mut self, work: Work, priority: Priority) -> Ticket;

    /// Its answer is no longer wanted.
    fn withdraw(&mut self, ticket: Ticket);

    /// Starts what can be started, and waits for the next answer. None if there is nothing to wait for.
    /// Once the lab has stopped it starts nothing, and answers may be cut short.
    fn next_answer(&mut self) -> Option<(Ticket, Answer)>;

    fn stopped(&self) -> Option<Stop>;

    /// What the trials after the first run of the suite will need, should there be time to get ready.
    fn expect(&mut self, _conditions: Vec<Conditions>) {}

    /// What earlier runs have left in the checkout: the runner's own caches, and those of these resources that are
    /// files which git does not track.
    fn leftovers(&self, _resources: &[String]) -> Vec<String> {
        Vec::new()
    }

    /// None if the test's source cannot be read.
    fn checks(&self, _test: TestId) -> Option<Checks> {
        None
    }

    /// The test's one line that has this word, as `file:line`.
    fn line_with(&self, _test: TestId, _word: &str) -> Option<String> {
        None
    }

    /// Tells the user what is happening.
    fn announce(&mut self, _event: Event) {}

    /// Runs the trials while there is no other work, and returns one run for each, in order.
    fn run(&mut self, trials: &[Trial]) -> Vec<Run> {
        let tickets: Vec<_> = trials.iter().map(|trial| self.submit(Work::Trial(trial.clone()), SOON)).collect();
        let mut answers: HashMap<_, _> = std::iter::from_fn(|| self.next_answer()).collect();
        tickets.iter().map(|ticket| answers.remove(ticket).unwrap_or_default().run).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Work {
    Trial(Trial),
    /// Write shell commands, and check in a fresh process that they do as claimed.
    Commands(Claim),
}

impl Work {
    pub fn trial(&self) -> &Trial {
        match self {
            Self::Trial(trial) | Self::Commands(Claim { trial, .. }) => trial,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub run: Run,
    /// For each test that a claim is about: its command, if the claim held.
    pub commands: Vec<Option<String>>,
}

/// What a command that performs `trial` does to its last tests, each taken as the only one of them.
#[derive(Clone, Debug)]
pub struct Claim {
    pub trial: Trial,
    /// Each fails like this, or else it passes.
    pub failures: Vec<Option<Failure>>,
    /// How often the command may have to run the trial before the test fails.
    pub attempts: u32,
}

impl Claim {
    /// The tests that run first, and those that it is about.
    pub fn split(&self) -> (&[TestId], &[TestId]) {
        self.trial.tests.split_at(self.trial.tests.len() - self.failures.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Interrupted,
    BudgetSpent,
    /// The lab itself failed, and holds the error.
    Broken,
}

#[derive(Clone, Debug)]
pub enum Event {
    BaselineBegan {
        tests: usize,
    },
    BaselineEnded {
        failed: usize,
        took: Duration,
    },
    /// The time of all jobs together since the baseline, and the failed tests that have no verdict yet.
    Outlook {
        spent: Duration,
        left: Duration,
        jobs: usize,
        unexplained: usize,
    },
    /// A root cause, with the first of its tests.
    Proven(Box<Finding>),
}
