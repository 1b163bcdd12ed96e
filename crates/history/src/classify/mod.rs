//! Tells flaky from regressed. Pure: it reads a [`Ledger`](crate::ledger::Ledger) and nothing else.

mod cells;
mod line;
mod presence;
mod selection;
mod trend;

use std::collections::{BTreeMap, HashSet};

use flakelab_common::add_new;

use self::line::Line;
use self::selection::Selected;
pub use self::selection::Selection;
pub use self::trend::Streak;
use crate::ledger::{Failed, Part};
use crate::views::{Mark, Status};

/// One test in one part.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub part: &'a Part,
    /// Whether it lies on the line of commits along which regressions are looked for.
    pub is_on_line: bool,
    is_baseline: bool,
    pub failed: Option<&'a Failed>,
    pub mark: Mark,
}

/// Environments are indices into the ledger's.
#[derive(Default)]
pub struct Judged<'a> {
    /// Oldest first.
    pub seen: Vec<Seen<'a>>,
    pub is_gone: bool,
    /// The environments that no longer run it. The lists below leave them out.
    pub gone_from: Vec<usize>,
    pub flaky_in: Vec<usize>,
    /// Where its last run failed, though that is neither a flake nor a regression.
    pub failing_in: Vec<usize>,
    /// The earliest first.
    pub regressions: Vec<Regression<'a>>,
    /// One for each cell that has to show that it is fixed.
    streaks: Vec<Streak>,
}

/// Environments that one commit may have broken.
pub struct Regression<'a> {
    pub last_good: &'a Part,
    pub first_bad: &'a Part,
    pub environments: Vec<usize>,
}

impl<'a> Selection<'a> {
    pub fn judge(&self, test: u32) -> Judged<'a> {
        let mut seen = Vec::with_capacity(self.parts.len());
        seen.extend(self.parts.iter().filter_map(|selected| see(selected, test)));
        let mut judged = Judged { seen, ..Judged::default() };
        judged.is_gone = presence::is_gone(self, judged.seen.iter());
        if judged.seen.iter().any(|it| it.mark.is_failure()) {
            mark_flips(&mut judged.seen);
            self.judge_environments(&mut judged);
        }
        judged.seen.retain(|it| !it.is_baseline);
        judged
    }

    fn judge_environments(&self, judged: &mut Judged<'a>) {
        let Judged { seen, .. } = judged;
        let flakes = seen.iter().filter(|it| it.mark == Mark::Flake).filter_map(|it| it.failed);
        let flakes: Vec<_> = flakes.map(|failed| failed.signature).collect();
        let (cells, mut environments) = (cells::number(seen, |_| 0), BTreeMap::<_, Vec<_>>::new());
        (0..seen.len()).for_each(|place| environments.entry(seen[place].part.environment).or_default().push(place));
        let mut regressions = Vec::new();
        for (environment, mut places) in environments {
            let is_gone = judged.is_gone || presence::is_gone(self, places.iter().map(|&place| &seen[place]));
            judged.gone_from.extend(is_gone.then_some(environment));
            places.retain(|&place| seen[place].counts());
            let mut by_cell = places.clone();
            by_cell.sort_by_key(|&place| cells[place]);
            for cell in by_cell.chunk_by(|&one, &next| cells[one] == cells[next]) {
                if cell.iter().all(|&place| seen[place].mark == Mark::Pass) {
                    continue;
                }
                let line = cell.iter().copied().filter(|&place| seen[place].is_on_line).collect();
                let regression = Line::of(seen, line, &flakes).mark(seen);
                if is_gone {
                    continue;
                }
                let marks = telling(cell.iter().map(|&place| &seen[place]), &flakes, self.has_line());
                add_new(&mut judged.failing_in, (marks.last() == Some(&Mark::Fail)).then_some(environment));
                judged.streaks.extend(marks.iter().any(|mark| mark.is_failure()).then(|| Streak::of(&marks)));
                regressions.extend(regression.map(|runs| (runs, environment)));
            }
            let marks: Vec<_> =
                places.iter().map(|&it| &seen[it]).filter(|it| !it.is_baseline).map(|it| it.mark).collect();
            judged.flaky_in.extend((!is_gone && trend::is_flaky(&marks)).then_some(environment));
        }
        judged.regressions = grouped(regressions);
    }

    /// Whether commits that were not tested may be what broke it.
    pub fn has_gap(&self, &Regression { last_good, first_bad, .. }: &Regression) -> bool {
        let steps = self.commits_up_to(first_bad.position) - self.commits_up_to(last_good.position);
        !self.ledger.is_parent(last_good, first_bad).unwrap_or(steps == 1)
    }
}

fn see<'a>(&Selected { part, is_on_line, is_baseline }: &Selected<'a>, test: u32) -> Option<Seen<'a>> {
    let has_passed = part.passed.contains(test);
    let failed = if has_passed { None } else { part.failure_of(test) };
    let mark = match failed {
        Some(_) if part.is_outage => Mark::Outage,
        Some(failed) if failed.passes > 0 => Mark::Flake,
        Some(_) => Mark::Fail,
        None if has_passed => Mark::Pass,
        None if part.skipped.contains(test) => Mark::Skip,
        None => return None,
    };
    Some(Seen { part, is_on_line, is_baseline, failed, mark })
}

/// A failure is a flake if the same cell has passed on the same code.
fn mark_flips(seen: &mut [Seen]) {
    let may_flip = |it: &Seen| it.mark == Mark::Fail && it.part.has_twins;
    if !seen.iter().any(may_flip) {
        return;
    }
    let cells = cells::number(seen, |part| part.setup);
    let passes =
        seen.iter().zip(&cells).filter(|(it, _)| it.part.has_twins && matches!(it.mark, Mark::Pass | Mark::Flake));
    let passed: HashSet<_> = passes.map(|(it, &cell)| (it.part.setup, cell)).collect();
    for (it, cell) in seen.iter_mut().zip(cells) {
        if may_flip(it) && passed.contains(&(it.part.setup, cell)) {
            it.mark = Mark::Flake;
        }
    }
}

/// The marks that say how the line stands. What happens on another branch is its own affair, unless it is a flake.
fn telling<'s>(seen: impl Iterator<Item = &'s Seen<'s>>, flakes: &[u32], has_line: bool) -> Vec<Mark> {
    let mark = |it: &Seen| match it.failed {
        _ if it.is_on_line || !has_line => Some(it.mark),
        failed => failed.filter(|failed| flakes.contains(&failed.signature)).map(|_| Mark::Flake),
    };
    seen.filter_map(mark).collect()
}

/// Environments whose ranges of suspect commits overlap have one regression, in the commits that all of those hold.
fn grouped<'a>(mut each: Vec<([&'a Part; 2], usize)>) -> Vec<Regression<'a>> {
    each.sort_by_key(|([_, first_bad], _)| first_bad.position);
    let mut regressions: Vec<Regression> = Vec::new();
    for ([last_good, first_bad], environment) in each {
        match regressions.last_mut().filter(|open| last_good.position < open.first_bad.position) {
            Some(open) => {
                open.last_good = std::cmp::max_by_key(open.last_good, last_good, |part| part.position);
                add_new(&mut open.environments, [environment]);
            }
            None => regressions.push(Regression { last_good, first_bad, environments: vec![environment] }),
        }
    }
    regressions
}

impl Seen<'_> {
    /// Whether it says anything about the test.
    pub fn counts(&self) -> bool {
        !matches!(self.mark, Mark::Skip | Mark::Outage)
    }
}

impl Judged<'_> {
    pub fn status(&self) -> Status {
        match (self.regressions.is_empty(), self.flaky_in.is_empty()) {
            (false, _) => Status::Regressed,
            (_, false) => Status::Flaky,
            _ => Status::Stable,
        }
    }

    pub fn score(&self) -> f64 {
        trend::score(&self.seen)
    }

    /// Only the cells in which it has failed can show that it has stopped.
    pub fn streak(&self, has_line: bool) -> Streak {
        let anywhere = || Streak::of(&telling(self.seen.iter().filter(|it| it.counts()), &[], has_line));
        if self.streaks.is_empty() { anywhere() } else { Streak::furthest_from_done(self.streaks.iter().copied()) }
    }
}
