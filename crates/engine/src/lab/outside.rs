//! Finds the tests whose files outside the project fail other tests, so that those files stop reaching later trials.
//!
//! Any other file that a test leaves there, such as a log or a cache, stays as it would after the user's own run.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use flakelab_diagnosis::{Run, TestId, TimeoutPolicy, Trial, try_shrink};

use super::Engine;

/// Of one trial's failures.
const MOST_CHECKED: usize = 3;

impl Engine<'_> {
    /// From now on, removes what these tests create outside the project.
    pub fn clean_up_after<'t>(&self, tests: impl Iterator<Item = &'t TestId>) {
        let tests = tests.map(|&test| &self.runner.suite().tests[test]);
        self.workspace.writes().polluters.extend(tests.flat_map(|test| [test.name.clone(), test.short_name().into()]));
    }

    /// Whether the trial has a test whose files would reach any trial beside it.
    pub(super) fn pollutes_outside(&self, trial: &Trial) -> bool {
        let polluters = &self.workspace.writes().polluters;
        let mut tests = trial.involved().map(|&test| &self.runner.suite().tests[test]);
        !polluters.is_empty()
            && tests.any(|test| polluters.contains(&test.name) || polluters.contains(test.short_name()))
    }

    /// Runs the trial, and again if a test failed because of what an earlier trial left.
    pub(super) fn perform_unpolluted(&self, job: usize, trial: &Trial) -> Result<Run> {
        loop {
            let creations = self.workspace.writes().creations;
            let run = self.in_job(job, trial, |job| self.perform(job, trial))?;
            if !self.find_polluters(job, trial, &run)? || creations == 0 {
                return Ok(run);
            }
        }
    }

    /// Returns whether there are new ones.
    fn find_polluters(&self, job: usize, trial: &Trial, run: &Run) -> Result<bool> {
        let creations = self.workspace.writes().creations;
        let mut signatures = HashSet::new();
        let is_unchecked = |&test: &TestId| {
            let mut checked = self.checked_for_pollution.lock();
            checked.insert(test, creations).unwrap_or(0) < creations
        };
        let failed =
            run.results.iter().filter(|it| it.outcome.failure().is_some_and(|it| signatures.insert(&it.signature)));
        for test in failed.map(|result| result.test).filter(is_unchecked).take(MOST_CHECKED) {
            let timeout = if trial.timeout == TimeoutPolicy::First { TimeoutPolicy::Usual } else { trial.timeout };
            let (collect, conditions) = (trial.collect.clone(), trial.conditions.clone());
            let alone = Trial { collect, conditions, fresh: trial.fresh, timeout, ..Trial::of([test]) };
            let _no_other_trial = self.outside.write();
            let polluters = self.polluters_of(job, &alone)?;
            if !polluters.is_empty() {
                let mut writes = self.workspace.writes();
                writes.polluters.extend(polluters);
                writes.remove_pollution(|_| true);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The tests whose files make the difference between failing and passing, twice over.
    fn polluters_of(&self, job: usize, alone: &Trial) -> Result<Vec<String>> {
        let own = self.workspace.writes().own(|_, _| true);
        let suspects = Vec::from_iter(own.into_iter().map(|(_, own)| own.test).collect::<BTreeSet<_>>());
        let passes_without = |tests: &[String]| {
            let aside = self.workspace.writes().set_aside(tests)?;
            let run = self.in_clean_job(job, |job| self.perform(job, alone));
            self.workspace.writes().put_back(aside)?;
            anyhow::Ok(run?.outcome(alone.tests[0]).passed())
        };
        for _ in 0..2 {
            if suspects.is_empty()
                || self.workspace.halt.is_due()
                || passes_without(&[])?
                || !passes_without(&suspects)?
            {
                return Ok(Vec::new());
            }
        }
        try_shrink(&suspects, passes_without)
    }
}
