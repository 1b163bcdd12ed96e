//! Trials in several workers: real ones under pytest-xdist, or forks that pose as them.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::Result;
use flakelab_diagnosis::{Parallel, TestId, Trial};

use super::runner::{PytestRunner, did_not_load};
use flakelab_engine::Recorder;
use flakelab_engine::workspace::Job;

impl PytestRunner {
    /// How pytest-xdist hands out tests for this project.
    fn distribution(&self) -> &str {
        match self.facts.distribution.as_str() {
            "no" | "load" if self.has_groups => "loadgroup",
            "no" | "each" => "load",
            own => own,
        }
    }

    /// Tests for which this is the same always go to one worker.
    pub(super) fn bundle(&self, test: TestId) -> &str {
        let own = &self.suite.tests[test];
        match (self.distribution(), &self.groups[test]) {
            ("loadfile", _) => &own.unit,
            ("loadscope", _) => own.parent(),
            ("loadgroup", Some(group)) => group,
            _ => &own.name,
        }
    }

    /// Hands the tests out as pytest-xdist would: a few neighbours at a time, to the worker that is free first.
    pub(super) fn hand_out(&self, tests: &[TestId], workers: u32, recorder: &Recorder) -> Vec<Vec<TestId>> {
        let mut lists = vec![(Duration::ZERO, Vec::new()); workers as usize];
        let mut placed = HashMap::new();
        for neighbours in tests.chunks(tests.len().div_ceil(4 * lists.len()).max(1)) {
            let free = (0..lists.len()).min_by_key(|&worker| lists[worker].0).unwrap_or(0);
            for &test in neighbours {
                let (load, list) = &mut lists[*placed.entry(self.bundle(test)).or_insert(free)];
                *load += recorder.stats.duration(test);
                list.push(test);
            }
        }
        lists.into_iter().map(|(_, list)| list).collect()
    }

    pub(super) fn run_under_xdist(&self, job: &mut Job, trial: &Trial, recorder: &mut Recorder) -> Result<()> {
        fs::write(job.folder.join("request.json"), serde_json::to_vec(&self.request(job, trial, recorder, false)?)?)?;
        let (workers, distribution) = match trial.parallel {
            Some(Parallel::Workers(workers)) => (workers, self.distribution()),
            _ => (2, "load"),
        };
        let mut process = self.launcher.distribute(job, &self.key(trial), workers, distribution)?;
        self.follow(&mut process, recorder)?;
        if recorder.run.results.is_empty() && recorder.run.uncollected.is_empty() {
            recorder.run.uncollected.push(did_not_load(job));
        }
        Ok(())
    }
}
