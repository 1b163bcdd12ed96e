//! What isolating one candidate comes to.

use std::collections::BTreeMap;

use super::scan_results::ScanResult;
use crate::report::Evidence;
use crate::stats::Tally;
use crate::{Cause, Change, Detail, Failure, Outcome, Setting, TestId, Trial};

/// Five failures against five passes is one chance in 252.
pub const CLEAN_RUNS: u32 = 5;

/// The outcome that a search is after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// A failure with this signature.
    Failure(String),
    Pass,
}

impl Want {
    pub fn like(failure: &Failure) -> Self {
        Self::Failure(failure.signature.clone())
    }

    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        match self {
            Self::Failure(signature) => outcome.failure().is_some_and(|failure| failure.signature == *signature),
            Self::Pass => outcome.passed(),
        }
    }
}

pub enum Conclusion {
    /// Each case is enough to make the test fail.
    Explained(Vec<Case>),
    /// It passes and fails with everything pinned.
    Noisy { failure: Failure, alone: Tally },
    AlwaysFails {
        failure: Failure,
        alone: Tally,
        /// What else it was tried under.
        tried: Vec<Evidence>,
    },
    /// It really failed, but no cause held up.
    Unclear { failure: Failure, alone: Tally, why: Doubt },
    /// It failed only beside other trials.
    Unrepeated,
    /// It failed only when provoked, and a placebo or the real runner cleared it.
    Cleared,
    /// The hunt ended first.
    Unfinished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    DidNotRepeat,
    OnlyElsewhere,
    OnlyInTrials,
    /// It passed in a scan, and now fails under the same conditions.
    StoppedPassing,
    /// It fails once the suite is collected, but no file that holds tests does that.
    PassesByItself,
    NeverFinished,
    CommandsDisagree(Cause),
}

impl Conclusion {
    /// Whether the test fails in one kind of process and passes in another.
    pub fn may_be_the_forks_doing(&self) -> bool {
        use Doubt::{CommandsDisagree, OnlyInTrials, PassesByItself, StoppedPassing};
        matches!(self, Self::Unclear { why: OnlyInTrials | CommandsDisagree(_) | StoppedPassing | PassesByItself, .. })
    }
}

/// Two trials that differ in one thing, and the runs that show that it matters.
#[derive(Clone, Debug)]
pub struct Case {
    pub factor: Factor,
    /// What else the failure needs.
    pub cofactors: Vec<Cofactor>,
    pub failure: Failure,
    pub trigger: Arm,
    pub control: Arm,
    pub leak: Leak,
    pub leaves_files: bool,
    pub details: Vec<Detail>,
    pub resources: Vec<String>,
    /// The other tests that failed in the trigger, each with its message.
    pub failing: BTreeMap<TestId, String>,
    /// It was found by trying another test's cause, and its commands ran together with those of the like.
    pub is_screened: bool,
}

/// What the culprits changed.
#[derive(Clone, Debug, Default)]
pub struct Leak {
    pub changes: Vec<Change>,
    /// The trial that puts them back, and so turns the outcome around. None if they are only guesses.
    pub proof: Option<Trial>,
}

#[derive(Clone, Debug)]
pub struct Arm {
    pub trial: Trial,
    pub tally: Tally,
    pub command: Option<String>,
}

/// A second variable: with it moved too, the trigger passes.
#[derive(Clone, Debug)]
pub struct Cofactor {
    /// None if it only decides whether a culprit leaks this time.
    pub cause: Option<Cause>,
    pub control: Arm,
}

/// The one thing in which trigger and control differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Factor {
    After(Vec<TestId>),
    NotAfter(Vec<TestId>),
    Importing(Vec<String>),
    Beside(TestId),
    /// Tests of its own process that run at the same time.
    Among(Vec<TestId>),
    SecondRun,
    SecondTime,
    /// The trigger's value.
    Setting(Setting),
}

impl Factor {
    pub fn cause(&self) -> Cause {
        match self {
            Self::After(_) => Cause::Polluted,
            Self::NotAfter(_) => Cause::NeedsSetup,
            Self::Importing(_) => Cause::Import,
            Self::Beside(_) | Self::Among(_) => Cause::Parallel,
            Self::SecondRun => Cause::Leftover,
            Self::SecondTime => Cause::Repeat,
            Self::Setting(setting) => setting.cause(),
        }
    }

    pub fn culprits(&self) -> &[TestId] {
        match self {
            Self::After(tests) | Self::NotAfter(tests) | Self::Among(tests) => tests,
            Self::Beside(test) => std::slice::from_ref(test),
            _ => &[],
        }
    }
}

impl Case {
    pub fn is_proven(&self) -> bool {
        self.trigger.command.is_some() && self.control.command.is_some()
    }

    /// With both trials changed, and so without commands.
    pub fn changed(&self, change: impl Fn(&Trial) -> Trial) -> Self {
        let arm = |arm: &Arm| Arm { trial: change(&arm.trial), tally: arm.tally, command: None };
        Self { trigger: arm(&self.trigger), control: arm(&self.control), ..self.clone() }
    }

    /// Whether a failure in a scan is this one again, so that there is nothing in it to look into.
    pub fn accounts_for(&self, result: &ScanResult) -> bool {
        let is_alike = result.outcome().failure().is_some_and(|it| it.signature == self.failure.signature);
        is_alike
            && match &self.factor {
                Factor::After(culprits) | Factor::Among(culprits) => result.follows(culprits),
                Factor::NotAfter(_) | Factor::Importing(_) => true,
                // It was left to chance.
                Factor::Setting(own) if matches!(own.cause(), Cause::AddressOrder | Cause::MapOrder) => true,
                Factor::Setting(own) if own.delay().is_some() => {
                    result.trial().conditions.iter().any(|it| it.cause() == Cause::Timing)
                }
                Factor::Setting(own) if self.is_screened && result.trial().conditions.moves(own) => true,
                Factor::Setting(_) => result.has_all_of(&self.trigger.trial),
                Factor::Beside(_) => result.trial().parallel.is_some(),
                Factor::SecondRun => !result.trial().earlier.is_empty(),
                Factor::SecondTime => result.follows(&self.trigger.trial.tests),
            }
    }

    pub fn causes(&self) -> Vec<Cause> {
        let mut causes: Vec<_> = self.cofactors.iter().filter_map(|cofactor| cofactor.cause).collect();
        causes.push(self.factor.cause());
        causes.sort();
        causes.dedup();
        causes
    }
}

/// Whether flakelab forced something on the trial that no ordinary run would meet by chance.
pub fn is_provoked(trial: &Trial) -> bool {
    let provokes = |setting: &Setting| {
        setting.placebo().is_some()
            || !setting.peers().is_empty()
            || matches!(setting, Setting::Clock(_) | Setting::Lockstep(_))
    };
    let has_posing_workers = trial.parallel.is_some() && !trial.fresh;
    has_posing_workers || trial.other().is_some() || trial.conditions.iter().any(provokes)
}

/// What seems to give a test which outcome, before that is confirmed.
pub struct Suspicion {
    pub variation: Trial,
    pub want: Want,
    /// For the other tests that it has been tried on: whether it gave them such an outcome too.
    pub others: BTreeMap<TestId, bool>,
}
