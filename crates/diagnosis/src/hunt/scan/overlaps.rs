//! Forced overlap for tests that use one port or path, since workers seldom run them at the same moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Scan;
use crate::hunt::session::Session;
use crate::{Cause, Dimension, Pause, Stop, TestId};

pub fn forced(session: &mut Session) -> Result<Scan, Stop> {
    if !session.tries(Dimension::Parallel, Cause::Parallel) {
        return Ok(Scan::default());
    }
    let mut holders: BTreeMap<&str, Vec<TestId>> = BTreeMap::new();
    for (test, habits) in session.habits.iter().enumerate() {
        habits.holds.iter().for_each(|resource| holders.entry(resource).or_default().push(test));
    }
    let mut pairs = BTreeSet::new();
    for test in session.wanted() {
        let habits = &session.habits[test];
        for holders in habits.holds.iter().chain(&habits.reads).filter_map(|resource| holders.get(resource.as_str())) {
            let others = holders.iter().filter(|&&other| other != test).take(2);
            pairs.extend(others.enumerate().map(|(nth, &other)| (nth, test, other)));
        }
    }
    // A test that fails often will be explained from those failures. A rare one may be this very clash, met by chance.
    pairs.retain(|&(_, test, _)| {
        let tally = session.sightings.tally(test);
        tally.failures * 4 <= tally.runs
    });
    pairs.retain(|&(_, test, other)| session.may_overlap(test) && session.may_overlap(other));
    let schedules = &Pause::SCHEDULES[..if session.options.thorough { Pause::SCHEDULES.len() } else { 4 }];
    let (session, pairs) = (&*session, &pairs);
    let trials = schedules
        .iter()
        .flat_map(|&pause| pairs.iter().map(move |&(_, test, other)| session.overlap(test, other, pause)));
    Ok(Scan::of(trials).rationed(
        session.allowance(0.4) + Duration::from_millis(800),
        Dimension::Parallel,
        "every forced overlap",
    ))
}
