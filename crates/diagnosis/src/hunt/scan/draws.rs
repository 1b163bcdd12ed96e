//! Many seeds for the tests that draw random values.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use rand::RngExt;

use super::step::Step;
use super::{leaks, orders};
use crate::hunt::allowance::Allowance;
use crate::hunt::session::Purpose;
use crate::{Cause, Dimension, Probe, Setting, TestId, TestResult, Trial};

const STRETCH: Duration = Duration::from_millis(500);
/// A test that got fewer is reported as untried.
const ENOUGH: u32 = 100;
/// For a test that draws its data.
const DATA_SEEDS: u32 = 2_000;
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
    let data = repeat(&step, true, Allowance::RareDraws, session.effort.random_seeds.max(DATA_SEEDS)).await;
    let others = repeat(&step, false, Allowance::RepeatedDraws, session.effort.random_seeds).await;
    let left = [data, others].concat();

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
    let drawing = session.swept().into_iter().filter(|&test| session.observed(test).draws_data).collect();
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

/// The tests take turns until each has had its seeds or the allowance is spent, since a test's first run says little
/// about how quick its repeats are. Returns the seeds that cannot be tried in this way.
async fn repeat(step: &Step<'_, '_>, is_data: bool, allowance: Allowance, seeds: u32) -> Vec<Stretch> {
    let (session, allowance) = (step.session, step.session.allowance(allowance));
    let drawing = orders::by_worth(session, session.judged_with(|seen| seen.draws && seen.draws_data == is_data));
    // Setting a trial up must not take more than the seeds do.
    let alone = |test| session.cost(&Trial::of([test]));
    let tests = orders::affordable_at(drawing.clone(), allowance, |test| alone(test) * 2 + session.overhead() * 2);
    let first = session.rng(Purpose::Draws).random_range(10_000..90_000);
    let mut stretches = Vec::new();
    for &test in &tests {
        let share = (allowance / tests.len() as u32).saturating_sub(alone(test));
        let time = STRETCH.max(alone(test) * 4).min(share);
        let most = (time.div_duration_f64(session.duration(test)) as u32).clamp(1, seeds);
        let stretch = |done| (done / most, Stretch { test, first: first + done, count: most.min(seeds - done) });
        stretches.extend((0..seeds).step_by(most as usize).map(stretch));
    }
    stretches.sort_by_key(|(turn, _)| *turn);

    let (spent, served) = (Cell::new(Duration::ZERO), RefCell::new(HashMap::new()));
    let perform = async |stretch: Stretch| {
        let expected = alone(stretch.test) + session.duration(stretch.test) * stretch.count;
        spent.update(|spent| spent + expected);
        let (left, took) = in_one_process(step, stretch).await;
        spent.update(|spent| spent - expected + took);
        *served.borrow_mut().entry(stretch.test).or_insert(0) += stretch.count;
        left
    };
    let affordable = stretches.into_iter().take_while(|_| spent.get() < allowance);
    let left =
        stream::iter(affordable).map(|(_, stretch)| perform(stretch)).buffered(session.options.jobs).collect().await;
    let served = served.borrow().values().filter(|&&seeds| seeds >= ENOUGH).count();
    session.leave_untried(Dimension::Seed, "100 random seeds", drawing.len() - served);
    left
}

/// Repeats the test, which is quick but unfair to it. A seed that fails it is then given a proper trial of its own.
/// Returns the seeds that could not be tried in this way, and the charge.
async fn in_one_process(step: &Step<'_, '_>, stretch: Stretch) -> (Stretch, Duration) {
    let Stretch { test, count, .. } = stretch;
    let has_failed_alone = || step.session.results.failures(test).any(|result| result.trial().tests == [test]);
    if has_failed_alone() {
        return (stretch.after(count), Duration::ZERO);
    }
    let tests = vec![test; count as usize];
    let run = step.run(&Trial { tests, probe: Probe::Reseed, ends_at_failure: true, ..stretch.trial(0) }).await;
    // The repeats end early if a cache or a wide fixture keeps the first draw.
    let Some(nth) = run.results.iter().position(|result| result.outcome.failed()) else {
        return (stretch.after(run.results.len() as u32), step.charge(&run));
    };
    let took = step.charge(&run) + step.record(stretch.trial(nth as u32)).await;
    (stretch.after(if has_failed_alone() { count } else { nth as u32 + 1 }), took)
}
