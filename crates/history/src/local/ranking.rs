//! Every test's standing at once.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flakelab_reports::Status as Outcome;
use flakelab_reports::identity::key;
use jiff::tz::TimeZone;
use roaring::{MultiOps, RoaringBitmap};

use crate::Filter;
use crate::classify::{FEWEST_RUNS_TO_LEAVE_QUARANTINE, Judged, Selection};
use crate::quarantine::Entry;
use crate::views::{Day, Mark, Ranked, Ranking, STRIP, Standing, Status};

const TREND_DAYS: usize = 30;
/// Of the stable tests that a search finds.
const MOST_FOUND: usize = 100;

pub fn rank(selection: &Selection, filter: &Filter, quarantine: &[Entry]) -> Ranking {
    let ledger = selection.ledger;
    let parts = || selection.parts.iter().map(|selected| selected.part);
    let failed = |outages: bool| {
        parts().filter(move |part| part.is_outage == outages).flat_map(|part| &part.failed).map(|it| it.test)
    };
    let suspects: RoaringBitmap = failed(false).collect();
    let known = parts().flat_map(|part| [&part.passed, &part.skipped]).union()
        | &suspects
        | failed(true).collect::<RoaringBitmap>();

    let search = filter.search.as_ref().map(|text| text.trim().to_lowercase());
    let is_found =
        |test: &u32| search.as_ref().is_none_or(|text| ledger.tests[*test as usize].to_lowercase().contains(text));
    let steady = (&known - &suspects).into_iter().filter(is_found).take(if filter.all {
        usize::MAX
    } else {
        MOST_FOUND * usize::from(search.is_some())
    });
    let (mut tests, mut flaky_runs, mut failing) = (Vec::new(), HashSet::new(), 0);
    for test in suspects.iter().filter(is_found).chain(steady) {
        let judged = selection.judge(test);
        flaky_runs.extend(judged.seen.iter().filter(|seen| seen.mark == Mark::Flake).map(|seen| seen.part.run));
        failing += usize::from(judged.status == Status::Stable && last(&judged) == Outcome::Fail);
        if judged.status != Status::Stable || filter.all || search.is_some() {
            tests.push(ranked(selection, test, &judged, quarantine));
        }
    }
    tests.sort_by(|a, b| a.status.cmp(&b.status).then(b.score.total_cmp(&a.score)).then_with(|| a.test.cmp(&b.test)));

    let mut days: BTreeMap<_, HashSet<i64>> = BTreeMap::new();
    for part in parts() {
        days.entry(TimeZone::UTC.to_datetime(part.context.at).date()).or_default().insert(part.run);
    }
    let day = |(date, runs): (_, HashSet<i64>)| Day {
        date,
        runs: runs.len(),
        flaky_runs: runs.intersection(&flaky_runs).count(),
    };
    let old_days = days.len().saturating_sub(TREND_DAYS);
    let branches: BTreeSet<_> =
        ledger.parts.iter().map(|part| &part.context.branch).filter(|branch| !branch.is_empty()).collect();
    Ranking {
        schema: 1,
        runs: parts().map(|part| part.run).collect::<HashSet<_>>().len(),
        outages: parts().filter(|part| part.is_outage).map(|part| part.run).collect::<HashSet<_>>().len(),
        known_tests: known.len() as usize,
        failing,
        trunk: ledger.trunk.clone(),
        branches: branches.into_iter().cloned().collect(),
        environments: ledger.environments.iter().filter(|name| !name.is_empty()).cloned().collect(),
        trend: days.into_iter().skip(old_days).map(day).collect(),
        tests,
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

pub fn ranked(selection: &Selection, test: u32, judged: &Judged, quarantine: &[Entry]) -> Ranked {
    let ledger = selection.ledger;
    let id = &ledger.tests[test as usize];
    let counted = || judged.seen.iter().filter(|seen| seen.counts());
    let flakes = || judged.seen.iter().filter(|seen| seen.mark == Mark::Flake);
    let is_affected = |environment: usize| judged.environments.is_empty() || judged.environments.contains(&environment);
    let runs = counted().filter(|seen| is_affected(seen.part.environment)).count();
    let flaky_runs = flakes().filter(|seen| is_affected(seen.part.environment)).count();
    let commits = judged.regression.map(|it| (&it.last_good.context.commit, &it.first_bad.context.commit));
    let shown = judged
        .seen
        .iter()
        .filter(|seen| is_affected(seen.part.environment) && (seen.is_on_line || judged.status != Status::Regressed));
    let mut strip: Vec<_> = shown.rev().take(STRIP).map(|seen| seen.mark).collect();
    strip.reverse();
    Ranked {
        test: id.clone(),
        status: judged.status,
        score: judged.score,
        runs,
        flaky_runs,
        rate: flaky_runs as f64 / runs.max(1) as f64,
        time_lost_ms: flakes().filter_map(|seen| seen.failed).map(|failed| u64::from(failed.millis)).sum(),
        since_commit: commits.map(|(_, bad)| bad.clone()).filter(|commit| !commit.is_empty()),
        last_good_commit: commits.filter(|(good, bad)| ledger.has_gap(good, bad)).map(|(good, _)| good.clone()),
        environments: judged
            .environments
            .iter()
            .map(|&it| ledger.environments[it].clone())
            .filter(|name| !name.is_empty())
            .collect(),
        everywhere: counted().all(|seen| is_affected(seen.part.environment)),
        quarantined: quarantine.iter().any(|entry| !entry.has_expired() && entry.covers(id)),
        last: last(judged),
        strip,
    }
}

pub fn standings(selection: &Selection, entries: Vec<Entry>) -> Vec<Standing> {
    let ids = &selection.ledger.tests;
    let mut by_key: Vec<_> = ids.iter().map(|id| key(id)).zip(0_u32..).collect();
    by_key.sort_unstable();
    let standing = |entry: Entry| {
        let own = key(&entry.test);
        let alike =
            by_key[by_key.partition_point(|(key, _)| *key < own)..].iter().take_while(|(key, _)| key.starts_with(&own));
        let covered: Vec<_> = alike
            .filter(|(_, test)| entry.covers(&ids[*test as usize]))
            .map(|(_, test)| selection.judge(*test))
            .collect();
        // Of a function's cases, the one that is furthest from leaving speaks for all.
        let furthest = covered
            .iter()
            .filter(|it| !it.seen.is_empty())
            .max_by_key(|it| i64::from(it.streak_needed) - i64::from(it.streak));
        let (streak, streak_needed) =
            furthest.map_or((0, FEWEST_RUNS_TO_LEAVE_QUARANTINE as u32), |it| (it.streak, it.streak_needed));
        let regression = covered.iter().find_map(|it| it.regression);
        Standing {
            expired: entry.has_expired(),
            ready: streak >= streak_needed,
            streak,
            streak_needed,
            status: if regression.is_some() {
                Status::Regressed
            } else {
                covered.iter().map(|it| it.status).min().unwrap_or(Status::Stable)
            },
            since_commit: regression.map(|it| it.first_bad.context.commit.clone()).filter(|commit| !commit.is_empty()),
            entry,
        }
    };
    entries.into_iter().map(standing).collect()
}
