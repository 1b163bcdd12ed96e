//! Turns a variation that gives what is wanted into a confirmed case, if it holds up.

use super::cofactors;
use super::confirm::pair;
use super::culprits::fewest_culprits;
use super::settings::{clearest, neutralised};
use crate::hunt::case::{Case, Factor, Want, is_provoked};
use crate::hunt::prober::Prober;
use crate::{Setting, TestId, Trial, Turns};
use flakelab_common::add_new;

pub async fn case(prober: &mut Prober<'_, '_>, with: Trial, want: &Want) -> Option<Case> {
    let with = clearest(prober, with, want).await;
    let (factor, without) = difference(prober, &with, want).await?;
    let (trigger, control) = if *want == Want::Pass { (without, with) } else { (with, without) };
    let mut case = pair(prober, factor, trigger, control).await?;

    // The search took the failure to be certain. If it is not, a needless culprit may have slipped through.
    if let Factor::After(culprits) = &case.factor
        && culprits.len() > 1
        && (case.trigger.tally.passes() > 0 || has_failed_after_only_some(prober, culprits, want))
    {
        let tries = case.trigger.tally.attempts_to_fail().max(2);
        let fewer = fewest_culprits(prober, &case.control.trial, culprits, want, tries).await;
        if fewer.len() < culprits.len() {
            return Box::pin(self::case(prober, case.control.trial.after(&fewer), want)).await;
        }
    }
    if *want != Want::Pass {
        cofactors::among_moved(prober, &mut case).await;
    }
    let culprits = Some(case.factor.culprits().to_vec()).filter(|culprits| !culprits.is_empty());
    add_new(&mut prober.session.known_culprits.borrow_mut(), culprits);
    Some(case)
}

/// The one thing that sets `with` apart, and the trial without it.
async fn difference(prober: &mut Prober<'_, '_>, with: &Trial, want: &Want) -> Option<(Factor, Trial)> {
    let culprits = with.before().to_vec();
    let lone = Trial { tests: vec![prober.test], earlier: Vec::new(), parallel: None, ..with.clone() };
    for setting in with.conditions.iter().filter(|_| !culprits.is_empty() && *want != Want::Pass) {
        if let Some(placebo) = setting.placebo()
            && fails_placebo(prober, setting, &with.under(&[placebo]), want).await
        {
            return None;
        }
    }
    Some(match (with.other(), with.conditions.first()) {
        (Some(&other), _) => (Factor::Beside(other), lone),
        _ if !with.earlier.is_empty() => (Factor::SecondRun, lone),
        _ if culprits == [prober.test] && *want != Want::Pass => (Factor::SecondTime, lone),
        _ if !culprits.is_empty() && *want == Want::Pass => (Factor::NotAfter(culprits), lone),
        _ if clashes(prober, with, want).await => (Factor::Among(culprits), lone),
        _ if !culprits.is_empty() => (Factor::After(culprits), lone),
        (_, setting) => {
            let setting = setting?;
            let without = neutralised(prober, with, setting, want).await;
            let has_placebo = *want != Want::Pass && is_provoked(with) && without.conditions.moves(setting);
            if has_placebo && fails_placebo(prober, setting, &without, want).await {
                return None;
            }
            let failing = if *want == Want::Pass { &without } else { with };
            let mut values = failing.conditions.iter().chain(&*prober.session.suite.ambient);
            (Factor::Setting(values.find(|it| it.same_variable(setting)).unwrap_or(setting).clone()), without)
        }
    })
}

/// If so, it is flakelab's machinery that upsets the test, and nothing more is made of that setting.
async fn fails_placebo(prober: &mut Prober<'_, '_>, setting: &Setting, placebo: &Trial, want: &Want) -> bool {
    let fails = prober.judge(&[placebo.clone(), placebo.clone()], want).await == [true; 2];
    prober.upset_by.extend(fails.then(|| setting.clone()));
    fails
}

/// Whether it fails because the others run at the same time, and not because of what they leave behind.
async fn clashes(prober: &mut Prober<'_, '_>, with: &Trial, want: &Want) -> bool {
    let one_at_a_time = with.without(&Turns::SETTINGS[0]).under(&[Setting::Procs(1)]);
    prober.runs_beside(with.before()) && !prober.shows(&one_at_a_time, want, 1).await
}

fn has_failed_after_only_some(prober: &Prober, culprits: &[TestId], want: &Want) -> bool {
    let mut failures = prober.session.results.of(prober.test).filter(|it| want.is_met_by(it.outcome()));
    failures.any(|it| !it.follows(culprits) && culprits.chunks(1).any(|culprit| it.follows(culprit)))
}
