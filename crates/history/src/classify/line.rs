//! One test along one branch's commits, in one environment.

use std::ops::Range;

use super::{Regression, Seen};
use crate::views::Mark;

/// Failing since some commit counts as a regression once luck would do it less often than this.
const CHANCE: f64 = 0.005;
/// Failures across commits that come and go count as flaky once they weigh this much among the last so many commits.
const WEIGHT_OF_A_FLAKE: f64 = 2.0;
const RECENT_COMMITS: usize = 200;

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
    failures: u32,
    passes: u32,
}

impl Line {
    pub fn of(seen: &[Seen], environment: usize) -> Self {
        let is_on_it = |&place: &usize| {
            seen[place].is_on_line && seen[place].counts() && seen[place].part.environment == environment
        };
        let places: Vec<_> = (0..seen.len()).filter(is_on_it).collect();
        let mut start = 0;
        let point = |runs: &[usize]| {
            start += runs.len();
            let each = || runs.iter().map(|&place| &seen[place]);
            Point {
                runs: start - runs.len()..start,
                is_bad: each().all(|it| it.mark == Mark::Fail),
                failures: each().filter_map(|it| it.failed).map(|failed| failed.failures).sum(),
                passes: each().map(|it| it.failed.map_or(1, |failed| failed.passes)).sum(),
            }
        };
        let commits =
            places.chunk_by(|&one, &next| seen[one].part.position == seen[next].part.position).map(point).collect();
        Self { places, commits }
    }

    /// Marks the failures that are flakes or a regression, and returns the regression.
    pub fn mark<'a>(&self, seen: &mut [Seen<'a>]) -> Option<Regression<'a>> {
        let mut breaks = self.breaks();
        let regression = breaks.pop_if(|last| last.end == self.commits.len() && self.is_regression(last, seen));
        // It has to have passed for a failure to have come, or gone.
        breaks.retain(|commits| commits.len() < self.commits.len());

        let recent = breaks.iter().filter(|commits| commits.end + RECENT_COMMITS > self.commits.len());
        let has_flipped = self.places.iter().any(|&place| seen[place].mark == Mark::Flake);
        let comes_and_goes = recent.map(|commits| self.weight(commits)).sum::<f64>() >= WEIGHT_OF_A_FLAKE;
        let rate = self.failure_rate(0..self.commits.len());
        for commits in breaks.iter().filter(|_| comes_and_goes || has_flipped) {
            // A flaky test can be broken and fixed too, and luck does not explain that.
            if comes_and_goes && commits.len() <= 2
                || rate.powi(self.failures(commits) as i32 - 1) > CHANCE && commits.len() < 10
            {
                self.set(seen, commits, Mark::Flake);
            }
        }
        let commits = regression?;
        self.set(seen, &commits, Mark::Regression);
        let first = self.commits[commits.start].runs.start;
        Some(Regression { last_good: seen[self.places[first - 1]].part, first_bad: seen[self.places[first]].part })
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

    fn is_regression(&self, commits: &Range<usize>, seen: &[Seen]) -> bool {
        let failures = self.failures(commits);
        let before = &self.places[..self.commits[commits.start].runs.start];
        // The attempts of one run share a machine, so one unlucky run of a flaky test proves nothing.
        let is_one_unlucky_run =
            self.places.len() - before.len() == 1 && before.iter().any(|&place| seen[place].mark == Mark::Flake);
        commits.start > 0
            && failures >= 2
            && !is_one_unlucky_run
            && self.failure_rate(0..commits.start).powi(failures as i32) < CHANCE
    }

    /// The share of attempts that failed, less long breaks, and never quite none.
    fn failure_rate(&self, commits: Range<usize>) -> f64 {
        let points = &self.commits[commits];
        let breaks: Vec<_> =
            points.chunk_by(|one, next| one.is_bad == next.is_bad).filter(|stretch| stretch[0].is_bad).collect();
        let is_the_odd_one = |stretch: &[Point]| stretch.len() > 2 && breaks.len() <= 2;
        let mut failures: u32 = points.iter().filter(|point| !point.is_bad).map(|point| point.failures).sum();
        failures += breaks
            .iter()
            .filter(|stretch| !is_the_odd_one(stretch))
            .flat_map(|stretch| *stretch)
            .map(|point| point.failures)
            .sum::<u32>();
        let passes: u32 = points.iter().map(|point| point.passes).sum();
        (f64::from(failures) + 0.25) / (f64::from(failures + passes) + 2.0)
    }

    fn failures(&self, commits: &Range<usize>) -> u32 {
        self.commits[commits.clone()].iter().map(|point| point.failures).sum()
    }

    fn set(&self, seen: &mut [Seen], commits: &Range<usize>, mark: Mark) {
        let runs = self.commits[commits.start].runs.start..self.commits[commits.end - 1].runs.end;
        self.places[runs].iter().for_each(|&place| seen[place].mark = mark);
    }
}
