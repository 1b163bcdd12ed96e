//! One test's history.

use anyhow::Result;
use flakelab_reports::{Attempt, Status};

use super::{Local, ranking};
use crate::classify::{Seen, Selection};
use crate::views::{FailureGroup, Mark, TIMED_RUNS, TestHistory, TestRun};

const MOST_RUNS: usize = 600;

impl Local {
    pub(super) fn test_history(&self, selection: &Selection, test: u32) -> Result<TestHistory> {
        let judged = selection.judge(test);
        let latest = &judged.seen[judged.seen.len().saturating_sub(MOST_RUNS)..];
        let parts = |seen: &[Seen]| seen.iter().map(|seen| seen.part.id).collect::<Vec<_>>();
        let mut attempts = self.store.attempts_of_test(&self.project, test, &parts(latest))?;
        let timings = self.store.timings(&self.project, &parts(&latest[latest.len().saturating_sub(TIMED_RUNS)..]))?;
        let run = |seen: &Seen| {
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
        let timeline: Vec<_> = latest.iter().map(run).collect();

        let entries = self.entries()?;
        let ranked = ranking::ranked(selection, test, &judged, &entries);
        let own = entries.into_iter().filter(|entry| entry.covers(&ranked.test)).take(1).collect::<Vec<_>>();
        Ok(TestHistory {
            schema: 1,
            quarantine: if own.is_empty() { None } else { ranking::standings(selection, own).pop() },
            failures: grouped(&timeline),
            diagnoses: self.store.diagnoses(&self.project, test)?,
            ranked,
            timeline,
        })
    }
}

fn grouped(timeline: &[TestRun]) -> Vec<FailureGroup> {
    // Ports, ids, addresses and times differ from one failure to the next.
    let shape = |message: &str| {
        let words = message.lines().next().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect::<String>()
    };
    let mut groups: Vec<(String, FailureGroup)> = Vec::new();
    for run in timeline.iter().rev().filter(|run| run.mark != Mark::Outage) {
        for attempt in run.attempts.iter().filter(|attempt| attempt.status == Status::Fail) {
            let shape = shape(&attempt.message);
            let place = groups.iter().position(|(known, _)| *known == shape).unwrap_or_else(|| {
                groups.push((
                    shape,
                    FailureGroup {
                        message: attempt.message.clone(),
                        count: 0,
                        last_seen: run.at,
                        environments: Vec::new(),
                    },
                ));
                groups.len() - 1
            });
            let group = &mut groups[place].1;
            group.count += 1;
            group.last_seen = group.last_seen.max(run.at);
            if !run.environment.is_empty() && !group.environments.contains(&run.environment) {
                group.environments.push(run.environment.clone());
            }
        }
    }
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.count));
    groups.into_iter().map(|(_, group)| group).collect()
}
