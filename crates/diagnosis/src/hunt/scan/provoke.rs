//! Delays, ticks of the clock and orders, each aimed at the tests that were seen to do what it can upset.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::hunt::session::Session;
use crate::hunt::variables::tried;
use crate::{Boundary, Dimension, LONGEST_DELAY, Observations, PointKind, Setting, TestId, Trial};

/// Others only have to get ahead of a choice.
const BEFORE_A_CHOICE: u32 = 30;
/// So many of a test's workers each get a turn at being the late one.
const MOST_WORKERS: u32 = 3;
/// The least that the tests of one run take together.
const BATCH: Duration = Duration::from_millis(150);

pub async fn late_workers(step: Step<'_, '_>) {
    let settings = |seen: &Observations| {
        let all = (seen.workers > 0).then_some(Setting::StartDelay(LONGEST_DELAY));
        // Holding back the last one changes no order.
        let singly =
            (1..seen.workers.min(MOST_WORKERS + 1)).map(|nth| Setting::WorkerDelay { nth, millis: LONGEST_DELAY });
        let mut settings: Vec<_> = all.into_iter().chain(singly).collect();
        let second = settings.len().min(2);
        settings.splice(second..second, seen.uses_threads.then_some(Setting::WakeDelay(LONGEST_DELAY)));
        settings
    };
    provoke(step, Allowance::LateWorkers, &[&settings], (Dimension::Timing, "late workers")).await
}

pub async fn stalls(step: Step<'_, '_>) {
    let stall = |seen: &Observations, kind, millis| {
        points(seen, kind).map(|at| Setting::Stall { at, millis }).collect::<Vec<_>>()
    };
    let at_waits = |seen: &Observations| {
        [stall(seen, PointKind::Choice, BEFORE_A_CHOICE), stall(seen, PointKind::Deadline, LONGEST_DELAY)].concat()
    };
    // Most of these only make a time stamp.
    let at_reads = |seen: &Observations| stall(seen, PointKind::Time, LONGEST_DELAY);
    provoke(step, Allowance::Stalls, &[&at_waits, &at_reads], (Dimension::Timing, "a stall")).await
}

/// Midnight is also the end of a second, a minute and an hour.
pub async fn ticks(step: Step<'_, '_>) {
    let is_utc = step.session.options.now.offset().is_zero();
    let boundaries = &[Boundary::Midnight, Boundary::UtcMidnight][..if is_utc { 1 } else { 2 }];
    let at = |kind| {
        move |seen: &Observations| {
            let each = |at: String| {
                boundaries.iter().map(move |&boundary| Setting::Tick { boundary, at: at.clone(), passes: true })
            };
            points(seen, kind).flat_map(each).collect()
        }
    };
    let tiers: [Aim; 2] = [&at(PointKind::Time), &at(PointKind::LibraryTime)];
    provoke(step, Allowance::Ticks, &tiers, (Dimension::Clock, "midnight between two reads")).await
}

pub async fn order_seeds(step: Step<'_, '_>) {
    let untried = (Dimension::Seed, "other orders of sets and maps");
    provoke(step, Allowance::OrderSeeds, &[&Observations::order_seeds], untried).await
}

fn points(seen: &Observations, kind: PointKind) -> impl Iterator<Item = String> {
    seen.points.iter().filter(move |point| point.kind == kind).map(|point| point.at.clone())
}

/// The settings that may upset a test, the likeliest first.
type Aim<'f> = &'f dyn Fn(&Observations) -> Vec<Setting>;

/// Many tests share each run, which is quick but unfair to them. One that fails is then given a trial of its own.
async fn provoke(step: Step<'_, '_>, allowance: Allowance, tiers: &[Aim<'_>], untried: (Dimension, &str)) {
    let session = step.session;
    let suspects = RefCell::new(Vec::new());
    let run = async |batch: Trial| {
        let (run, mut settings) = (step.run(&batch).await, settings_by_test(&batch));
        for result in &run.results {
            let setting = settings.get_mut(&result.test).and_then(VecDeque::pop_front);
            let suspect = setting.filter(|_| result.outcome.failed());
            suspects.borrow_mut().extend(suspect.map(|setting| Trial::of([result.test]).under(&[setting])));
        }
        step.charge(&run)
    };
    let batches = tiers.iter().flat_map(|aim| batches(session, in_turns(session, aim)));
    let left = step.ration(session.allowance(allowance), session.options.jobs, batches, run).await;
    let left: HashSet<_> = left.iter().flat_map(|batch| &batch.tests).collect();
    session.leave_untried(untried.0, untried.1, left.len());
    let mut suspects = suspects.take();
    // A test that is unfit to run twice must not crowd out the others.
    let mut turns = HashMap::new();
    suspects.sort_by_cached_key(|it| *turns.entry(it.subject()).and_modify(|turn| *turn += 1).or_insert(0));
    step.record_within(session.allowance(Allowance::Suspects), session.options.jobs, suspects, untried).await
}

/// Every test's first setting comes before the second of any.
fn in_turns(session: &Session, aim: Aim) -> Vec<(TestId, Setting)> {
    let mut aimed_at = session.judged_with(|seen| !aim(seen).is_empty());
    aimed_at.retain(|&test| session.results.tally(test).passes() > 0);
    let of_test =
        |test: TestId| (0..).zip(tried(session, aim(&session.observed(test)))).map(move |(turn, it)| (turn, test, it));
    let mut all: Vec<_> = orders::sampled(session, aimed_at).into_iter().flat_map(of_test).collect();
    all.sort_by_key(|&(turn, ..): &(usize, _, _)| turn);
    all.into_iter().map(|(_, test, setting)| (test, setting)).collect()
}

fn batches(session: &Session, aimed: Vec<(TestId, Setting)>) -> Vec<Trial> {
    let (mut groups, mut filling) = (Vec::<(Duration, Vec<(TestId, Setting)>)>::new(), BTreeMap::new());
    let repeats = session.suite.capabilities.repeats;
    for (test, setting) in aimed {
        // A worker is let go early if the test waits for it, and most do.
        let wait = Duration::from_millis(setting.delay().map_or(0, |millis| millis / 10).into());
        let set_up = session.cost(&Trial::of([test])).saturating_sub(session.duration(test));
        let open = filling.entry((!repeats).then(|| setting.clone())).or_insert(usize::MAX);
        if groups.get(*open).is_none_or(|(time, _)| *time > BATCH.max(set_up * 3)) {
            *open = groups.len();
            groups.push(Default::default());
        }
        groups[*open].0 += session.duration(test) + wait;
        groups[*open].1.push((test, setting));
    }
    let trial = |(_, mut group): (_, Vec<(TestId, Setting)>)| {
        group.sort_by_key(|(test, _)| *test);
        let (tests, each): (_, Vec<_>) = group.into_iter().unzip();
        let trial = Trial { tests, ..Trial::default() };
        if repeats { Trial { each, ..trial } } else { trial.under(&each[..1]) }
    };
    groups.into_iter().map(trial).collect()
}

/// In the order in which each test gets them.
fn settings_by_test(batch: &Trial) -> HashMap<TestId, VecDeque<Setting>> {
    let mut settings = HashMap::<_, VecDeque<_>>::new();
    for (place, &test) in batch.tests.iter().enumerate() {
        settings.entry(test).or_default().extend(batch.each.get(place).or(batch.conditions.first()).cloned());
    }
    settings
}
