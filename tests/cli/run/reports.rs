//! `run --report`, for a runner that flakelab cannot get inside.

use super::{project, saved};
use crate::history::junit;

#[test]
fn it_turns_green_into_red_and_never_red_into_green() {
    let project =
        project(&[("known.xml", &junit("known=F other=P")), ("bad.xml", &junit("other=F"))], &["shop.Cart::known"]);
    let run = |script: &str| project.sh(&format!("flakelab run --report 'out/*.xml' -- sh -c '{script}'"));
    run("true").expect(1).says("wrote no report");
    run("mkdir out; cp known.xml out/a.xml; exit 7").expect(7).says("-Dmaven.test.failure.ignore");
    run("cp known.xml out/a.xml").expect(0).says("muted by the quarantine");
    run("true").expect(1).says("left from an earlier run");
    run("head -c 60 known.xml >out/a.xml").expect(1);
    run("cp known.xml out/a.xml; kill -9 $$").expect(137);
    run("cp known.xml out/a.xml; cp bad.xml out/b.xml").expect(1).says("this test failed: shop.Cart::other");
    // A build tool that finds a module up to date does not write its report again.
    run("cp known.xml out/a.xml").expect(1);
}

#[test]
fn an_entry_covers_a_go_subtest_but_not_a_row_with_a_longer_name() {
    let report = |results: &[(&str, &str)]| {
        let case = |(name, inner): &(&str, &str)| format!("<testcase classname='m' name='{name}'>{inner}</testcase>");
        format!("<testsuite>{}</testsuite>", results.iter().map(case).collect::<String>())
    };
    let project = project(&[], &["m::TestRoutes/api"]);
    for (outer, status) in [("<failure/>", 0), ("", 1)] {
        project.write("in.xml", &report(&[("TestRoutes/api", outer), ("TestRoutes/api/delete", "<failure/>")]));
        project.sh("flakelab run --report out.xml -- cp in.xml out.xml").expect(status);
    }
}

#[test]
fn a_report_of_a_runner_that_was_seen_counts_once_whatever_its_prefix() {
    let project = project(&[("tests/test_a.py", "def test_known(): assert False")], &["tests/test_a.py::test_known"]);
    project.sh("git init -q . && flakelab run --save ../run.json --report o.xml -- pytest --junitxml=o.xml --junit-prefix=ci.linux").expect(0);
    assert_eq!(saved(&project), ["tests/test_a.py::test_known fail"]);
}

#[test]
fn a_checkout_of_another_owner_gives_the_same_ids() {
    let report = "<testsuites name='vitest tests'><testsuite><testcase classname='a.test.js' name='known'><failure/></testcase></testsuite></testsuites>";
    let project = project(&[("web/a.test.js", ""), ("in.xml", report)], &["web/a.test.js::known"]);
    project.sh("git init -q .").expect(0);
    let project = project
        .with("GIT_TEST_ASSUME_DIFFERENT_OWNER", 1)
        .with("GIT_CONFIG_GLOBAL", "/dev/null")
        .with("GIT_CONFIG_NOSYSTEM", 1);
    project.sh("git status").expect(128);
    project.sh("flakelab run --report out.xml -- cp in.xml out.xml").expect(0);
    project.sh("rm .git/HEAD; flakelab ingest in.xml").expect(0).says("git cannot list this checkout");
}
