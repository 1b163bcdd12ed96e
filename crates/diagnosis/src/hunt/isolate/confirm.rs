//! New trials, not the ones that raised the suspicion, decide whether a cause is real.

use std::collections::BTreeMap;

use super::companions;
use super::culprits::fewest_culprits;
use super::probing::{Prober, Want};
use crate::hunt::case::{Arm, Case, Factor, is_provoked};
use crate::hunt::scan::moments;
use crate::stats::{Tally, chance_of_coincidence};
use crate::{Failure, Listing, Outcome, Setting, Stop, TestId, Trial};

/// Five failures against five passes is one chance in 252.
const CLEAN_RUNS: u32 = 5;
/// Anything less clean is looked at after each of these counts, so the bar is higher.
const NOISY_RUNS: [u32; 4] = [10, 20, 40, 80];
const NOISY_BAR: f64 = 0.0005;

pub struct Confirmed {
    pub failure: Failure,
    pub trigger: Arm,
    pub control: Arm,
    waits_at: Option<String>,
    leaves_files: bool,
    others: BTreeMap<TestId, String>,
}

/// Turns a variation that gives what is wanted into a confirmed case, if it holds up.
pub fn case(prober: &mut Prober, with: Trial, want: &Want) -> Result<Option<Case>, Stop> {
    let culprits = with.before().to_vec();
    let lone = Trial { tests: vec![prober.test], earlier: Vec::new(), parallel: None, ..with.clone() };
    let (factor, without) = match (with.other(), with.conditions.first()) {
        (Some(&other), _) => (Factor::Beside(other), lone),
        _ if !with.earlier.is_empty() => (Factor::SecondRun, lone),
        _ if culprits == [prober.test] && *want != Want::Pass => (Factor::SecondTime, lone),
        _ if !culprits.is_empty() && *want == Want::Pass => (Factor::NotAfter(culprits), lone),
        _ if !culprits.is_empty() => (Factor::After(culprits), lone),
        (_, Some(setting)) => {
            let without = neutralised(prober, &with, setting, want)?;
            if *want != Want::Pass
                && is_provoked(&without)
                && prober.judge(&[without.clone(), without.clone()], want)? == [true; 2]
            {
                prober.upset_by.push(setting.cause());
                return Ok(None);
            }
            let failing = if *want == Want::Pass { &without } else { &with };
            let stated =
                failing.conditions.iter().chain(&*prober.session.suite.ambient).find(|it| it.same_variable(setting));
            (Factor::Setting(stated.unwrap_or(setting).clone()), without)
        }
        (None, None) => return Ok(None),
    };
    let (trigger, control) = if *want == Want::Pass { (without, with) } else { (with, without) };
    let Some(mut case) = pair(prober, factor, trigger, control)? else { return Ok(None) };

    // The search took the failure to be certain. If it is not, a needless culprit may have slipped through.
    if let Factor::After(culprits) = &case.factor
        && culprits.len() > 1
        && (case.trigger.tally.passes() > 0 || has_failed_after_only_some(prober, culprits, want))
    {
        let tries = case.trigger.tally.attempts_to_fail().max(2);
        let fewer = fewest_culprits(prober, &case.control.trial, culprits, want, tries)?;
        if fewer.len() < culprits.len() {
            return self::case(prober, case.control.trial.after(&fewer), want);
        }
    }
    if *want != Want::Pass {
        companions::add(prober, &mut case)?;
    }
    let culprits = case.factor.culprits().to_vec();
    if !culprits.is_empty() && !prober.session.known_culprits.contains(&culprits) {
        prober.session.known_culprits.push(culprits);
    }
    Ok(Some(case))
}

fn has_failed_after_only_some(prober: &Prober, culprits: &[TestId], want: &Want) -> bool {
    let mut failures = prober.session.sightings.of(prober.test).filter(|it| want.is_met_by(it.outcome()));
    failures.any(|it| !it.follows(culprits) && culprits.chunks(1).any(|culprit| it.follows(culprit)))
}

pub fn pair(prober: &mut Prober, factor: Factor, trigger: Trial, control: Trial) -> Result<Option<Case>, Stop> {
    let confirmed = confirm(prober, trigger, control)?;
    let habits = &prober.session.habits;
    Ok(confirmed.map(|Confirmed { failure, trigger, control, waits_at, leaves_files, others }| Case {
        failing: others,
        leaves_files,
        resources: trigger
            .trial
            .other()
            .map(|&other| habits[prober.test].shared_with(&habits[other]))
            .unwrap_or_default(),
        factor,
        companions: Vec::new(),
        failure,
        trigger,
        control,
        leaked_state: Vec::new(),
        waits_at,
    }))
}

/// `trial` with one setting at its harmless value. Where flakelab itself provokes, that is a placebo: the same
/// machinery at work, to no purpose.
pub fn neutralised(prober: &mut Prober, trial: &Trial, setting: &Setting, want: &Want) -> Result<Trial, Stop> {
    let neutral = match setting {
        Setting::Clock(_) if *want == Want::Pass => Some(Setting::Clock(prober.session.options.now.timestamp())),
        Setting::Clock(moment) => Some(Setting::Clock(moments::placebo(*moment))),
        Setting::StartDelay(_) => Some(Setting::StartDelay(0)),
        Setting::WakeDelay(_) => Some(Setting::WakeDelay(0)),
        Setting::Listing(own) => {
            let others =
                [Listing::Sorted, Listing::Reversed, Listing::Scrambled].into_iter().filter(|other| other != own);
            for other in others.map(|other| trial.under(&[Setting::Listing(other)])) {
                if !prober.shows(&other, want, 1)? {
                    return Ok(other);
                }
            }
            None
        }
        _ => setting.pinned(),
    };
    Ok(neutral.map_or_else(|| trial.without(setting), |neutral| trial.under(&[neutral])))
}

/// Runs both trials until it is clear that the trigger fails more, with one and the same failure, or that it does not.
pub fn confirm(prober: &mut Prober, trigger: Trial, control: Trial) -> Result<Option<Confirmed>, Stop> {
    let mut arms = Arms::default();
    // Once the failure has been seen with no other trial running, the rest may run side by side.
    if !prober.failed_solo.contains(&trigger) {
        arms.record(prober, [(&trigger, 1), (&control, 0)])?;
    }
    if prober.failed_solo.contains(&trigger) {
        arms.record(prober, [(&trigger, CLEAN_RUNS - arms.trigger.runs), (&control, CLEAN_RUNS)])?;
    }
    let mut holds = arms.trigger.failures == CLEAN_RUNS && arms.control.passes() == CLEAN_RUNS;
    if !holds {
        arms = Arms::default();
        for runs in [3, CLEAN_RUNS].into_iter().chain(NOISY_RUNS) {
            for _ in arms.rounds..runs {
                arms.record(prober, [(&trigger, 1), (&control, 0)])?;
                arms.record(prober, [(&trigger, 0), (&control, 1)])?;
                arms.rounds += 1;
            }
            holds = chance_of_coincidence(arms.trigger, arms.control) <= NOISY_BAR;
            let gap = arms.trigger.rate() - arms.control.rate();
            if holds || arms.control.passes() == 0 || runs >= NOISY_RUNS[0] && gap < 0.15 {
                break;
            }
        }
    }
    let Arms { trigger: failing, control: passing, failure, waits_at, leaves_files, others, .. } = arms;
    Ok(failure.filter(|_| holds).map(|failure| Confirmed {
        failure,
        trigger: Arm { trial: trigger, tally: failing, command: None },
        control: Arm { trial: control, tally: passing, command: None },
        waits_at,
        leaves_files,
        others,
    }))
}

#[derive(Default)]
struct Arms {
    trigger: Tally,
    control: Tally,
    rounds: u32,
    leaves_files: bool,
    failure: Option<Failure>,
    waits_at: Option<String>,
    /// The other tests that failed in the trigger, each with its message.
    others: BTreeMap<TestId, String>,
}

impl Arms {
    /// Runs the trigger and the control so many times each, in one batch.
    fn record(&mut self, prober: &mut Prober, counts: [(&Trial, u32); 2]) -> Result<(), Stop> {
        let trials = counts.map(|(trial, runs)| vec![trial.clone(); runs as usize]).concat();
        for (nth, run) in prober.run(&trials)?.iter().enumerate() {
            let is_trigger = nth < counts[0].1 as usize;
            let Some(result) = run.result(prober.test) else { continue };
            self.leaves_files |= !run.files_left.is_empty();
            let others = run.results.iter().filter(|other| is_trigger && other.test != prober.test);
            self.others.extend(others.filter_map(|it| Some((it.test, it.outcome.failure()?.message.clone()))));
            match &result.outcome {
                Outcome::Skipped => {}
                outcome if !is_trigger => self.control.record(outcome.failed()),
                Outcome::Passed => self.trigger.record(false),
                Outcome::Failed(failure) => {
                    let first = self.failure.get_or_insert_with(|| (**failure).clone());
                    self.trigger.record(first.signature == failure.signature);
                    self.waits_at = self.waits_at.take().or_else(|| result.habits.as_ref()?.waits_at.clone());
                }
            }
        }
        Ok(())
    }
}
