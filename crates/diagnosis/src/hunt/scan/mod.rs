//! Scans nominate candidates. They may move several variables at once, since they decide nothing.

mod aimed;
mod baseline;
mod draws;
mod leaks;
pub mod moments;
mod never_passed;
mod orders;
mod overlaps;
mod sweeps;

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::session::Session;
use super::subject;
use crate::{Dimension, Parallel, Run, Setting, Stage, Stop, TestId, Trial};

pub use self::baseline::{baseline, forks_disagree};
pub use self::never_passed::look_harder;
pub use self::sweeps::conditions;

type Step = fn(&mut Session) -> Result<Scan, Stop>;

/// Each step plans with what the steps before it saw.
pub const STEPS: [Step; 14] = [
    baseline::rest,
    sweeps::known_orders,
    sweeps::named_tests_alone,
    draws::for_named_tests,
    sweeps::named_tests_under_conditions,
    sweeps::whole_suite,
    leaks::after_late_leakers,
    leaks::without_cleaners,
    leaks::straight_after,
    draws::for_the_suite,
    aimed::second_runs,
    aimed::late_threads,
    overlaps::forced,
    aimed::each_alone,
];

/// Trials that are waiting to run.
#[derive(Default)]
pub struct Scan {
    trials: VecDeque<Trial>,
    ration: Option<Ration>,
}

/// A limit on trials whose cost shows only when they run: a test alone may have to build a costly fixture.
struct Ration {
    left: Duration,
    batch: usize,
    dimension: Dimension,
    what: &'static str,
}

impl Scan {
    fn of(trials: impl IntoIterator<Item = Trial>) -> Self {
        Self { trials: trials.into_iter().collect(), ration: None }
    }

    fn rationed(self, left: Duration, dimension: Dimension, what: &'static str) -> Self {
        Self { ration: Some(Ration { left, batch: 1, dimension, what }), ..self }
    }

    /// Runs the next batch. Returns false when there was none.
    pub fn advance(&mut self, session: &mut Session) -> Result<bool, Stop> {
        let jobs = session.options.jobs;
        let size = match &self.ration {
            Some(ration) if ration.left.is_zero() => {
                let tests: HashSet<_> = self.trials.drain(..).map(|trial| subject(&trial)).collect();
                session.leave_untried(ration.dimension, ration.what, tests.len());
                0
            }
            Some(ration) => jobs * ration.batch,
            None if session.wants_few() || session.lab.budget_spent().is_some() => jobs,
            None => usize::MAX,
        };
        let trials: Vec<_> = self.trials.drain(..size.min(self.trials.len())).collect();
        if trials.is_empty() {
            return Ok(false);
        }
        session.lab.announce(Stage::Scan);
        let runs = session.try_run(&trials);
        if let Some(ration) = &mut self.ration {
            let spent = runs.iter().map(|run| time_taken(session, run)).sum::<Duration>();
            ration.left = ration.left.saturating_sub(spent);
            ration.batch = if spent * 3 < ration.left { ration.batch * 2 } else { ration.batch.div_ceil(2) };
        }
        if self.ration.is_some() {
            // One failure nominates a test as well as many would.
            let has_failed =
                |(trial, run): (&Trial, &Run)| run.outcome(subject(trial)).failed().then(|| subject(trial));
            let failed: HashSet<_> = trials.iter().zip(&runs).filter_map(has_failed).collect();
            if !failed.is_empty() {
                self.trials.retain(|trial| !failed.contains(&subject(trial)));
            }
        }
        let stop = session.lab.stopped();
        for (trial, run) in trials.into_iter().zip(runs) {
            if stop.is_some() || self.accept(session, &trial, &run) {
                session.record(trial, run);
            }
        }
        stop.map_or(Ok(true), Err)
    }

    /// Decides whether a run says anything about single tests. One that broke wholesale is split up or given up.
    fn accept(&mut self, session: &mut Session, trial: &Trial, run: &Run) -> bool {
        let passed_before =
            |test: TestId| session.sightings.of(test).next().is_some_and(|first| first.outcome().passed());
        let new_failures =
            run.results.iter().filter(|result| result.outcome.failed() && passed_before(result.test)).count();
        let broke_most = new_failures >= 20 && new_failures * 2 > trial.tests.len();
        let known = &session.suite.uncollected;
        let lost = run.uncollected.iter().find(|lost| known.iter().all(|known| known.unit != lost.unit));
        if !broke_most && lost.is_none() {
            if trial.tests.len() >= session.own().len()
                && trial.parallel.is_none()
                && !trial.conditions.contains(&Setting::Race)
            {
                let background = trial.conditions.clone();
                session.backgrounds.extend((!session.backgrounds.contains(&background)).then_some(background));
            }
            return true;
        }
        let (seeds, others): (Vec<_>, Vec<_>) = trial.conditions.iter().cloned().partition(|it| it.pinned().is_some());
        let in_order = trial.tests.is_sorted();
        if others.len() > 1 || others.len() == 1 && !in_order {
            let mut sorted = trial.tests.clone();
            sorted.sort_unstable();
            self.trials.push_back(Trial { conditions: seeds.into_iter().collect(), ..trial.clone() });
            self.trials.extend(others.into_iter().map(|setting| Trial::of(sorted.clone()).under(&[setting])));
            return false;
        }
        let (dimension, what) = match (others.first().or(seeds.first()), &trial.parallel) {
            (_, Some(Parallel::Workers(count))) => (Dimension::Parallel, format!("{count} workers")),
            (Some(setting), _) => (setting.dimension(), setting.to_string()),
            (None, _) => (Dimension::Order, "another order".into()),
        };
        if let Some(lost) = lost {
            session.skip(dimension, format!("with {what}, {} does not load: {}", lost.unit, lost.error));
            return true;
        }
        let is_the_suites_fault = others.is_empty() && trial.parallel.is_none();
        if !is_the_suites_fault {
            session.skip(
                dimension,
                format!("{new_failures} tests fail with {what}, so the suite as a whole rules it out"),
            );
        }
        is_the_suites_fault
    }
}

fn time_taken(session: &Session, run: &Run) -> Duration {
    session.overhead() + run.results.iter().map(|result| result.duration).sum::<Duration>()
}
