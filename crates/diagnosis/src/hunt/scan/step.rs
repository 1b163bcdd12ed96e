//! Runs the trials of one scan: in its turn, within its allowance, and without what broke wholesale.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use tracing::debug;

use crate::hunt::allowance::Allowance;
use crate::hunt::session::Session;
use crate::{Cause, Dimension, Parallel, Priority, Run, SOON, Setting, Trial};
use flakelab_common::add_new;

/// So many new failures, if they are most of a run, say more about the suite than about single tests.
const WHOLESALE: usize = 20;

pub struct Step<'s, 'a> {
    pub session: &'s Session<'a>,
    priority: Priority,
}

impl<'s, 'a> Step<'s, 'a> {
    /// It comes after the steps that are not done yet.
    pub fn new(session: &'s Session<'a>, allowance: Option<Allowance>) -> Self {
        let mut left = session.progress.scans_left.borrow_mut();
        let priority = left.last_key_value().map_or(SOON, |(last, _)| *last) + 1;
        left.insert(priority, allowance.map_or(Duration::ZERO, |it| session.allowance(it)));
        Self { session, priority }
    }

    fn expect(&self, change: impl FnOnce(&mut Duration)) {
        self.session.progress.scans_left.borrow_mut().entry(self.priority).and_modify(change);
    }

    /// A run that is no evidence, since it is unfair to its tests.
    pub async fn run(&self, trial: &Trial) -> Run {
        let run = self.try_run(trial).await;
        self.session.queue.go_on().await;
        run
    }

    async fn try_run(&self, trial: &Trial) -> Run {
        let session = self.session;
        let is_quiet = || session.progress.searches.get() == 0 && session.news.borrow().is_empty();
        if session.effort.ends_when_explained {
            session.until(is_quiet).await;
        }
        let parts = session.suite.split(trial);
        let run = Run::joined(join_all(parts.iter().map(|part| session.try_run(part, self.priority))).await);
        self.expect(|left| *left = left.saturating_sub(run.took));
        run
    }

    /// Keeps the run as evidence, and returns its charge.
    pub async fn record(&self, trial: Trial) -> Duration {
        let (session, run) = (self.session, self.try_run(&trial).await);
        let (took, has_stopped) = (self.charge(&run), session.queue.lab().stopped().is_some());
        match if has_stopped { Ok(()) } else { accept(session, &trial, &run) } {
            Ok(()) => session.record(trial, run),
            Err(simpler) => drop(join_all(simpler.into_iter().map(|trial| Box::pin(self.record(trial)))).await),
        }
        session.queue.go_on().await;
        took
    }

    /// What counts towards an allowance. Starting a process does not, since that serves the other scans too.
    pub fn charge(&self, run: &Run) -> Duration {
        self.session.overhead() + run.results.iter().map(|result| result.duration).sum::<Duration>()
    }

    pub async fn record_all(self, trials: Vec<Trial>) {
        let (session, step) = (self.session, &self);
        let starts = |trial: &Trial| u32::from(session.forks && !trial.conditions.at_start().is_empty());
        self.expect(|left| {
            *left = trials.iter().map(|it| session.cost(it) + session.suite.start_up * starts(it)).sum()
        });
        let width = session.effort.ends_when_explained.then_some(session.options.jobs);
        stream::iter(trials).for_each_concurrent(width, |trial| async move { _ = step.record(trial).await }).await
    }

    /// Calls `perform` for as many trials as fit, going by the charges that it returns, and returns the others.
    pub async fn ration(
        &self,
        allowance: Duration,
        width: usize,
        trials: impl IntoIterator<Item = Trial>,
        perform: impl AsyncFn(Trial) -> Duration,
    ) -> VecDeque<Trial> {
        let (trials, spent) = (RefCell::new(VecDeque::from_iter(trials)), Cell::new(Duration::ZERO));
        let next = || (spent.get() < allowance).then(|| trials.borrow_mut().pop_front()).flatten();
        let work = async || {
            while let Some(trial) = next() {
                let expected = self.session.cost(&trial);
                spent.update(|spent| spent + expected);
                let took = perform(trial).await;
                spent.update(|spent| spent - expected + took);
            }
        };
        join_all((0..width).map(|_| work())).await;
        trials.into_inner()
    }

    /// For trials that are each about their last test. One failure nominates it as well as many would.
    pub async fn record_within(
        &self,
        allowance: Duration,
        width: usize,
        trials: impl IntoIterator<Item = Trial>,
        (dimension, what): (Dimension, &str),
    ) {
        let (session, failed) = (self.session, RefCell::new(HashSet::new()));
        let record = async |trial: Trial| {
            let test = trial.subject();
            if failed.borrow().contains(&test) {
                return Duration::ZERO;
            }
            let failures = session.results.tally(test).failures;
            let took = self.record(trial.clone()).await;
            if session.results.tally(test).failures > failures {
                failed
                    .borrow_mut()
                    .extend(session.results.failures(test).any(|it| *it.trial() == trial).then_some(test));
            }
            took
        };
        let left = self.ration(allowance, width, trials, record).await;
        let untried: HashSet<_> = left.iter().map(Trial::subject).collect();
        session.leave_untried(dimension, what, untried.difference(&failed.borrow()).count());
    }
}

impl Drop for Step<'_, '_> {
    fn drop(&mut self) {
        self.session.progress.scans_left.borrow_mut().remove(&self.priority);
    }
}

/// Decides whether a run says anything about single tests. If not, the error has the trials to run in its place.
fn accept(session: &Session, trial: &Trial, run: &Run) -> Result<(), Vec<Trial>> {
    let failed = run.results.iter().filter(|result| result.outcome.failed());
    let new_failures =
        failed.map(|it| session.results.tally(it.test)).filter(|it| it.runs > 0 && it.failures == 0).count();
    let broke_most = new_failures >= WHOLESALE && new_failures * 2 > trial.tests.len();
    let known = &session.suite.uncollected;
    let lost = run.uncollected.iter().find(|lost| known.iter().all(|known| known.unit != lost.unit));
    if !broke_most && lost.is_none() {
        let is_whole = trial.tests.len() >= session.suspects.len();
        let is_special = |it: &Setting| matches!(it.cause(), Cause::Race | Cause::Timing);
        if is_whole && !trial.fresh && trial.parallel.is_none() && !trial.conditions.iter().any(is_special) {
            add_new(&mut session.backgrounds.borrow_mut(), [trial.conditions.clone()]);
        }
        return Ok(());
    }
    let (seeds, others): (Vec<_>, Vec<_>) = trial.conditions.iter().cloned().partition(|it| it.pinned().is_some());
    if others.len() > 1 || others.len() == 1 && !trial.tests.is_sorted() {
        debug!(
            "most of a sweep failed with {}, so each variable is tried by itself",
            session.suite.wording.settings(&trial.conditions)
        );
        let mut sorted = trial.tests.clone();
        sorted.sort_unstable();
        let singly = others.into_iter().map(|setting| Trial::of(sorted.clone()).under(&[setting]));
        return Err(std::iter::once(Trial { conditions: seeds.into_iter().collect(), ..trial.clone() })
            .chain(singly)
            .collect());
    }
    let (dimension, what) = match (others.first().or(seeds.first()), &trial.parallel) {
        (_, Some(Parallel::Workers(count))) => (Dimension::Parallel, format!("{count} workers")),
        (Some(setting), _) => (setting.dimension(), session.suite.wording.settings(std::slice::from_ref(setting))),
        (None, _) => (Dimension::Order, "another order".into()),
    };
    if let Some(lost) = lost {
        session.skip(dimension, format!("with {what}, {} does not load: {}", lost.unit, lost.error));
    } else if !others.is_empty() || trial.parallel.is_some() {
        session.skip(dimension, format!("{new_failures} tests fail with {what}, so the suite as a whole rules it out"));
        return Err(Vec::new());
    }
    Ok(())
}
