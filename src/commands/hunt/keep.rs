//! What becomes of a hunt's findings besides the report: owners, the history, and the last hunt.

use flakelab_diagnosis::Cause;
use flakelab_diagnosis::report::{Excuse, Finding, Verdict};
use flakelab_history::context::{Owners, Repository};
use flakelab_reports::identity::covers;

use super::accepted::Accepted;
use super::last::{self, Found, LastHunt};
use super::resume::Request;
use super::{Hunt, Hunted};
use crate::commands::history::diagnoses::News;
use crate::commands::history::from_root;
use crate::output;

impl Hunted {
    pub fn add_owners(&mut self, repository: &Repository) {
        let Some(owners) = Owners::of(repository) else { return };
        for finding in &mut self.report.findings {
            finding.owners = owners.of_test(&from_root(repository, &self.selectors[&finding.test]));
        }
    }

    pub fn excuse(&mut self, accepted: &Accepted, repository: &Repository) {
        if accepted.entries.is_empty() {
            return;
        }
        let id = |finding: &Finding| from_root(repository, &self.selectors[&finding.test]);
        self.report.excuse(Excuse::Accepted, |finding| accepted.covers(&id(finding), finding));
        let found: Vec<_> = self.selectors.values().map(|selector| from_root(repository, selector)).collect();
        let sound: Vec<_> = self.sound.iter().map(|selector| from_root(repository, selector)).collect();
        let was_tried = |cause: Cause| self.options.dimensions.contains(&cause.dimension());
        let has_stopped = accepted.entries.iter().filter(|entry| {
            let is_among = |ids: &[String]| ids.iter().any(|id| covers(&entry.test, id));
            entry.cause.is_none_or(was_tried) && is_among(&sound) && !is_among(&found)
        });
        flakelab_common::add_new(&mut self.report.no_longer_found, has_stopped.map(|entry| entry.test.clone()));
    }
}

impl Hunt {
    pub(super) fn keep(&self, Request { scope, lab, .. }: &Request, hunted: &Hunted) {
        let Hunted { report, judged, triggered, selectors, sound, .. } = hunted;
        // A hunt that was cut short must not replace a diagnosis with "unfinished".
        let findings =
            report.findings.iter().filter(|finding| report.complete || finding.verdict != Verdict::Inconclusive);
        // What a change brings says nothing about the main branch.
        if !lab.show_secrets && scope.changed.is_none() {
            let findings: Vec<_> =
                findings.map(|finding| (selectors[&finding.test].clone(), finding.clone())).collect();
            let was_tried = |old: &Finding| {
                let mut causes = old.explanations().flat_map(|it| &it.causes);
                let is_varied = |dimension| {
                    scope.dimensions().contains(&dimension) && report.skipped.iter().all(|it| it.dimension != dimension)
                };
                causes.all(|&cause| (cause != Cause::Repeat || scope.thorough) && is_varied(cause.dimension()))
            };
            self.history.remember("hunt", News { findings: &findings, cleared: sound, was_tried: Some(&was_tried) });
        }

        let inconclusive = report.findings.iter().filter(|finding| finding.verdict == Verdict::Inconclusive);
        let found = |finding: &Finding| Found {
            selector: selectors[&finding.test].clone(),
            function: finding.function.clone(),
            causes: finding.explanations().filter_map(|it| it.causes.first().copied()).collect(),
        };
        let mut stored = LastHunt {
            format: last::FORMAT,
            lab: lab.clone(),
            paths: scope.paths.clone(),
            dimensions: scope.dimensions(),
            seed: report.seed,
            jobs: self.jobs,
            timeout: scope.timeout,
            tests: triggered.clone(),
            found: report.findings.iter().filter(|it| it.verdict != Verdict::DeterministicFail).map(found).collect(),
            inconclusive: inconclusive.map(|finding| finding.test.clone()).collect(),
        };
        if let Ok(earlier) = LastHunt::load() {
            stored.keep_from(earlier, |test| report.complete && judged.as_ref().is_none_or(|it| it.contains(test)));
        }
        if let Err(error) = stored.save() {
            output::note(format!("The findings could not be stored for `flakelab verify`: {error}"));
        }
    }
}
