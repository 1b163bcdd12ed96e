//! The report on all that a hunt has concluded.

use std::collections::HashSet;

use super::case::{Conclusion, Doubt};
use super::session::Session;
use super::wording;
use crate::Failure;
use crate::report::{Report, SCHEMA};
use crate::stats::Tally;

pub fn report(session: &Session, complete: bool) -> Report {
    let (results, mut conclusions) = (&session.results, session.conclusions.take());
    for test in session.candidates() {
        conclusions.entry(test).or_insert(Conclusion::Unfinished);
    }
    // A test that failed elsewhere has not been shown to be steady just because it passes here.
    for (test, message) in session.options.reported.iter().flat_map(|run| &run.failures) {
        let is_open = matches!(conclusions.get(test), None | Some(Conclusion::Cleared | Conclusion::Unrepeated));
        if is_open && session.is_judged(*test) && results.has_run(*test) {
            let failure = Failure { message: message.clone(), ..Failure::default() };
            conclusions
                .insert(*test, Conclusion::Unclear { failure, alone: Tally::default(), why: Doubt::OnlyElsewhere });
        }
    }
    let unrepeated = conclusions.iter().filter(|(_, found)| matches!(found, Conclusion::Unrepeated));
    let scanned: Vec<_> = session.answerable.iter().filter(|&&test| results.has_run(test)).collect();
    let (scans, mut units) = (results.scans(), HashSet::new());
    let mut report = Report {
        schema: SCHEMA,
        seed: session.options.seed,
        complete,
        tests: session
            .options
            .only
            .as_ref()
            .filter(|_| !session.options.is_change)
            .map_or(session.suite.tests.len(), Vec::len),
        skipped_tests: scanned
            .iter()
            .filter(|&&&test| results.tally(test).runs == 0 && !conclusions.contains_key(&test))
            .count(),
        skipped: session.skipped.take(),
        errors: scans.iter().flat_map(|scan| &scan.run.errors).filter(|it| units.insert(&it.unit)).cloned().collect(),
        untried: session.untried.take(),
        uncollected: session.suite.uncollected.clone(),
        unrepeated: unrepeated.map(|(&test, _)| session.suite.tests[test].name.clone()).collect(),
        findings: conclusions.iter().filter_map(|(&test, found)| wording::finding(session, test, found)).collect(),
        ..Report::default()
    };
    let is_sound = |test: &usize| matches!(conclusions.get(test), None | Some(Conclusion::Cleared));
    report.sound =
        session.judged.iter().copied().filter(|it| complete && results.tally(*it).runs > 0 && is_sound(it)).collect();
    report.sum_up(scanned.len(), session.answerable.len());
    report
}
