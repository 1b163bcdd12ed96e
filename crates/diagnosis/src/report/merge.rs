//! One report from those of a hunt's shards. Each test is judged in just one of them.

use super::{Report, Untried};
use crate::shard::{Part, line_up};
use flakelab_common::{UserError, add_new};

pub fn merge(mut parts: Vec<Part<Report>>) -> Result<Report, UserError> {
    let missing_shards = line_up(&mut parts)?;
    let mut merged = Report { complete: missing_shards.is_empty(), missing_shards, ..Report::default() };
    for Part { report, .. } in parts {
        (merged.schema, merged.seed, merged.tests) = (report.schema, report.seed, report.tests);
        merged.complete &= report.complete;
        merged.verdicts.deterministic_pass += report.verdicts.deterministic_pass;
        merged.skipped_tests += report.skipped_tests;
        add_new(&mut merged.errors, report.errors);
        add_new(&mut merged.skipped, report.skipped);
        add_new(&mut merged.uncollected, report.uncollected);
        report.untried.into_iter().for_each(|untried| add_up(&mut merged.untried, untried));
        merged.unrepeated.extend(report.unrepeated);
        merged.findings.extend(report.findings);
        merged.excused.extend(report.excused);
        merged.no_longer_found.extend(report.no_longer_found);
    }
    merged.sum_up(merged.scanned(), merged.tests);
    Ok(merged)
}

fn add_up(all: &mut Vec<Untried>, more: Untried) {
    match all.iter_mut().find(|known| known.what == more.what) {
        Some(known) => known.tests += more.tests,
        None => all.push(more),
    }
}
