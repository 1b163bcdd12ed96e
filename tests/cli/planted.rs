//! Suites with planted faults: every one is found, nothing else is, and the printed commands work.

use serde_json::{Value, json};

use crate::project::{Project, finding, repository};

fn check(name: &str, project: &Project) {
    let expected = std::fs::read_to_string(repository().join("testdata/pytest/expected.toml")).unwrap();
    let expected: Value = toml::from_str(&expected).unwrap();
    let cases = expected[name]["cases"].as_array().unwrap();
    let before = project.contents();
    let report = project.hunt("");
    assert_eq!(project.contents(), before);
    assert_eq!(report["findings"].as_array().unwrap().len(), cases.len(), "{report:#}");
    for case in cases {
        let found = finding(&report, case["test"].as_str().unwrap());
        assert_eq!(found["verdict"], *case.get("verdict").unwrap_or(&json!("flaky")), "{found:#}");
        assert_eq!(found["causes"], *case.get("causes").unwrap_or(&json!([])), "{found:#}");
        let mut culprits = found["culprits"].as_array().unwrap().clone();
        culprits.sort_by_key(Value::to_string);
        assert_eq!(json!(culprits), case.get("culprits").map_or(json!([]), |sets| sets[0].clone()));
        if let Some(state) = case["state"].as_str() {
            let leaked = &found["leaked_state"][0];
            assert!(leaked["name"].as_str().unwrap().contains(state) && leaked["proven"] == true, "{found:#}");
        }
        if case.get("causes").is_some() {
            project.check_commands(found);
        }
    }
}

#[test]
fn the_example_shop() {
    check("shop", &Project::copy_of("examples/shop"));
}

#[test]
fn the_shop_on_the_oldest_python_and_pytest() {
    check("shop", &Project::copy_of("examples/shop").using("oldest"));
}

#[test]
fn tangled_order_on_the_newest_python() {
    check("tangled", &Project::copy_of("testdata/pytest/tangled").using("newest"));
}

#[test]
fn a_clash_between_workers() {
    check("clash", &Project::copy_of("testdata/pytest/clash"));
}

#[test]
fn clock_files_threads_and_ports() {
    check("world", &Project::copy_of("testdata/pytest/world"));
}

#[test]
fn a_steady_suite_raises_no_alarm() {
    check("steady", &Project::copy_of("testdata/pytest/steady"));
}

#[test]
fn crashes_hangs_and_plugins_that_shuffle_and_retry() {
    let project = Project::copy_of("testdata/pytest/awkward").using("plugins");
    // An absolute path into the checkout, as an editable install has.
    let source = project.root.join("src");
    check("awkward", &project.with("PYTHONPATH", source.display()));
}
