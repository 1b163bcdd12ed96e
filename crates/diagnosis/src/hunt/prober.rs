//! Runs trials about one test and keeps count of what it does with nothing changed.

use futures::future::join_all;
use futures::stream::{FuturesOrdered, StreamExt};

use super::case::{Want, is_provoked};
use super::session::Session;
use crate::stats::Tally;
use crate::{Failure, FailureKind, Outcome, Priority, Run, Setting, TestId, TimeoutPolicy, Trial, URGENT};

pub struct Prober<'s, 'a> {
    pub session: &'s Session<'a>,
    pub test: TestId,
    pub priority: Priority,
    /// Its runs alone and pinned.
    pub alone: Tally,
    /// The first failure among those.
    pub noise: Option<Failure>,
    /// A failure that no other trial had a part in, with nothing provoked.
    pub real_failure: Option<Failure>,
    /// The trials that it failed undisturbed.
    pub failed_undisturbed: Vec<Trial>,
    /// The first trial that it failed with nothing provoked, but beside others that may have been to blame.
    pub failed_among_others: Option<Trial>,
    /// Whether it passed when no other file was collected.
    pub passes_by_itself: bool,
    /// Whether it fails in some new processes with everything pinned, which forks of one cannot show.
    pub varies_by_process: bool,
    /// The provocations whose placebo it fails too.
    pub upset_by: Vec<Setting>,
    /// Replays of long lists of tests so far. They are what makes a search costly.
    pub long_replays: u32,
    /// Any test can run out of time on a busy machine.
    has_hung: bool,
}

impl<'s, 'a> Prober<'s, 'a> {
    pub fn new(session: &'s Session<'a>, test: TestId) -> Self {
        Self {
            session,
            test,
            priority: URGENT,
            alone: Tally::default(),
            noise: None,
            real_failure: None,
            failed_undisturbed: Vec::new(),
            failed_among_others: None,
            passes_by_itself: false,
            varies_by_process: false,
            upset_by: Vec::new(),
            long_replays: 0,
            has_hung: session.results.of(test).any(|result| result.outcome().hung()),
        }
    }

    /// The test alone, with everything pinned.
    pub fn base(&self) -> Trial {
        Trial::of([self.test])
    }

    pub fn undisturbed(&self, trial: &Trial) -> Trial {
        let trial = self.session.undisturbed(trial);
        Trial { exclusive: trial.exclusive || self.has_hung, ..trial }
    }

    /// Whether its process runs it at the same time as one of these.
    pub fn runs_beside(&self, others: &[TestId]) -> bool {
        let is_parallel = |&test: &TestId| self.session.observed(test).is_parallel;
        is_parallel(&self.test) && others.iter().any(is_parallel)
    }

    pub fn is_upset_by(&self, trial: &Trial) -> bool {
        trial.conditions.iter().any(|setting| self.upset_by.iter().any(|it| it.same_variable(setting)))
    }

    /// Runs `trial`, which is the test alone, so many times.
    pub async fn count_alone(&mut self, trial: &Trial, count: usize) {
        for run in self.run(&vec![trial.clone(); count]).await {
            let outcome = run.outcome(self.test);
            if *outcome != Outcome::Skipped {
                self.alone.record(outcome.failed());
            }
            self.noise = self.noise.take().or_else(|| outcome.failure().cloned());
        }
    }

    pub async fn run(&mut self, trials: &[Trial]) -> Vec<Run> {
        let runs = join_all(trials.iter().map(|trial| self.session.run_at(self.priority, trial))).await;
        trials.iter().zip(&runs).for_each(|(trial, run)| self.note(trial, run));
        runs
    }

    fn note(&mut self, trial: &Trial, run: &Run) {
        let Some(failure) = run.outcome(self.test).failure() else { return };
        self.has_hung |= failure.kind == FailureKind::Hang;
        let may_only_be_slow = failure.kind == FailureKind::Hang && trial.timeout == TimeoutPolicy::Usual;
        let is_natural = !is_provoked(trial) && !may_only_be_slow;
        if trial.exclusive || !self.undisturbed(trial).exclusive {
            self.failed_undisturbed.push(Trial { exclusive: false, ..trial.clone() });
            self.real_failure = self.real_failure.take().or_else(|| is_natural.then(|| failure.clone()));
        } else if is_natural {
            self.failed_among_others.get_or_insert_with(|| trial.clone());
        }
    }

    pub async fn judge(&mut self, trials: &[Trial], want: &Want) -> Vec<bool> {
        self.run(trials).await.iter().map(|run| want.is_met_by(run.outcome(self.test))).collect()
    }

    /// Like [`Self::judge`], but it ends with the first trial that gives what is wanted. Later ones may never start.
    pub async fn judge_until_met(&mut self, trials: &[Trial], want: &Want) -> Vec<bool> {
        let (session, priority, mut answers) = (self.session, self.priority, Vec::new());
        let mut runs: FuturesOrdered<_> = trials.iter().map(|trial| session.run_at(priority, trial)).collect();
        while answers.last() != Some(&true)
            && let Some(run) = runs.next().await
        {
            self.note(&trials[answers.len()], &run);
            answers.push(want.is_met_by(run.outcome(self.test)));
        }
        answers
    }

    /// Whether `trial` gives what is wanted within so many tries.
    pub async fn shows(&mut self, trial: &Trial, want: &Want, tries: u32) -> bool {
        self.first_showing(&vec![trial.clone(); tries as usize], want).await.is_some()
    }

    /// Like [`Self::shows`], for a failure that may never repeat. With many tries, it has to show twice.
    pub async fn repeats(&mut self, trial: &Trial, want: &Want, tries: u32) -> bool {
        self.shows(trial, want, tries).await && (tries == 1 || self.shows(trial, want, 2 * tries).await)
    }

    /// The first of `trials` that gives what is wanted. Put the likeliest first: it runs by itself, and the others a
    /// batch at a time.
    pub async fn first_showing(&mut self, trials: &[Trial], want: &Want) -> Option<Trial> {
        let (first, others) = trials.split_at(trials.len().min(1));
        for batch in std::iter::once(first).chain(others.chunks(self.session.options.jobs)) {
            if let Some(hit) = self.judge_until_met(batch, want).await.iter().position(|&hit| hit) {
                return Some(batch[hit].clone());
            }
        }
        None
    }
}
