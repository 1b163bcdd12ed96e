//! One summary from those of a stress run's shards.

use std::collections::BTreeMap;

use flakelab_common::{UserError, add_new};
use flakelab_diagnosis::shard::{Part, line_up};
use flakelab_diagnosis::stats::Tally;

use crate::Status;
use crate::summary::{Entry, Failed, Summary, could_have_missed};

pub fn merge(mut parts: Vec<Part<Summary>>) -> Result<Summary, UserError> {
    let missing_shards = line_up(&mut parts)?;
    let mut merged = Summary { complete: missing_shards.is_empty(), missing_shards, ..Summary::default() };
    let mut entries: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
    for Part { report, .. } in parts {
        merged.complete &= report.complete;
        add_new(&mut merged.errors, report.errors);
        add_new(&mut merged.skipped, report.skipped);
        add_new(&mut merged.uncollected, report.uncollected);
        report.tests.into_iter().for_each(|entry| entries.entry(entry.row.id()).or_default().push(entry));
        let Summary { schema, count, race, seed, runner, flags, .. } = report;
        merged = Summary { schema, count, race, seed, runner, flags, ..merged };
    }
    let modes = 1 + u32::from(merged.race);
    merged.tests =
        entries.into_values().filter_map(|shares| shares.into_iter().reduce(|a, b| add(a, b, modes))).collect();
    let rows: Vec<_> = merged.tests.iter().map(|entry| entry.row.clone()).collect();
    merged.could_have_missed = could_have_missed(&rows, merged.count, modes);
    Ok(merged)
}

/// Two shares of one test's runs.
fn add(one: Entry, other: Entry, modes: u32) -> Entry {
    let has = |status| one.row.status == status || other.row.status == status;
    let status = match () {
        _ if has(Status::Fail) && (has(Status::Pass) || has(Status::FlakeRace)) => Status::Flake,
        _ => [Status::Flake, Status::FlakeRace, Status::Fail, Status::Pending, Status::Pass]
            .into_iter()
            .find(|&status| has(status))
            .unwrap_or(one.row.status),
    };
    let (mut tally, mut messages) = (Tally::default(), Vec::new());
    for Entry { row, failed } in [&one, &other] {
        tally.runs += failed.as_ref().map_or(row.pass_count / modes, |failed| failed.runs);
        tally.failures += failed.as_ref().map_or(0, |failed| failed.failures);
        add_new(&mut messages, failed.iter().flat_map(|failed| failed.messages.clone()));
    }
    let mut row = one.row;
    (row.status, row.pass_count) = (status, row.pass_count + other.row.pass_count);
    Entry { row, failed: Failed::new(tally, messages) }
}
