use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cause, Conditions, Dimension, Setting, Test, TestId, Trial, Wording};

/// What a runner found, and what it can vary here.
#[derive(Clone, Debug, Default)]
pub struct Suite {
    pub tests: Vec<Test>,
    pub uncollected: Vec<Uncollected>,
    /// The causes that this runner cannot provoke on this machine.
    pub ruled_out: Vec<Cause>,
    pub skipped: Vec<Skipped>,
    /// Time zones and locales that take effect here, the most telling first.
    pub zones: Vec<String>,
    pub locales: Vec<String>,
    /// The other values that machines have for some environment variables.
    pub variables: Vec<Setting>,
    /// For each other kind of terminal, its variables.
    pub terminals: Vec<Conditions>,
    /// Those of the variables that are read as the tests are loaded.
    pub reads_at_import: Vec<String>,
    /// The zone, locale and variables that trials have unless they move them.
    pub ambient: Conditions,
    /// The values that change how the tests of one process are scheduled. One that is listed twice gets two runs.
    pub schedules: Vec<Setting>,
    pub draws_at_import: bool,
    pub capabilities: Capabilities,
    pub wording: Wording,
    /// From starting the runner to the first test.
    pub start_up: Duration,
    /// What one more trial costs on top of its tests, once the runner is prepared.
    pub trial_overhead: Duration,
}

/// How a runner runs tests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// It can watch what tests do, and explain what they leak.
    pub observes: bool,
    /// Each unit has a process to itself. Otherwise one process runs them all, and they share fixtures.
    pub isolates_units: bool,
    /// The tests of one group always run in their own order.
    pub keeps_group_order: bool,
    /// It can run a test several times in one process, with [another setting](Trial::each) each time.
    pub repeats: bool,
    /// It can keep the tests that one process runs at the same time in step.
    pub has_lockstep: bool,
    /// It can spread tests over workers.
    pub has_workers: bool,
    /// Trials are forked from a prepared process, unless they ask to be fresh.
    pub forks: bool,
    /// Tests that talk to a service may run in two workers at once, as they do in the user's own runs.
    pub services_may_overlap: bool,
}

impl Suite {
    /// The parts of a trial that can run side by side, as they do under the runner's own command.
    pub fn split(&self, trial: &Trial) -> Vec<Trial> {
        if !self.capabilities.isolates_units || !trial.earlier.is_empty() {
            return vec![trial.clone()];
        }
        let empty = Trial { tests: Vec::new(), ..trial.clone() };
        let units = trial.tests.chunk_by(|&one, &other| self.tests[one].unit == self.tests[other].unit);
        units.map(|tests| empty.after(tests)).collect()
    }

    pub fn ids(&self) -> std::ops::Range<TestId> {
        0..self.tests.len()
    }

    /// The test with exactly this name.
    pub fn id(&self, name: &str) -> Option<TestId> {
        self.tests.iter().position(|test| test.name == name)
    }

    pub fn names(&self, tests: &[TestId]) -> Vec<String> {
        tests.iter().map(|&test| self.tests[test].name.clone()).collect()
    }

    /// The tests that the user means: by id, or by function, class or file, or by a part of one test's id.
    /// If that is not clear, the error holds the tests that it might be.
    pub fn find(&self, query: &str) -> Result<Vec<TestId>, Vec<TestId>> {
        let query = query.trim().trim_start_matches("./");
        let matching =
            |fits: &dyn Fn(&Test) -> bool| self.ids().filter(|&id| fits(&self.tests[id])).collect::<Vec<_>>();
        let holds = |test: &Test| test.levels().any(|level| level == query || test.with_unit(level) == query);
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let ends = |name: &str| name.strip_suffix(query).is_some_and(|rest| !rest.ends_with(is_word));
        let exact = [matching(&|test| test.name == query || test.selector() == query), matching(&holds)];
        if let Some(found) = exact.into_iter().find(|found| !found.is_empty()) {
            return Ok(found);
        }
        let mut found = matching(&|test| ends(&test.name) || ends(test.function()));
        if found.is_empty() {
            found = matching(&|test| test.name.contains(query));
        }
        let is_one_function =
            |first: &TestId| found.iter().all(|&id| self.tests[id].function() == self.tests[*first].function());
        if found.first().is_some_and(is_one_function) { Ok(found) } else { Err(found) }
    }

    /// Every unit once, in the order of the tests.
    pub fn units(&self, tests: impl IntoIterator<Item = TestId>) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        tests.into_iter().map(|test| &self.tests[test].unit).filter(|unit| seen.insert(*unit)).cloned().collect()
    }
}

/// A dimension, or a part of one, that could not be tried. It never counts as passed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub dimension: Dimension,
    pub why: String,
}

/// A file that did not collect, or a package that did not build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Uncollected {
    pub unit: String,
    pub error: String,
}
