//! Runs the commands that findings are printed with.

use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Claim, FailureKind, Outcome, Patience, Setting, TestId, Trial};

use super::masking::mask_run;
use super::{Engine, Replay};
use crate::process::Process;
use crate::workspace::Job;

impl Engine<'_> {
    /// The framework's own command if that is enough, and otherwise `flakelab repro`.
    pub(super) fn prove(&self, job: &mut Job, claim: &Claim) -> Result<Option<String>> {
        let trial = Trial { patience: Patience::Long, ..claim.trial.clone() };
        // A plain command would never return from a hang, and would not exit 1 from a crash.
        let ends_normally =
            claim.failure.as_ref().is_none_or(|it| matches!(it.kind, FailureKind::Error | FailureKind::Race));
        let is_masked = |&test: &TestId| self.suite.tests[test].name != self.runner.suite().tests[test].name;
        if ends_normally
            && !trial.involved().any(is_masked)
            // It would leave a file in the user's home, say, which would then fail the control.
            && !self.pollutes_outside(&trial)
            && claim.attempts == 1
            && !trial.conditions.moves(&Setting::Without(Vec::new()))
            && let Some(command) = self.runner.plain_command(job, &trial)?
        {
            let mut recorder = self.recorder(job, &trial);
            let status = self.runner.observe(job, &trial, &command, &mut recorder)?;
            mask_run(&mut recorder.run, job);
            let test = trial.tests[trial.tests.len() - 1];
            let is_as_claimed = match (recorder.run.result(test).map(|result| &result.outcome), &claim.failure) {
                (None, _) => None,
                (Some(Outcome::Failed(seen)), Some(claimed)) => Some(seen.signature == claimed.signature),
                (Some(outcome), claimed) => Some(outcome.passed() && claimed.is_none()),
            };
            match is_as_claimed {
                Some(false) => return Ok(None),
                Some(true) if status == Some(claim.failure.is_some().into()) => return Ok(Some(command)),
                // The test's id changes in every process, or something else decides the exit status.
                _ => self.prepare(job)?,
            }
        }
        self.replay(job, &trial, claim)
    }

    fn replay(&self, job: &mut Job, trial: &Trial, claim: &Claim) -> Result<Option<String>> {
        let limits = trial.involved().map(|&test| self.knowledge.time_limit(test, trial, &self.limits));
        let longest = limits.max().unwrap_or_default();
        let hangs = claim.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Hang);
        let command = (self.replay)(Replay {
            trial: trial.map(|&test| self.suite.tests[test].selector()),
            attempts: claim.attempts,
            cleans_up: self.pollutes_outside(trial),
            timeout: hangs.then(|| Duration::from_secs(longest.as_secs())),
        });
        let shell = self.workspace.own_command(job, &command);
        let patience = (self.limits.timeout + longest) * claim.attempts;
        let (_, status) = Process::capture(shell)?.finish(patience, &self.workspace.halt)?;
        Ok((status.and_then(|status| status.code()) == Some(claim.failure.is_some().into())).then_some(command))
    }
}
