//! Real output of each runner, against what really happened in those runs.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flakelab_reports::identity::{Checkout, Origin, key};
use flakelab_reports::{Report, parse};
use serde_json::{Value, json};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/reports").join(name)
}

fn read(name: &str) -> Report {
    parse(&std::fs::read(sample(name)).unwrap()).unwrap()
}

fn ids(checkout: &Checkout, report: &Report, near: &str) -> Vec<String> {
    checkout.identify(&report.cases, Origin { package: None, near: &[near.into()] }).unwrap()
}

#[test]
fn every_report_gives_the_attempts_that_it_can_reveal() {
    let expected: BTreeMap<String, BTreeMap<String, Value>> =
        serde_json::from_slice(&std::fs::read(sample("expected.json")).unwrap()).unwrap();
    let checkout = Checkout::new(
        "/elsewhere",
        ["broken/hook.test.js", "broken/ok.test.js", "unhandled/u.test.js"].map(String::from),
    );
    for (name, tests) in expected.iter().filter(|(name, _)| !name.starts_with('_')) {
        let report = read(name);
        let found = ids(&checkout, &report, "").into_iter().zip(&report.cases).map(|(id, case)| {
            let id = case.environment.as_ref().map_or(id.clone(), |project| format!("{project}::{id}"));
            (key(&id), json!(case.attempts.iter().map(|attempt| attempt.status).collect::<Vec<_>>()))
        });
        let mut wanted: BTreeMap<_, _> = tests.iter().map(|(id, attempts)| (key(id), attempts.clone())).collect();
        wanted.retain(|_, attempts| *attempts != json!([]) && name != "go/cached.jsonl");
        for (id, attempts) in &mut wanted {
            let last_only = match name.as_str() {
                "pytest/main-old.xml" | "playwright/main.xml" | "jest/main.xml" => true,
                "vitest/main.xml" => id.ends_with("flaky"),
                "playwright/main-include-retries.xml" => id.ends_with("first") || id.ends_with("third"),
                _ => false,
            };
            if last_only {
                *attempts = json!([attempts.as_array().unwrap().last()]);
            }
        }
        if name.starts_with("jest/") && name.ends_with(".xml") {
            // jest-junit leaves out the file, joins titles with a space, and writes a todo as a pass.
            let title = |id: &str| id.split_once(".js.").unwrap().1.replace(" > ", " ");
            wanted = wanted
                .iter()
                .map(|(id, attempts)| {
                    (title(id), if id.ends_with("todo") { json!(["pass"]) } else { attempts.clone() })
                })
                .collect();
        }
        assert_eq!(found.collect::<BTreeMap<_, _>>(), wanted, "{name}");
    }
}

#[test]
fn errors_outside_tests_are_seen_and_not_imagined() {
    let broken = "pytest/collect-error.xml vitest/collect-error.xml vitest/collect-error.json jest/collect-error.json \
        playwright/collect-error.json go/build-error.jsonl go/build-error-legacy.jsonl go/testmain-exit.jsonl \
        go/panic.jsonl go/goroutine-panic.jsonl go/timeout.jsonl";
    let whole = "pytest/main.xml vitest/main.xml vitest/main.json jest/main.json playwright/main.json go/main.jsonl \
        go/race.jsonl go/count2.jsonl nextest/main.xml";
    broken.split_whitespace().for_each(|name| assert!(!read(name).errors.is_empty(), "{name}"));
    whole.split_whitespace().for_each(|name| assert_eq!(read(name).errors, [""; 0], "{name}"));
}

#[test]
fn a_report_that_is_cut_off_anywhere_is_refused() {
    for name in ["pytest/main.xml", "nextest/main.xml", "vitest/main.json", "jest/main.json", "go/main.jsonl"] {
        let bytes = std::fs::read(sample(name)).unwrap();
        for end in (0..bytes.trim_ascii_end().len()).step_by(7) {
            assert!(parse(&bytes[..end]).is_err(), "{name} cut at {end}");
        }
    }
}

#[test]
fn entities_and_deep_nesting_are_refused_by_position() {
    let entity = "<!DOCTYPE t [<!ENTITY x SYSTEM \"file:///etc/hostname\">]>\n<testsuite><testcase name=\"a\"><failure>&x;</failure></testcase></testsuite>";
    assert!(parse(entity.as_bytes()).unwrap_err().to_string().starts_with("line 2, column 40: the entity &x;"));
    assert!(parse("<testsuite>".repeat(101).as_bytes()).unwrap_err().to_string().contains("nested more than 100"));
    let suites = format!("{{\"suites\":[{}", "{\"title\":\"a\",\"suites\":[".repeat(500)) + &"]}".repeat(501);
    assert!(parse(suites.as_bytes()).unwrap_err().to_string().contains("recursion limit"));
}

#[test]
fn a_report_of_too_many_results_is_refused_before_it_is_read() {
    let formats = [
        ("<testsuite>", "<testcase"),
        ("{\"testResults\":", "\"duration\""),
        ("{\"Action\":\"start\",\"Package\":\"m\"}\n", "\"run\""),
    ];
    for (start, result) in formats {
        let refusal = |count| parse(format!("{start}{}", result.repeat(count)).as_bytes()).unwrap_err().to_string();
        assert!(refusal(500_001).contains("more than 500000 results"), "{start}");
        assert!(!refusal(500_000).contains("more than 500000 results"), "{start}");
    }
}

#[test]
fn two_packages_of_a_monorepo_do_not_collide() {
    let checkout = Checkout::new("/here", ["api/tests/test_demo.py", "web/tests/test_demo.py"].map(String::from));
    let report = read("pytest/main.xml");
    assert_eq!(ids(&checkout, &report, "api/junit.xml")[0], "api/tests/test_demo.py::test_pass");
    assert_eq!(ids(&checkout, &report, "artifacts/junit-web.xml")[0], "web/tests/test_demo.py::test_pass");
    assert!(checkout.identify(&report.cases, Origin::default()).is_err());
    let checkout =
        Checkout::new("/here", ["api/tests/test_demo.py", "api-client/tests/test_demo.py"].map(String::from));
    let named = checkout.identify(&report.cases, Origin { package: Some("./api/"), near: &[] }).unwrap();
    assert_eq!(named[0], "api/tests/test_demo.py::test_pass");
}
