//! Runs of the whole suite, each in a new order and under new conditions.

use std::cmp::Reverse;
use std::time::Duration;

use rand::RngExt;

use super::{Scan, leaks, moments, orders};
use crate::hunt::session::{Purpose, Session};
use crate::{Cause, Collect, Conditions, Dimension, Listing, Parallel, Probe, Setting, Stop, TestId, Trial};

/// So many sweeps run every test. The later ones leave out what is slow and has shown no reason to be there.
const FULL_SWEEPS: usize = 4;
const SWEEPS: usize = 8;
const THOROUGH_SWEEPS: usize = 16;

pub fn known_orders(session: &mut Session) -> Result<Scan, Stop> {
    let mut trials = Vec::new();
    for lead in &session.options.leads {
        let has_failed = |test: &TestId| lead.failures.iter().any(|(failed, _)| failed == test);
        let up_to_the_last = lead.order.iter().rposition(has_failed).map_or(lead.order.len(), |last| last + 1);
        trials.push(Trial::of(lead.order[..up_to_the_last].iter().copied()));
        if let Some(moment) = lead.at.filter(|_| session.tries(Dimension::Clock, Cause::Clock)) {
            trials.push(Trial::of(lead.order.iter().copied().filter(has_failed)).under(&[Setting::Clock(moment)]));
        }
    }
    trials.dedup();
    Ok(Scan::of(trials))
}

/// When the user names the tests, they may flip without all the others, which is much quicker to find.
pub fn named_tests_alone(session: &mut Session) -> Result<Scan, Stop> {
    Ok(Scan::of(session.wants_few().then(|| Trial::of(session.wanted()))))
}

pub fn named_tests_under_conditions(session: &mut Session) -> Result<Scan, Stop> {
    let named = Trial::of(session.wanted());
    let conditions = if session.wants_few() && !is_quick(session) { conditions(session) } else { Vec::new() };
    Ok(Scan::of(conditions.iter().filter(|it| !it.is_empty()).map(|it| named.under(it))))
}

pub fn whole_suite(session: &mut Session) -> Result<Scan, Stop> {
    let mut plan = plan(session);
    if session.tries(Dimension::Seed, Cause::HashSeed) {
        let mut seeds = vec![0; session.suite.tests.len()];
        let seeded = plan.iter().filter(|trial| trial.conditions.moves(&Setting::HashSeed(0)));
        seeded.flat_map(|trial| &trial.tests).for_each(|&test| seeds[test] += 1);
        let left_out = session.wanted().into_iter().filter(|&test| seeds[test] < SWEEPS).count();
        session.leave_untried(Dimension::Seed, "8 hash seeds", left_out);
    }
    let readers = session.wanted_with(|habits| habits.reads_clock);
    if let Some(last) = plan.iter().rfind(|trial| trial.conditions.iter().any(|it| it.cause() == Cause::Clock)) {
        let included: std::collections::HashSet<_> = last.tests.iter().collect();
        let left_out = readers.iter().filter(|test| !included.contains(test)).count();
        session.leave_untried(Dimension::Clock, "awkward dates", left_out);
    }
    let kept_apart = session.wanted().into_iter().filter(|&test| !session.may_overlap(test)).count();
    if session.tries(Dimension::Parallel, Cause::Parallel) && kept_apart > 0 {
        let why = format!(
            "{kept_apart} tests may talk to a service, so they never ran side by side; if each FLAKELAB_JOB gets its own database, --share-services allows it"
        );
        session.skip(Dimension::Parallel, why);
    }
    plan.extend(leaks::after_leakers(session).filter(|_| session.has_the_last_test()));
    if !session.wants_few() && session.lab.budget_spent().is_none() {
        // With the longest first, no job is left to finish one alone.
        plan.sort_by_cached_key(|trial| Reverse(trial.parallel.is_some() || trial.probe == Probe::Watch));
    }
    Ok(Scan::of(plan))
}

/// For each sweep: a new value of every seed, and some other variables moved.
pub fn conditions(session: &Session) -> Vec<Conditions> {
    let Variables { surroundings, clocks } = Variables::of(session);
    let mut rng = session.rng(Purpose::Conditions);
    let of_sweep = |index: usize| {
        let [hash, random, import] = [(); 3].map(|()| rng.random_range(1..10_000));
        let mut settings = vec![Setting::HashSeed(hash), Setting::RandomSeed(random)];
        settings.extend(session.suite.draws_at_import.then_some(Setting::ImportSeed(import)));
        settings.retain(|seed| session.tries(Dimension::Seed, seed.cause()));
        // The reversed run stays clear of other variables, so that none of them can hide what order does.
        if (1..FULL_SWEEPS).contains(&index) {
            settings.extend(surroundings.iter().filter_map(|values| values.get(index - 1)).cloned());
        }
        settings.extend(index.checked_sub(FULL_SWEEPS).and_then(|nth| clocks.get(nth)).cloned());
        settings.into_iter().collect()
    };
    (0..if session.options.thorough { THOROUGH_SWEEPS } else { SWEEPS }).map(of_sweep).collect()
}

pub fn plan(session: &Session) -> Vec<Trial> {
    let reorders = session.tries(Dimension::Order, Cause::Polluted);
    let everything: Vec<TestId> = if reorders { session.own().collect() } else { session.wanted() };
    let mut samples = samples(session);
    let mut rng = session.rng(Purpose::Shuffles);

    let mut trials = Vec::new();
    for (index, conditions) in conditions(session).into_iter().enumerate() {
        let is_full = index < FULL_SWEEPS || session.options.thorough;
        let tests = &if is_full { everything.clone() } else { samples.next().unwrap_or_default() };
        let order = match index {
            _ if !reorders => tests.clone(),
            0 => orders::up_to_own(session, session.suite.ids().rev()),
            _ => orders::shuffled(session.suite, tests, &mut rng),
        };
        let collect = if index == 0 && reorders || order.len() == session.suite.tests.len() {
            Collect::Suite
        } else {
            Collect::Any
        };
        // A shard's baseline ends with its own tests.
        let has_unseen_tests = order.iter().any(|&test| test >= session.own().end);
        let probe = if has_unseen_tests { Probe::Watch } else { Probe::None };
        if reorders || !conditions.is_empty() {
            trials.push(Trial { conditions, collect, probe, ..Trial::of(orders::wanted_last(session, order)) });
        }
    }

    let wanted = Trial::of(session.wanted());
    let mut singly = concurrency(session);
    if session.options.thorough {
        singly.extend(Variables::of(session).surroundings.into_iter().flatten());
    }
    trials.extend(singly.into_iter().map(|setting| wanted.under(&[setting])));
    if session.suite.watchable && session.tries(Dimension::Parallel, Cause::Parallel) {
        let tests = spread(session);
        // Forks can pose as workers, but only real ones get a database each.
        let fresh =
            session.options.thorough || !session.forks() || tests.iter().any(|&it| session.habits[it].uses_service);
        let spread = Trial { parallel: Some(Parallel::Workers(session.options.workers)), fresh, ..Trial::of(tests) };
        trials.extend(vec![spread; if session.options.thorough { 3 } else { 1 }]);
    }
    if session.options.thorough && session.tries(Dimension::Repeat, Cause::Repeat) {
        trials.push(Trial::of(wanted.tests.iter().flat_map(|&test| [test, test])));
    }
    // The later steps need a pinned process with the costly fixtures, which is best built meanwhile.
    let with_early_fixtures = wanted.tests.iter().find(|&&test| !session.habits[test].fixtures.early.is_empty());
    trials.extend(with_early_fixtures.filter(|_| session.forks()).map(|&test| Trial::of([test])));
    trials.retain(|trial| !trial.tests.is_empty());
    trials
}

/// The values that sweeps go through.
struct Variables {
    surroundings: Vec<Vec<Setting>>,
    clocks: Vec<Setting>,
}

impl Variables {
    fn of(session: &Session) -> Self {
        let tried = |dimension, values: Vec<Setting>| -> Vec<Setting> {
            values.into_iter().filter(|value| session.tries(dimension, value.cause())).collect()
        };
        let listings = [Listing::Reversed, Listing::Sorted, Listing::Scrambled];
        Self {
            surroundings: vec![
                tried(Dimension::Environment, session.suite.zones.iter().cloned().map(Setting::Timezone).collect()),
                tried(Dimension::Environment, session.suite.locales.iter().cloned().map(Setting::Locale).collect()),
                tried(Dimension::Files, listings.map(Setting::Listing).into()),
            ],
            clocks: tried(
                Dimension::Clock,
                moments::awkward(&session.options.now).into_iter().map(Setting::Clock).collect(),
            ),
        }
    }
}

/// For a runner whose tests run side by side within one process.
fn concurrency(session: &Session) -> Vec<Setting> {
    let settings = [Setting::Race, Setting::Race, Setting::Procs(1), Setting::Procs(16)].into_iter();
    settings.filter(|setting| !session.suite.watchable && session.tries(Dimension::Parallel, setting.cause())).collect()
}

fn is_quick(session: &Session) -> bool {
    session.durations[session.own()].iter().sum::<Duration>() < Duration::from_secs(1)
}

/// The tests for a run in workers. Cases that were seen to use nothing outside their process are only sampled.
fn spread(session: &Session) -> Vec<TestId> {
    let keeps_to_itself = |&test: &TestId| {
        let habits = &session.habits[test];
        !(habits.writes_files || habits.uses_service) && habits.holds.is_empty() && habits.reads.is_empty()
    };
    let (quiet, mut tests): (Vec<_>, Vec<_>) =
        session.own().filter(|&test| session.may_overlap(test)).partition(keeps_to_itself);
    tests.extend(if is_quick(session) { quiet } else { orders::sampled(session, quiet) });
    tests.sort_unstable();
    tests
}

/// The tests for each later sweep: those that have failed, those that read the clock, and then the quickest. If not
/// even the quickest all fit, they take turns.
fn samples(session: &Session) -> impl Iterator<Item = Vec<TestId>> {
    let readers = orders::by_worth(session, session.wanted_with(|habits| habits.reads_clock));
    let mut others = orders::sampled(session, session.wanted_with(|habits| !habits.reads_clock));
    let quickest = others.iter().take_while(|&&test| session.durations[test] < orders::QUICK).count();
    let always = if session.wants_few() || is_quick(session) { session.wanted() } else { session.candidates() };
    let allowance = session.own_part(session.allowance(0.15) + Duration::from_millis(600));
    std::iter::repeat_with(move || {
        let mut sample = orders::affordable(session, [&readers[..], &others].concat(), allowance);
        others[..quickest].rotate_left(sample.len().saturating_sub(readers.len()).min(quickest));
        sample.extend(&always);
        sample.sort_unstable();
        sample.dedup();
        sample
    })
}
