//! Runs of the whole suite, each in a new order and under new conditions.

use std::collections::HashSet;

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::hunt::session::{Purpose, Session};
use crate::hunt::variables;
use crate::{Cause, Collect, Dimension, Parallel, Probe, Setting, TestId, Trial};

/// A test that gets fewer is reported as untried.
const ENOUGH_HASH_SEEDS: usize = 8;

pub async fn reported_orders(step: Step<'_, '_>) {
    let (session, mut trials) = (step.session, Vec::new());
    for run in &session.options.reported {
        let has_failed = |test: &TestId| run.failures.iter().any(|(failed, _)| failed == test);
        let up_to_the_last = run.order.iter().rposition(has_failed).map_or(run.order.len(), |last| last + 1);
        trials.push(Trial::of(run.order[..up_to_the_last].iter().copied()));
        if let Some(moment) = run.at.filter(|_| session.tries(Dimension::Clock, Cause::Clock)) {
            trials.push(Trial::of(run.order.iter().copied().filter(has_failed)).under(&[Setting::Clock(moment)]));
        }
    }
    trials.dedup();
    step.record_all(trials).await
}

pub async fn judged_alone(step: Step<'_, '_>) {
    step.record(Trial::of(step.session.judged.clone())).await;
}

pub async fn judged_under_conditions(step: Step<'_, '_>) {
    let (session, judged) = (step.session, Trial::of(step.session.judged.clone()));
    let conditions = if orders::is_quick(session) { Vec::new() } else { variables::for_sweeps(session) };
    step.record_all(conditions.iter().filter(|it| !it.is_empty()).map(|it| judged.under(it)).collect()).await
}

/// Also tells the user what the plan leaves out.
pub fn plan(session: &Session) -> Vec<Trial> {
    let (mut trials, judged) = (reordered(session), Trial::of(session.judged.clone()));
    note_what_samples_lack(session, &trials);
    let mut singly = variables::schedules(session);
    if session.effort.is_exhaustive {
        singly.extend(variables::surroundings(session).into_iter().flatten());
        singly.dedup();
    }
    trials.extend(singly.into_iter().map(|setting| judged.under(&[setting])));
    if session.effort.is_exhaustive && session.tries(Dimension::Repeat, Cause::Repeat) {
        trials.push(Trial::of(judged.tests.iter().flat_map(|&test| [test, test])));
    }
    if session.suite.capabilities.has_workers && session.tries(Dimension::Parallel, Cause::Parallel) {
        let after_the_whole_ones = session.effort.whole_sweeps.min(trials.len());
        let runs = if session.effort.is_exhaustive { 3 } else { 1 };
        trials.splice(after_the_whole_ones..after_the_whole_ones, vec![in_workers(session); runs]);
    }
    trials.retain(|trial| !trial.tests.is_empty());
    trials
}

fn reordered(session: &Session) -> Vec<Trial> {
    let reorders = session.tries(Dimension::Order, Cause::Polluted);
    let everything: Vec<TestId> = if reorders { session.swept() } else { session.judged.clone() };
    let (mut samples, mut rng) = (samples(session), session.rng(Purpose::Shuffles));
    let mut trials = Vec::new();
    for (index, conditions) in variables::for_sweeps(session).into_iter().enumerate() {
        let is_whole = index < session.effort.whole_sweeps;
        let tests = if is_whole { everything.clone() } else { samples.next().unwrap_or_default() };
        let order = match index {
            _ if !reorders => tests,
            0 if session.options.is_change => tests.into_iter().rev().collect(),
            0 => orders::up_to_own(session, session.suite.ids().rev()),
            _ => orders::shuffled(session.suite, &tests, &mut rng),
        };
        // Collecting only a sample's files would be one more variable, and would save little.
        let has_all =
            index == 0 && reorders && !session.options.is_change || everything.len() == session.suite.tests.len();
        let collect = if has_all { Collect::Suite } else { Collect::Any };
        // A shard's baseline ends with its own tests.
        let probe = if order.iter().any(|&test| test >= session.suspects.end) { Probe::Watch } else { Probe::None };
        if reorders || !conditions.is_empty() {
            trials.push(Trial { conditions, collect, probe, ..Trial::of(orders::judged_last(session, order)) });
        }
    }
    trials
}

fn note_what_samples_lack(session: &Session, sweeps: &[Trial]) {
    if session.tries(Dimension::Seed, Cause::HashSeed) {
        let mut seeds = vec![0; session.suite.tests.len()];
        sweeps.iter().flat_map(|trial| &trial.tests).for_each(|&test| seeds[test] += 1);
        let left_out = session.judged.iter().filter(|&&test| seeds[test] < ENOUGH_HASH_SEEDS).count();
        session.leave_untried(Dimension::Seed, "8 hash seeds", left_out);
    }
    if let Some(last) = sweeps.iter().rfind(|trial| trial.conditions.iter().any(|it| it.cause() == Cause::Clock)) {
        let included: HashSet<_> = last.tests.iter().collect();
        let left_out = session.judged_with(|seen| seen.reads_clock).iter().filter(|it| !included.contains(it)).count();
        session.leave_untried(Dimension::Clock, "awkward dates", left_out);
    }
}

/// Tests that were seen to use nothing outside their process are only sampled.
fn in_workers(session: &Session) -> Trial {
    let kept_apart = session.judged.iter().filter(|&&test| !session.may_overlap(test)).count();
    if kept_apart > 0 {
        let why = format!(
            "{kept_apart} tests may talk to a service, so they never ran side by side; if each FLAKELAB_JOB gets its own database, --share-services allows it"
        );
        session.skip(Dimension::Parallel, why);
    }
    let held: HashSet<_> = session.suite.ids().flat_map(|test| session.observed(test).holds.clone()).collect();
    let keeps_to_itself = |&test: &TestId| {
        let seen = session.observed(test);
        !(seen.writes_files || seen.uses_service)
            && seen.holds.is_empty()
            && !seen.reads.iter().any(|it| held.contains(it))
    };
    let (quiet, mut tests): (Vec<_>, Vec<_>) =
        session.swept().into_iter().filter(|&test| session.may_overlap(test)).partition(keeps_to_itself);
    tests.extend(orders::affordable(session, orders::by_worth(session, quiet), session.own_part(Allowance::Workers)));
    tests.sort_unstable();
    // Forks can pose as workers, but only real ones get a database each.
    let fresh =
        session.effort.is_exhaustive || !session.forks || tests.iter().any(|&it| session.observed(it).uses_service);
    Trial { parallel: Some(Parallel::Workers(session.options.workers)), fresh, ..Trial::of(tests) }
}

/// The tests for each later sweep: those that have failed, those that read the clock, and then the quickest. If not
/// even the quickest all fit, they take turns.
fn samples(session: &Session) -> impl Iterator<Item = Vec<TestId>> {
    let readers = orders::by_worth(session, session.judged_with(|seen| seen.reads_clock));
    let mut others = orders::sampled(session, session.judged_with(|seen| !seen.reads_clock));
    let quickest = others.iter().take_while(|&&test| session.duration(test) < orders::QUICK).count();
    let takes_all = session.effort.ends_when_explained || orders::is_quick(session);
    let always = if takes_all { session.judged.clone() } else { session.candidates() };
    let (allowance, mut readers) = (session.own_part(Allowance::SweepSample), readers);
    std::iter::repeat_with(move || {
        let dated = orders::affordable(session, readers.clone(), allowance * 2 / 3);
        let left = allowance - dated.iter().map(|&test| session.duration(test)).sum::<std::time::Duration>();
        let rest = orders::affordable(session, others.clone(), left);
        readers.rotate_left(dated.len());
        others[..quickest].rotate_left(rest.len().min(quickest));
        let mut sample = [dated, rest, always.clone()].concat();
        sample.sort_unstable();
        sample.dedup();
        sample
    })
}
