//! Orders and selections of tests.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use crate::hunt::session::{Purpose, Session};
use crate::{Suite, TestId};

/// Tests that take less all count as equally quick.
pub const QUICK: Duration = Duration::from_millis(20);

/// Shuffles files, the classes in each, and the tests in those. Keeping each together sets its fixtures up once.
pub fn shuffled(suite: &Suite, tests: &[TestId], rng: &mut impl Rng) -> Vec<TestId> {
    let mut ranks = HashMap::new();
    let mut order = tests.to_vec();
    order.sort_by_cached_key(|&id| {
        let test = &suite.tests[id];
        let group = if test.parent() == test.unit { &test.name } else { test.parent() };
        let mut rank = |name| *ranks.entry(name).or_insert_with(|| rng.random::<u32>());
        (rank(test.unit.as_str()), rank(group), rank(test.name.as_str()))
    });
    order
}

/// Whether the suite is so quick that sampling it would save nothing.
pub fn is_quick(session: &Session) -> bool {
    session.swept().into_iter().map(|test| session.duration(test)).sum::<Duration>() < Duration::from_millis(700)
}

/// Every other test gets its chance to pollute the judged ones.
pub fn judged_last(session: &Session, mut order: Vec<TestId>) -> Vec<TestId> {
    order.sort_by_key(|&test| session.is_judged(test));
    order
}

/// As much of an order of the whole suite as can affect a shard's own tests. They meet what they would in one hunt.
pub fn up_to_own(session: &Session, order: impl Iterator<Item = TestId>) -> Vec<TestId> {
    let (suite, own) = (session.suite, session.suspects.clone());
    let mut order: Vec<_> = order.collect();
    if suite.capabilities.isolates_units {
        let units: HashSet<_> = own.clone().map(|test| &suite.tests[test].unit).collect();
        order.retain(|&test| units.contains(&suite.tests[test].unit));
    }
    order.truncate(order.iter().rposition(|test| own.contains(test)).map_or(0, |last| last + 1));
    order
}

/// One case of every test function before a second case of any, and among those the quickest first.
pub fn by_worth(session: &Session, mut tests: Vec<TestId>) -> Vec<TestId> {
    tests.shuffle(&mut session.rng(Purpose::Sampling));
    let mut cases = HashMap::new();
    tests.sort_by_cached_key(|&test| {
        let case = cases.entry(session.suite.tests[test].function()).and_modify(|count| *count += 1).or_insert(0);
        // Coarse, so that jitter in the baseline does not change the plan.
        (*case, (session.duration(test).as_millis() / QUICK.as_millis() + 1).ilog2())
    });
    tests
}

/// Like [`by_worth`], but a fast hunt takes only a few cases of each function.
pub fn sampled(session: &Session, tests: Vec<TestId>) -> Vec<TestId> {
    let most = session.effort.cases;
    let mut cases = HashMap::new();
    let mut tests = by_worth(session, tests);
    tests.retain(|&test| {
        *cases.entry(session.suite.tests[test].function()).and_modify(|count| *count += 1).or_insert(1) <= most
    });
    tests
}

/// As many of `tests` as fit in `allowance`, taken from the front, when they share one trial.
pub fn affordable(session: &Session, tests: Vec<TestId>, allowance: Duration) -> Vec<TestId> {
    affordable_at(tests, allowance, |test| session.duration(test))
}

pub fn affordable_at(tests: Vec<TestId>, mut allowance: Duration, cost: impl Fn(TestId) -> Duration) -> Vec<TestId> {
    let fits = |&test: &TestId| {
        let left = allowance.checked_sub(cost(test));
        allowance = left.unwrap_or(allowance);
        left.is_some()
    };
    tests.into_iter().filter(fits).collect()
}
