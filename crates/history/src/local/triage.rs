//! Gives each failure of a run its kind.

use std::cell::LazyCell;
use std::collections::HashMap;

use anyhow::Result;
use flakelab_reports::Status;
use flakelab_reports::identity::key;

use super::{Local, ranking};
use crate::classify::{Judged, Seen, Selection};
use crate::signature;
use crate::views::{Failure, Kind, Mark, Triaged};

/// Once a flake has had the very same message so often, another value in it is another failure.
const SAME_MESSAGES: usize = 3;
const COMPARED_MESSAGES: usize = 30;

impl Local {
    pub(super) fn triage_against(&self, trunk: &Selection, failures: &[Failure]) -> Result<Vec<Triaged>> {
        let (ledger, entries) = (trunk.ledger, self.all_entries()?);
        let by_name: HashMap<_, _> = ledger.tests.iter().zip(0_u32..).collect();
        let by_key = LazyCell::new(|| ledger.tests.iter().map(|id| key(id)).zip(0_u32..).collect::<HashMap<_, _>>());
        let triage = |failure: &Failure| {
            let test = by_name.get(&failure.test).or_else(|| by_key.get(&key(&failure.test))).copied();
            let mut triaged = Triaged { runs: trunk.parts().next().map(|_| 0), ..Triaged::new(failure.clone()) };
            if let Some(test) = test {
                let judged = trunk.judge(test);
                let ranked = ranking::ranked(trunk, test, &judged, &[]);
                triaged = Triaged {
                    kind: kind(trunk, &judged, failure),
                    runs: triaged.runs.map(|_| ranked.runs),
                    rate: ranked.rate,
                    since: ranked.since,
                    diagnosed: ranked.diagnosed,
                    ..triaged
                };
                if triaged.kind == Kind::KnownFlake && self.has_another_value(test, &judged, &failure.message)? {
                    triaged.kind = Kind::New;
                }
            }
            if entries.iter().any(|entry| entry.mutes(&failure.test)) {
                triaged.kind = Kind::Quarantined;
            }
            Ok(Triaged { owners: self.owners_of(ledger, &failure.test, test), ..triaged })
        };
        failures.iter().map(triage).collect()
    }

    /// As when a test that now and then gets status 503 gets 401.
    fn has_another_value(&self, test: u32, judged: &Judged, message: &str) -> Result<bool> {
        let own = signature::of_message(message);
        let alike = judged.seen.iter().rev().filter(|seen| is_a_flake_like(seen, own));
        let parts: Vec<_> = alike.take(COMPARED_MESSAGES).map(|seen| seen.part.id).collect();
        let attempts = self.store.attempts_of_test(&self.project, test, &parts)?;
        let firsts = attempts.values().filter_map(|attempts| attempts.iter().find(|it| it.status == Status::Fail));
        let lines: Vec<_> = firsts.map(|attempt| attempt.message.lines().next().unwrap_or_default()).collect();
        Ok(lines.len() >= SAME_MESSAGES && lines.iter().all(|&line| line == lines[0] && line != message))
    }
}

fn is_a_flake_like(seen: &Seen, signature: u32) -> bool {
    seen.mark == Mark::Flake && seen.failed.is_some_and(|failed| failed.signature == signature)
}

fn kind(trunk: &Selection, judged: &Judged, failure: &Failure) -> Kind {
    let own = signature::of_message(&failure.message);
    // In an environment that the main branch does not run it in, any other speaks for it.
    let environment = trunk.ledger.environments.iter().position(|name| *name == failure.environment);
    let environment = environment.filter(|&own| judged.seen.iter().any(|seen| seen.part.environment == own));
    let is_here = |other: &usize| environment.is_none_or(|own| own == *other);
    let fails_alike = |&environment: &usize| {
        let mut failures = judged.seen.iter().filter(|seen| seen.is_on_line && seen.part.environment == environment);
        failures.rfind(|seen| seen.failed.is_some()).and_then(|seen| seen.failed).is_some_and(|it| it.signature == own)
    };
    let is_broken = judged.regressions.iter().flat_map(|it| &it.environments).any(is_here);
    let is_failing = judged.failing_in.iter().filter(|it| is_here(it)).any(fails_alike);
    let is_known = !judged.flaky_in.is_empty() && judged.seen.iter().any(|seen| is_a_flake_like(seen, own));
    if !failure.passed_on_retry && (is_broken || is_failing && !is_known) {
        Kind::Regressed
    } else if is_known {
        Kind::KnownFlake
    } else {
        Kind::New
    }
}
