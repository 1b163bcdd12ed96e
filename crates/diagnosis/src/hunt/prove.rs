//! A finding stands only if the commands printed with it do what it says, in fresh processes.

use std::collections::BTreeMap;

use futures::future::{join, join_all};
use tracing::debug;

use super::case::{Arm, Case, Cofactor, Conclusion, Doubt, Factor, Want};
use super::prober::Prober;
use super::session::Session;
use crate::shrink::shrink;
use crate::stats::Tally;
use crate::{Cause, Claim, Collect, Failure, Setting, Trial};

/// Gets a command for each arm that has none yet.
pub async fn run_commands(session: &Session<'_>, case: &mut Case) {
    let Case { factor, failure, trigger, control, .. } = case;
    join(
        run_command(session, factor, trigger, Some(failure), false),
        run_command(session, factor, control, None, false),
    )
    .await;
}

async fn run_command(
    session: &Session<'_>,
    factor: &Factor,
    arm: &mut Arm,
    failure: Option<&Failure>,
    exclusive: bool,
) {
    if arm.command.is_none() {
        let attempts = if failure.is_some() { arm.tally.attempts_to_fail() } else { 1 };
        let trial = Trial { exclusive, ..spelt_out(session, factor, &arm.trial) };
        arm.command =
            session.commands(Claim { trial, failures: vec![failure.cloned()], attempts }).await.pop().flatten();
    }
}

/// The control comes first, since the trigger is of no use without it.
async fn one_at_a_time(session: &Session<'_>, case: &mut Case) {
    run_command(session, &case.factor, &mut case.control, None, true).await;
    if case.control.command.is_some() {
        run_command(session, &case.factor, &mut case.trigger, Some(&case.failure), true).await;
    }
}

/// A test is called broken only if a plain command fails it too. One command stands for each distinct failure.
pub async fn check_broken(session: &Session<'_>) {
    let mut distinct = BTreeMap::new();
    for (&test, conclusion) in session.conclusions.borrow().iter() {
        if let Conclusion::AlwaysFails { failure, .. } = conclusion {
            distinct.entry(failure.signature.clone()).or_insert(test);
        }
    }
    let passes = |&test| Claim { trial: Trial::of([test]).importing(&[]), failures: vec![None], attempts: 1 };
    let mut commands = join_all(distinct.values().map(|test| session.commands(passes(test)))).await.into_iter();
    distinct.retain(|_, _| commands.next().is_some_and(|commands| commands.iter().any(Option::is_some)));
    for conclusion in session.conclusions.borrow_mut().values_mut() {
        if let Conclusion::AlwaysFails { failure, alone, .. } = conclusion
            && distinct.contains_key(&failure.signature)
        {
            *conclusion = Conclusion::Unclear { failure: failure.clone(), alone: *alone, why: Doubt::OnlyInTrials };
        }
    }
}

/// The trial as a command should give it: the cause's value is stated even if it is this machine's own, and only
/// the files that it names are collected.
pub fn spelt_out(session: &Session, factor: &Factor, trial: &Trial) -> Trial {
    let is_the_cause = |own: &Setting| matches!(factor, Factor::Setting(cause) if cause.same_variable(own));
    let unstated = session.suite.ambient.filter(|own| is_the_cause(own) && !trial.conditions.moves(own));
    let trial = trial.under(&unstated);
    if matches!(trial.collect, Collect::Also(_)) { trial } else { trial.importing(&[]) }
}

/// Gets the commands, and adds to them what the trials took for granted: a quiet machine, pinned seeds and the other
/// test files.
pub async fn settle(prober: &mut Prober<'_, '_>, case: &mut Case) {
    let session = prober.session;
    run_commands(session, case).await;
    if case.is_proven() {
        return;
    }
    debug!("{}: its commands did not hold as they were", session.suite.tests[prober.test].name);
    // A race is lost now and then without any delay.
    let is_noisy = case.control.tally.failures > 0 || case.causes().contains(&Cause::Timing);
    for _ in 0..if is_noisy { 4 } else { 1 } {
        one_at_a_time(session, case).await;
    }
    for seed in [Setting::HashSeed(0), Setting::RandomSeed(0), Setting::ImportSeed(0)] {
        let can_matter = match seed {
            Setting::HashSeed(_) => !session.suite.ruled_out.contains(&Cause::HashSeed),
            Setting::RandomSeed(_) => case.trigger.trial.involved().any(|&test| session.observed(test).draws),
            _ => session.suite.draws_at_import && case.factor.culprits().is_empty(),
        };
        if can_matter && !case.is_proven() && !case.trigger.trial.conditions.moves(&seed) {
            let mut pinned = case.changed(|trial| trial.under(std::slice::from_ref(&seed)));
            one_at_a_time(session, &mut pinned).await;
            if pinned.is_proven() {
                *case = pinned;
            }
        }
    }
    if !case.is_proven()
        && !session.suite.ruled_out.contains(&Cause::Import)
        && !matches!(case.factor, Factor::Importing(_))
    {
        add_imports(prober, case).await;
    }
}

/// Finds the other test files that have to be imported for the trigger to fail and the control to pass.
async fn add_imports(prober: &mut Prober<'_, '_>, case: &mut Case) {
    let (session, unimported) = (prober.session, case.trigger.trial.importing(&[]));
    let tries = case.trigger.tally.attempts_to_fail();
    let trigger_needs_them =
        !prober.judge(&vec![unimported.clone(); tries as usize], &Want::Pass).await.contains(&false);
    let mut holds = async |units: &[String]| {
        prober.shows(&case.control.trial.importing(units), &Want::Pass, 1).await
            && prober.shows(&case.trigger.trial.importing(units), &Want::like(&case.failure), tries).await
    };
    let everything = session.suite.units(session.suite.ids());
    if holds(&[]).await || !holds(&everything).await {
        return;
    }
    let each_holds = async |lists: Vec<Vec<String>>| {
        let mut answers = Vec::new();
        for list in lists {
            answers.push(!answers.contains(&true) && holds(&list).await);
        }
        answers
    };
    let units = shrink(&everything, 2, 1, each_holds).await;
    *case = case.changed(|trial| trial.importing(&units));
    if trigger_needs_them {
        let control = Arm { trial: unimported, tally: Tally { runs: tries, failures: 0 }, command: None };
        case.cofactors.push(Cofactor { cause: Some(Cause::Import), control });
    }
    one_at_a_time(session, case).await
}
