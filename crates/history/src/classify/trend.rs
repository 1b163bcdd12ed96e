//! What a test's marks add up to over time.

use super::Seen;
use crate::views::Mark;

/// A run this many runs back counts half in the score.
const HALF_LIFE: f64 = 50.0;
/// The score is worked out as if there had been this many more clean runs, which shrinks it when runs are few.
const PRIOR_RUNS: f64 = 5.0;
/// The clean runs after which a flaky test has healed: more for one that was rarely seen.
const HEALING: std::ops::RangeInclusive<f64> = 30.0..=200.0;
const FEWEST_RUNS_TO_LEAVE_QUARANTINE: u32 = 10;

/// The runs that a test has passed since it last failed, and how many would show that it is fixed.
#[derive(Clone, Copy)]
pub struct Streak {
    pub passes: u32,
    pub needed: u32,
}

impl Streak {
    pub const NONE: Self = Self { passes: 0, needed: FEWEST_RUNS_TO_LEAVE_QUARANTINE };

    pub fn of(marks: &[Mark]) -> Self {
        let passes = marks.iter().rev().take_while(|&&mark| mark == Mark::Pass).count();
        let before = &marks[..marks.len() - passes];
        let flakes = before.iter().filter(|&&mark| mark == Mark::Flake).count();
        let needed = if flakes == 0 { 0.0 } else { passes_to_rule_out(flakes as f64 / before.len() as f64, 0.05) };
        Self { passes: passes as u32, needed: (needed as u32).max(FEWEST_RUNS_TO_LEAVE_QUARANTINE) }
    }

    pub fn furthest_from_done(streaks: impl IntoIterator<Item = Self>) -> Self {
        streaks.into_iter().max_by_key(|it| i64::from(it.needed) - i64::from(it.passes)).unwrap_or(Self::NONE)
    }
}

/// How many passes in a row would have less than `chance` at this failure rate.
fn passes_to_rule_out(rate: f64, chance: f64) -> f64 {
    (chance.ln() / (1.0 - rate.min(0.999)).ln()).floor() + 1.0
}

/// Whether it has flaked, and has not healed since.
pub fn is_flaky(marks: &[Mark]) -> bool {
    let Some(last) = marks.iter().rposition(|&mark| mark == Mark::Flake) else { return false };
    let first = marks.iter().position(|&mark| mark == Mark::Flake).unwrap_or(last);
    let flakes = marks.iter().filter(|&&mark| mark == Mark::Flake).count();
    let rate = flakes as f64 / (last - first + 10) as f64;
    let clean = marks[last..].iter().filter(|&&mark| mark == Mark::Pass).count();
    (clean as f64) < passes_to_rule_out(rate, 0.01).clamp(*HEALING.start(), *HEALING.end())
}

/// The re-runs that the test costs for each run.
pub fn score(seen: &[Seen]) -> f64 {
    let decay = 0.5_f64.powf(1.0 / HALF_LIFE);
    let (mut reruns, mut runs) = (0.0, 0.0);
    for seen in seen.iter().filter(|it| it.counts()) {
        let cost = seen.failed.filter(|_| seen.mark == Mark::Flake).map_or(0, |failed| failed.failures);
        (reruns, runs) = (reruns * decay + f64::from(cost), runs * decay + 1.0);
    }
    reruns / (runs + PRIOR_RUNS)
}
