//! What a test checks, as its source says.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Only what can run and can fail counts: not `assert True`, nor what follows a `return`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    /// Those of the test and of the helpers in its file that it calls.
    pub assertions: Vec<Assertion>,
    /// Whether it calls anything, which could fail it too.
    pub calls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertion {
    pub text: String,
    pub lines: RangeInclusive<u32>,
}

impl Checks {
    /// What `now` has dropped with nothing in its place. `lines` are those at which the test failed, if they are known.
    pub fn lost_in(&self, now: &Self, lines: &[u32]) -> Option<String> {
        let has = |checks: &Self, assertion: &Assertion| checks.assertions.iter().any(|it| it.text == assertion.text);
        let has_failed = |it: &&Assertion| lines.is_empty() || lines.iter().any(|line| it.lines.contains(line));
        // A fix often rewrites the assertion.
        let is_rewritten = now.assertions.iter().any(|assertion| !has(self, assertion));
        match self.assertions.iter().filter(has_failed).find(|assertion| !is_rewritten && !has(now, assertion)) {
            Some(lost) => Some(format!("it no longer checks `{}`", lost.text)),
            None => (*now == Self::default() && *self != *now).then(|| "it no longer checks anything".into()),
        }
    }
}
