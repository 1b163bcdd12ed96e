//! Hunts that start from a CI report, and reports for CI.

use serde_json::json;

use crate::project::{Project, finding};
use crate::usage::POLLUTED;

#[test]
fn a_hunt_from_a_report_diagnoses_what_failed_there() {
    let source = r#"
import os
SEEN = []
class TestSteps:
    def test_victim(self): assert SEEN != ["c", "a", "d", "b"]
def test_a(): SEEN.append("a")
def test_b(): SEEN.append("b")
def test_c(): SEEN.append("c")
def test_d(): SEEN.append("d")
def test_machine(): assert "ON_CI" not in os.environ
def test_bug(): assert False
"#;
    let project = Project::new(&[("tests/test_a.py", source)]);
    let order = ["test_c", "test_a", "test_d", "test_b", "TestSteps::test_victim", "test_machine"]
        .map(|name| format!("tests/test_a.py::{name}"));
    project.sh(&format!("ON_CI=1 pytest --junitxml=../ci.xml {}", order.join(" "))).expect(1);
    let report = project.hunt("--from ../ci.xml --dimensions order");
    assert_eq!(finding(&report, "test_victim")["culprits"], json!(order[..4]));
    assert_eq!(finding(&report, "test_machine")["verdict"], "inconclusive");
    assert_eq!(report["findings"].as_array().unwrap().len(), 2);
}

#[test]
fn annotations_point_at_the_test_and_hostile_text_stays_text() {
    let source = POLLUTED.replace("assert not STATE", r"assert not STATE, '100% \x1b[31m<b>`x`'");
    let project = Project::new(&[("api/test_a.py", &source)]);
    let output = project
        .sh("git init -q && cd api && GITHUB_ACTIONS=true flakelab hunt --dimensions order --markdown ../summary.md")
        .expect(1);
    assert!(!output.stdout.contains('\x1b'));
    output.says("\n::error file=api/test_a.py,line=3,title=flaky%3A polluted by test_a.py%3A%3Atest_polluter::test_a.py::test_victim%0Afailure: AssertionError: 100%25");
    assert!(
        project.read("summary.md").contains("- **failure:** `` AssertionError: 100% <b>`x` ``"),
        "{}",
        project.read("summary.md")
    );
}
