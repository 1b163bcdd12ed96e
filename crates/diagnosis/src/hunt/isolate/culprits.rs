//! Finds which of the tests that ran before a candidate turn its outcome around.

use std::collections::{BTreeSet, HashSet};

use super::settings::fewest_settings;
use crate::hunt::allowance::Allowance;
use crate::hunt::case::Want;
use crate::hunt::prober::Prober;
use crate::hunt::scan_results::ScanResult;
use crate::shrink::shrink;
use crate::{Parallel, TestId, Trial};

/// The most replays of a long list of tests for one candidate.
const LONG_REPLAYS: u32 = 8;
/// How many tests are tried singly in place of several culprits.
const SINGLES: usize = 6;
/// How often the candidate is tried along each job's part of a long list.
const CHECKPOINTS: usize = 16;

pub async fn by_order(prober: &mut Prober<'_, '_>, result: &ScanResult, want: &Want, tries: u32) -> Option<Trial> {
    let base = prober.base();
    let conditions = &result.trial().conditions;
    let contexts = if conditions.is_empty() { vec![base.clone()] } else { vec![base.clone(), base.under(conditions)] };
    if result.trial().parallel.is_some() {
        // Order seldom explains these, and only the whole lists can rule it out.
        let replays: Vec<_> =
            whole_lists(prober.test, result).iter().map(|list| base.under(conditions).after(list)).collect();
        if !prober.judge(&replays, want).await.contains(&true) {
            return None;
        }
    }
    for suspects in suspects(prober, result, want) {
        for context in &contexts {
            let replay = context.after(&suspects);
            if prober.session.cost(&replay) > prober.session.allowance(Allowance::ShortReplay) {
                prober.long_replays += tries;
                if prober.long_replays > LONG_REPLAYS {
                    return None;
                }
            }
            let suspects = match turning_stretch(prober, context, &suspects, want).await {
                Some(stretch) if prober.shows(&context.after(stretch), want, tries).await => Some(stretch),
                _ => prober.repeats(&replay, want, tries).await.then_some(&suspects[..]),
            };
            if let Some(suspects) = suspects {
                let culprits = fewest_culprits(prober, context, suspects, want, tries.max(2)).await;
                let ordered = base.after(&single_instead(prober, context, &culprits, want).await.unwrap_or(culprits));
                let needs_settings = *context != base && !prober.shows(&ordered, want, tries.max(2)).await;
                return Some(if needs_settings {
                    fewest_settings(prober, &ordered, conditions, want, tries).await
                } else {
                    ordered
                });
            }
        }
    }
    None
}

/// Several culprits may do together what one other test does by itself, which is the simpler thing to fix. It is
/// likely to have had other victims, or to leak what they leak.
async fn single_instead(
    prober: &mut Prober<'_, '_>,
    context: &Trial,
    culprits: &[TestId],
    want: &Want,
) -> Option<Vec<TestId>> {
    if culprits.len() < 2 {
        return None;
    }
    let (session, known) = (prober.session, prober.session.known_culprits.borrow().clone());
    let leaked: BTreeSet<_> = culprits.iter().flat_map(|&test| session.observed(test).leaks.clone()).collect();
    let known = known.iter().rev().filter(|known| known.len() == 1).map(|known| known[0]);
    let leakers =
        |name: &String| session.suite.ids().filter(|&test| session.observed(test).leaks.contains(name)).collect();
    let mut alike: Vec<Vec<TestId>> = leaked.iter().map(leakers).collect();
    // What many tests leak is seldom what matters.
    alike.sort_by_key(Vec::len);
    let mut seen: HashSet<_> = culprits.iter().copied().chain([prober.test]).collect();
    let singles: Vec<_> = known
        .chain(alike.concat())
        .filter(|&it| seen.insert(it))
        .take(SINGLES)
        .map(|it| context.after(&[it]))
        .collect();
    prober.first_showing(&singles, want).await.map(|trial| trial.before().to_vec())
}

/// Runs the candidate again and again along a long list, and returns the stretch after which its outcome first
/// turns. That takes one pass, shared among the jobs, where replaying the list and halving it take three.
async fn turning_stretch<'s>(
    prober: &mut Prober<'_, '_>,
    context: &Trial,
    suspects: &'s [TestId],
    want: &Want,
) -> Option<&'s [TestId]> {
    let (session, test) = (prober.session, prober.test);
    let affordable = session.cost(&context.after(suspects)).div_duration_f64(session.duration(test) * 2) as usize;
    let checkpoints = (CHECKPOINTS * session.options.jobs).min(affordable).min(suspects.len() / 2);
    if checkpoints < CHECKPOINTS / 2 || !session.suite.capabilities.repeats || suspects.contains(&test) {
        return None;
    }
    let stretches: Vec<_> = suspects.chunks(suspects.len().div_ceil(checkpoints)).collect();
    let checked = |part: &[&[TestId]]| Trial { ends_at_failure: *want != Want::Pass, ..context.checking_after(part) };
    let parts = stretches.chunks(stretches.len().div_ceil(session.options.jobs));
    let runs = prober.run(&parts.clone().map(checked).collect::<Vec<_>>()).await;
    let mut results = parts
        .zip(&runs)
        .flat_map(|(part, run)| part.iter().zip(run.results.iter().filter(|result| result.test == test)));
    results.find(|(_, result)| want.is_met_by(&result.outcome)).map(|(&stretch, _)| stretch)
}

pub async fn fewest_culprits(
    prober: &mut Prober<'_, '_>,
    context: &Trial,
    suspects: &[TestId],
    want: &Want,
    tries: u32,
) -> Vec<TestId> {
    let (ways, after) = (prober.session.options.jobs, |list: &Vec<TestId>| context.after(list));
    shrink(suspects, ways, tries, async |lists| {
        prober.judge_until_met(&lists.iter().map(after).collect::<Vec<_>>(), want).await
    })
    .await
}

/// Lists of tests to put before the candidate: the short, likely ones first, and at last all that ran before it.
fn suspects(prober: &Prober, result: &ScanResult, want: &Want) -> Vec<Vec<TestId>> {
    let session = &prober.session;
    let all = ran_before(prober.test, result);
    let only = |keep: &dyn Fn(TestId) -> bool| all.iter().copied().filter(|&test| keep(test)).collect::<Vec<_>>();

    let present: HashSet<_> = all.iter().collect();
    let known = session.known_culprits.borrow();
    let known = known.iter().rev().filter(|culprits| culprits.iter().all(|test| present.contains(test)));
    let mut lists: Vec<_> = known.take(6).cloned().collect();

    let opposite = session.results.of(prober.test).filter(|other| match want {
        Want::Pass => other.outcome().failed(),
        Want::Failure(_) => other.outcome().passed(),
    });
    let harmless: HashSet<_> =
        opposite.flat_map(|other| other.predecessors().map(|ran| ran.test).collect::<Vec<_>>()).collect();
    let is_short = |list: &Vec<TestId>| list.len() * 2 <= all.len();
    lists.extend(
        [only(&|test| !harmless.contains(&test)), only(&|test| !session.observed(test).leaks.is_empty())]
            .into_iter()
            .filter(is_short),
    );
    if *want == Want::Pass {
        // The control has to exit 0, so a set-up test that passes is worth more than one that fails.
        let failing: HashSet<_> =
            result.predecessors().filter(|ran| ran.outcome.failed()).map(|ran| ran.test).collect();
        lists.iter_mut().for_each(|list| list.retain(|test| !failing.contains(test)));
        lists.push(only(&|test| !failing.contains(&test)));
    }
    lists.extend(whole_lists(prober.test, result));
    let mut seen = HashSet::new();
    lists.retain(|list| !list.is_empty() && seen.insert(list.clone()));
    lists
}

/// All that ran before it, and then also what ran in other workers.
fn whole_lists(candidate: TestId, result: &ScanResult) -> Vec<Vec<TestId>> {
    let mut lists = vec![ran_before(candidate, result)];
    if let Some(Parallel::Workers(_)) = result.trial().parallel {
        lists.push(result.finished_elsewhere().map(|ran| ran.test).chain(lists[0].clone()).collect());
    }
    lists.extend(result.trial().other().map(|&other| vec![other]));
    lists.retain(|list| !list.is_empty());
    lists.dedup();
    lists
}

fn ran_before(candidate: TestId, result: &ScanResult) -> Vec<TestId> {
    let in_its_process: HashSet<_> = result.predecessors().map(|ran| ran.test).chain([candidate]).collect();
    let earlier = result.trial().earlier.iter().copied().filter(|test| !in_its_process.contains(test));
    earlier.chain(result.predecessors().map(|ran| ran.test)).collect()
}
