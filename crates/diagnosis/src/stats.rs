//! What counts of runs and failures allow us to say.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF};
use statrs::stats_tests::{Alternative, fishers_exact};

/// Bounds and intervals hold with this probability.
pub const LEVEL: f64 = 0.95;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub runs: u32,
    pub failures: u32,
}

impl Tally {
    pub fn record(&mut self, failed: bool) {
        self.runs += 1;
        self.failures += u32::from(failed);
    }

    pub fn passes(self) -> u32 {
        self.runs - self.failures
    }

    pub fn rate(self) -> f64 {
        f64::from(self.failures) / f64::from(self.runs.max(1))
    }

    /// The exact (Clopper-Pearson) interval of the failure rate.
    pub fn interval(self) -> (f64, f64) {
        let tail = (1.0 - LEVEL) / 2.0;
        let quantile = |a: u32, b: u32, at: f64| Some(Beta::new(a.into(), b.into()).ok()?.inverse_cdf(at));
        (
            quantile(self.failures, self.passes() + 1, tail).unwrap_or(0.0),
            quantile(self.failures + 1, self.passes(), 1.0 - tail).unwrap_or(1.0),
        )
    }

    /// How many runs it takes to see a failure 999 times in 1,000, if the rate is as low as this tally allows.
    pub fn attempts_to_fail(self) -> u32 {
        if self.passes() == 0 {
            return 1;
        }
        (0.001_f64.ln() / (1.0 - self.interval().0).ln()).ceil().clamp(2.0, 200.0) as u32
    }
}

/// The chance that `trigger` would fail this much more than `control` if they were alike (Fisher's exact test).
pub fn chance_of_coincidence(trigger: Tally, control: Tally) -> f64 {
    let table = [trigger.failures, trigger.passes(), control.failures, control.passes()].map(u64::from);
    fishers_exact(&table, Alternative::Greater).unwrap_or(1.0)
}

/// The highest failure rate that could hide behind this many passes in a row.
pub fn rate_that_could_hide(passes: u32) -> f64 {
    1.0 - (1.0 - LEVEL).powf(1.0 / f64::from(passes.max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(failures: u32, runs: u32) -> Tally {
        Tally { runs, failures }
    }

    #[test]
    fn five_against_five_is_one_chance_in_252() {
        assert!((chance_of_coincidence(tally(5, 5), tally(0, 5)) - 1.0 / 252.0).abs() < 1e-9);
        assert!(chance_of_coincidence(tally(0, 5), tally(5, 5)) > 0.99);
    }

    #[test]
    fn intervals_match_the_closed_forms_at_the_edges() {
        let edge = 0.025_f64.powf(0.1);
        let (none, all) = (tally(0, 10).interval(), tally(10, 10).interval());
        assert!(none.0 == 0.0 && (none.1 - (1.0 - edge)).abs() < 1e-3, "{none:?}");
        assert!((all.0 - edge).abs() < 1e-3 && all.1 == 1.0, "{all:?}");
    }

    #[test]
    fn the_bound_approaches_the_rule_of_three() {
        assert!((rate_that_could_hide(300) - 0.01).abs() < 1e-4);
    }
}
