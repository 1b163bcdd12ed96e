//! One test along one branch's commits, in one cell of one environment.

use std::collections::HashMap;
use std::ops::Range;

use super::Seen;
use crate::ledger::Part;
use crate::views::Mark;

/// Failing since some commit counts as a regression once luck would do it less often than this.
const CHANCE: f64 = 0.005;
/// Failures across commits that come and go count as flaky once they weigh this much among the last so many commits.
const WEIGHT_OF_A_FLAKE: f64 = 2.0;
const RECENT_COMMITS: usize = 200;
/// A break of more commits looks like a bug.
const SHORT_BREAK: usize = 2;
/// A test whose messages are all different takes so many to show it.
const VARIED_MESSAGES: usize = 3;

pub struct Line {
    /// Indices into all that was seen of the test.
    places: Vec<usize>,
    commits: Vec<Point>,
}

/// The runs of one commit.
struct Point {
    /// Within `places`.
    runs: Range<usize>,
    /// Every attempt failed, and the same code has never passed.
    is_bad: bool,
    /// It is bad, and in another way than the test's flakes, so those do not excuse it.
    is_new: bool,
    signature: u32,
    failures: u32,
    passes: u32,
}

impl Line {
    /// `flakes` has the signature of each failure that is known to be one.
    pub fn of(seen: &[Seen], places: Vec<usize>, flakes: &[u32]) -> Self {
        let mut start = 0;
        let point = |runs: &[usize]| {
            start += runs.len();
            let each = || runs.iter().map(|&place| &seen[place]);
            Point {
                runs: start - runs.len()..start,
                is_bad: each().all(|it| it.mark == Mark::Fail),
                is_new: false,
                signature: each().find_map(|it| it.failed).map_or(0, |failed| failed.signature),
                failures: each().filter_map(|it| it.failed).map(|failed| failed.failures).sum(),
                passes: each().map(|it| it.failed.map_or(1, |failed| failed.passes)).sum(),
            }
        };
        let commits =
            places.chunk_by(|&one, &next| seen[one].part.position == seen[next].part.position).map(point).collect();
        let mut line = Self { places, commits };
        line.find_new_failures(flakes);
        line
    }

    /// A failure is familiar if a flake, or another break of one commit, has its signature.
    fn find_new_failures(&mut self, flakes: &[u32]) {
        let (breaks, mut counts) = (self.breaks(), HashMap::<u32, usize>::new());
        let singles = breaks.iter().filter(|it| it.len() == 1).map(|it| &self.commits[it.start].signature);
        flakes.iter().chain(singles).for_each(|&signature| *counts.entry(signature).or_default() += 1);
        let unique = counts.values().filter(|&&count| count == 1).count();
        let messages_vary = unique > VARIED_MESSAGES && 2 * unique > counts.values().sum();
        for commits in breaks {
            let points = &mut self.commits[commits];
            for nth in 0..points.len() {
                let (signature, around) = (points[nth].signature, nth.saturating_sub(1)..points.len().min(nth + 2));
                let is_familiar = counts.get(&signature).is_some_and(|&count| count > usize::from(points.len() == 1));
                let keeps_coming = points[around].iter().filter(|it| it.signature == signature).count() > 1;
                points[nth].is_new = !is_familiar && (keeps_coming || !messages_vary);
            }
        }
    }

    /// Marks the failures that are flakes or a regression. Of a regression, returns the last good and first bad runs.
    pub fn mark<'a>(&self, seen: &mut [Seen<'a>]) -> Option<[&'a Part; 2]> {
        let mut breaks = self.breaks();
        let regression = breaks.last().and_then(|last| self.regression(last, seen));
        breaks.truncate(breaks.len() - usize::from(regression.is_some()));
        breaks.retain(|commits| {
            // It has to have passed for a failure to have come, or gone. And without commits, that may be someone's edits.
            commits.len() < self.commits.len()
                && !self.first_run(commits.start, seen).context.commit.is_empty()
                && self.commits[commits.clone()].iter().all(|point| !point.is_new)
        });

        let recent = breaks.iter().filter(|commits| commits.end + RECENT_COMMITS > self.commits.len());
        let has_flipped = self.places.iter().any(|&place| seen[place].mark == Mark::Flake);
        let comes_and_goes = recent.map(|commits| self.weight(commits)).sum::<f64>() >= WEIGHT_OF_A_FLAKE;
        let rate = self.failure_rate(self.commits.len(), |point| !point.is_new);
        for commits in breaks.iter().filter(|_| comes_and_goes || has_flipped) {
            // A flaky test can be broken and fixed too, and luck does not explain that.
            if comes_and_goes && commits.len() <= SHORT_BREAK
                || rate.powi(self.failures(commits) as i32 - 1) > CHANCE && commits.len() < 10
            {
                self.set(seen, commits, Mark::Flake);
            }
        }
        let commits = regression?;
        self.set(seen, &commits, Mark::Regression);
        Some([commits.start - 1, commits.start].map(|commit| self.first_run(commit, seen)))
    }

    /// Each stretch of bad commits.
    fn breaks(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let stretches = self.commits.chunk_by(|one, next| one.is_bad == next.is_bad).map(|stretch| {
            start += stretch.len();
            start - stretch.len()..start
        });
        stretches.filter(|commits| self.commits[commits.start].is_bad).collect()
    }

    /// How much one break looks like a flake. A long one, or one that retries did not help, looks like a bug that was
    /// fixed. The last may be a regression that has just begun.
    fn weight(&self, commits: &Range<usize>) -> f64 {
        let weight = match self.failures(commits) {
            1 => 1.0,
            2 => 0.5,
            _ => 0.2,
        };
        if commits.end == self.commits.len() || commits.start == 0 { weight / 2.0 } else { weight }
    }

    /// The part of the last break that is a regression.
    fn regression(&self, commits: &Range<usize>, seen: &[Seen]) -> Option<Range<usize>> {
        let points = &self.commits[commits.clone()];
        let before = &self.places[..points[0].runs.start];
        // The attempts of one run share a machine, so one unlucky run of a flaky test proves nothing.
        let is_one_unlucky_run =
            self.places.len() - before.len() == 1 && before.iter().any(|&place| seen[place].mark == Mark::Flake);
        if commits.start == 0 || commits.end < self.commits.len() || is_one_unlucky_run {
            return None;
        }
        let is_beyond_luck = |failures: u32, is_alike: &dyn Fn(&Point) -> bool| {
            failures >= 2 && self.failure_rate(commits.start, is_alike).powi(failures as i32) < CHANCE
        };
        let new = || points.iter().filter(|point| point.is_new);
        let is_as_new = |point: &Point| new().take(1).any(|new| new.signature == point.signature);
        let has_regressed = is_beyond_luck(new().map(|point| point.failures).sum(), &is_as_new)
            || is_beyond_luck(self.failures(commits), &|_| true);
        // It may have flaked just before it broke.
        let flakes = points.iter().take(SHORT_BREAK + 1).position(|point| point.is_new).filter(|_| new().count() > 1);
        has_regressed.then_some(commits.start + flakes.unwrap_or(0)..commits.end)
    }

    /// In so many commits: the share of attempts with such a failure, less long breaks, and never quite none.
    fn failure_rate(&self, commits: usize, counts: impl Fn(&Point) -> bool) -> f64 {
        let points = &self.commits[..commits];
        let stretches = || points.chunk_by(|one, next| one.is_bad == next.is_bad);
        let breaks = stretches().filter(|stretch| stretch[0].is_bad).count();
        let is_the_odd_one = |stretch: &[Point]| stretch[0].is_bad && stretch.len() > SHORT_BREAK && breaks <= 2;
        let counted = stretches().filter(|stretch| !is_the_odd_one(stretch)).flatten().filter(|point| counts(point));
        let failures: u32 = counted.map(|point| point.failures).sum();
        let passes: u32 = points.iter().map(|point| point.passes).sum();
        (f64::from(failures) + 0.25) / (f64::from(failures + passes) + 2.0)
    }

    fn failures(&self, commits: &Range<usize>) -> u32 {
        self.commits[commits.clone()].iter().map(|point| point.failures).sum()
    }

    fn first_run<'a>(&self, commit: usize, seen: &[Seen<'a>]) -> &'a Part {
        seen[self.places[self.commits[commit].runs.start]].part
    }

    fn set(&self, seen: &mut [Seen], commits: &Range<usize>, mark: Mark) {
        let runs = self.commits[commits.start].runs.start..self.commits[commits.end - 1].runs.end;
        self.places[runs].iter().for_each(|&place| seen[place].mark = mark);
    }
}
