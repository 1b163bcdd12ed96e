//! What is costly is paid for as seldom as is safe.

use serde_json::json;

use crate::project::{Project, finding};

const USES_THE_FIXTURE: &str = r#"
def test_victim(table): assert table["rows"] == [] and table["file"].read_text() == ""
def test_adds_a_row(table): table["rows"].append(1)
"#;

/// Checks the finding. Returns how often the fixture was built, and how many trials there were.
fn hunt_with_fixture(environment: &str, more_set_up: &str) -> (usize, usize) {
    let conftest = format!(
        r#"
import os, threading, time, pytest
@pytest.fixture(scope="session")
def table(tmp_path_factory):
    with open(os.environ["OUTSIDE"] + "/builds", "a") as builds:
        builds.write("x")
    time.sleep(0.35)
    file = tmp_path_factory.mktemp("table") / "file"
    file.touch()
    {more_set_up}
    yield {{"rows": [], "file": file}}
    file.unlink()
"#
    );
    let project = Project::new(&[("conftest.py", &conftest), ("test_a.py", USES_THE_FIXTURE), ("../builds", "")])
        .using(environment);
    let output = project.sh("flakelab hunt --json --seed 1 --dimensions order --jobs 2 --verbose").expect(1);
    let report = output.json();
    let found = finding(&report, "test_victim");
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    assert_eq!(found["culprits"], json!(["test_a.py::test_adds_a_row"]));
    assert_eq!(found["leaked_state"][0]["name"], "fixture table['rows']");
    let trials = output.stderr.lines().filter(|line| line.contains(" ms  ") && !line.contains("getting ready")).count();
    (project.read("../builds").len(), trials)
}

#[test]
fn a_costly_session_fixture_is_built_before_the_fork() {
    for environment in ["oldest", "newest"] {
        let (builds, trials) = hunt_with_fixture(environment, "");
        // The baseline, each of two jobs, and the two commands.
        assert!(builds <= 5 && builds < trials / 2, "{builds} builds in {trials} trials");
    }
}

#[test]
fn one_that_starts_a_thread_or_holds_a_file_is_built_in_every_trial() {
    for set_up in ["thread = threading.Thread(); thread.start(); thread.join()", "held = open(file)"] {
        let (builds, trials) = hunt_with_fixture("pytest", set_up);
        assert_eq!(builds, trials, "{set_up}");
    }
}

#[test]
fn bulky_files_are_copied_only_if_a_test_reaches_for_them() {
    let source = r#"
import os, pathlib, subprocess
assert pathlib.Path("build/at-import/file").exists()
def test_reads(): assert subprocess.check_output(["cat", "build/read/file"]) == b"built"
def test_writes():
    assert pathlib.Path("build/written/file").read_text() == "built"
    pathlib.Path("build/written/file").write_text("spoilt")
def test_walks(): assert [it.is_symlink() for it in os.scandir("data")] == [False]
def test_the_rest_is_not_there(): assert os.path.islink("build/unused")
"#;
    let project = Project::new(&[("test_a.py", source)]);
    ["at-import", "read", "written", "unused"]
        .iter()
        .for_each(|name| project.write(&format!("build/{name}/file"), "built"));
    project
        .sh("mkdir -p data/deep; truncate -s 100M build/unused/large; truncate -s 40M data/deep/a data/deep/b")
        .expect(0);
    let report = project.hunt("--dimensions order,files");
    assert_eq!(report["verdicts"]["deterministic_pass"], 3, "{report:#}");
    assert_eq!(finding(&report, "test_writes")["causes"], json!(["leftover"]));
    assert_eq!(project.read("build/written/file"), "built");
}

#[test]
fn one_named_test_is_explained_without_the_rest_of_a_large_suite() {
    let source = r#"
import os, pytest
STATE = []
def test_victim(): assert not STATE
@pytest.mark.parametrize("n", range(400))
def test_many(n):
    if n == 123: STATE.append(n)
    if n == 200: os.makedirs(os.environ["OUTSIDE"] + "/reached", exist_ok=True)
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let report = project.hunt("--only test_victim");
    assert_eq!(finding(&report, "test_victim")["culprits"], json!(["test_a.py::test_many[123]"]));
    assert!(!project.outside.join("reached").exists());
}

#[test]
fn a_named_test_that_is_checked_along_the_suite_is_known_by_its_first_run() {
    // Under seed 1, no sweep draws this number.
    let source = r#"
import functools, random, pytest
token = functools.lru_cache(lambda: random.randrange(25))
def test_draws_once(): assert token() != 12
@pytest.mark.parametrize("n", range(400))
def test_many(n): pass
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--only test_draws_once --dimensions seed");
    assert_eq!(finding(&report, "test_draws_once")["causes"], json!(["random"]));
}
