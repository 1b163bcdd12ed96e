//! Whatever stands between `run` and the runner.

use super::{project, saved, two_at_a_time};
use crate::project::tool;

const TESTS: (&str, &str) = ("test_a.py", "def test_known(): assert False\ndef test_fine(): import helper\n");
const HELPER: (&str, &str) = ("src/helper.py", "");
const KNOWN: &str = "test_a.py::test_known";

#[test]
fn make_goes_on_after_a_muted_failure_and_all_its_runners_make_one_run() {
    let makefile =
        "export GOFLAGS=-count=1\ntest:\n\tPYTHONPATH=src pytest test_a.py\n\tgo test\n\tpython -m pytest late.py\n";
    let files = [
        TESTS,
        HELPER,
        ("Makefile", makefile),
        ("late.py", "import os\ndef test_late(): assert 'BUG' not in os.environ"),
        ("go.mod", "module m\ngo 1.21"),
        ("m_test.go", "package m\nimport \"testing\"\nfunc TestKnown(t *testing.T) { t.Fail() }"),
    ];
    let project = project(&files, &[KNOWN, "m::TestKnown"]).using("newest");
    project.sh("flakelab run --save ../run.json -- make test").expect(0);
    let expected =
        ["late.py::test_late pass", "m::TestKnown fail", "test_a.py::test_fine pass", "test_a.py::test_known fail"];
    assert_eq!(saved(&project), expected);
    assert_eq!(project.sh("flakelab rank --json").json()["runs"], 1);
    project.sh("BUG=1 flakelab run -- make test").expect(2).says("this test failed: late.py::test_late");
}

#[test]
fn tox_nox_and_uv_need_no_flag() {
    let pytest = tool("launchers/bin/pytest").display().to_string();
    let tox = format!(
        "[tox]\nenv_list = a,b\n[testenv]\nskip_install = true\nset_env = PYTHONPATH=src\nallowlist_externals = *\ncommands = {pytest}\n"
    );
    let nox = format!(
        "import nox\n@nox.session(python=False)\ndef a(session): session.run('{pytest}', env={{'PYTHONPATH': 'src'}})\n"
    );
    let cases =
        [("tox", &[" @a", " @b"][..]), ("nox", &[" @a"]), ("env PYTHONPATH=src uv run --no-project pytest", &[""])];
    two_at_a_time(cases, |(command, environments)| {
        let project = project(&[TESTS, HELPER, ("tox.ini", &tox), ("noxfile.py", &nox)], &[KNOWN]).using("launchers");
        project.sh(&format!("flakelab run --save ../run.json -- {command}")).expect(0);
        let expected: Vec<_> = environments.iter().map(|environment| format!("{KNOWN}{environment} fail")).collect();
        assert_eq!(saved(&project)[environments.len()..], expected, "{command}");
    });
}

#[test]
fn a_test_that_runs_twice_is_retried_only_if_the_second_call_was_for_failures() {
    let project =
        project(&[("test_a.py", "import os\ndef test_a(): assert 'FIRST' not in os.environ")], &[]).using("newest");
    project.sh("flakelab run --save ../run.json -- sh -c 'FIRST=1 pytest || pytest --lf'").expect(0);
    assert_eq!(saved(&project), ["test_a.py::test_a fail pass"]);
    project.sh("flakelab run --save ../run.json -- sh -c 'FIRST=1 pytest; pytest'").expect(0);
    assert_eq!(saved(&project), ["test_a.py::test_a @#2 pass", "test_a.py::test_a fail"]);
}

#[test]
fn without_a_runner_the_status_is_passed_on() {
    let project = project(&[], &[KNOWN]);
    for status in [0, 7] {
        project
            .sh(&format!("flakelab run --retries 1 -- sh -c 'exit {status}'"))
            .expect(status)
            .says("no test runner was seen");
    }
    project.sh("flakelab run -- no-such-program").expect(3).says("cannot run no-such-program");
}

#[test]
fn the_environment_s_own_sitecustomize_still_runs() {
    let project = project(&[("own/sitecustomize.py", "print('own')")], &[]);
    assert_eq!(project.sh("PYTHONPATH=own flakelab run -- python -c ''").expect(0).stdout, "own\n");
}
