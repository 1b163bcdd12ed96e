//! One test's history.

use std::cmp::Reverse;

use anyhow::Result;
use flakelab_common::add_new;
use flakelab_reports::{Attempt, Status};
use indexmap::IndexMap;

use super::{Local, ranking, standings};
use crate::classify::{Seen, Selection};
use crate::signature;
use crate::views::{FailureGroup, Mark, TIMED_RUNS, TestHistory, TestRun, Variant};

const MOST_RUNS: usize = 600;

impl Local {
    pub(super) fn test_history(&self, selection: &Selection, test: u32) -> Result<TestHistory> {
        let judged = selection.judge(test);
        let (earlier, latest) = judged.seen.split_at(judged.seen.len().saturating_sub(MOST_RUNS));
        let earlier: Vec<_> = earlier.iter().filter(|seen| seen.mark.is_failure()).copied().collect();
        let parts = |seen: &[Seen]| seen.iter().map(|seen| seen.part.id).collect::<Vec<_>>();
        let mut attempts =
            self.store.attempts_of_test(&self.project, test, &[parts(&earlier), parts(latest)].concat())?;
        let timings = self.store.timings(&self.project, &parts(&latest[latest.len().saturating_sub(TIMED_RUNS)..]))?;
        let mut run = |seen: &Seen| {
            let context = &seen.part.context;
            let millis =
                timings.get(&seen.part.id).and_then(|timings| timings.iter().find(|(timed, _)| *timed == test));
            let status = if seen.mark == Mark::Skip { Status::Skip } else { Status::Pass };
            let lone = millis.map(|&(_, millis)| Attempt { status, millis, message: String::new() });
            TestRun {
                run: seen.part.run,
                commit: context.commit.clone(),
                branch: context.branch.clone(),
                environment: context.environment.clone(),
                at: context.at,
                on_line: seen.is_on_line,
                mark: seen.mark,
                attempts: attempts.remove(&seen.part.id).unwrap_or_else(|| lone.into_iter().collect()),
            }
        };
        let [earlier_failures, timeline] = [&earlier, latest].map(|seen| seen.iter().map(&mut run).collect());

        let mut entries = self.all_entries()?;
        let mut ranked = ranking::ranked(selection, test, &judged, &entries);
        ranked.owners = self.owners_of(selection.ledger, &ranked.test, Some(test));
        entries.retain(|entry| entry.covers(&ranked.test));
        entries.sort_by_key(|entry| (entry.has_expired(), Reverse(entry.test.len())));
        // An entry stands as it does whichever runs are being looked at.
        let unfiltered = || Selection::new(selection.ledger, &Default::default());
        let mut own =
            if entries.is_empty() { Vec::new() } else { standings::of(self, &unfiltered(), entries) }.into_iter();
        let mut history = TestHistory {
            schema: 1,
            quarantine: own.next(),
            overlapping: own.collect(),
            failures: Vec::new(),
            diagnoses: self.store.diagnoses(&self.project, test)?,
            ranked,
            timeline,
            earlier_failures,
        };
        history.failures = grouped(history.failed_runs());
        Ok(history)
    }
}

/// `runs` has the latest first.
fn grouped<'r>(runs: impl Iterator<Item = &'r TestRun>) -> Vec<FailureGroup> {
    let mut by_line = IndexMap::<_, Vec<_>>::new();
    for run in runs {
        for attempt in run.attempts.iter().filter(|attempt| attempt.status == Status::Fail) {
            by_line
                .entry(attempt.message.lines().next().unwrap_or_default())
                .or_default()
                .push((run, &attempt.message));
        }
    }
    let mut groups = IndexMap::new();
    for (line, failures) in by_line {
        let (last_seen, message, count) = (failures[0].0.at, failures[0].1.clone(), failures.len());
        let group = groups.entry(signature::of_message(line)).or_insert_with(|| FailureGroup {
            message: message.clone(),
            count: 0,
            variants: Vec::new(),
            last_seen,
            environments: Vec::new(),
        });
        group.count += count;
        group.variants.push(Variant { message, count });
        for (run, _) in failures {
            group.last_seen = group.last_seen.max(run.at);
            add_new(&mut group.environments, Some(run.environment.clone()).filter(|name| !name.is_empty()));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.iter_mut().for_each(|group| group.variants.sort_by_key(|variant| Reverse(variant.count)));
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}
