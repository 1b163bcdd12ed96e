//! A scan only finds suspects, so it may move several variables at once. Separate trials confirm them.

mod aimed;
mod baseline;
mod change;
mod draws;
mod exposure;
mod leaks;
mod never_passed;
mod orders;
mod overlaps;
mod provoke;
mod starts;
mod step;
mod sweeps;

use futures::future::{join, join3, join4, join5};

pub use self::baseline::{baseline, forks_disagree};
pub use self::exposure::after_culprits;
pub use self::never_passed::look_harder;
use self::step::Step;
use super::allowance::Allowance::*;
use super::session::Session;

pub async fn run(session: &Session<'_>) {
    if session.effort.ends_when_explained {
        cheapest_first(session).await
    } else {
        all_at_once(session).await
    }
    session.progress.has_scanned.set(true);
    session.wake();
}

/// The order of these lines is the order in which they get a job: long ones and likely finds first.
async fn all_at_once(session: &Session<'_>) {
    let step = |allowance| Step::new(session, allowance);
    let reported = sweeps::reported_orders(step(None));
    let after_change = change::suite_after_it(step(None));
    let first_sweep = step(None);
    let threads = provoke::late_workers(step(Some(LateWorkers)));
    let first_leak_run = step(Some(AfterLeakers));
    let (other_sweeps, overlaps) = (step(None), step(Some(Overlaps)));
    let draws = draws::many_seeds(step(Some(RepeatedDraws)));
    let provoked = join5(
        provoke::stalls(step(None)),
        provoke::ticks(step(None)),
        provoke::order_seeds(step(None)),
        aimed::left_threads(step(None)),
        join(aimed::lockstep(step(None)), aimed::more_race_runs(step(None))),
    );
    let (starts, rare_leaks) = (starts::further_starts(step(None)), draws::rare_leaks(step(None)));
    let (rounds, pairs) = (step(Some(LeakerRounds)), step(Some(StraightAfter)));
    let second_runs = aimed::second_runs(step(Some(SecondRuns)));
    let alone = step(Some(Alone));

    let mut plan = sweeps::plan(session);
    let first = first_sweep.record_all(plan.drain(..plan.len().min(1)).collect());
    let others = other_sweeps.record_all(plan);
    let by_order = async {
        if session.suspects.end == session.suite.tests.len() {
            join(first, leaks::after_leakers(first_leak_run)).await;
        } else {
            // A shard meets the tests after its own in the reversed sweep.
            first.await;
            leaks::after_leakers(first_leak_run).await;
        }
        session.progress.has_reordered.set(true);
        session.wake();
        // These are better aimed once it is known which tests clean up, and which have failed already.
        let leaks = join(leaks::without_cleaners(rounds), leaks::straight_after(pairs));
        join3(leaks, overlaps::forced(overlaps), aimed::each_alone(alone)).await
    };
    join5(
        join(reported, after_change),
        by_order,
        join4(threads, others, draws, second_runs),
        provoked,
        join(starts, rare_leaks),
    )
    .await;
}

/// The named tests may flip without all the others, which is much quicker to find.
async fn cheapest_first(session: &Session<'_>) {
    let step = |allowance| Step::new(session, allowance);
    baseline::rest(step(None)).await;
    sweeps::reported_orders(step(None)).await;
    sweeps::judged_alone(step(None)).await;
    draws::many_seeds(step(Some(RepeatedDraws))).await;
    provoke::order_seeds(step(None)).await;
    sweeps::judged_under_conditions(step(None)).await;
    step(None).record_all(sweeps::plan(session)).await;
    leaks::after_leakers(step(Some(AfterLeakers))).await;
    leaks::without_cleaners(step(Some(LeakerRounds))).await;
    leaks::straight_after(step(Some(StraightAfter))).await;
    aimed::second_runs(step(Some(SecondRuns))).await;
    draws::rare_leaks(step(None)).await;
    provoke::late_workers(step(Some(LateWorkers))).await;
    provoke::stalls(step(None)).await;
    provoke::ticks(step(None)).await;
    aimed::left_threads(step(None)).await;
    aimed::lockstep(step(None)).await;
    aimed::more_race_runs(step(None)).await;
    starts::further_starts(step(None)).await;
    overlaps::forced(step(Some(Overlaps))).await;
    aimed::each_alone(step(Some(Alone))).await;
}
