//! A report in words, for whichever medium shows it.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{Excuse, Explanation, Finding, Report};
use crate::shard::Label;
use crate::{Cause, Detail, Dimension};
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
    facts.extend(found.traceback.iter().map(|frame| ("traceback", frame.clone())));
    for Detail { kind, text, location, .. } in &found.details {
        let place = location.as_ref().filter(|&it| !text.contains(it));
        facts.push((
            kind.into(),
            place.into_iter().chain((!text.is_empty()).then_some(text)).cloned().collect::<Vec<_>>().join(": "),
        ));
    }
    for change in &found.leaked_state {
        let (label, proof) = if change.proven { ("leaked", "") } else { ("changed", " (not proven to matter)") };
        let after = if change.after == change.before { "another one" } else { &change.after };
        facts.push((label, format!("{}: {} -> {after}{proof}", change.name, change.before)));
        let code = change.code.as_ref().map(|code| format!(": {code}")).unwrap_or_default();
        facts.extend(change.location.as_ref().map(|location| (label, format!("at {location}{code}"))));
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

/// What the hunt did not look at, or does not count.
pub fn caveats(report: &Report) -> Vec<(&'static str, String)> {
    let mut caveats = Vec::from_iter(report.change.as_ref().map(|change| {
        let (tests, base) = (text::count(change.tests, "test"), &change.base[..change.base.floor_char_boundary(8)]);
        let others = if report.tests > change.tests { " The others ran after those." } else { "" };
        ("Changed", format!("{tests} added or touched since {base}.{others}"))
    }));
    for (excuse, label) in [(Excuse::Accepted, "Accepted"), (Excuse::NotFromTheChange, "Not blamed on this change")] {
        let own = report.excused.iter().filter(|it| it.excuse == excuse).map(|it| &it.finding);
        caveats.extend(some_of(&functions(own)).map(|tests| (label, tests)));
    }
    let can_go = |tests| format!("{tests}. If that lasts, take the entry out of flakelab-accepted.toml");
    caveats.extend(some_of(&report.no_longer_found).map(|tests| ("Accepted, but no longer found", can_go(tests))));
    caveats.extend(report.uncollected.iter().map(|file| ("Not loaded", format!("{}: {}", file.unit, file.error))));
    caveats.extend(report.errors.iter().map(|it| ("Failed outside its tests", format!("{}: {}", it.unit, it.error))));
    caveats.extend(report.skipped.iter().map(|skipped| ("Skipped", format!("{}: {}", skipped.dimension, skipped.why))));
    caveats.extend(untried(report).map(|untried| ("Not tried", untried)));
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

fn some_of(tests: &[String]) -> Option<String> {
    let (some, rest) = tests.split_at(tests.len().min(5));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!some.is_empty()).then(|| some.join(", ") + &more)
}

/// For each dimension, how many tests got less than `--thorough` would give them. `--json` says what they lack.
fn untried(report: &Report) -> Option<String> {
    let mut most = BTreeMap::new();
    report.untried.iter().for_each(|it| {
        _ = most.entry(it.dimension).and_modify(|tests| *tests = it.tests.max(*tests)).or_insert(it.tests)
    });
    let words = |(dimension, tests)| {
        let what = match dimension {
            Dimension::Order => "more orders",
            Dimension::Environment => "more variables",
            Dimension::Parallel => "more overlaps",
            Dimension::Seed => "more seeds",
            Dimension::Clock => "more dates",
            Dimension::Timing => "more delays",
            Dimension::Files | Dimension::Rows | Dimension::Repeat => "a second run",
        };
        format!("{what} for {}", text::count(tests, "test"))
    };
    let each: Vec<_> = most.into_iter().map(words).collect();
    (!each.is_empty()).then(|| format!("{}. --thorough tries them.", each.join(", ")))
}

/// A line for each cause of the findings that are not shown in full.
pub fn folded(findings: &[Finding]) -> Vec<String> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    findings.iter().for_each(|it| by_cause.entry(&it.explanation.causes).or_default().push(it));
    let line = |group: Vec<&Finding>| {
        let (first, names) = (&group[0].explanation, functions(group.iter().copied()));
        let others = if names.len() > 1 { format!(", and {} more", names.len() - 1) } else { String::new() };
        let condition = first.evidence.first().map_or("", |it| &it.condition);
        format!("{}: {} fails {condition}{others}", causes(first), names[0])
    };
    by_cause.into_values().map(line).collect()
}

/// The tests' names, with the cases of one function as one.
pub fn functions<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> Vec<String> {
    let mut cases = IndexMap::<_, Vec<_>>::new();
    for finding in findings {
        let function = if finding.function.is_empty() { &finding.test } else { &finding.function };
        cases.entry(function).or_default().push(&finding.test);
    }
    let name = |(function, cases): (_, Vec<&String>)| match cases[..] {
        [only] => only.clone(),
        _ => format!("{function} ({} cases)", cases.len()),
    };
    cases.into_iter().map(name).collect()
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
