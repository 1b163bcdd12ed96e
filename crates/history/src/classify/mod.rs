//! Tells flaky from regressed. Pure: it reads a [`Ledger`] and nothing else.

mod line;

use self::line::Line;
use crate::Filter;
use crate::ledger::{Failed, Ledger, Part};
use crate::views::{Mark, Status};

/// A run this many runs back counts half in the score.
const HALF_LIFE: f64 = 50.0;
/// The score is worked out as if there had been this many more clean runs, which shrinks it when runs are few.
const PRIOR_RUNS: f64 = 5.0;
/// The clean runs after which a flaky test has healed: more for one that was rarely seen.
const HEALING: std::ops::RangeInclusive<f64> = 30.0..=200.0;
pub const FEWEST_RUNS_TO_LEAVE_QUARANTINE: f64 = 10.0;

/// The parts that a filter selects.
pub struct Selection<'a> {
    pub ledger: &'a Ledger,
    pub parts: Vec<Selected<'a>>,
    is_selected: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub part: &'a Part,
    /// Whether it lies on the line of commits along which regressions are looked for.
    pub is_on_line: bool,
}

/// One test in one part.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub part: &'a Part,
    pub is_on_line: bool,
    pub failed: Option<&'a Failed>,
    pub mark: Mark,
}

pub struct Judged<'a> {
    /// Oldest first.
    pub seen: Vec<Seen<'a>>,
    pub status: Status,
    pub score: f64,
    /// The environments in which it has that status.
    pub environments: Vec<usize>,
    pub regression: Option<Regression<'a>>,
    /// The runs that it has passed since it last failed, and how many would show that it is fixed.
    pub streak: u32,
    pub streak_needed: u32,
}

#[derive(Clone, Copy)]
pub struct Regression<'a> {
    pub last_good: &'a Part,
    pub first_bad: &'a Part,
}

impl<'a> Selection<'a> {
    pub fn new(ledger: &'a Ledger, filter: &Filter) -> Self {
        let is_on_trunk = |part: &Part| part.context.branch == ledger.trunk || part.context.branch.is_empty();
        let branch = filter.branch.as_ref().filter(|branch| **branch != ledger.trunk);
        // A branch's line starts with the trunk's runs from before its first commit.
        let fork = branch
            .and_then(|branch| ledger.parts.iter().find(|part| part.context.branch == *branch))
            .map_or(0, |part| part.position);
        let is_on_branch = |part: &Part| match branch {
            Some(branch) => part.context.branch == *branch || is_on_trunk(part) && part.position < fork,
            None => is_on_trunk(part),
        };
        let is_wanted = |part: &Part| {
            filter.environment.as_ref().is_none_or(|name| {
                part.context.environment == *name || part.context.environment.split('/').any(|it| it == name)
            }) && filter.since.is_none_or(|since| part.context.at >= since)
                && filter.until.is_none_or(|until| part.context.at <= until)
                && (filter.branch.is_none() || is_on_branch(part))
        };
        let selected =
            |part: &'a Part| Selected { part, is_on_line: is_on_branch(part) && part.speaks_for_its_commit() };
        let parts = ledger.parts.iter().filter(|part| is_wanted(part)).map(selected).collect();
        Self { ledger, parts, is_selected: ledger.parts.iter().map(is_wanted).collect() }
    }

    pub fn judge(&self, test: u32) -> Judged<'a> {
        let mut seen: Vec<_> = self.parts.iter().filter_map(|selected| self.see(selected, test)).collect();
        let (mut flaky_in, mut regressed_in, mut regression) = (Vec::new(), Vec::new(), None::<Regression>);
        let mut failed_in: Vec<_> =
            seen.iter().filter(|it| it.mark.is_failure()).map(|it| it.part.environment).collect();
        failed_in.sort_unstable();
        failed_in.dedup();
        for &environment in &failed_in {
            if let Some(found) = Line::of(&seen, environment).mark(&mut seen) {
                regressed_in.push(environment);
                regression = regression.into_iter().chain([found]).min_by_key(|it| it.first_bad.position);
            }
            if is_flaky(seen.iter().filter(|it| it.part.environment == environment)) {
                flaky_in.push(environment);
            }
        }
        let (status, environments) = match (regressed_in.is_empty(), flaky_in.is_empty()) {
            (false, _) => (Status::Regressed, regressed_in),
            (_, false) => (Status::Flaky, flaky_in),
            _ => (Status::Stable, Vec::new()),
        };
        let (streak, streak_needed) = streak(&seen, &failed_in);
        Judged { score: score(&seen), seen, status, environments, regression, streak, streak_needed }
    }

    fn see(&self, &Selected { part, is_on_line }: &Selected<'a>, test: u32) -> Option<Seen<'a>> {
        let failed = if part.passed.contains(test) { None } else { part.failure_of(test) };
        let mark = match failed {
            Some(_) if part.is_outage => Mark::Outage,
            Some(failed) if failed.passes > 0 || self.has_passed_on_the_same_code(part, test) => Mark::Flake,
            Some(_) => Mark::Fail,
            None if part.passed.contains(test) => Mark::Pass,
            None if part.skipped.contains(test) => Mark::Skip,
            None => return None,
        };
        Some(Seen { part, is_on_line, failed, mark })
    }

    fn has_passed_on_the_same_code(&self, part: &Part, test: u32) -> bool {
        let twins = self.ledger.twins[part.code]
            .iter()
            .filter(|&&twin| self.is_selected[twin])
            .map(|&twin| &self.ledger.parts[twin]);
        twins
            .into_iter()
            .any(|twin| twin.passed.contains(test) || twin.failure_of(test).is_some_and(|failed| failed.passes > 0))
    }
}

impl Seen<'_> {
    /// Whether it says anything about the test.
    pub fn counts(&self) -> bool {
        !matches!(self.mark, Mark::Skip | Mark::Outage)
    }
}

/// How many passes in a row would have less than `chance` at this failure rate.
fn passes_to_rule_out(rate: f64, chance: f64) -> f64 {
    (chance.ln() / (1.0 - rate.min(0.999)).ln()).floor() + 1.0
}

fn is_flaky<'s>(seen: impl Iterator<Item = &'s Seen<'s>>) -> bool {
    let marks: Vec<_> = seen.filter(|it| it.counts()).map(|it| it.mark).collect();
    let Some(last) = marks.iter().rposition(|&mark| mark == Mark::Flake) else { return false };
    let first = marks.iter().position(|&mark| mark == Mark::Flake).unwrap_or(last);
    let flakes = marks.iter().filter(|&&mark| mark == Mark::Flake).count();
    let rate = flakes as f64 / (last - first + 10) as f64;
    let clean = marks[last..].iter().filter(|&&mark| mark == Mark::Pass).count();
    (clean as f64) < passes_to_rule_out(rate, 0.01).clamp(*HEALING.start(), *HEALING.end())
}

/// The re-runs that the test costs for each run.
fn score(seen: &[Seen]) -> f64 {
    let decay = 0.5_f64.powf(1.0 / HALF_LIFE);
    let (mut reruns, mut runs) = (0.0, 0.0);
    for seen in seen.iter().filter(|it| it.counts()) {
        let cost = seen.failed.filter(|_| seen.mark == Mark::Flake).map_or(0, |failed| failed.failures);
        (reruns, runs) = (reruns * decay + f64::from(cost), runs * decay + 1.0);
    }
    reruns / (runs + PRIOR_RUNS)
}

/// Only the environments in which it failed can show that it has stopped.
fn streak(seen: &[Seen], failed_in: &[usize]) -> (u32, u32) {
    let is_telling = |it: &&Seen| it.counts() && (failed_in.is_empty() || failed_in.contains(&it.part.environment));
    let is_a_branchs_own_fault = |it: &&Seen| it.mark == Mark::Fail && !it.is_on_line;
    let marks: Vec<_> =
        seen.iter().filter(is_telling).filter(|it| !is_a_branchs_own_fault(it)).map(|it| it.mark).collect();
    let streak = marks.iter().rev().take_while(|&&mark| mark == Mark::Pass).count();
    let before = &marks[..marks.len() - streak];
    let flakes = before.iter().filter(|&&mark| mark == Mark::Flake).count();
    let needed = if flakes == 0 { 0.0 } else { passes_to_rule_out(flakes as f64 / before.len() as f64, 0.05) };
    (streak as u32, needed.max(FEWEST_RUNS_TO_LEAVE_QUARANTINE) as u32)
}
