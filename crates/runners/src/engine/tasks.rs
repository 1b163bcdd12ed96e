//! Turns a batch of trials into tasks for the scheduler.

use flakelab_diagnosis::{Collect, Patience, Trial};

use super::Engine;
use super::schedule::{self, Cost, Task};

impl Engine<'_> {
    /// The tasks, and how many jobs should work on them. Commands always start afresh.
    pub(super) fn plan(&self, trials: &[&Trial], are_commands: bool) -> (Vec<Task>, usize) {
        // Commands, forced overlaps and tests that nothing is known about take no turns test by test, as others do.
        let takes_no_turns =
            |trial: &&Trial| are_commands || trial.other().is_some() || self.knowledge.meets_new_tests(trial);
        let has_turns = !trials.iter().any(takes_no_turns);
        let mut tasks: Vec<_> = trials.iter().map(|trial| self.task(trial, are_commands, has_turns)).collect();
        let cores = self.workspace.jobs();
        if self.suite.forks && !are_commands {
            schedule::divide(&mut tasks, cores, |task| {
                (trials[task].conditions.at_start(), &trials[task].early_fixtures)
            });
        }
        let width = schedule::width(&tasks, cores..=self.most_jobs(), |job| self.workspace.time_to_open(job));
        (tasks, width)
    }

    pub(super) fn most_jobs(&self) -> usize {
        self.workspace.jobs() + self.workspace.spare_jobs().min(self.runner.room_for_spare_jobs())
    }

    fn task(&self, trial: &Trial, is_command: bool, has_turns: bool) -> Task {
        let knowledge = &self.knowledge;
        let (start_up, fixtures) = (Cost::of(knowledge.start_up, 0), knowledge.cost_of_fixtures(trial));
        let tests = knowledge.cost(trial) + Cost::of(self.suite.trial_overhead, 0);
        let (preparing, running) = match () {
            _ if !self.suite.forks => (Cost::default(), tests + fixtures),
            _ if trial.early_fixtures.is_empty() => (start_up, tests + fixtures),
            _ => (start_up + fixtures, tests),
        };
        // Most trials are pinned, so every job should get ready for those sooner or later.
        let is_common = trial.collect == Collect::Suite
            && trial.conditions.at_start().is_empty()
            && trial.early_fixtures.is_empty();
        let touches_service = self.limits.reset.is_some()
            || self.runner.is_exclusive()
            || knowledge.uses_service(trial)
            || knowledge.meets_new_tests(trial) && self.suite.watchable;
        Task {
            prepared: (0..self.most_jobs()).filter(|&job| !is_command && self.runner.is_prepared(job, trial)).collect(),
            should_wait: trial.patience == Patience::First || !is_common && running.total() < preparing.total() * 2,
            is_serial: touches_service && !self.limits.share_services
                || (!has_turns || trial.parallel.is_some())
                    && trial.involved().any(|&test| knowledge.reaches_outside(test)),
            preparing,
            running,
        }
    }
}
