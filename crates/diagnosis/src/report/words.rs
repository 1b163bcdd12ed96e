//! A report in words, for whichever medium shows it.

use super::{Explanation, Finding, Report};
use crate::Cause;
use crate::shard::Label;
use flakelab_common::text;

pub fn headline(group: &[Finding]) -> String {
    let found = &group[0].explanation;
    let culprits = found.culprits.join(" and ");
    let what = match found.causes[..] {
        [] | [Cause::Unknown] => found.summary.clone(),
        _ if culprits.is_empty() => causes(found),
        [Cause::Polluted] => format!("polluted by {culprits}"),
        [Cause::NeedsSetup] => format!("needs-setup from {culprits}"),
        [Cause::Import] => format!("import of {culprits}"),
        [Cause::Parallel] => format!("parallel clash with {culprits}"),
        _ => format!("{}, from {culprits}", causes(found)),
    };
    if group.len() > 1 { format!("{what} ({} tests)", group.len()) } else { what }
}

pub fn causes(explanation: &Explanation) -> String {
    explanation.causes.iter().map(Cause::to_string).collect::<Vec<_>>().join(" + ")
}

/// What is known about one cause, as labelled lines.
pub fn facts(found: &Explanation) -> Vec<(&'static str, String)> {
    let mut facts = vec![("failure", found.failure.clone())];
    for change in &found.leaked_state {
        let (label, proof) = if change.proven { ("leaked", "") } else { ("changed", " (not proven to matter)") };
        let place = change.location.as_ref().map(|location| format!(", at {location}")).unwrap_or_default();
        facts.push((label, format!("{}: {} -> {}{proof}{place}", change.name, change.before, change.after)));
    }
    facts.extend(found.resources.iter().map(|resource| ("shared", resource.clone())));
    facts.extend(
        found.evidence.iter().map(|it| ("evidence", format!("failed {} of {} {}", it.failures, it.runs, it.condition))),
    );
    facts.extend(found.confidence.map(|confidence| ("confidence", text::percent(confidence))));
    facts.extend(found.repro.clone().map(|command| ("repro", command)));
    facts.extend(found.control.clone().map(|command| ("control", command)));
    facts.push((if found.repro.is_some() { "fix" } else { "next" }, found.hint.clone()));
    facts
}

/// What the hunt did not look at.
pub fn caveats(report: &Report) -> Vec<(&'static str, String)> {
    let mut caveats = Vec::new();
    caveats.extend(report.uncollected.iter().map(|file| ("Not loaded", format!("{}: {}", file.unit, file.error))));
    caveats.extend(report.errors.iter().map(|it| ("Failed outside its tests", format!("{}: {}", it.unit, it.error))));
    caveats.extend(report.skipped.iter().map(|skipped| ("Skipped", format!("{}: {}", skipped.dimension, skipped.why))));
    if !report.untried.is_empty() {
        let each: Vec<_> =
            report.untried.iter().map(|it| format!("{} ({})", it.what, text::count(it.tests, "test"))).collect();
        caveats.push(("Left for --thorough", each.join("; ")));
    }
    if !report.unrepeated.is_empty() {
        let some = report.unrepeated[..report.unrepeated.len().min(5)].join(", ");
        caveats.push((
            "Not counted",
            format!(
                "{} failed beside other trials and never again: {some}",
                text::count(report.unrepeated.len(), "test")
            ),
        ));
    }
    caveats.extend(shards(report.shard.as_ref(), &report.missing_shards));
    if !report.complete && report.missing_shards.is_empty() {
        caveats.push(("Incomplete", "the hunt ended early, so tests that passed may still be flaky".into()));
    }
    if report.none_passed() && report.verdicts.inconclusive == 0 {
        caveats.push(("No test passed", "so no flake could show. Make the tests pass, then hunt again".into()));
    }
    caveats
}

/// The part that other machines have, or should have had.
pub fn shards(own: Option<&Label>, missing: &[u32]) -> Option<(&'static str, String)> {
    if let Some(Label { shard, .. }) = own.filter(|own| own.shard.count > 1) {
        return Some(("One shard", format!("this is {shard}; flakelab merge joins the --json reports of all")));
    }
    let numbers: Vec<_> = missing.iter().map(u32::to_string).collect();
    (!missing.is_empty()).then(|| ("Missing shards", format!("{}, so their part was not tested", numbers.join(", "))))
}

pub fn totals(report: &Report) -> String {
    let verdicts = &report.verdicts;
    let others = [
        (verdicts.environment_dependent, "environment-dependent"),
        (verdicts.deterministic_fail, "broken"),
        (verdicts.inconclusive, "inconclusive"),
        (report.unscanned, "not run"),
        (report.skipped_tests, "skipped"),
    ];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    format!("{} flaky{others}, {} passed", verdicts.flaky, report.passed())
}
