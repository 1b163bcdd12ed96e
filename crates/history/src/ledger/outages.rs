//! When nearly everything fails, a machine or a service is broken. If that lasts, the code is.

use std::collections::{HashMap, HashSet};

use roaring::RoaringBitmap;

use super::Part;

/// Of a run's tests, or of a large shard's.
const SHARE: f64 = 0.75;
const LARGE_SHARD: usize = 20;
/// On the main branch, with no pass of those tests since.
const LASTING_COMMITS: usize = 3;

/// `parts` are in the ledger's order.
pub fn mark(parts: &mut [Part]) {
    let counts = |part: &Part| (part.failed.iter().filter(|it| !it.passed_at_last).count(), part.size());
    // In a handful of tests, only all of them failing says anything.
    let is_outage = |(failed, total): (usize, usize)| {
        failed >= 3 && failed == total || failed >= 5 && failed as f64 >= SHARE * total as f64
    };
    let is_retry = |part: &Part| part.first_try != part.id;
    let mut runs: HashMap<i64, (usize, usize)> = HashMap::new();
    for part in parts.iter().filter(|part| !is_retry(part)) {
        let (run, (failed, total)) = (runs.entry(part.run).or_default(), counts(part));
        *run = (run.0 + failed, run.1 + total);
    }
    for part in parts.iter_mut() {
        let is_large = counts(part).1 >= LARGE_SHARD;
        part.is_outage = is_outage(runs[&part.run]) && !is_retry(part) || is_large && is_outage(counts(part));
    }
    let environments: HashSet<_> = parts.iter().filter(|part| part.is_outage).map(|part| part.environment).collect();
    for environment in environments {
        let is_on_line = |it: &&mut Part| it.environment == environment && it.is_on_trunk && it.speaks_for_its_commit();
        unmark_lasting(parts.iter_mut().filter(is_on_line).collect());
    }
}

fn unmark_lasting(mut line: Vec<&mut Part>) {
    let (mut passed_since, mut unhealed) = (RoaringBitmap::new(), Vec::new());
    let oldest = line.iter().position(|part| part.is_outage).unwrap_or(line.len());
    for part in line.drain(oldest..).rev() {
        if part.is_outage && 2 * part.broken().filter(|&test| !passed_since.contains(test)).count() > part.failed.len()
        {
            unhealed.push(part);
        } else {
            passed_since |= &part.passed;
        }
    }
    if unhealed.chunk_by(|one, next| one.position == next.position).count() >= LASTING_COMMITS {
        unhealed.into_iter().for_each(|part| part.is_outage = false);
    }
}
