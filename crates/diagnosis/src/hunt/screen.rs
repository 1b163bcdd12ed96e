//! Tries a proven cause on many other tests at once, so that a thousand victims cost little more than one.
//!
//! They share each run of the trigger and the control, in another order every time, so that none of them depends on
//! another unnoticed. Then as many as time allows get a run of each to themselves.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::future::{join, join_all};
use rand::seq::SliceRandom;
use tracing::debug;

use super::allowance::Allowance;
use super::case::{Arm, CLEAN_RUNS, Case, Factor, Leak, Want};
use super::prober::Prober;
use super::prove::spelt_out;
use super::session::{Purpose, Session};
use super::{describe, explain};
use crate::stats::Tally;
use crate::{Cause, Claim, Collect, DetailKind, FailureKind, Outcome, Run, Setting, TestId, Trial};

/// Of the ids in one command. Linux takes no single argument above 128 kB, and the shell's is the whole command.
const MOST_BYTES: usize = 60_000;

/// Whether the case is of a kind that other tests can share, and certain enough to tell them by.
pub fn can_share(case: &Case) -> bool {
    let is_clean = case.trigger.tally.passes() + case.control.tally.failures == 0;
    let is_shareable = match &case.factor {
        Factor::After(_) => true,
        Factor::NotAfter(tests) => tests.len() == 1,
        Factor::Importing(units) => units.len() == 1,
        // A library's deadline is the same in every test, but a test's draws, lines and threads are its own.
        Factor::Setting(Setting::Stall { at, .. }) => !at.contains(':'),
        Factor::Setting(Setting::Tick { .. } | Setting::AddressSeed(_) | Setting::MapSeed(_)) => false,
        Factor::Setting(setting) => {
            !matches!(setting.cause(), Cause::Random | Cause::Timing | Cause::Race | Cause::Parallel)
        }
        _ => false,
    };
    is_shareable && is_clean && case.is_proven() && case.cofactors.is_empty() && case.failure.kind == FailureKind::Error
}

/// Whether the scans show `test` with the outcome that `variation` gives another test, under what that has.
pub fn fits(session: &Session, test: TestId, variation: &Trial, want: &Want) -> bool {
    let is_telling = variation.tests.len() > 1 || !variation.conditions.is_empty();
    match &variation.collect {
        Collect::Also(units) if !is_telling => !units.is_empty() && session.results.tally(test).passes() == 0,
        _ if !is_telling || variation.tests.contains(&test) => false,
        _ => session.results.of(test).any(|result| is_alike(result.outcome(), want) && result.has_all_of(variation)),
    }
}

/// Another test fails in its own way.
fn is_alike(outcome: &Outcome, want: &Want) -> bool {
    match outcome {
        Outcome::Failed(failure) => *want != Want::Pass && failure.kind == FailureKind::Error,
        outcome => want.is_met_by(outcome),
    }
}

/// For each of `tests`, whether one shared run of `variation` gives it the outcome too. That proves nothing.
pub async fn sift(session: &Session<'_>, variation: &Trial, want: &Want, tests: &[TestId]) -> Vec<(TestId, bool)> {
    let run = session.run(&variation.about(tests)).await;
    let outcomes = Outcomes::of(&run);
    tests.iter().map(|&test| (test, is_alike(outcomes.get(test), want))).collect()
}

pub fn fits_case(session: &Session, test: TestId, case: &Case) -> bool {
    let is_pinned = |trial: &Trial| trial.conditions.iter().all(|it| it.pinned().as_ref() == Some(it));
    match case.factor {
        Factor::NotAfter(_) => fits(session, test, &case.control.trial, &Want::Pass),
        Factor::Setting(_) if is_pinned(&case.trigger.trial) => fits(session, test, &case.control.trial, &Want::Pass),
        _ => fits(session, test, &case.trigger.trial, &Want::like(&case.failure)),
    }
}

/// A case for each of `tests` that has the cause of `first`.
pub async fn screen(session: &Session<'_>, first: &Case, tests: &[TestId]) -> Vec<Case> {
    let longest = tests.iter().map(|&test| session.suite.tests[test].name.len() + 3).max().unwrap_or(1);
    let screening = Screening { session, first };
    let groups = tests.chunks((MOST_BYTES / longest).max(1)).map(|group| screening.together(group));
    let mut cases = join_all(groups).await.concat();
    if !screening.singly(&mut cases).await {
        debug!("a test behaves otherwise by itself than among the other victims, so each is tried by itself");
        cases = join_all(cases.iter().map(async |case| screening.together(&[case.trigger.trial.subject()]).await))
            .await
            .concat();
    }
    screening.describe(&mut cases).await;
    debug!("{} of {} further tests have the cause {:?}", cases.len(), tests.len(), first.factor);
    cases
}

struct Screening<'s, 'a> {
    session: &'s Session<'a>,
    first: &'s Case,
}

impl Screening<'_, '_> {
    async fn together(&self, tests: &[TestId]) -> Vec<Case> {
        let (session, first) = (self.session, self.first);
        let (forwards, backwards) = (self.round(tests, 0), self.round(tests, 1));
        let runs = session.run_all(&[forwards(&first.trigger.trial), backwards(&first.trigger.trial)]).await;
        let (runs, mut cases, mut unsteady) =
            (runs.iter().map(Outcomes::of).collect::<Vec<_>>(), Vec::new(), Vec::new());
        for &test in tests {
            match runs.iter().map(|run| run.get(test).failure()).collect::<Vec<_>>()[..] {
                [Some(one), Some(other)] if one.signature == other.signature => cases.push(self.case(test, one)),
                [None, None] => {}
                _ => unsteady.push(test),
            }
        }
        let suspected = subjects(&cases);
        self.confirm(&mut cases).await;
        let (commands, mut leaks) = join(self.commands(&cases), self.leaks(&cases)).await;
        for (case, (repro, control)) in cases.iter_mut().zip(commands) {
            case.leak = leaks.remove(&case.trigger.trial.subject()).unwrap_or_default();
            // They are the last of the clean runs.
            case.trigger.tally.record(repro.is_some());
            case.control.tally.record(control.is_none());
            (case.trigger.command, case.control.command) = (repro, control);
        }
        cases.retain(Case::is_proven);
        let held: HashSet<_> = subjects(&cases).into_iter().collect();
        unsteady.extend(suspected.into_iter().filter(|test| !held.contains(test)));
        // One of them may clean up, or set up, for the others.
        if tests.len() > 1 && !unsteady.is_empty() {
            let halves = unsteady.chunks(unsteady.len().div_ceil(2)).map(|half| Box::pin(self.together(half)));
            cases.extend(join_all(halves).await.concat());
        }
        cases
    }

    /// Makes a trial of the first test's into one about `tests`.
    fn round(&self, tests: &[TestId], nth: usize) -> impl Fn(&Trial) -> Trial {
        let mut order = tests.to_vec();
        let mut rng = self.session.rng(Purpose::Screening);
        (1..nth).for_each(|_| order.shuffle(&mut rng));
        if nth == 1 {
            order.reverse();
        }
        move |trial| trial.about(&order)
    }

    /// After two rounds of the trigger.
    fn case(&self, test: TestId, failure: &crate::Failure) -> Case {
        let mut case = self.first.changed(|trial| trial.about(&[test]));
        (case.trigger.tally, case.control.tally) = (Tally { runs: 2, failures: 2 }, Tally::default());
        Case { failure: failure.clone(), leak: Leak::default(), is_screened: true, ..case }
    }

    async fn confirm(&self, cases: &mut Vec<Case>) {
        let (session, first, tests) = (self.session, self.first, subjects(cases));
        let rounds = |arm: &Arm, from: u32| -> Vec<Trial> {
            (from..CLEAN_RUNS - 1).map(|nth| self.round(&tests, nth as usize)(&arm.trial)).collect()
        };
        let (mut triggers, controls) = (rounds(&first.trigger, 2), rounds(&first.control, 0));
        let mut fewer = Vec::new();
        if let Factor::After(culprits) = &first.factor {
            // A failure that needs a certain hash seed as well shows in the sweeps' processes.
            let backgrounds = session.backgrounds.borrow();
            let others = backgrounds.iter().map(|it| it.at_start()).filter(|it| !it.is_empty());
            triggers.iter_mut().skip(1).zip(others).for_each(|(trial, conditions)| *trial = trial.under(&conditions));
            let without = |skip| Trial::of(tests.clone()).after(&[&culprits[..skip], &culprits[skip + 1..]].concat());
            fewer.extend((0..culprits.len()).filter(|_| culprits.len() > 1).map(without));
        }
        // A run that holds up all others comes last, when it is sure to be needed.
        let lone = session.undisturbed(&triggers[0]).exclusive.then(|| session.undisturbed(&triggers.remove(0)));
        self.keep_if(cases, &triggers, &controls).await;
        for run in if cases.is_empty() { Vec::new() } else { session.run_all(&fewer).await } {
            let outcomes = Outcomes::of(&run);
            cases.retain(|case| outcomes.get(case.trigger.trial.subject()).passed());
        }
        self.keep_if(cases, lone.as_slice(), &[]).await;
    }

    /// Keeps the cases whose tests fail in their own way in each of `triggers`, and pass in each of `controls`.
    async fn keep_if(&self, cases: &mut Vec<Case>, triggers: &[Trial], controls: &[Trial]) {
        if cases.is_empty() {
            return;
        }
        for (nth, run) in self.session.run_all(&[triggers, controls].concat()).await.iter().enumerate() {
            let outcomes = Outcomes::of(run);
            cases.retain_mut(|case| count(case, nth < triggers.len(), outcomes.get(case.trigger.trial.subject())));
        }
    }

    /// For each case: its repro and its control, where they held.
    async fn commands(&self, cases: &[Case]) -> Vec<(Option<String>, Option<String>)> {
        if cases.is_empty() {
            return Vec::new();
        }
        let (session, first, tests) = (self.session, self.first, subjects(cases));
        let claim = |arm: &Arm, fails: bool| Claim {
            trial: spelt_out(session, &first.factor, &arm.trial).about(&tests),
            failures: cases.iter().map(|case| fails.then(|| case.failure.clone())).collect(),
            attempts: 1,
        };
        let (repros, controls) =
            join(session.commands(claim(&first.trigger, true)), session.commands(claim(&first.control, false))).await;
        repros.into_iter().zip(controls).collect()
    }

    /// Returns whether all that were tried held. One of each kind of failure comes before a second of any.
    async fn singly(&self, cases: &mut [Case]) -> bool {
        let (session, mut kinds) = (self.session, BTreeMap::new());
        let (mut left, mut chosen): (Duration, Vec<_>) =
            (session.allowance(Allowance::OwnTrials), cases.iter_mut().collect());
        chosen.sort_by_cached_key(|case| {
            *kinds.entry(case.failure.signature.clone()).and_modify(|nth| *nth += 1).or_insert(0)
        });
        chosen.retain(|case| {
            let fits = !left.is_zero();
            left = left.saturating_sub(session.cost(&case.trigger.trial) + session.cost(&case.control.trial));
            fits
        });
        let holds = async |case: &mut Case| {
            let (runs, test) = (
                session.run_all(&[case.trigger.trial.clone(), case.control.trial.clone()]).await,
                case.trigger.trial.subject(),
            );
            count(case, true, runs[0].outcome(test)) && count(case, false, runs[1].outcome(test))
        };
        !join_all(chosen.into_iter().map(holds)).await.contains(&false)
    }

    async fn describe(&self, cases: &mut [Case]) {
        let Some(trial) = describe::describing(self.first).filter(|_| !cases.is_empty()) else { return };
        let run = self.session.run(&trial.about(&subjects(cases))).await;
        for case in cases {
            let own = run.result(case.trigger.trial.subject()).and_then(|result| result.observations.as_deref());
            case.details.retain(|detail| detail.kind == DetailKind::Delay);
            case.details.splice(0..0, own.map(|seen| seen.details.clone()).unwrap_or_default());
        }
    }

    /// One culprit may leak several things, each with victims of its own. `cases` have to be confirmed together: if one
    /// cleaned up for the others, putting anything back would seem to cure them.
    async fn leaks(&self, cases: &[Case]) -> BTreeMap<TestId, Leak> {
        let (mut open, mut leak, mut leaks) = (Vec::from_iter(cases), self.first.leak.clone(), BTreeMap::new());
        let mut assign = |case: &Case, leak: &Leak| drop(leaks.insert(case.trigger.trial.subject(), leak.clone()));
        while let Some(proof) = leak.proof.as_ref().filter(|_| !open.is_empty()) {
            let tests: Vec<_> = open.iter().map(|case| case.trigger.trial.subject()).collect();
            let run = self.session.run(&proof.about(&tests)).await;
            let outcomes = Outcomes::of(&run);
            let is_undone = |case: &Case| {
                explain::with_culprits(case)
                    .is_some_and(|(.., undone)| undone.is_met_by(outcomes.get(case.trigger.trial.subject())))
            };
            open.extract_if(.., |case| is_undone(case)).for_each(|case| assign(case, &leak));
            let Some(next) = open.pop() else { break };
            leak = explain::leak(&mut Prober::new(self.session, next.trigger.trial.subject()), next).await;
            assign(next, &leak);
        }
        open.into_iter().for_each(|case| assign(case, &leak));
        leaks
    }
}

/// Adds a run to a case's evidence, and returns whether it went as the case says.
fn count(case: &mut Case, is_trigger: bool, outcome: &Outcome) -> bool {
    let (arm, want) =
        if is_trigger { (&mut case.trigger, Want::like(&case.failure)) } else { (&mut case.control, Want::Pass) };
    arm.tally.record(outcome.failed());
    want.is_met_by(outcome)
}

fn subjects(cases: &[Case]) -> Vec<TestId> {
    cases.iter().map(|case| case.trigger.trial.subject()).collect()
}

/// A run's outcomes, for looking up many.
struct Outcomes<'r>(BTreeMap<TestId, &'r Outcome>);

impl<'r> Outcomes<'r> {
    fn of(run: &'r Run) -> Self {
        Self(run.results.iter().map(|result| (result.test, &result.outcome)).collect())
    }

    fn get(&self, test: TestId) -> &'r Outcome {
        self.0.get(&test).unwrap_or(&&Outcome::Skipped)
    }
}
