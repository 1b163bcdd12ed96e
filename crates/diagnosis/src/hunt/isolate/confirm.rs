//! New trials, not the ones that raised the suspicion, decide whether a cause is real.

use std::collections::BTreeMap;

use crate::hunt::case::{Arm, CLEAN_RUNS, Case, Factor};
use crate::hunt::prober::Prober;
use crate::stats::{Tally, chance_of_coincidence};
use crate::{Cause, Failure, Outcome, TestId, Trial};

/// Anything less clean is looked at after each of these counts, so the bar is higher.
const NOISY_RUNS: [u32; 4] = [10, 20, 40, 80];
const NOISY_BAR: f64 = 0.0005;

/// Runs both trials until it is clear that the trigger fails more, with one and the same failure, or that it does not.
pub async fn pair(prober: &mut Prober<'_, '_>, factor: Factor, trigger: Trial, control: Trial) -> Option<Case> {
    let mut arms = Arms { are_fresh: needs_new_processes(prober, &factor, &trigger), ..Arms::default() };
    // One failure has to come with no other trial in the way. That holds up the others, so it is tried last.
    let is_owed = prober.undisturbed(&trigger).exclusive && !prober.failed_undisturbed.contains(&trigger);
    arms.record(prober, [(&trigger, CLEAN_RUNS - u32::from(is_owed)), (&control, CLEAN_RUNS)]).await;
    let (lone_trigger, lone_control) = (prober.undisturbed(&trigger), prober.undisturbed(&control));
    if is_owed && arms.trigger.passes() + arms.control.failures == 0 {
        arms.record(prober, [(&lone_trigger, 1), (&control, 0)]).await;
    }
    let mut holds = arms.trigger.failures == CLEAN_RUNS && arms.control.passes() == CLEAN_RUNS;
    prober.varies_by_process |= arms.are_fresh && arms.control.failures > 0;
    if !(holds || arms.are_fresh && prober.varies_by_process) {
        let (lone_control, mut rounds) = (Trial { exclusive: lone_trigger.exclusive, ..lone_control }, 0);
        arms = Arms { are_fresh: arms.are_fresh, ..Arms::default() };
        for runs in [3, CLEAN_RUNS].into_iter().chain(NOISY_RUNS) {
            for _ in std::mem::replace(&mut rounds, runs)..runs {
                arms.record(prober, [(&lone_trigger, 1), (&lone_control, 1)]).await;
            }
            holds = chance_of_coincidence(arms.trigger, arms.control) <= NOISY_BAR;
            let gap = arms.trigger.rate() - arms.control.rate();
            prober.varies_by_process |= arms.are_fresh && arms.control.failures > 0;
            if holds
                || arms.are_fresh && prober.varies_by_process
                || arms.control.passes() == 0
                || runs >= NOISY_RUNS[0] && gap < 0.15
            {
                break;
            }
        }
    }
    let observed = |test| prober.session.observed(test);
    Some(Case {
        factor,
        cofactors: Vec::new(),
        failure: arms.failure.filter(|_| holds)?,
        resources: trigger
            .other()
            .map(|&other| observed(prober.test).shared_with(&observed(other)))
            .unwrap_or_default(),
        trigger: Arm { trial: trigger, tally: arms.trigger, command: None },
        control: Arm { trial: control, tally: arms.control, command: None },
        leak: Default::default(),
        leaves_files: arms.leaves_files,
        details: Vec::new(),
        failing: arms.others,
        is_screened: false,
    })
}

/// Forks of one process share all that happened as it started, such as the addresses of its objects. For a setting
/// that takes another process, their five failures may therefore be one accident. Each seed has its own process, so
/// nothing else shows that. For other settings, the same failure in a process without them does.
fn needs_new_processes(prober: &Prober, factor: &Factor, trigger: &Trial) -> bool {
    let Factor::Setting(setting) = factor else { return false };
    let differs = |trial: &Trial| trial.conditions.moves(setting) != trigger.conditions.moves(setting);
    let has_failed_without = prober.session.results.failures(prober.test).any(|it| differs(it.trial()));
    prober.session.forks && setting.is_read_at_start() && (setting.cause() == Cause::HashSeed || has_failed_without)
}

#[derive(Default)]
struct Arms {
    are_fresh: bool,
    trigger: Tally,
    control: Tally,
    leaves_files: bool,
    failure: Option<Failure>,
    /// The other tests that failed in the trigger, each with its message.
    others: BTreeMap<TestId, String>,
}

impl Arms {
    /// Runs the trigger and the control so many times each, in one batch.
    async fn record(&mut self, prober: &mut Prober<'_, '_>, counts: [(&Trial, u32); 2]) {
        let as_needed = |trial: &Trial| if self.are_fresh { trial.afresh() } else { trial.clone() };
        let trials = counts.map(|(trial, runs)| vec![as_needed(trial); runs as usize]).concat();
        for (nth, run) in prober.run(&trials).await.iter().enumerate() {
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
                }
            }
        }
    }
}
