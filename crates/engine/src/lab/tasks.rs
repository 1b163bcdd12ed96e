//! Describes work for the scheduler.

use flakelab_diagnosis::{Collect, Cost, Trial, Work};

use super::Engine;
use super::schedule::{Needs, Task};

impl Engine<'_> {
    pub(super) fn most_jobs(&self) -> usize {
        self.workspace.jobs() + self.workspace.spare_jobs().min(self.runner.room_for_spare_jobs())
    }

    /// The trial with what its prepared process is to have built.
    pub(super) fn with_early_fixtures(&self, trial: &Trial) -> Trial {
        // In place, nothing would put back the files that one fork's teardown removes.
        let builds_early = !self.workspace.project.in_place && !self.stats.meets_new_tests(trial);
        let early_fixtures = if builds_early { self.stats.early_fixtures(trial) } else { Vec::new() };
        Trial { early_fixtures, ..trial.clone() }
    }

    pub(super) fn task(&self, work: &Work, is_urgent: bool) -> Task {
        let (trial, is_command) = (work.trial(), matches!(work, Work::Commands(_)));
        let (preparing, running) = self.stats.costs(trial);
        let needs = self.needs(trial, is_command);
        // Tests that take turns gain nothing from waiting side by side.
        let running = if needs.outside { Cost::of(running.total(), 0) } else { running };
        let process = self.runner.process(trial).filter(|_| !is_command);
        let is_pinned = trial.collect == Collect::Suite && trial.conditions.at_start().is_empty();
        // A job that builds a very slow fixture keeps its task from the jobs that have it already.
        let is_common = is_pinned && (trial.early_fixtures.is_empty() || preparing.total() < self.stats.start_up * 3);
        let (preparing, running) =
            if process.is_some() { (preparing, running) } else { (Cost::default(), preparing + running) };
        Task { is_urgent, process, is_common, preparing, running, needs }
    }

    fn needs(&self, trial: &Trial, is_command: bool) -> Needs {
        let (stats, can) = (&self.stats, self.suite.capabilities);
        let is_unknown = can.observes && stats.meets_new_tests(trial);
        let uses_service = self.limits.reset.is_some() || self.runner.is_exclusive() || stats.uses_service(trial);
        Needs {
            exclusive: trial.exclusive || self.pollutes_outside(trial),
            service: (uses_service || is_unknown) && !self.limits.share_services,
            outside: is_unknown && !self.limits.share_services || trial.involved().any(|&it| stats.reaches_outside(it)),
            takes_turns: !is_command && !is_unknown && trial.parallel.is_none(),
            // Tests that cannot be watched may use anything. Their own command never runs one unit twice at once.
            units: if self.limits.keeps_units_apart && !can.observes {
                self.suite.units(trial.involved().copied())
            } else {
                Vec::new()
            },
        }
    }
}
