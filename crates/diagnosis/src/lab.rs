use std::time::Duration;

use crate::verify::Checks;
use crate::{Conditions, Failure, Run, TestId, Trial};

/// Where trials are run.
pub trait Lab {
    /// Runs the trials, side by side where that is safe, and returns one run for each, in order.
    /// A batch of one therefore runs with no other trial. Once the lab has stopped, runs are cut short or empty.
    fn run(&mut self, trials: &[Trial]) -> Vec<Run>;

    /// For each claim, writes a shell command, runs it in a fresh process and returns it if it did as claimed.
    fn commands(&mut self, claims: &[Claim]) -> Vec<Option<String>>;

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

    fn stopped(&self) -> Option<Stop>;

    /// The share of the user's budget that is gone, if there is a budget.
    fn budget_spent(&self) -> Option<f64> {
        None
    }

    /// Tells the user what is happening.
    fn announce(&mut self, _stage: Stage) {}
}

/// What a command that performs `trial` does to the trial's last test.
#[derive(Clone, Debug)]
pub struct Claim {
    pub trial: Trial,
    /// It fails like this, or else it passes.
    pub failure: Option<Failure>,
    /// How often the command may have to run the trial before the test fails.
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Interrupted,
    BudgetSpent,
    /// The lab itself failed, and holds the error.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Baseline {
        tests: usize,
    },
    /// The baseline is done, and the scans should take this long.
    Planned {
        failed: usize,
        took: Duration,
        expected: Duration,
    },
    Scan,
    Isolate {
        test: String,
        done: usize,
        total: usize,
    },
    Prove {
        commands: usize,
    },
}
