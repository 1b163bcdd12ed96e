use anyhow::Result;
use flakelab_diagnosis::{Conditions, Parts, Suite, Trial};

use crate::checks::Syntax;
use crate::lab::Recorder;
use crate::workspace::Job;

/// One test framework.
pub trait Runner: Sync {
    fn suite(&self) -> &Suite;

    /// How one of its test names is made up.
    fn parts(&self, name: &str) -> Parts;

    /// Runs the trial's `tests` in the job's copy, as it is now, and reports to `recorder` as they go.
    /// It may stop at a crash or a hang: the engine goes on with the tests that are left.
    fn run(&self, job: &mut Job, trial: &Trial, recorder: &mut Recorder) -> Result<()>;

    /// A number for the prepared process that the trial needs. None if it starts one of its own.
    fn process(&self, _trial: &Trial) -> Option<u64> {
        None
    }

    /// Whether the job has that process, or another that will do.
    fn is_prepared(&self, _job: usize, _trial: &Trial) -> bool {
        false
    }

    /// How many more jobs than cores there is memory for.
    fn room_for_spare_jobs(&self) -> usize {
        0
    }

    /// Whether merely starting the runner uses something that two trials cannot share.
    fn is_exclusive(&self) -> bool {
        false
    }

    /// The framework's own command for the trial, if it has one.
    fn plain_command(&self, job: &mut Job, trial: &Trial) -> Result<Option<String>>;

    /// Runs a plain command, reports the outcomes of its tests, and returns its exit status.
    fn observe(&self, job: &mut Job, trial: &Trial, command: &str, recorder: &mut Recorder) -> Result<Option<i32>>;

    /// Whether a plain command's exit status says that tests failed. None if it says something else.
    fn has_failed(&self, status: i32) -> Option<bool> {
        matches!(status, 0 | 1).then_some(status == 1)
    }

    /// Of the language that its tests are in.
    fn syntax(&self) -> Syntax;

    /// Where it keeps what one run tells the next, from the working directory.
    fn caches(&self) -> &[&str] {
        &[]
    }

    /// Ends whatever the runner still has running in the job.
    fn release(&self, _job: usize) {}
}

/// Which tests the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub paths: Vec<String>,
    /// What came after `--`.
    pub arguments: Vec<String>,
    /// The conditions of the first trial, so that the process that lists the tests can run it too.
    pub conditions: Conditions,
    /// Whether time zones and locales will be varied. Preparing locales takes a moment.
    pub varies_environment: bool,
    /// The tests that will be asked for by name. A runner must not split those into smaller ones.
    pub named: Vec<String>,
}
