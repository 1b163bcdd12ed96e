//! Runs the commands that findings are printed with.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Claim, FailureKind, Outcome, Run, Setting, TestId, TimeoutPolicy, Trial};

use super::masking::mask_run;
use super::{Engine, Replay};
use crate::process::Process;
use crate::workspace::Job;

impl Engine<'_> {
    /// The framework's own commands if those are enough, and otherwise `flakelab repro`.
    pub(super) fn prove(&self, job: &mut Job, claim: &Claim) -> Result<Vec<Option<String>>> {
        let trial = Trial { timeout: TimeoutPolicy::Long, ..claim.trial.clone() };
        let mut may_be_plain = self.may_be_plain(claim);
        if may_be_plain && let Some(command) = self.runner.plain_command(job, &trial)? {
            let mut recorder = self.recorder(job, &trial);
            let status = self.runner.observe(job, &trial, &command, &mut recorder)?;
            mask_run(&mut recorder.run, job);
            let is_due_status =
                status.and_then(|it| self.runner.has_failed(it)) == Some(claim.failures.iter().any(Option::is_some));
            match as_claimed(claim, &recorder.run).into_iter().collect::<Option<Vec<_>>>() {
                Some(held) if is_due_status || held.contains(&false) => return self.write(job, claim, &held, true),
                // A test's id changes in every process, or something else decides the exit status.
                _ => self.prepare(job)?,
            }
            may_be_plain = false;
        }
        if let [_] = claim.failures[..] {
            return Ok(vec![self.replay(job, &trial, claim)?]);
        }
        // This is what `flakelab repro` does, which takes only one test.
        let run = self.perform(job, &trial.afresh())?;
        let held: Vec<_> = as_claimed(claim, &run).into_iter().map(|held| held == Some(true)).collect();
        self.write(job, claim, &held, may_be_plain)
    }

    fn may_be_plain(&self, claim: &Claim) -> bool {
        let is_masked = |&test: &TestId| self.suite.tests[test].name != self.runner.suite().tests[test].name;
        // A plain command would never return from a hang, and would not exit 1 from a crash.
        claim.failures.iter().flatten().all(|it| matches!(it.kind, FailureKind::Error | FailureKind::Race))
            && !claim.trial.involved().any(is_masked)
            // It would leave a file in the user's home, say, which would then fail the control.
            && !self.pollutes_outside(&claim.trial)
            && claim.attempts == 1
            && !claim.trial.conditions.moves(&Setting::Without(Vec::new()))
    }

    /// A command for each of the claim's tests for which it held.
    fn write(&self, job: &mut Job, claim: &Claim, held: &[bool], may_be_plain: bool) -> Result<Vec<Option<String>>> {
        let ((before, tests), empty) = (claim.split(), Trial { tests: Vec::new(), ..claim.trial.clone() });
        let mut command = |test: TestId| {
            let trial = empty.after(&[before, &[test]].concat());
            let plain = may_be_plain.then(|| self.runner.plain_command(job, &trial)).transpose()?.flatten();
            anyhow::Ok(plain.unwrap_or_else(|| self.repro_command(&trial, claim.attempts, None)))
        };
        tests.iter().zip(held).map(|(&test, &held)| held.then(|| command(test)).transpose()).collect()
    }

    fn repro_command(&self, trial: &Trial, attempts: u32, timeout: Option<Duration>) -> String {
        let cleans_up = self.pollutes_outside(trial);
        (self.replay)(Replay {
            trial: trial.map(|&test| self.suite.tests[test].selector()),
            attempts,
            cleans_up,
            timeout,
        })
    }

    fn replay(&self, job: &mut Job, trial: &Trial, claim: &Claim) -> Result<Option<String>> {
        let limits = trial.involved().map(|&test| self.stats.time_limit(test, trial, &self.limits));
        let (longest, failure) = (limits.max().unwrap_or_default(), &claim.failures[0]);
        let hangs = failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Hang);
        let command = self.repro_command(trial, claim.attempts, hangs.then(|| Duration::from_secs(longest.as_secs())));
        let shell = self.workspace.own_command(job, &command);
        let timeout = (self.limits.timeout + longest) * claim.attempts;
        let (_, status) = Process::capture(shell)?.finish(timeout, &self.workspace.halt)?;
        Ok((status.and_then(|status| status.code()) == Some(failure.is_some().into())).then_some(command))
    }
}

/// For each of the claim's tests, whether it did as claimed. None if it did not run.
fn as_claimed(claim: &Claim, run: &Run) -> Vec<Option<bool>> {
    let outcomes: HashMap<_, _> = run.results.iter().map(|result| (result.test, &result.outcome)).collect();
    let check = |(test, claimed): (&TestId, &Option<flakelab_diagnosis::Failure>)| match (*outcomes.get(test)?, claimed)
    {
        (Outcome::Failed(seen), Some(claimed)) => Some(seen.signature == claimed.signature),
        (outcome, claimed) => Some(outcome.passed() && claimed.is_none()),
    };
    claim.split().1.iter().zip(&claim.failures).map(check).collect()
}
