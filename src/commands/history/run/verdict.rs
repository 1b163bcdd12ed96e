//! Sorts the failures of a run, and decides its exit status. That may turn green into red, but never red into green.

use std::collections::HashSet;

use flakelab_history::quarantine::Entry;
use flakelab_history::views::{Kind, Triaged};
use flakelab_reports::Status;

use super::results::Failure;

#[derive(Default)]
pub struct Verdict<'a> {
    pub muted: Vec<(&'a Failure, &'a Entry)>,
    pub retried: Vec<&'a str>,
    pub failed: Vec<&'a str>,
    /// Those of `failed` that are quarantined, but failed in a way that cannot be muted.
    pub beyond_muting: Vec<&'a str>,
    /// The runner did not count one of `failed`: a hook took it for a quarantined test, or its retry was skipped.
    has_hidden_failure: bool,
}

impl<'a> Verdict<'a> {
    pub fn new(failures: &'a [Failure], quarantine: &'a [Entry], has_retries: bool) -> Self {
        let mut verdict = Self::default();
        for failure in failures.iter().filter(|failure| !failure.case.failed_through_subtests) {
            let covers = |entry: &&Entry| !entry.has_expired() && covers(entry, failure, failures);
            match quarantine.iter().find(covers) {
                _ if !failure.case.is_failing() => verdict.retried.push(&failure.id),
                Some(entry) if failure.case.is_muted || !failure.was_seen => verdict.muted.push((failure, entry)),
                entry => {
                    verdict.failed.push(&failure.id);
                    verdict.beyond_muting.extend(entry.map(|_| failure.id.as_str()));
                    let was_skipped = failure.case.attempts.last().is_some_and(|last| last.status == Status::Skip);
                    verdict.has_hidden_failure |= failure.case.is_muted || was_skipped && has_retries;
                }
            }
        }
        // A test fails once in each environment, but is named once.
        for tests in [&mut verdict.retried, &mut verdict.failed, &mut verdict.beyond_muting] {
            let mut named = HashSet::new();
            tests.retain(|test| named.insert(*test));
        }
        verdict
    }

    /// Only what was really muted is quarantined, whatever the history could say.
    pub fn correct(&self, failures: &mut Vec<Triaged>) {
        let muted: HashSet<_> = self.muted.iter().map(|(failure, _)| failure.id.as_str()).collect();
        let named: HashSet<_> = self.retried.iter().chain(&self.failed).chain(&muted).collect();
        // A Go test that failed only through its subtests is not.
        failures.retain(|it| named.contains(&it.failure.test.as_str()));
        for it in failures.iter_mut().filter(|it| !it.failure.passed_on_retry) {
            if muted.contains(it.failure.test.as_str()) {
                it.kind = Kind::Quarantined;
            } else if it.kind == Kind::Quarantined {
                it.kind = Kind::New;
            }
        }
    }

    /// With `--report`, the runner has been told not to fail on tests, so the reports have the last word.
    pub fn status(&self, command_status: i32, has_reports: bool, has_errors: bool) -> i32 {
        let objects = self.has_hidden_failure || has_reports && (has_errors || !self.failed.is_empty());
        if command_status == 0 { objects.into() } else { command_status }
    }
}

/// An entry may give an id whole or masked.
fn covers(entry: &Entry, failure: &Failure, failures: &[Failure]) -> bool {
    let names = |failure: &Failure| entry.names(&failure.id) || entry.names(&failure.whole_id);
    if !entry.covers(&failure.id) && !entry.covers(&failure.whole_id) {
        return false;
    }
    // `T/a/b` may be a subtest of `T/a`, or a row of `T` with a slash in its name.
    let is_named = |parent: &String| {
        let rest = &failure.case.name[parent.len()..];
        [&failure.id, &failure.whole_id].iter().filter_map(|id| id.strip_suffix(rest)).any(|id| entry.names(id))
    };
    match &failure.case.parents[..] {
        _ if names(failure) || failure.id.contains(".py::") => true,
        // The report does not say which, but a parent fails with its subtest.
        [] => failures.iter().any(names),
        parents => parents.iter().any(is_named),
    }
}
