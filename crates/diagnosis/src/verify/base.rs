//! Whether a finding was there before a change. The lab has the code as it was then.

use super::Status;
use super::replay::replay;
use crate::hunt::{Options, hunt};
use crate::report::{Finding, Trigger, Verdict};
use crate::stats::Tally;
use crate::{Lab, Suite};

/// The tests of those findings that were there already.
pub fn already_there(lab: &mut dyn Lab, suite: &Suite, findings: &[&Finding], options: Options) -> Vec<String> {
    let (mut old, mut unexplained) = (Vec::new(), Vec::new());
    for (finding, test) in findings.iter().filter_map(|it| Some((it, suite.id(&it.test)?))) {
        let triggers: Vec<_> = finding.explanations().filter_map(|it| it.trigger.as_ref()).collect();
        let fails = |trigger: &&Trigger| {
            matches!(replay(lab, suite, trigger, &mut Tally::default()), Ok(Some((Status::StillFails, _))))
        };
        if triggers.is_empty() {
            unexplained.push((test, finding.verdict));
        } else if triggers.iter().all(fails) {
            old.push(finding.test.clone());
        }
    }
    let only = Some(unexplained.iter().map(|&(test, _)| test).collect());
    let report = hunt(lab, suite, &Options { only, is_change: false, ..options });
    let was_broken = |it: &Finding| it.verdict == Verdict::DeterministicFail;
    let is_alike = |it: &Finding| {
        unexplained.iter().any(|&(test, now)| {
            suite.tests[test].name == it.test && (now != Verdict::DeterministicFail || was_broken(it))
        })
    };
    old.extend(report.findings.into_iter().filter(is_alike).map(|it| it.test));
    old
}
