//! Many seeds for the tests that draw random values.

use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use rand::RngExt;

use super::step::Step;
use super::{leaks, orders};
use crate::hunt::allowance::Allowance;
use crate::hunt::session::{Purpose, Session};
use crate::{Cause, Dimension, Probe, Setting, TestId, TestResult, Trial};

const STRETCH: Duration = Duration::from_millis(500);
/// A test that got fewer is reported as untried.
const ENOUGH: u32 = 100;
/// For a test that draws its data.
const DATA_SEEDS: u32 = 1_500;
/// These miss a leak of 1 draw in 8 one time in 200.
const LEAK_SEEDS: u32 = 40;

/// Some of one test's seeds.
#[derive(Clone, Copy)]
struct Stretch {
    test: TestId,
    first: u32,
    count: u32,
}

pub async fn many_seeds(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Seed, Cause::Random) {
        return;
    }
    let first = session.rng(Purpose::Draws).random_range(10_000..90_000);
    let mut stretches = Vec::new();
    let data = share_out(session, true, Allowance::RareDraws, session.effort.random_seeds.max(DATA_SEEDS));
    let others = share_out(session, false, Allowance::RepeatedDraws, session.effort.random_seeds);
    for (test, seeds) in data.into_iter().chain(others) {
        // Short stretches spread a slow test's seeds over the jobs.
        let time = STRETCH.max(session.cost(&Trial::of([test])) * 4);
        let most = (time.div_duration_f64(session.duration(test)) as u32).max(10);
        let stretch = |done| Stretch { test, first: first + done, count: most.min(seeds - done) };
        stretches.extend((0..seeds).step_by(most as usize).map(stretch));
    }
    let left = stream::iter(stretches).map(|stretch| in_one_process(&step, stretch));
    let left: Vec<_> = left.buffered(session.options.jobs).collect().await;

    // A test that cannot draw twice in one process needs a process for each seed. They take turns.
    let rounds = 0..left.iter().map(|it| it.count).max().unwrap_or(0);
    let trials = rounds.flat_map(|nth| left.iter().filter(move |it| nth < it.count).map(move |it| it.trial(nth)));
    let allowance = session.allowance(Allowance::SeparateDraws);
    step.record_within(allowance, session.options.jobs, trials, (Dimension::Seed, "all of its random seeds")).await
}

/// A test that leaks only for some draws has probably not been seen to leak. The suite runs after it when it does.
pub async fn rare_leaks(step: Step<'_, '_>) {
    let session = step.session;
    if !session.tries(Dimension::Seed, Cause::Random) || !session.tries(Dimension::Order, Cause::Polluted) {
        return;
    }
    let drawing = session.suspects.clone().filter(|&test| session.observed(test).draws_data).collect();
    let allowance = session.allowance(Allowance::RareLeaks);
    let cost = |test| session.duration(test) * LEAK_SEEDS;
    let watch = async |test: TestId| {
        let each = (1..=LEAK_SEEDS).map(Setting::RandomSeed).collect();
        let run = step.run(&Trial { each, probe: Probe::Watch, ..Trial::of(vec![test; LEAK_SEEDS as usize]) }).await;
        let known = &session.observed(test).leaks;
        let is_new =
            |it: &TestResult| it.observations.iter().flat_map(|seen| &seen.leaks).any(|it| !known.contains(it));
        let seeds = (1..).zip(&run.results).filter(|(_, result)| is_new(result)).map(|(seed, _)| seed);
        for seed in seeds.take(2).collect::<Vec<_>>() {
            let followers = leaks::followers(session, Allowance::LeakerRoundSample);
            step.record(leaks::trial(session, &[test], followers).under(&[Setting::RandomSeed(seed)])).await;
        }
    };
    let set_up = |test| session.cost(&Trial::of([test]).probing(Probe::Watch)) * 5;
    join_all(
        orders::affordable_at(orders::sampled(session, drawing), allowance, |it| cost(it) + set_up(it))
            .into_iter()
            .map(watch),
    )
    .await;
}

impl Stretch {
    fn trial(self, nth: u32) -> Trial {
        Trial::of([self.test]).under(&[Setting::RandomSeed(self.first + nth)])
    }

    fn after(self, done: u32) -> Self {
        Self { first: self.first + done, count: self.count.saturating_sub(done), ..self }
    }
}

/// Repeats the test, which is quick but unfair to it. A seed that fails it is then given a proper trial of its own.
/// Returns the seeds that could not be tried in this way.
async fn in_one_process(step: &Step<'_, '_>, stretch: Stretch) -> Stretch {
    let Stretch { test, count, .. } = stretch;
    let has_failed_alone = || step.session.results.failures(test).any(|result| result.trial().tests == [test]);
    if has_failed_alone() {
        return stretch.after(count);
    }
    let tests = vec![test; count as usize];
    let run = step.run(&Trial { tests, probe: Probe::Reseed, ends_at_failure: true, ..stretch.trial(0) }).await;
    // The repeats end early if a cache or a wide fixture keeps the first draw.
    let Some(nth) = run.results.iter().position(|result| result.outcome.failed()) else {
        return stretch.after(run.results.len() as u32);
    };
    step.record(stretch.trial(nth as u32)).await;
    stretch.after(if has_failed_alone() { count } else { nth as u32 + 1 })
}

/// Shares the allowance equally, passing what the quick tests do not need on to the slower ones.
fn share_out(session: &Session, is_data: bool, allowance: Allowance, most: u32) -> Vec<(TestId, u32)> {
    let mut left = session.allowance(allowance);
    let drawing = orders::by_worth(session, session.judged_with(|seen| seen.draws && seen.draws_data == is_data));
    // Setting a trial up must not take more than the seeds do.
    let alone = |test| session.cost(&Trial::of([test]));
    let mut tests = orders::affordable_at(drawing.clone(), left, |test| alone(test) * 2 + session.overhead() * 2);
    tests.sort_by_key(|&test| session.duration(test));

    let mut shares = Vec::new();
    for (done, &test) in tests.iter().enumerate() {
        let share = (left / (tests.len() - done) as u32).saturating_sub(alone(test));
        let seeds = (share.div_duration_f64(session.duration(test)) as u32).clamp(1, most);
        left = left.saturating_sub(alone(test) + session.duration(test) * seeds);
        shares.push((test, seeds));
    }
    let served = shares.iter().filter(|(_, seeds)| *seeds >= ENOUGH).count();
    session.leave_untried(Dimension::Seed, "100 random seeds", drawing.len() - served);
    shares
}
