//! What a hunt concludes. `hunt --json` prints a [`Report`].

pub mod merge;
pub mod words;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::shard::Label;
use crate::stats::Tally;
use crate::{Cause, Change, Detail, Dimension, Skipped, TestId, Trial, Uncollected};

pub const SCHEMA: u32 = 1;
const FEW_TESTS: usize = 10;

/// The result of `flakelab hunt`. Later versions may add keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    /// Pass it to `--seed` to get the same plan again.
    pub seed: u64,
    /// False when a budget or an interruption ended the hunt early, or a shard is missing.
    pub complete: bool,
    /// Only in one shard's report, which then judges only that shard's tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Label>,
    /// The shards that `flakelab merge` was not given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_shards: Vec<u32>,
    /// How many tests the hunt is about, in all of its shards.
    pub tests: usize,
    pub verdicts: Verdicts,
    /// Tests without a verdict, because the hunt ended before they ran.
    pub unscanned: usize,
    /// Of the `deterministic_pass` tests, those that were skipped or expected to fail in every run.
    #[serde(default)]
    pub skipped_tests: usize,
    pub skipped: Vec<Skipped>,
    /// Extra trials that would have cost too much. `--thorough` runs more of them.
    pub untried: Vec<Untried>,
    pub uncollected: Vec<Uncollected>,
    /// The packages that failed after their tests had passed, where no one test makes them do so.
    #[serde(default)]
    pub errors: Vec<Uncollected>,
    /// Tests that failed beside other trials, but never again on their own. That does not count as a failure.
    pub unrepeated: Vec<String>,
    /// What has to be mended, the most pressing first. Each test that it names has an entry in `findings`.
    #[serde(default)]
    pub root_causes: Vec<RootCause>,
    /// Every test that is not `deterministic_pass`, the most pressing first.
    pub findings: Vec<Finding>,
    /// With `--changed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ChangeSummary>,
    /// Findings that do not count, and are in none of the lists and totals above.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<Excused>,
    /// Accepted findings whose tests passed throughout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub no_longer_found: Vec<String>,
    /// The tests that ran and passed throughout, if the hunt is complete.
    #[serde(skip)]
    pub sound: Vec<TestId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeSummary {
    /// The commit that it starts from.
    pub base: String,
    /// How many tests it adds or touches. The others ran after those, and got no scans of their own.
    pub tests: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Excused {
    #[serde(flatten)]
    pub finding: Finding,
    pub excuse: Excuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Excuse {
    /// By `flakelab accept`.
    Accepted,
    /// The change did not bring it, or was not shown to.
    NotFromTheChange,
}

impl Report {
    pub fn excuse(&mut self, excuse: Excuse, applies: impl Fn(&Finding) -> bool) {
        let scanned = self.scanned();
        self.excused.extend(self.findings.extract_if(.., |it| applies(it)).map(|finding| Excused { finding, excuse }));
        self.sum_up(scanned, scanned + self.unscanned);
    }

    fn scanned(&self) -> usize {
        self.verdicts.deterministic_pass + self.findings.len() + self.excused.len()
    }

    pub fn passed(&self) -> usize {
        self.verdicts.deterministic_pass.saturating_sub(self.skipped_tests)
    }

    /// Whether there are tests, and not one of them ever passed, as when a database is down.
    pub fn none_passed(&self) -> bool {
        let Verdicts { deterministic_fail, flaky, environment_dependent, .. } = self.verdicts;
        deterministic_fail + self.skipped_tests > 0
            && self.passed() + flaky + environment_dependent + self.excused.len() == 0
    }

    /// Whether every test was looked at.
    pub fn is_whole(&self) -> bool {
        let has_gaps = self.unscanned + self.uncollected.len() + self.errors.len() > 0;
        self.complete && !has_gaps && !self.none_passed()
    }

    /// Findings that share their cause: victims of the same culprits, or tests that fail in the same way.
    pub fn groups(&self) -> impl Iterator<Item = &[Finding]> {
        self.findings.chunk_by(|one, other| one.kind() == other.kind())
    }

    /// The groups to show in full, and the unlikely findings that get a line for each cause.
    pub fn shown_and_folded(&self) -> (Vec<&[Finding]>, &[Finding]) {
        // Whoever asks about a few tests wants all there is.
        let shown = self.findings.iter().take_while(|it| !it.is_unlikely() || self.tests <= FEW_TESTS).count();
        let groups = self.findings[..shown].chunk_by(|one, other| one.kind() == other.kind());
        (groups.collect(), &self.findings[shown..])
    }

    /// Ranks and groups the findings, and sets the totals from them and from how many of the wanted tests ran.
    pub(crate) fn sum_up(&mut self, scanned: usize, wanted: usize) {
        rank(&mut self.findings);
        self.root_causes = self.groups().filter_map(RootCause::of).collect();
        let count = |verdict| self.findings.iter().filter(|finding| finding.verdict == verdict).count();
        self.verdicts = Verdicts {
            deterministic_pass: scanned - self.findings.len() - self.excused.len(),
            deterministic_fail: count(Verdict::DeterministicFail),
            flaky: count(Verdict::Flaky),
            environment_dependent: count(Verdict::EnvironmentDependent),
            inconclusive: count(Verdict::Inconclusive),
        };
        self.unscanned = wanted.saturating_sub(scanned);
    }
}

/// The unlikely ones last, and else by verdict, likelihood and size of group. In a group, a test whose commands ran
/// as printed leads.
fn rank(findings: &mut Vec<Finding>) {
    let mut groups = BTreeMap::new();
    for (place, finding) in findings.iter().enumerate() {
        groups.entry(finding.kind()).or_insert((0, place)).0 += 1;
    }
    let mut ranked: Vec<_> = findings.iter().collect();
    ranked.sort_by_cached_key(|finding| {
        let ((size, first), found) = (groups[&finding.kind()], &finding.explanation);
        let is_screened = found.commands_ran == Some(CommandsRan::Together);
        (
            finding.is_unlikely(),
            finding.verdict,
            found.likelihood,
            Reverse(size),
            &found.causes,
            &found.culprits,
            first,
            is_screened,
        )
    });
    *findings = ranked.into_iter().cloned().collect();
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdicts {
    pub deterministic_pass: usize,
    pub deterministic_fail: usize,
    pub flaky: usize,
    pub environment_dependent: usize,
    pub inconclusive: usize,
}

/// In the order that findings are ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Flaky,
    EnvironmentDependent,
    DeterministicFail,
    Inconclusive,
}

/// Of a failure, in an ordinary CI run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Likelihood {
    #[default]
    Likely,
    Possible,
    Unlikely,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Untried {
    pub dimension: Dimension,
    pub what: String,
    pub tests: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub test: String,
    /// The same without its parameters.
    #[serde(default)]
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// From CODEOWNERS.
    #[serde(default)]
    pub owners: Vec<String>,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// Other causes, each enough by itself.
    pub also: Vec<Explanation>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RootCause {
    pub causes: Vec<Cause>,
    pub culprits: Vec<String>,
    pub tests: Vec<String>,
    pub location: Option<String>,
}

impl RootCause {
    fn of(group: &[Finding]) -> Option<Self> {
        let Explanation { causes, culprits, location, repro, .. } = group[0].explanation.clone();
        repro.map(|_| Self { causes, culprits, tests: group.iter().map(|it| it.test.clone()).collect(), location })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommandsRan {
    AsPrinted,
    /// With other tests of the same root cause added to each.
    Together,
}

impl Finding {
    /// What is the same for the tests of one group.
    fn kind(&self) -> (Verdict, Likelihood, &[Cause], &[String], [&str; 2]) {
        let found = &self.explanation;
        let failure = match &found.location {
            _ if !found.culprits.is_empty() => ["", ""],
            Some(location) => [location, ""],
            None => [&*found.summary, &found.failure],
        };
        (self.verdict, found.likelihood, &found.causes, &found.culprits, failure)
    }

    pub fn is_unlikely(&self) -> bool {
        self.explanation.likelihood == Likelihood::Unlikely
    }

    pub fn explanations(&self) -> impl Iterator<Item = &Explanation> {
        std::iter::once(&self.explanation).chain(&self.also)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// More than one only when the failure needs them together.
    pub causes: Vec<Cause>,
    /// What goes wrong, in a sentence.
    pub summary: String,
    /// The first line of the failure.
    pub failure: String,
    /// The last few of the project's frames, the innermost last.
    #[serde(default)]
    pub traceback: Vec<String>,
    #[serde(default)]
    pub likelihood: Likelihood,
    /// What the cause does to the test.
    #[serde(default)]
    pub details: Vec<Detail>,
    /// Tests, or files for `import`: minimal, in running order.
    pub culprits: Vec<String>,
    /// What matters most to this test comes first.
    pub leaked_state: Vec<Change>,
    /// The ports and paths that the test shares with its culprit.
    pub resources: Vec<String>,
    /// One less the chance that the evidence is a coincidence. Null when no cause is claimed.
    pub confidence: Option<f64>,
    pub evidence: Vec<Evidence>,
    /// A shell command, from where the hunt ran, under which the test failed.
    pub repro: Option<String>,
    /// The same but for the cause. The test passed under it.
    pub control: Option<String>,
    /// How those two were checked, in fresh processes.
    #[serde(default)]
    pub commands_ran: Option<CommandsRan>,
    /// Where to start mending it, as `file:line`.
    #[serde(default)]
    pub location: Option<String>,
    pub hint: String,
    /// What `verify` replays.
    #[serde(skip)]
    pub trigger: Option<Trigger>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub condition: String,
    pub runs: u32,
    pub failures: u32,
}

/// A trial that made its last test fail, and how reliably.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    pub trial: Trial<String>,
    pub tally: Tally,
    /// Set when the failure was a hang.
    pub hangs_after: Option<Duration>,
    /// Where it failed, if that was in the test's own file.
    #[serde(default)]
    pub line: Option<u32>,
    /// The culprits that failed themselves, each with its message.
    #[serde(default)]
    pub failing_culprits: BTreeMap<String, String>,
}
