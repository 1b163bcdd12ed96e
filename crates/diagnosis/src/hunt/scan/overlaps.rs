//! Forced overlap for tests that use one port or path, since workers seldom run them at the same moment.

use std::collections::{BTreeMap, BTreeSet};

use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::{Cause, Dimension, Pause, TestId};

const LIKELIEST_SCHEDULES: usize = 4;

pub async fn forced(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Parallel, Cause::Parallel) {
        return;
    }
    let mut holders: BTreeMap<String, Vec<TestId>> = BTreeMap::new();
    for test in session.suite.ids() {
        session
            .observed(test)
            .holds
            .iter()
            .for_each(|resource| holders.entry(resource.clone()).or_default().push(test));
    }
    let mut pairs = BTreeSet::new();
    for &test in &session.answerable {
        let seen = session.observed(test);
        for holders in seen.holds.iter().chain(&seen.reads).filter_map(|resource| holders.get(resource)) {
            let others = holders
                .iter()
                .filter(|&&other| other != test && (session.is_judged(test) || session.is_judged(other)))
                .take(2);
            pairs.extend(others.enumerate().map(|(nth, &other)| (nth, test, other)));
        }
    }
    // A test that fails often will be explained from those failures. A rare one may be this very clash, met by chance.
    pairs.retain(|&(_, test, _)| {
        session.results.failures(test).all(|result| result.trial().parallel.is_some()) || {
            let tally = session.results.tally(test);
            tally.failures * 4 <= tally.runs
        }
    });
    pairs.retain(|&(_, test, other)| session.may_overlap(test) && session.may_overlap(other));
    let schedules =
        Pause::SCHEDULES.into_iter().take(if session.effort.is_exhaustive { usize::MAX } else { LIKELIEST_SCHEDULES });
    let trials =
        schedules.flat_map(|pause| pairs.iter().map(move |&(_, test, other)| session.overlap(test, other, pause)));
    let allowance = session.allowance(Allowance::Overlaps);
    step.record_within(allowance, session.options.jobs, trials, (Dimension::Parallel, "every forced overlap")).await
}
