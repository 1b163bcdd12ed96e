//! No other test may run beside the first run of the suite, but the other jobs can get ready meanwhile.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use flakelab_diagnosis::{Conditions, Patience, Trial};

use super::Engine;

impl Engine<'_> {
    /// Calls `run`. If `trials` is the first run, processes for the expected trials are started until it returns.
    pub(super) fn warming_up<T>(&self, trials: &[Trial], run: impl FnOnce() -> T) -> T {
        let is_first = matches!(trials, [first] if first.patience == Patience::First && !first.fresh);
        if !is_first || !self.suite.forks || self.limits.reset.is_some() || self.journal.answers() > 0 {
            return run();
        }
        let (pinned, taken, has_ended) = (Conditions::default(), AtomicUsize::new(0), AtomicBool::new(false));
        let next = || std::iter::once(&pinned).chain(&self.expected).nth(taken.fetch_add(1, Relaxed));
        let warm_up = |job: usize| {
            while let Some(conditions) = next().filter(|_| !has_ended.load(Relaxed) && self.may_go_on()) {
                let (began, without_tests) =
                    (Instant::now(), Trial { conditions: conditions.clone(), ..Trial::default() });
                // The trial that needs the process will meet any error again, and report it.
                let _ = self.in_job(job, &without_tests, |job| self.perform(job, &without_tests));
                self.progress.finished(job, began.elapsed(), &|| format!("getting ready: {conditions}"));
            }
        };
        std::thread::scope(|scope| {
            // The first job has the process that listed the tests, so the run goes there.
            for job in 1..self.workspace.jobs() {
                scope.spawn(move || warm_up(job));
            }
            let result = run();
            has_ended.store(true, Relaxed);
            result
        })
    }
}
