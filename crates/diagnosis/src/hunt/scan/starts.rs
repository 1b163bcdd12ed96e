//! Further processes, for what only a start can change: the variables of another machine, and more hash seeds.

use rand::RngExt;

use super::orders;
use super::step::Step;
use crate::hunt::allowance::Allowance;
use crate::hunt::session::{Purpose, Session};
use crate::hunt::variables::tried;
use crate::{Cause, Collect, Conditions, Dimension, Setting, TestId, Trial};

const MOST_HASH_SEEDS: usize = 12;

pub async fn further_starts(step: Step<'_, '_>) {
    let session = step.session;
    let time = session.own_part(Allowance::FurtherStartSample);
    let mut rng = session.rng(Purpose::HashSeeds);
    let (mut variables, mut hashing) = (tried(session, session.suite.variables.clone()), hashing(session));
    variables.retain(|value| !readers(session, std::slice::from_ref(value)).is_empty());
    let affordable = session.allowance(Allowance::FurtherStarts).div_duration_f64(session.suite.start_up) as usize;
    let seeds = if hashing.is_empty() { 0 } else { affordable.min(MOST_HASH_SEEDS * session.effort.scale as usize) };
    let start = |nth: usize| {
        let (mut conditions, mut tests) = (Conditions::default(), Vec::new());
        if nth == 0 && !variables.is_empty() {
            let readers = readers(session, &variables);
            tests = orders::affordable(session, readers.clone(), time * 4);
            session.leave_untried(Dimension::Environment, "other variables", readers.len() - tests.len());
            conditions.extend(variables.clone());
        }
        if nth < seeds {
            let sample = orders::affordable(session, hashing.clone(), time);
            hashing.rotate_left(sample.len());
            tests.extend(sample);
            conditions.set(Setting::HashSeed(rng.random_range(1..10_000)));
        }
        tests.sort_unstable();
        tests.dedup();
        Trial { conditions, collect: Collect::Any, fresh: true, ..Trial::of(tests) }
    };
    let trials = (0..seeds.max(1)).map(start).filter(|trial| !trial.tests.is_empty()).collect();
    step.record_all(trials).await
}

/// Those that read one of them come first, and then, if importing reads one, all others. A test that is skipped here
/// is left out, since `CI` may turn on one that is meant for no other machine.
fn readers(session: &Session, values: &[Setting]) -> Vec<TestId> {
    let has_one =
        |names: &[String]| values.iter().any(|it| matches!(it, Setting::Variable(name, _) if names.contains(name)));
    let at_import = has_one(&session.suite.reads_at_import);
    let mut tests = session.judged_with(|seen| at_import || has_one(&seen.reads_variables));
    tests.retain(|&test| session.results.tally(test).runs > 0);
    tests = orders::by_worth(session, tests);
    tests.sort_by_key(|&test| !has_one(&session.observed(test).reads_variables));
    tests
}

fn hashing(session: &Session) -> Vec<TestId> {
    let is_tried = session.tries(Dimension::Seed, Cause::HashSeed);
    orders::sampled(session, session.judged_with(|seen| is_tried && seen.uses_sets))
}
