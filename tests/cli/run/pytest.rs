use super::differential::Trouble::{Fatal, File, Flags, Shape};
use super::differential::{Runner, check};
use super::{project, saved, two_at_a_time};

const FAILS_ONCE: &str =
    "import os, pytest\ndef fails_once(name):\n    assert os.path.exists(name) or open(name, 'w').close()\n";

#[test]
fn it_is_green_only_if_the_plain_command_would_be() {
    let id = "test_a.py::test_NAME";
    let with_fixture = |scope: &str, code: &str| {
        format!("@pytest.fixture(scope='{scope}')\ndef f(): {code}\ndef test_NAME(f): pass; BODY")
    };
    let unit_test = |method: &str| {
        format!(
            "class TestNAME(unittest.TestCase):\n def {method}(self): raise OSError\n def test_it(self): pass; BODY"
        )
    };
    let subtest = "def test_NAME(subtests):\n with subtests.test(): pass; BODY";
    check(&Runner {
        command: "python -m pytest -p no:randomly",
        files: &[("unused.py", "x = 1")],
        test_file: ("test_a.py", "import os, pytest, unittest\n"),
        shapes: &[
            ("def test_NAME(): pass; BODY", id),
            ("@pytest.mark.parametrize('x', {'a.b', 'c'})\ndef test_NAME(x): pass; BODY", id),
            ("class TestNAME(unittest.TestCase):\n def test_it(self): pass; BODY", "test_a.py::TestNAME::test_it"),
            (subtest, id),
        ],
        failures: ("assert False", "assert 'HEALED' in os.environ"),
        troubles: &[
            Flags("-x"),
            Flags("--cov=. --cov-fail-under=10"),
            Flags("--cov=. --cov-fail-under=100"),
            Flags("--cov=. --cov-fail-under=100 --no-cov-on-fail"),
            Flags("--reruns 1"),
            File("test_b.py", "def test_n0(): assert False"),
            File("test_b.py", "import missing"),
            File("test_b.py", "import pytest\ndef test_exits(): pytest.exit('stop', returncode=1)"),
            File("test_b.py", "def test_interrupted(): raise KeyboardInterrupt"),
            File("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = session.exitstatus or 1"),
            File("conftest.py", "def pytest_unconfigure(): raise SystemExit('leak')"),
            Shape(&with_fixture("function", "raise OSError"), id),
            Shape(&with_fixture("function", "yield; raise OSError"), id),
            Shape(&with_fixture("session", "yield; raise OSError"), id),
            Shape(&unit_test("setUp"), "test_a.py::TestNAME::test_it"),
            Shape(&unit_test("tearDown"), "test_a.py::TestNAME::test_it"),
            Shape(subtest, id),
            Fatal("def test_NAME(): 'HEALED' in os.environ or os._exit(1)", id),
        ],
        prepare: &|project| project,
    });
}

#[test]
fn a_muted_failure_is_shown_and_recorded_and_stops_nothing() {
    let tests = "def test_known(): assert 1 == 2\ndef test_known_too(): pass\n";
    two_at_a_time([("oldest", "-x"), ("newest", "-x"), ("plugins", "-n 2")], |(environment, flags)| {
        let project = project(&[("test_a.py", tests)], &["test_a.py::test_known"]).using(environment);
        let output = project.sh(&format!("flakelab run --save ../run.json -- pytest {flags}")).expect(0);
        output.says("FAILURES MUTED BY THE QUARANTINE").says("E   assert 1 == 2").says("test_known (known)");
        assert_eq!(saved(&project), ["test_a.py::test_known fail", "test_a.py::test_known_too pass"]);
        project.sh("sed -i '/test_known/a expires = 2020-01-01' flakelab-quarantine.toml").expect(0);
        project.sh("flakelab run -- pytest").expect(1).says("has expired");
    });
}

#[test]
fn a_subtest_s_mute_leaves_the_coverage_threshold_and_a_crashed_worker_red() {
    let tests = "import os\ndef test_known(subtests):\n    if 'CRASH' in os.environ: os._exit(1)\n    with subtests.test(): assert 0\n";
    let project = project(&[("test_a.py", tests), ("unused.py", "x = 1")], &["test_a.py::test_known"]);
    project.sh("flakelab run -- pytest -n 1").expect(0);
    project.sh("flakelab run -- pytest --cov=. --cov-fail-under=100").expect(1).says("other than a test");
    project.sh("CRASH=1 flakelab run -- pytest -n 1").expect(1).says("quarantined, but not muted");
}

#[test]
fn a_retry_meets_the_process_and_the_shared_fixtures_that_the_failure_met() {
    let tests = "import pytest\nCALLS = []\n@pytest.fixture(scope='module')\ndef rows(): return []\n\
        def test_first(rows): CALLS.append(1); rows.append(1)\ndef test_global(): assert not CALLS\ndef test_last(rows): assert not rows\n";
    let project = project(&[("test_a.py", tests)], &[]).using("newest");
    project.sh("flakelab run --retries 2 --save ../run.json -- pytest").expect(1);
    let expected = ["test_first pass", "test_global fail fail fail", "test_last fail fail fail"];
    assert_eq!(saved(&project), expected.map(|test| format!("test_a.py::{test}")));
}

#[test]
fn a_bug_that_needs_an_earlier_test_is_a_regression_despite_retries() {
    let tests = "import os\nSEEN = []\ndef test_first(): SEEN.append(1)\ndef test_second(): assert not (SEEN and 'BUG' in os.environ)\n";
    let project = project(&[("test_a.py", tests)], &[]).using("newest");
    for (commit, (bug, status)) in [("", 0), ("", 0), ("BUG=1", 1), ("BUG=1", 1)].into_iter().enumerate() {
        project.sh(&format!("{bug} flakelab run --retries 2 --commit c{commit} -- pytest")).expect(status);
    }
    assert_eq!(project.ranked(""), ["test_a.py::test_second regressed"]);
}

#[test]
fn a_retry_starts_afresh_wherever_the_test_failed() {
    let tests = r#"
import unittest
@pytest.fixture(scope="module")
def shared(): fails_once("shared")
@pytest.fixture
def own(): yield; fails_once("own")
def test_shared(shared): pass
def test_own(own): pass
def documented():
    """
    >>> fails_once("doctest")
    """
class TestUnit(unittest.TestCase):
    def test_it(self): fails_once("unit")
"#;
    two_at_a_time(["oldest", "newest"], |environment| {
        let project = project(&[("test_a.py", &format!("{FAILS_ONCE}{tests}"))], &[]).using(environment);
        project.sh("flakelab run --retries 1 --save ../run.json -- pytest -x --doctest-modules").expect(0);
        let expected = ["TestUnit::test_it", "test_a.documented", "test_own", "test_shared"];
        assert_eq!(saved(&project), expected.map(|test| format!("test_a.py::{test} fail pass")));
    });
}

#[test]
fn a_fixture_that_looks_at_the_report_sees_the_failure() {
    let conftest = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport(item):\n    \
        item.last = (yield).get_result()\n@pytest.fixture(autouse=True)\ndef screenshot(request):\n    \
        yield\n    print(request.node.last.outcome, file=open('seen', 'a'))\n";
    let files = [("conftest.py", conftest), ("test_a.py", "def test_known(): assert False")];
    let project = project(&files, &["test_a.py::test_known"]);
    project.sh("flakelab run --retries 1 -- pytest -p no:rerunfailures -n 1").expect(0).says("Rx").says("1 xfailed");
    assert_eq!(project.read("seen"), "failed\nfailed\n");
}

#[test]
fn a_quarantined_test_s_fixture_has_a_second_chance() {
    let tests = format!("{FAILS_ONCE}@pytest.fixture\ndef db(): fails_once('db')\ndef test_known(db): pass\n");
    project(&[("test_a.py", &tests)], &["test_a.py::test_known"]).sh("flakelab run -- pytest").expect(0);
}

#[test]
fn retries_work_under_pytest_split() {
    let tests = format!("{FAILS_ONCE}def test_a(): pass\ndef test_b(): fails_once('b')\n");
    let project = project(&[("test_a.py", &tests)], &[]).using("launchers");
    project.sh("flakelab run --retries 1 --save ../run.json -- pytest --splits 2 --group 2").expect(0);
    assert_eq!(saved(&project), ["test_a.py::test_b fail pass"]);
}

#[test]
fn a_pytest_that_a_test_starts_is_left_alone() {
    let outer = r#"
import os, subprocess, sys, pytest
def test_child(): assert subprocess.run([sys.executable, "-m", "pytest", "inner.py"]).returncode == 1
def test_in_process(): assert pytest.main(["inner.py"]) == 1
def test_environment(): assert "flakelab-run-" not in str({**os.environ, "GOENV": ""})
"#;
    let files = [("test_a.py", outer), ("inner.py", "def test_known(): assert False")];
    two_at_a_time(["", "-n 1"], |flags| {
        let project = project(&files, &["inner.py::test_known"]).using("pytest");
        project.sh(&format!("flakelab run --save ../run.json -- pytest {flags}")).expect(0);
        assert!(saved(&project).iter().all(|test| test.starts_with("test_a.py::")));
    });
}

#[test]
fn it_prints_what_it_would_have_and_retries_are_recorded() {
    let source = r#"
import os, pytest
def fails_once(name):
    assert os.path.exists(name) or open(name, "w").close()
@pytest.mark.flaky(reruns=1)
def test_by_plugin(): fails_once("one")
def test_by_flakelab(): fails_once("two")
def test_steady(): open("steady", "a").write("x")
"#;
    let project = project(&[("test_a.py", source)], &[]);
    let without_times = |script: &str| {
        project
            .sh(&format!("rm -f one two; {script} -p no:randomly | sed 's/in [0-9.]*s//; s/0x[0-9a-f]*//g; s/=*//g'"))
            .stdout
    };
    assert_eq!(without_times("flakelab run --db ../other.db -- pytest"), without_times("pytest"));

    project
        .sh("rm one two steady; flakelab run --retries 2 --save out/run.json -- python -m pytest")
        .expect(0)
        .says("passed on a retry: test_a.py::test_by_flakelab");
    assert_eq!(project.read("steady"), "x");
    project.sh("flakelab ingest out --db ../elsewhere.db").expect(0);
    let mut ranked = project.ranked("--db ../elsewhere.db");
    ranked.sort();
    assert_eq!(ranked, ["test_a.py::test_by_flakelab flaky", "test_a.py::test_by_plugin flaky"]);
}

#[test]
fn a_quarantined_test_is_announced_when_it_regresses_and_when_it_is_ready() {
    let project = project(
        &[("test_a.py", "import os\ndef test_known(): assert os.environ['WORKS'] == '1'\n")],
        &["test_a.py::test_known"],
    )
    .using("newest");
    let run = |commit: usize, works: u8| {
        project.sh(&format!("WORKS={works} flakelab run --commit c{commit} -- pytest")).expect(0)
    };
    assert!((0..9).all(|commit| !run(commit, 1).stderr.contains("ready")));
    run(9, 1).says("ready to come out");
    run(10, 0);
    run(11, 0).says("REGRESSED IN QUARANTINE").says("since c10");
}

#[test]
fn coverage_counts_none_of_the_hook() {
    let project = project(&[("test_a.py", "def test_a(): import wave")], &[]);
    project.sh("flakelab run --retries 1 -- coverage run -m pytest && coverage report --fail-under=100").expect(0);
    project.sh("flakelab run --retries 1 -- pytest --cov --cov-fail-under=100").expect(0);
}

#[test]
fn a_retry_that_is_skipped_makes_up_for_nothing() {
    let tests = "import pytest\nRUNS = []\ndef test_a():\n    if RUNS: pytest.skip()\n    assert RUNS.append(1)\n";
    project(&[("test_a.py", tests)], &[]).sh("flakelab run --retries 1 -- pytest").expect(1).says("test_a.py::test_a");
}
