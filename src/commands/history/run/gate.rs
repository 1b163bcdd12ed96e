//! Decides whether a failed command may exit 0.

use flakelab_history::quarantine::Entry;
use flakelab_reports::Case;

#[derive(Debug, Default)]
pub struct Gate<'a> {
    pub muted: Vec<(&'a str, &'a Entry)>,
    pub retried: Vec<&'a str>,
    pub failed: Vec<&'a str>,
}

impl<'a> Gate<'a> {
    /// Each case comes with its id twice: with any secret masked, and whole. An entry may give either.
    pub fn new(cases: impl Iterator<Item = ((&'a String, &'a String), &'a Case)>, quarantine: &'a [Entry]) -> Self {
        let mut gate = Self::default();
        for ((id, whole), case) in cases.filter(|(_, case)| case.ever_failed() && !case.failed_through_subtests) {
            match quarantine.iter().find(|entry| !entry.has_expired() && (entry.covers(id) || entry.covers(whole))) {
                _ if !case.is_failing() => gate.retried.push(id),
                Some(entry) => gate.muted.push((id, entry)),
                None => gate.failed.push(id),
            }
        }
        gate
    }

    /// A failure needs an explanation, and no other. A runner's own retries are none: it has counted those already.
    pub fn is_open(&self, has_errors: bool, was_retried_here: bool) -> bool {
        !has_errors
            && self.failed.is_empty()
            && (!self.muted.is_empty() || was_retried_here && !self.retried.is_empty())
    }
}
