//! Failures that no variable explains.

use std::time::Duration;

use crate::hunt::allowance::Allowance;
use crate::hunt::case::{Conclusion, Want};
use crate::hunt::prober::Prober;
use crate::stats::Tally;
use crate::{Failure, FailureKind, Probe, TimeoutPolicy, Trial};

pub async fn is_upset_by_watching(prober: &mut Prober<'_, '_>, failure: &Failure) -> bool {
    let watched = prober.base().probing(Probe::Watch);
    prober.session.suite.capabilities.observes && prober.shows(&watched, &Want::like(failure), 1).await
}

/// Runs the test alone and pinned, to see whether it flips with nothing changed.
pub async fn noise(prober: &mut Prober<'_, '_>, is_likely: bool) -> Option<Conclusion> {
    let (session, alone) = (prober.session, prober.undisturbed(&prober.base()));
    let alone = Trial { fresh: prober.varies_by_process, ..alone };
    let is_mixed = |tally: Tally| tally.failures > 0 && tally.passes() > 0;
    let each = session.cost(&alone).max(Duration::from_millis(1));
    let affordable = (session.allowance(Allowance::Noise).div_duration_f64(each) as u32)
        .clamp(if alone.fresh { 20 } else { 5 }, 200);
    // Once it has flipped, a few more runs give a rate worth reporting.
    while is_likely && prober.alone.runs < if is_mixed(prober.alone) { affordable.min(10) } else { affordable } {
        let before = prober.alone.runs;
        prober.count_alone(&alone, if alone.exclusive { 1 } else { session.options.jobs }).await;
        if prober.alone.runs == before {
            break;
        }
    }
    let failure = prober.noise.clone().filter(|_| is_mixed(prober.alone))?;
    if failure.kind == FailureKind::Hang && prober.real_failure.is_none() {
        let waiting = Trial { timeout: TimeoutPolicy::Long, ..alone };
        if !prober.shows(&waiting, &Want::like(&failure), prober.alone.attempts_to_fail().min(20)).await {
            return Some(Conclusion::Cleared);
        }
    }
    Some(Conclusion::Noisy { failure, alone: prober.alone })
}
