//! The rest of the suite after the tests that a change touches. The baseline has done that once, but a test that cleans
//! up may have come in between, or a second culprit too late.

use std::cmp::Reverse;

use futures::future::join;

use super::step::Step;
use super::{leaks, orders};
use crate::hunt::allowance::Allowance;
use crate::hunt::variables;
use crate::{Cause, Conditions, Dimension, TestId, Trial};

pub async fn suite_after_it(step: Step<'_, '_>) {
    let session = step.session;
    if !session.options.is_change || !session.tries(Dimension::Order, Cause::Polluted) {
        return;
    }
    let others = || session.suite.ids().filter(|&test| !session.is_judged(test));
    if !session.suite.capabilities.observes {
        // Nothing is known about who leaks or cleans up, so they meet in the opposite order too.
        let units = session.suite.units(session.judged.clone());
        let around = |unit: &String, is_first: bool| {
            let mut tests: Vec<_> =
                session.suite.ids().rev().filter(|&it| session.suite.tests[it].unit == *unit).collect();
            tests.sort_by_key(|&test| session.is_judged(test) != is_first);
            Trial::of(tests)
        };
        return step
            .record_all(units.iter().flat_map(|unit| [around(unit, true), around(unit, false)]).collect())
            .await;
    }
    let leaks = |&test: &TestId| session.observed(test).leaks.clone();
    let leakers: Vec<_> = session.judged.iter().copied().filter(|test| !leaks(test).is_empty()).collect();
    if leakers.is_empty() {
        return;
    }
    let changers = leaks::changers(session, &leakers.iter().flat_map(leaks).collect());
    let (cleaners, others): (Vec<_>, Vec<_>) = others().partition(|test| changers.contains(test));
    let allowance = session.allowance(Allowance::AfterLeakers);
    let mut tests = orders::affordable(session, orders::by_worth(session, others.clone()), allowance);
    session.leave_untried(Dimension::Order, "a second run after the change", others.len() - tests.len());
    tests.sort_unstable_by_key(|&test| Reverse(test));
    // A failure may need a hash seed too, and the sweeps leave their processes prepared.
    let backgrounds = variables::for_sweeps(session).into_iter().map(|it| it.at_start()).filter(|it| !it.is_empty());
    let rounds = std::iter::once(Conditions::default()).chain(backgrounds);
    let rounds = rounds.map(|background| Trial::of(tests.clone()).after(&leakers).under(&background));
    let each_first = orders::sampled(session, cleaners).into_iter().map(|test| Trial::of([test]).after(&leakers));
    join(
        step.ration(allowance * 2, 1, rounds, async |trial| step.record(trial).await),
        step.record_within(allowance, 1, each_first, (Dimension::Order, "a trial after their leaker")),
    )
    .await;
}
