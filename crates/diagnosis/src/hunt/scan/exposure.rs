//! The rest of the suite after a proven polluter. Samples and tests that clean up may have spared its other victims.

use std::collections::HashSet;

use futures::future::join_all;

use super::{leaks, orders};
use crate::hunt::allowance::Allowance;
use crate::hunt::case::{Case, Factor};
use crate::hunt::session::Session;
use crate::{Dimension, TestId};

/// A test that fails here becomes a candidate like any other.
pub async fn after_culprits(session: &Session<'_>, case: &Case) {
    let (Factor::After(culprits), trigger) = (&case.factor, &case.trigger.trial) else { return };
    // Those runs may leave no test spared.
    session.until(|| session.progress.has_reordered.get() || session.effort.ends_when_explained).await;
    let state = match case.leak.proof {
        Some(_) => case.leak.changes.iter().map(|change| change.name.clone()).collect(),
        None => HashSet::new(),
    };
    let mut cleaners = leaks::changers(session, &state);
    // What else the culprits leak may have victims of its own.
    let leaked: HashSet<_> = culprits.iter().flat_map(|&test| session.observed(test).leaks.clone()).collect();
    leaks::each_observation(session, |test, seen| {
        cleaners.extend(seen.cleans.iter().any(|name| leaked.contains(name)).then_some(test))
    });
    let exposed = exposed(session, culprits, trigger.subject(), &cleaners);
    let is_spared = |&test: &TestId| {
        !exposed.contains(&test) && !culprits.contains(&test) && session.results.tally(test).failures == 0
    };
    let mut spared = orders::by_worth(session, session.answerable.iter().copied().filter(is_spared).collect());
    let title = |test: TestId| session.suite.tests[test].function();
    spared.sort_by_key(|&test| title(test) != title(trigger.subject()));
    // Many root causes must not cost a run of the suite each.
    let nth = session.known_culprits.borrow().len().max(1) as u32;
    let mut tests = orders::affordable(session, spared.clone(), session.own_part(Allowance::AfterCulprits) / nth);
    if nth == 1 {
        session.leave_untried(Dimension::Order, "running after a known polluter", spared.len() - tests.len());
    }
    tests.sort_by_key(|test| (cleaners.contains(test), *test));
    let record = async |tests: &[TestId]| {
        let trial = trigger.about(tests);
        let run = session.run(&trial).await;
        session.record(trial, run);
    };
    join_all(tests.chunks(tests.len().div_ceil(session.options.jobs).max(1)).map(record)).await;
}

/// The tests that have met what the culprits leave, as far as the scans show.
fn exposed(session: &Session, culprits: &[TestId], victim: TestId, cleaners: &HashSet<TestId>) -> HashSet<TestId> {
    let mut exposed = HashSet::new();
    for scan in session.results.scans().iter().filter(|scan| scan.trial.parallel.is_none()) {
        let results = &scan.run.results;
        let places: Option<Vec<_>> =
            culprits.iter().map(|&test| results.iter().position(|it| it.test == test)).collect();
        let Some(last) = places.and_then(|places| places.into_iter().max()) else { continue };
        let later = results[last + 1..].iter().take_while(|it| it.process == results[last].process);
        let stretch: Vec<_> = later.take_while(|it| !cleaners.contains(&it.test)).collect();
        // If the victim passed among them, something cleaned up unseen.
        if !stretch.iter().any(|it| it.test == victim && it.outcome.passed()) {
            exposed.extend(stretch.iter().map(|it| it.test));
        }
    }
    exposed
}
