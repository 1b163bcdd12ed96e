//! `stress` on pytest, and resuming.

use std::process::Stdio;

use crate::project::{Project, eventually};

/// Each row's test, pass count and status.
pub fn rows(project: &Project) -> Vec<String> {
    let row = |line: &str| [1, 3, 4].map(|column| line.split(',').nth(column).unwrap()).join(" ");
    project.read("tests.csv").lines().skip(1).map(row).collect()
}

#[test]
fn every_status_is_told_apart() {
    let source = r#"
import random, socket, time, pytest
SEEN = []
def test_once_a_process():
    SEEN.append(1)
    assert SEEN == [1]
def test_coin():
    print("about to toss")
    assert random.random() < 0.5
def test_hash(): assert hash("a") % 2
def test_bug(): assert False
@pytest.mark.skip
def test_skipped(): pass
def test_fixed_port():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 28761))
        time.sleep(0.02)
"#;
    let project = Project::new(&[("test_a.py", source)]);
    project
        .sh("flakelab stress -count=12 --seed 1 --parallel 3")
        .expect(1)
        .says("flakelab hunt --only test_a.py::test_coin")
        .says("95% interval")
        .says("up to 22%");
    let statuses: Vec<_> = rows(&project).iter().map(|row| row.rsplit(' ').next().unwrap().to_owned()).collect();
    assert_eq!(statuses, ["pass", "flake", "flake", "fail", "skip", "pass"]);
    let log = project.read("flakes.log");
    assert!(
        log.contains("Package: test_a.py\nTest: test_coin\nTimeout: 30 s\nPassed: ") && log.contains("about to toss"),
        "{log}"
    );

    let (table, baseline) = (rows(&project), project.read("baseline.json"));
    project.sh("flakelab stress --only test_once_a_process --count 2").expect(0);
    assert_eq!(rows(&project)[1..], table[1..]);
    assert_eq!(project.read("baseline.json").lines().count(), baseline.lines().count());
    assert!(project.read("flakes.log").starts_with(&log));
    project.sh("flakelab stress --only test_bug --count 2").expect(4).says("No test passed");
}

#[test]
fn a_pass_in_the_timing_run_counts() {
    let source = "SEEN = []\ndef test_sets(): SEEN.append(1)\ndef test_needs(): assert SEEN\n";
    let project = Project::new(&[("test_a.py", source)]);
    project.sh("flakelab stress --count 3").expect(1).says("flakelab hunt --only test_a.py::test_needs");
    assert_eq!(rows(&project), ["test_sets 3 pass", "test_needs 0 flake"]);
}

#[test]
fn a_failure_that_needs_a_busy_machine_is_a_flake() {
    // It fails while any other process of the run is at work, and shares no port or path with them.
    let source = r#"
import glob, os, time
def busy():
    for path in glob.glob("/proc/[0-9]*/task/*/stat"):
        try:
            name, state = open(path).read().rsplit(")", 1)
        except OSError:
            continue
        if state[1] == "R" and path.split("/")[2] != str(os.getpid()) and name.split("(")[1] in ("python", "sh"):
            return True
def test_deadline(): assert not all(busy() for _ in range(5))
def test_spins():
    end = time.time() + 0.1
    while time.time() < end: pass
"#;
    let project = Project::new(&[("test_a.py", source)]);
    project.sh("flakelab stress --count 10 --parallel 2").expect(1).says("--only test_a.py::test_deadline");
}

#[test]
fn resuming_after_kill_9_loses_and_repeats_no_finished_row() {
    let source = r#"
import os, time, pytest
@pytest.mark.parametrize("n", range(8))
def test_slow(n):
    with open(os.environ["OUTSIDE"] + "/runs", "a") as runs:
        runs.write(f"test_slow[{n}]\n")
    time.sleep(0.3)
"#;
    let project = Project::new(&[("test_a.py", source)]);
    // With forks, a slow start makes all eight rows finish together.
    let mut stress =
        project.command("exec flakelab stress --count 2 --parallel 2 --no-fork").stdout(Stdio::null()).spawn().unwrap();
    eventually("a row was finished", || {
        project.root.join("tests.csv").exists() && project.read("tests.csv").contains("pass\n")
    });
    stress.kill().unwrap();
    stress.wait().unwrap();
    eventually("the copies were removed", || project.outside.join("tmp").read_dir().unwrap().next().is_none());
    let finished: Vec<_> =
        rows(&project).iter().filter_map(|row| row.strip_suffix(" 2 pass").map(String::from)).collect();
    assert!((1..8).contains(&finished.len()), "{finished:?}");

    project.sh("rm ../runs; flakelab stress --count 2 --csv tests.csv").expect(0);
    let runs = project.read("../runs");
    assert!(
        finished.iter().all(|test| !runs.contains(test)) && runs.lines().count() == (8 - finished.len()) * 2,
        "{runs}"
    );
    project.sh("rm ../runs; flakelab stress --count 3 --csv tests.csv").expect(0);
    assert_eq!(project.read("../runs").lines().count(), 8);
    assert!(rows(&project).iter().all(|row| row.ends_with(" 3 pass")));
}

#[test]
fn files_that_hold_something_else_are_not_overwritten() {
    let project = Project::new(&[
        ("test_a.py", "def test_a(): pass\n"),
        ("tests.csv", "input,expected\n1,2\n"),
        ("baseline.json", "{}"),
    ]);
    project.sh("flakelab stress").expect(3).says("Give another --output");
    project.sh("flakelab stress --output out.csv --count 1").expect(0);
    assert_eq!([project.read("tests.csv"), project.read("baseline.json")], ["input,expected\n1,2\n", "{}"]);
}
