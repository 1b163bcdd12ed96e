//! Whether a fix worked: the test still checks what it did, passes under what made it fail, and survives a new hunt.

mod base;
mod checks;
mod replay;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::base::already_there;
pub use self::checks::{Assertion, Checks};
use self::replay::replay;
use crate::hunt::{Options, hunt};
use crate::report::words::headline;
use crate::report::{Trigger, Verdict};
use crate::stats::{Tally, rate_that_could_hide};
use crate::{Lab, Stop, Suite};

/// What a hunt keeps about a flaky test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Triggered {
    pub test: String,
    pub triggers: Vec<Trigger>,
    /// None if its source could not be read.
    #[serde(default)]
    pub checks: Option<Checks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fixed,
    StillFails,
    /// The test, or a culprit, was deleted, renamed or skipped.
    NotRun,
    /// The test passes, but a culprit now fails.
    CulpritFails,
    /// The test no longer checks what failed.
    Weakened,
    /// It passes under its trigger, but failed in the new hunt for no reason that was found.
    Inconclusive,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Verification {
    pub test: String,
    pub status: Status,
    pub fixed: bool,
    pub runs: u32,
    pub failures: u32,
    /// If fixed: with 95% confidence, it now fails less often than this under what used to trigger it.
    pub bound: Option<f64>,
    /// The failure, or why it is no fix.
    pub detail: String,
}

/// Leaves out the tests that the lab stopped too early for. `options` are for the new hunt.
pub fn verify(lab: &mut dyn Lab, suite: &Suite, tests: &[Triggered], options: Options) -> Vec<Verification> {
    let mut verified: Vec<_> = tests.iter().map_while(|test| check(lab, suite, test).ok()).collect();
    // The cause may only have moved, as to another test.
    let is_fixed = |name: &String| verified.iter().any(|it| it.fixed && it.test == *name);
    let only = suite.ids().filter(|&test| is_fixed(&suite.tests[test].name)).collect();
    let report = hunt(lab, suite, &Options { only: Some(only), ..options });
    for finding in &report.findings {
        let (found, what) = (&finding.explanation, headline(std::slice::from_ref(finding)));
        let status = if finding.verdict == Verdict::Inconclusive { Status::Inconclusive } else { Status::StillFails };
        let repro = found.repro.as_ref().map(|command| format!("\nrepro: {command}")).unwrap_or_default();
        for verification in verified.iter_mut().filter(|it| it.test == finding.test) {
            let detail = format!("its old trigger passes, but a new hunt says: {what}\n{}{repro}", found.failure);
            *verification = Verification { status, fixed: false, bound: None, detail, ..verification.clone() };
        }
    }
    verified.retain(|it| !it.fixed || report.complete);
    verified
}

fn check(lab: &mut dyn Lab, suite: &Suite, stored: &Triggered) -> Result<Verification, Stop> {
    let (mut tally, mut fewest_runs, mut problem) = (Tally::default(), u32::MAX, None);
    for trigger in &stored.triggers {
        let before = tally.runs;
        problem = replay(lab, suite, trigger, &mut tally)?;
        fewest_runs = fewest_runs.min(tally.runs - before);
        if problem.is_some() {
            break;
        }
    }
    let lost = || {
        let now = lab.checks(suite.id(&stored.test)?)?;
        let lines: Vec<_> = stored.triggers.iter().filter_map(|trigger| trigger.line).collect();
        stored.checks.as_ref()?.lost_in(&now, &lines)
    };
    let problem = problem.or_else(|| lost().map(|what| (Status::Weakened, what)));
    let (status, detail) = problem.unwrap_or((Status::Fixed, String::new()));
    let (fixed, Tally { runs, failures }) = (status == Status::Fixed, tally);
    let bound = fixed.then(|| rate_that_could_hide(fewest_runs));
    Ok(Verification { test: stored.test.clone(), status, fixed, runs, failures, bound, detail })
}
