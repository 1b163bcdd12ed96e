//! The rest of the suite after the tests that a change touches. The baseline has done that once, but a test that cleans
//! up may have come in between.

use futures::future::join;

use super::step::Step;
use super::{leaks, orders};
use crate::hunt::allowance::Allowance;
use crate::{Cause, Dimension, TestId, Trial};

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
    let changers = leaks::changers(session, &session.judged.iter().flat_map(leaks).collect());
    let Some(first) = others().find(|test| changers.contains(test)) else { return };
    let leakers: Vec<_> = session.judged.iter().copied().filter(|test| !leaks(test).is_empty()).collect();
    let (cleaners, spared): (Vec<_>, Vec<_>) = others().filter(|&it| it >= first).partition(|it| changers.contains(it));
    let allowance = session.allowance(Allowance::AfterLeakers);
    let mut tests = orders::affordable(session, orders::by_worth(session, spared.clone()), allowance);
    session.leave_untried(
        Dimension::Order,
        "running after the change, with no test cleaning up",
        spared.len() - tests.len(),
    );
    tests.sort_unstable();
    let each_first = orders::sampled(session, cleaners).into_iter().map(|test| Trial::of([test]).after(&leakers));
    let each_first = step.record_within(allowance, 1, each_first, (Dimension::Order, "a trial after their leaker"));
    join(step.record(Trial::of(tests).after(&leakers)), each_first).await;
}
