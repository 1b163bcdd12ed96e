//! Runs trials about one test and keeps count of what it does with nothing changed.

use crate::hunt::case::is_provoked;
use crate::hunt::session::Session;
use crate::stats::Tally;
use crate::{Cause, Failure, FailureKind, Outcome, Patience, Run, Stop, TestId, Trial};

/// The outcome that a search is after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// A failure with this signature.
    Failure(String),
    Pass,
}

impl Want {
    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        match self {
            Self::Failure(signature) => outcome.failure().is_some_and(|failure| failure.signature == *signature),
            Self::Pass => outcome.passed(),
        }
    }
}

pub struct Prober<'s, 'a> {
    pub session: &'s mut Session<'a>,
    pub test: TestId,
    /// Its runs alone and pinned. The failures among them had no other trial running.
    pub alone: Tally,
    /// The first failure among those.
    pub noise: Option<Failure>,
    /// A failure with no other trial running and nothing provoked.
    pub real_failure: Option<Failure>,
    /// The trials that it failed with no other running.
    pub failed_solo: Vec<Trial>,
    /// Whether it passed when no other file was collected.
    pub passes_by_itself: bool,
    /// The provocations whose placebo it fails too.
    pub upset_by: Vec<Cause>,
    /// Replays of long lists of tests so far. They are what makes a search costly.
    pub long_replays: u32,
}

impl<'s, 'a> Prober<'s, 'a> {
    pub fn new(session: &'s mut Session<'a>, test: TestId) -> Self {
        Self {
            session,
            test,
            alone: Tally::default(),
            noise: None,
            real_failure: None,
            failed_solo: Vec::new(),
            passes_by_itself: false,
            upset_by: Vec::new(),
            long_replays: 0,
        }
    }

    /// The test alone, with everything pinned.
    pub fn base(&self) -> Trial {
        Trial::of([self.test])
    }

    pub fn is_upset_by(&self, trial: &Trial) -> bool {
        trial.conditions.iter().any(|setting| self.upset_by.contains(&setting.cause()))
    }

    /// A pass counts wherever it ran, so they run side by side if that saves time and none fails.
    pub fn run_controls(&mut self, count: u32) -> Result<(), Stop> {
        if count > 1 && self.session.durations[self.test] > self.session.overhead() * 2 {
            let runs = self.run(&vec![self.base(); count as usize])?;
            if runs.iter().all(|run| run.outcome(self.test).passed()) {
                runs.iter().for_each(|run| drop(self.note_alone(run)));
                return Ok(());
            }
        }
        (0..count).try_for_each(|_| self.run_alone().map(drop))
    }

    pub fn run_alone(&mut self) -> Result<Outcome, Stop> {
        let run = self.run(&[self.base()])?.remove(0);
        Ok(self.note_alone(&run))
    }

    fn note_alone(&mut self, run: &Run) -> Outcome {
        let outcome = run.outcome(self.test).clone();
        if let Some(result) = run.result(self.test).filter(|_| !outcome.hung()) {
            self.session.set_up = result.duration.saturating_sub(self.session.durations[self.test]);
        }
        if outcome != Outcome::Skipped {
            self.alone.record(outcome.failed());
        }
        self.noise = self.noise.take().or_else(|| outcome.failure().cloned());
        outcome
    }

    pub fn run(&mut self, trials: &[Trial]) -> Result<Vec<Run>, Stop> {
        let runs = self.session.run(trials)?;
        if let ([trial], [run]) = (trials, &runs[..])
            && let Some(failure) = run.outcome(self.test).failure()
        {
            self.failed_solo.push(trial.clone());
            let may_only_be_slow = failure.kind == FailureKind::Hang && trial.patience == Patience::Usual;
            if !is_provoked(trial) && !may_only_be_slow {
                self.real_failure.get_or_insert_with(|| failure.clone());
            }
        }
        Ok(runs)
    }

    pub fn judge(&mut self, trials: &[Trial], want: &Want) -> Result<Vec<bool>, Stop> {
        Ok(self.run(trials)?.iter().map(|run| want.is_met_by(run.outcome(self.test))).collect())
    }

    /// Whether `trial` gives what is wanted within so many tries.
    pub fn shows(&mut self, trial: &Trial, want: &Want, tries: u32) -> Result<bool, Stop> {
        for _ in 0..tries {
            if self.judge(std::slice::from_ref(trial), want)?[0] {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Like [`Self::shows`], for a sighting that may never repeat. Many tries rule that out sooner side by side.
    pub fn repeats(&mut self, trial: &Trial, want: &Want, tries: u32) -> Result<bool, Stop> {
        if tries == 1 {
            return self.shows(trial, want, 1);
        }
        // It then has to show twice, so it gets more chances.
        Ok(self.judge(&vec![trial.clone(); tries as usize], want)?.contains(&true)
            && self.shows(trial, want, 2 * tries)?)
    }

    /// The first of `trials` that gives what is wanted. They run a batch at a time, so put the likeliest first.
    pub fn first_showing(&mut self, trials: &[Trial], want: &Want) -> Result<Option<Trial>, Stop> {
        for batch in trials.chunks(self.session.options.jobs) {
            if let Some(hit) = self.judge(batch, want)?.iter().position(|&hit| hit) {
                return Ok(Some(batch[hit].clone()));
            }
        }
        Ok(None)
    }
}
