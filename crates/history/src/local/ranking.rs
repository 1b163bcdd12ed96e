//! Every test's standing at once.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flakelab_reports::Status as Outcome;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use roaring::{MultiOps, RoaringBitmap};

use crate::Filter;
use crate::classify::{self, Judged, Seen, Selection};
use crate::quarantine::Entry;
use crate::views::{Choices, Day, Label, Mark, Ranked, Ranking, Regression, STRIP, Since, Status};

const TREND_DAYS: usize = 30;
/// Of the stable tests that a search finds.
const MOST_FOUND: usize = 100;

pub fn rank(
    selection: &Selection,
    filter: &Filter,
    quarantine: &[Entry],
    owners: &dyn Fn(u32) -> Vec<String>,
) -> Ranking {
    let ledger = selection.ledger;
    let failed = |outages: bool| {
        let parts = selection.parts().filter(move |part| part.is_outage == outages);
        parts.flat_map(|part| &part.failed).map(|it| it.test).collect::<RoaringBitmap>()
    };
    let (failed_in_outages, failed_otherwise) = (failed(true), failed(false));
    let suspects = &failed_otherwise | ledger.diagnosed.keys().collect::<RoaringBitmap>();
    let not_failed = selection.parts().flat_map(|part| [&part.passed, &part.skipped]).union();
    let known = not_failed | failed_otherwise | failed_in_outages;

    let search = filter.search.as_ref().map(|text| text.trim().to_lowercase());
    let is_wanted = |owner: &String, wanted: &str| {
        owner.trim_start_matches('@').eq_ignore_ascii_case(wanted.trim_start_matches('@'))
    };
    let is_found = |&test: &u32| {
        search.as_ref().is_none_or(|text| ledger.tests[test as usize].to_lowercase().contains(text))
            && filter
                .owner
                .as_ref()
                .is_none_or(|wanted| owners(test).iter().any(|owner| is_wanted(owner, wanted.trim())))
    };
    let lists_stable = filter.all || search.is_some();
    let mut steady: Vec<_> = (&known - &suspects).into_iter().filter(|test| lists_stable && is_found(test)).collect();
    let more_found = if filter.all { 0 } else { steady.drain(MOST_FOUND.min(steady.len())..).count() };
    let (mut tests, mut others, mut flaky_runs) = (Vec::new(), Vec::new(), HashSet::new());
    for test in suspects.iter().filter(is_found).chain(steady) {
        let judged = selection.judge(test);
        flaky_runs.extend(judged.seen.iter().filter(|seen| seen.mark == Mark::Flake).map(|seen| seen.part.run));
        let ranked = || Ranked { owners: owners(test), ..ranked(selection, test, &judged, quarantine) };
        others.extend(matches!(label(selection, test, &judged), Label::Failing | Label::Diagnosed).then(ranked));
        tests.extend((judged.status() != Status::Stable || lists_stable && known.contains(test)).then(ranked));
    }
    for list in [&mut tests, &mut others] {
        list.sort_by(|a, b| a.label.cmp(&b.label).then(b.score.total_cmp(&a.score)).then_with(|| a.test.cmp(&b.test)));
    }

    Ranking {
        schema: 1,
        runs: selection.parts().map(|part| part.run).collect::<HashSet<_>>().len(),
        outages: selection.parts().filter(|part| part.is_outage).map(|part| part.run).collect::<HashSet<_>>().len(),
        known_tests: known.len() as usize,
        failing: others.iter().filter(|test| test.label == Label::Failing).count(),
        trunk: ledger.trunk.clone(),
        lacks_trunk: filter.branch.is_none() && !known.is_empty() && !ledger.parts.iter().any(|part| part.is_on_trunk),
        choices: Choices {
            owners: suspects.iter().flat_map(owners).collect::<BTreeSet<_>>().into_iter().collect(),
            ..ledger.choices()
        },
        trend: trend(selection, &flaky_runs),
        tests,
        others,
        more_found,
    }
}

fn trend(selection: &Selection, flaky_runs: &HashSet<i64>) -> Vec<Day> {
    let mut days: BTreeMap<_, HashSet<i64>> = BTreeMap::new();
    for part in selection.parts() {
        days.entry(TimeZone::UTC.to_datetime(part.context.at).date()).or_default().insert(part.run);
    }
    let Some((&first, &last)) = days.keys().next().zip(days.keys().next_back()) else { return Vec::new() };
    let day = |date| {
        let runs = days.remove(&date).unwrap_or_default();
        Day { date, runs: runs.len(), flaky_runs: runs.intersection(flaky_runs).count() }
    };
    let mut trend: Vec<_> = last.series(-1.day()).take_while(|&date| date >= first).take(TREND_DAYS).map(day).collect();
    trend.reverse();
    trend
}

fn label(selection: &Selection, test: u32, judged: &Judged) -> Label {
    match judged.status() {
        Status::Flaky => Label::Flaky,
        Status::Regressed => Label::Regressed,
        Status::Stable if judged.is_gone => Label::Gone,
        Status::Stable if !judged.failing_in.is_empty() => Label::Failing,
        Status::Stable if selection.ledger.diagnosed.contains_key(&test) => Label::Diagnosed,
        Status::Stable => Label::Stable,
    }
}

/// How it ended in the last run on the main line, or else in the last run anywhere.
fn last(judged: &Judged) -> Outcome {
    let last = judged.seen.iter().rfind(|seen| seen.is_on_line).or(judged.seen.last());
    match last.map(|seen| (seen.mark, seen.failed)) {
        Some((_, Some(failed))) if !failed.passed_at_last => Outcome::Fail,
        None | Some((Mark::Skip, _)) => Outcome::Skip,
        _ => Outcome::Pass,
    }
}

pub fn since(selection: &Selection, regression: &classify::Regression) -> Since {
    let [good, bad] = [regression.last_good, regression.first_bad].map(|part| part.context.commit.clone());
    Since {
        since_commit: Some(bad).filter(|commit| !commit.is_empty()),
        last_good_commit: Some(good).filter(|commit| !commit.is_empty() && selection.has_gap(regression)),
    }
}

pub fn ranked(selection: &Selection, test: u32, judged: &Judged, quarantine: &[Entry]) -> Ranked {
    let (ledger, label) = (selection.ledger, label(selection, test, judged));
    let id = &ledger.tests[test as usize];
    let mut affected: Vec<_> = match label {
        Label::Regressed => judged.regressions.iter().flat_map(|it| it.environments.clone()).collect(),
        Label::Flaky => judged.flaky_in.clone(),
        _ => judged.failing_in.clone(),
    };
    affected.sort_unstable();
    affected.dedup();
    let names = |environments: &[usize]| {
        environments.iter().map(|&it| ledger.environments[it].clone()).filter(|name| !name.is_empty()).collect()
    };
    let is_affected = |seen: &&Seen| affected.is_empty() || affected.contains(&seen.part.environment);
    // All of its figures are over the same runs.
    let is_counted =
        |seen: &&Seen| seen.counts() && (is_affected(seen) || judged.flaky_in.contains(&seen.part.environment));
    let runs = judged.seen.iter().filter(is_counted).count();
    let flakes = || judged.seen.iter().filter(is_counted).filter(|seen| seen.mark == Mark::Flake);

    let is_broken = matches!(label, Label::Regressed | Label::Failing) && selection.has_line();
    let shown = || judged.seen.iter().filter(is_affected).filter(|seen| seen.is_on_line || !is_broken).rev();
    let mut strip: Vec<_> = shown().take(STRIP).map(|seen| seen.mark).collect();
    strip.reverse();
    let latest = shown().next().map(|seen| seen.part.position);
    let has_a_sound_cell =
        is_broken && shown().take_while(|seen| Some(seen.part.position) == latest).any(|seen| seen.mark == Mark::Pass);
    let regression =
        |it: &classify::Regression| Regression { since: since(selection, it), environments: names(&it.environments) };
    let regressions: Vec<_> = judged.regressions.iter().map(regression).collect();
    let is_elsewhere =
        |seen: &Seen| seen.counts() && !is_affected(&seen) && !judged.gone_from.contains(&seen.part.environment);
    Ranked {
        test: id.clone(),
        status: judged.status(),
        label,
        score: judged.score(),
        runs,
        flaky_runs: flakes().count(),
        rate: flakes().count() as f64 / runs.max(1) as f64,
        time_lost_ms: flakes().filter_map(|seen| seen.failed).map(|failed| u64::from(failed.millis)).sum(),
        since: regressions.first().map(|it| it.since.clone()).unwrap_or_default(),
        environments: names(&affected),
        everywhere: regressions.len() <= 1 && !has_a_sound_cell && !judged.seen.iter().any(is_elsewhere),
        also_flaky_in: names(if label == Label::Regressed { &judged.flaky_in } else { &[] }),
        regressions,
        diagnosed: ledger.diagnosed.get(&test).cloned(),
        owners: Vec::new(),
        quarantined: quarantine.iter().any(|entry| entry.mutes(id)),
        last: last(judged),
        strip,
    }
}
