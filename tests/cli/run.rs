//! `flakelab run` with real runners. Above all: never a false green.

use crate::project::{Project, tool};

const PYTESTS: &str = "def test_fine(): pass\ndef test_known(): assert False\ndef test_last(): pass\n";

fn quarantine(tests: &[&str]) -> (&'static str, String) {
    (
        "flakelab-quarantine.toml",
        tests.iter().map(|test| format!("[[quarantine]]\ntest = '{test}'\nreason = 'known'\n")).collect(),
    )
}

fn project(files: &[(&str, &str)], quarantined: &[&str]) -> Project {
    let (project, (name, list)) = (Project::new(files).using("plugins"), quarantine(quarantined));
    project.write(name, &list);
    project
}

/// `command` is green as it is, and red with any one of the files added.
fn stays_red_with(project: &Project, command: &str, faults: &[(&str, &str, &str)]) {
    project.sh(&format!("flakelab run -- {command}")).expect(0).says("muted by the quarantine");
    for (file, content, flags) in faults {
        project.write(file, content);
        let output = project.sh(&format!("flakelab run -- {command} {flags}"));
        assert_ne!(output.code, 0, "green with {file} {content:?} {flags}\n{}\n{}", output.stdout, output.stderr);
        std::fs::remove_file(project.root.join(file)).unwrap();
    }
}

#[test]
fn pytest_is_green_only_when_every_failure_is_accounted_for() {
    let project = project(&[("test_a.py", PYTESTS)], &["test_a.py::test_known", "test_z.py::test_known"]);
    let shared_fixture = "import pytest\n@pytest.fixture(scope='session')\ndef db():\n    yield\n    raise OSError\ndef test_known(db): pass\n";
    stays_red_with(
        &project,
        "pytest -p no:randomly",
        &[
            ("test_b.py", "def test_other(): assert False", ""),
            ("test_b.py", "def test_known_too(): assert False", "-n 2"),
            ("test_b.py", "import missing", ""),
            ("test_b.py", "import missing", "--continue-on-collection-errors"),
            ("test_z.py", "import os\ndef test_known(): os._exit(1)", ""),
            ("test_z.py", "import os\ndef test_known(): os._exit(1)", "-n 2"),
            ("test_z.py", shared_fixture, ""),
            ("test_b.py", "import pytest\ndef test_exits(): pytest.exit('stop', returncode=1)", ""),
            ("unused.py", "x = 1", "-x"),
            ("unused.py", "x = 1", "--cov=. --cov-fail-under=100"),
            ("unused.py", "x = 1", "--cov=. --cov-fail-under=100 --no-cov-on-fail"),
            ("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1", ""),
            ("conftest.py", "def pytest_unconfigure(): raise OSError", ""),
            ("conftest.py", "def pytest_unconfigure(): raise SystemExit('leak')", ""),
            ("conftest.py", "import pytest\ndef pytest_sessionfinish(): pytest.exit('leak', returncode=1)", ""),
            ("test_b.py", "import warnings\ndef test_warns(): warnings.warn('old')", "--max-warnings 0"),
        ],
    );
    project.sh("flakelab run -- pytest -n 2 --cov=. --cov-fail-under=10").expect(0);
    project.sh("flakelab quarantine add test_known.py::test_x && flakelab quarantine add test_a.py::test_known --expires 2020-01-01").expect(0);
    project.sh("flakelab run -- pytest").expect(1).says("has expired");
}

#[test]
fn pytest_prints_what_it_would_have_and_retries_are_recorded() {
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
fn go_is_green_only_when_every_failure_is_accounted_for() {
    let test = |package: &str, body: &str| {
        format!("package {package}\nimport (\"os\"; \"testing\")\nvar _ = os.Exit\n{body}\n")
    };
    let known = test(
        "a",
        "func TestKnown(t *testing.T) {\n t.Run(\"ok\", func(t *testing.T) {})\n t.Run(\"bad\", func(t *testing.T) { t.Error(\"oh\") }) }",
    );
    let files = [
        ("go.mod", "module example.com/m\n\ngo 1.22\n"),
        ("a/a_test.go", &known),
        ("b/b_test.go", &test("b", "func TestFine(t *testing.T) { t.Log(\"quiet\") }")),
    ];
    let project = project(&files, &["example.com/m/a::TestKnown/bad", "example.com/m/b::TestKnown"]);
    let without_times = |script: &str| project.sh(&format!("{script} | sed 's/[0-9.]*s)*$//'")).stdout;
    for flags in ["-count=1 ./...", "-count=1 -v ./a"] {
        assert_eq!(
            without_times(&format!("flakelab run -- go test {flags}")),
            without_times(&format!("go test {flags}"))
        );
    }
    stays_red_with(
        &project,
        "go test ./...",
        &[
            ("b/z_test.go", &test("b", "func TestOther(t *testing.T) { t.Fail() }"), ""),
            ("b/z_test.go", "package b\nfunc broken() { missing() }", ""),
            ("b/a_test.go", &test("b", "func TestKnown(t *testing.T) { panic(1) }"), ""),
            ("b/a_test.go", &test("b", "func TestKnown(t *testing.T) { os.Exit(1) }"), ""),
            ("b/z_test.go", &test("b", "func TestMain(m *testing.M) { m.Run(); os.Exit(1) }"), ""),
            ("unused", "", "-failfast"),
            ("unused", "", "-args -test.failfast"),
        ],
    );
    project.sh("GOFLAGS=-failfast flakelab run -- go test ./...").expect(1);
}

#[test]
fn go_retries_marked_tests_by_default_and_others_when_asked() {
    let source = r#"package m
import ("fmt"; "os"; "testing")
func failUntil(t *testing.T, attempt string) { if os.Getenv("TS_TESTWRAPPER_ATTEMPT") != attempt { t.Fatal("not yet") } }
func TestMarked(t *testing.T) {
	fmt.Fprintln(os.Stderr, "flakytest: this is a known flaky test: https://example.com/1")
	failUntil(t, "3")
}
func TestUnmarked(t *testing.T) { t.Run("sub", func(t *testing.T) { failUntil(t, "2") }) }
"#;
    let project = project(&[("go.mod", "module m\n\ngo 1.22\n"), ("m_test.go", source)], &[]);
    project.sh("flakelab run -- go test -run TestMarked").expect(0).says("passed on a retry: m::TestMarked");
    project.sh("flakelab run -- go test").expect(1).says("this failed too: m::TestUnmarked/sub");
    project.sh("flakelab run --retries 1 -- go test -C . ./...").expect(0);
}

fn with_node_modules(project: Project) -> Project {
    std::os::unix::fs::symlink(tool("node").join("node_modules"), project.root.join("node_modules")).unwrap();
    project
}

#[test]
fn vitest_is_green_only_when_every_failure_is_accounted_for() {
    let tests = "import { test, describe } from 'vitest'\nlet runs = 0\ntest('retried', { retry: 1 }, () => { if (!runs++) throw new Error('once') })\ndescribe('cart', () => { test('known', () => { throw new Error('oh') }); test('last', () => {}) })\n";
    let config = "export default { test: { reporters: ['verbose', ['junit', { outputFile: 'junit.xml' }]] } }";
    let project = with_node_modules(project(
        &[("tests/a.test.js", tests), ("vitest.config.mjs", config)],
        &["tests/a.test.js::cart > known"],
    ));
    stays_red_with(
        &project,
        "npx vitest run",
        &[
            ("b.test.js", "import './missing.js'", ""),
            (
                "b.test.js",
                "import { test } from 'vitest'\ntest('ok', async () => { Promise.reject(new Error('late')); await new Promise((done) => setTimeout(done, 20)) })",
                "",
            ),
            (
                "b.test.js",
                "import { test, afterAll } from 'vitest'\nafterAll(() => { throw new Error('hook') })\ntest('ok', () => {})",
                "",
            ),
            ("unused.js", "export const f = () => 1", "--bail=1"),
            (
                "unused.js",
                "export const f = () => 1",
                "--coverage --coverage.include=unused.js --coverage.thresholds.lines=100 --coverage.reportOnFailure",
            ),
            (
                "unused.js",
                "export const f = () => 1",
                "--coverage --coverage.include=unused.js --coverage.thresholds.lines=100",
            ),
        ],
    );
    project
        .sh("rm junit.xml; NO_COLOR=1 flakelab run -- npx vitest run")
        .expect(0)
        .says("tests/a.test.js > cart > last")
        .says("passed on a retry: tests/a.test.js::retried");
    project.sh("flakelab ingest junit.xml").expect(0);
    assert_eq!(project.ranked("--all").iter().filter(|test| test.contains("cart > known")).count(), 1);
}

#[test]
fn playwright_is_green_only_when_every_failure_is_accounted_for() {
    let tests = "const { test } = require('@playwright/test')\ntest('known', () => { throw new Error('oh') })\ntest('retried', ({}, info) => { if (info.project.name == 'webkit' && !info.retry) throw new Error('once') })\n";
    let config =
        "module.exports = { retries: 1, reporter: 'line', projects: [{ name: 'chromium' }, { name: 'webkit' }] }";
    let project =
        with_node_modules(project(&[("a.spec.js", tests), ("playwright.config.js", config)], &["a.spec.js::known"]));
    stays_red_with(
        &project,
        "npx playwright test",
        &[("b.spec.js", "require('./missing')", ""), ("unused", "", "--max-failures=1")],
    );
    project.sh("flakelab rank").says("a.spec.js::retried  only on webkit");
}

#[test]
fn any_command_needs_fresh_and_whole_reports() {
    let project = project(&[("known.xml", &crate::history::junit("known=F other=P"))], &["shop.Cart::known"]);
    let run = |script: &str| project.sh(&format!("flakelab run --report 'out/*.xml' -- sh -c '{script}'"));
    run("exit 7").expect(7).says("wrote no report");
    run("mkdir out; cp known.xml out/a.xml; exit 7").expect(0);
    run("exit 7").expect(7).says("left from an earlier run");
    run("head -c 60 known.xml >out/a.xml; exit 7").expect(7);
    run("cp known.xml out/a.xml; kill -9 $$").expect(137);
    project.sh("flakelab run -- make test").expect(3).says("--report");
}
