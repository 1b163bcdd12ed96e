//! How much of the jobs' time each optional part of a hunt may take.
//!
//! The whole sweeps take three plain runs, and these come on top. Few suites use more than a handful of them.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Allowance {
    SweepSample,
    Workers,
    AfterLeakers,
    LeakerRounds,
    LeakerRoundSample,
    StraightAfter,
    RepeatedDraws,
    RareDraws,
    RareLeaks,
    FurtherStarts,
    FurtherStartSample,
    OrderSeeds,
    RaceRuns,
    Lockstep,
    Ticks,
    Stalls,
    LeftThreads,
    Suspects,
    SeparateDraws,
    SecondRuns,
    LateWorkers,
    Overlaps,
    Alone,
    /// From here on, they are spent only on a test that has failed.
    ShortReplay,
    OtherSeeds,
    AfterCulprits,
    OwnTrials,
    Noise,
    NeverPassed,
}

impl Allowance {
    pub fn of(self, plain_run: Duration) -> Duration {
        // A share of a plain run, and the least that it comes to, so that a small suite gets every trial.
        let (share, seconds) = match self {
            // Five of these give the quick tests more hash seeds, and the readers of the clock awkward dates.
            Self::SweepSample => (0.1, 0.35),
            // Tests that were seen to share nothing. Only a use that went unseen could make them clash.
            Self::Workers => (0.05, 0.3),
            // One run finds most of the victims that reordering misses, and shows which tests clean up.
            Self::AfterLeakers => (0.4, 0.7),
            // Further rounds matter only where leakers overwrite each other, or a hash seed is needed too.
            Self::LeakerRounds => (0.25, 0.8),
            Self::LeakerRoundSample => (0.1, 0.3),
            // In suites whose tests clean up for each other, nothing else shows a victim.
            Self::StraightAfter => (0.3, 1.5),
            // A draw costs a millisecond within one process, and ten or more in a trial of its own.
            Self::RepeatedDraws => (0.25, 0.9),
            Self::SeparateDraws => (0.15, 1.0),
            Self::SecondRuns => (0.15, 0.4),
            // Test data that is wrong 3 times in 1,000 shows within 2,000 draws, 399 times in 400.
            Self::RareDraws => (0.5, 10.0),
            Self::RareLeaks => (0.05, 0.6),
            // With the sweeps, these give a small suite some 20 hash seeds, which miss 1 in 5 one time in 100.
            Self::FurtherStarts => (0.15, 3.0),
            Self::FurtherStartSample => (0.03, 0.15),
            // Aimed at the few tests that were seen to do what calls for them.
            Self::OrderSeeds | Self::Ticks => (0.1, 0.8),
            Self::Stalls | Self::LeftThreads => (0.15, 1.5),
            Self::LateWorkers => (0.4, 3.0),
            // For the tests that those have failed, each in a trial of its own.
            Self::Suspects => (0.3, 3.0),
            // A race that shows 1 time in 4 is missed by 20 runs 3 times in 1,000.
            Self::RaceRuns | Self::Lockstep => (2.0, 5.0),
            Self::Overlaps => (0.2, 1.1),
            // The reversed sweep has found the tests that need one other. This is for those that need any of many.
            Self::Alone => (0.1, 0.5),
            // A replay that takes longer counts towards a limit.
            Self::ShortReplay => (0.1, 0.1),
            Self::OtherSeeds => (0.4, 0.5),
            // A maintainer wants every victim, and a suite with a polluter is worth one more run.
            Self::AfterCulprits => (0.8, 1.0),
            // For the further victims of one root cause, after the runs that they share.
            Self::OwnTrials => (0.5, 1.5),
            // A wrong "broken" or "unknown" costs more than these do.
            Self::Noise => (1.0, 1.0),
            Self::NeverPassed => (1.0, 1.2),
        };
        plain_run.mul_f64(share).max(Duration::from_secs_f64(seconds))
    }
}
