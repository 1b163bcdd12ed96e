//! Going on with a hunt that was killed.

use std::process::Stdio;

use serde_json::json;

use crate::project::{Project, eventually, finding};

/// Counts the victim's runs, and stands still in the one that `$OUTSIDE/stop` names.
const COUNTED: &str = r#"
import os, pathlib, time
STATE, OUTSIDE = [], pathlib.Path(os.environ["OUTSIDE"])
def test_victim():
    with open(OUTSIDE / "runs", "a") as runs:
        runs.write("x")
    if (OUTSIDE / "stop").read_text() == (OUTSIDE / "runs").read_text():
        time.sleep(600)
    assert not STATE
def test_polluter(): STATE.append(1)
"#;

#[test]
fn a_killed_hunt_repeats_no_finished_trial_and_refuses_changed_code() {
    let project = Project::new(&[("test_a.py", COUNTED), ("../stop", ""), ("../runs", "")]);
    project.sh("flakelab hunt --resume").expect(3).says("no hunt to resume");
    let flags = "--dimensions order --jobs 1";
    let whole = project.hunt(flags);
    let runs = project.read("../runs").len();

    // The last of these is in the middle of confirming the cause.
    for stop in [1, 3, runs - 8] {
        project.write("../runs", "");
        project.write("../stop", &"x".repeat(stop));
        let mut hunt = project.command(&format!("exec flakelab hunt --seed 1 {flags}"));
        let mut hunt = hunt.stderr(Stdio::null()).spawn().unwrap();
        eventually("it got that far", || project.read("../runs").len() >= stop);
        hunt.kill().unwrap();
        hunt.wait().unwrap();
        let resumed = project.sh("flakelab hunt --resume --json --jobs 1 >report.json; cat report.json").json();
        assert_eq!(resumed["findings"], whole["findings"]);
        assert_eq!(project.read("../runs").len(), runs + 1, "only the trial that was cut off runs again");
    }

    project.write("../stop", "");
    project.hunt("--dimensions order --jobs 2");
    project.sh("rm ../runs; flakelab hunt --resume --jobs 2; test ! -e ../runs").expect(0).says("1 flaky");

    project.sh("flakelab hunt --resume --seed 2").expect(3).says("another value for `seed`");
    project.write("test_a.py", &COUNTED.replace("append(1)", "append(2)"));
    project.sh("flakelab hunt --resume").expect(3).says("the code has changed");
}

#[test]
fn in_git_a_spent_budget_can_be_resumed_until_a_tracked_file_changes() {
    let project = Project::new(&[("test_a.py", crate::usage::POLLUTED), ("data.txt", "")]);
    project.sh("git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a").expect(0);
    project.sh("flakelab hunt --dimensions order --max-runs 2 >log").expect(4);
    assert!(project.read("log").contains("flakelab hunt --resume"));
    let report = project.sh("flakelab hunt --resume --json").expect(1).says("Resuming after").json();
    assert_eq!(finding(&report, "test_victim")["culprits"], json!(["test_a.py::test_polluter"]));
    project.sh("echo new >data.txt; flakelab hunt --resume").expect(3).says("the code has changed");
}

#[test]
fn changed_code_is_noticed_below_a_repository_of_dotfiles() {
    let project = Project::new(&[("test_a.py", crate::usage::POLLUTED), ("../.gitignore", "*")]);
    let home = project.outside.clone();
    let project = project.with("HOME", home.display());
    project.sh("cd; git init -q && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty").expect(0);
    project.sh("flakelab hunt --dimensions order --max-runs 2").expect(4);
    project.sh("echo pass >>test_a.py; flakelab hunt --resume").expect(3).says("the code has changed");
}
