//! What a proven setting does to its test: the line that waits, the query, what was drawn, the least delay.

use super::case::{Case, Want};
use super::prober::Prober;
use crate::{Detail, DetailKind, Probe, Run, TestId, Trial};

/// In milliseconds.
const DELAYS: [u32; 10] = [1, 2, 5, 10, 20, 50, 100, 150, 200, 250];

pub async fn details(prober: &mut Prober<'_, '_>, case: &Case) -> Vec<Detail> {
    let Some(trial) = describing(case) else { return Vec::new() };
    let (want, tries) = (Want::like(&case.failure), case.trigger.tally.attempts_to_fail().min(4));
    let mut details = of(&prober.session.run(&trial).await, prober.test);
    details.extend(least_delay(prober, &case.trigger.trial, &want, tries).await);
    details
}

/// None if the case has no setting that a runner can say more about.
pub fn describing(case: &Case) -> Option<Trial> {
    use crate::Cause::{AddressOrder, Clock, MapOrder, Random, RowOrder, Timing, Variable};
    let trial = &case.trigger.trial;
    let has_more = |cause| matches!(cause, AddressOrder | Clock | MapOrder | Random | RowOrder | Timing | Variable);
    trial.conditions.iter().any(|it| has_more(it.cause())).then(|| trial.probing(Probe::Describe))
}

/// A culprit's draws decide whether it leaks, so the details of all tests up to this one count if it has none.
fn of(run: &Run, test: TestId) -> Vec<Detail> {
    let up_to_it = &run.results[..run.results.iter().rposition(|it| it.test == test).map_or(0, |place| place + 1)];
    let mut details = up_to_it.iter().rev().filter_map(|result| Some(&result.observations.as_ref()?.details));
    details.find(|details| !details.is_empty()).cloned().unwrap_or_default()
}

async fn least_delay(prober: &mut Prober<'_, '_>, trigger: &Trial, want: &Want, tries: u32) -> Option<Detail> {
    let (setting, mut least) = trigger.conditions.iter().find_map(|it| Some((it, it.delay()?)))?;
    let mut open: Vec<_> = DELAYS.into_iter().filter(|&millis| millis < least).collect();
    while !open.is_empty() {
        let middle = open.len() / 2;
        if prober.shows(&trigger.under(&[setting.with_delay(open[middle])?]), want, tries).await {
            least = open[middle];
            open.truncate(middle);
        } else {
            open.drain(..=middle);
        }
    }
    let text = format!("{least} ms is enough to break it");
    Some(Detail { kind: DetailKind::Delay, text, location: None, milliseconds: Some(least.into()) })
}
