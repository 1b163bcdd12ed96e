use crate::go::MODULE;
use crate::project::Project;
use crate::usage::POLLUTED;

#[test]
fn only_a_real_fix_counts_as_fixed() {
    let project = Project::new(&[("test_a.py", POLLUTED)]);
    project.hunt("--dimensions order");
    project.sh("flakelab verify").expect(1).says("NOT FIXED test_a.py::test_victim");
    for not_a_fix in [
        POLLUTED.replace("def test_victim", "def test_renamed"),
        POLLUTED.replace("def test_victim", "import pytest\n@pytest.mark.skip\ndef test_victim"),
        POLLUTED.replace("def test_victim", "import pytest\n@pytest.mark.xfail\ndef test_victim"),
        POLLUTED.replace("def test_polluter", "import pytest\n@pytest.mark.skip\ndef test_polluter"),
    ] {
        project.write("test_a.py", &not_a_fix);
        project.sh("flakelab verify victim").expect(1).says("which is not a fix");
    }
    for (broken, why) in [
        (POLLUTED.replace("STATE.append(1)", "STATE.apend(1)"), "test_polluter now fails (AttributeError"),
        (POLLUTED.replace("STATE.append(1)", "import os; os._exit(0)"), "which is not a fix"),
        (POLLUTED.replace("STATE.append(1)", "import pytest; pytest.exit('done', 0)"), "which is not a fix"),
        (POLLUTED.replace("assert not STATE", "pass"), "no longer checks `assert not STATE`"),
        (POLLUTED.replace("assert not STATE", "return\n    assert not STATE"), "no longer checks"),
        (POLLUTED.replace("assert not STATE", "assert True"), "no longer checks"),
        (
            POLLUTED.replace("    STATE.append", "    pass\ndef test_next():\n    STATE.append"),
            "by test_a.py::test_next",
        ),
    ] {
        project.write("test_a.py", &broken);
        project.sh("flakelab verify victim").expect(1).says(why);
    }
    project.write("test_a.py", &format!("{POLLUTED}    STATE.clear()\n"));
    let verified = &project.sh("flakelab verify --json").expect(0).json()["tests"][0];
    let (runs, bound) = (verified["runs"].as_f64().unwrap(), verified["bound"].as_f64().unwrap());
    assert!(runs >= 5.0 && ((1.0 - bound).powf(runs) - 0.05).abs() < 1e-9, "{verified}");
}

#[test]
fn moving_a_failure_to_another_seed_is_no_fix() {
    let source = "import random\ndef test_draw():\n    assert random.randrange(10) != 0\n";
    let project = Project::new(&[("test_a.py", source)]);
    project.hunt("--dimensions seed");
    project.write("test_a.py", &source.replace("!= 0", "!= 1  # Still one in ten."));
    project.sh("flakelab verify").expect(1).says("with random seed");
}

#[test]
fn skipping_the_other_half_of_a_clash_is_no_fix() {
    let project = Project::copy_of("testdata/pytest/clash");
    let report = project.hunt("--dimensions parallel");
    let [test, culprit] = [&report["findings"][0]["test"], &report["findings"][0]["culprits"][0]];
    let (file, name) = culprit.as_str().unwrap().split_once("::").unwrap();
    let skipped = format!("import pytest\n@pytest.mark.skip\ndef {name}(");
    project.write(file, &project.read(file).replace(&format!("def {name}("), &skipped));
    project.sh(&format!("flakelab verify {test}")).expect(1).says("was skipped");
}

#[test]
fn a_go_test_that_checks_nothing_is_not_fixed() {
    let source = r#"package m
import "testing"
var level = 1
func TestLevel(t *testing.T) {
	if level != 1 { t.Fatal(level) }
}
func TestRaises(t *testing.T) { level++ }
"#;
    let project = Project::new(&[MODULE, ("m_test.go", source), ("pytest.ini", "")]);
    project.sh("printf '#!/bin/sh\\necho >> \"$OUTSIDE/calls\"; exec go \"$@\"' > ../go; chmod +x ../go").expect(0);
    project.hunt("--dimensions order --runner go --go \"$OUTSIDE/go\"");
    project.write("m_test.go", &source.replace("t.Fatal", "t.Log"));
    project.sh("rm ../calls; flakelab verify").expect(1).says("no longer checks");
    assert!(project.outside.join("calls").exists());
}

#[test]
fn tests_run_as_they_did_in_the_hunt() {
    let checks = "import os\nassert os.getcwd() == os.environ['OUTSIDE'] + '/my project'\n";
    let project = Project::new(&[("test_a.py", POLLUTED), ("conftest.py", checks)]);
    project.hunt("--dimensions order --in-place --reset 'touch ../was-reset'");
    project.write("test_a.py", &format!("{POLLUTED}    STATE.clear()\n"));
    project.sh("rm ../was-reset; flakelab verify").expect(0).says("and a new hunt");
    assert!(project.outside.join("was-reset").exists());
}

#[test]
fn the_last_hunt_of_the_first_release_opens() {
    let stored = include_str!("../../testdata/formats/1/last-hunt.json");
    let project = Project::new(&[("test_a.py", POLLUTED), (".flakelab/last-hunt.json", stored)]);
    project.sh("flakelab verify").expect(1).says("NOT FIXED test_a.py::test_victim");
    project.write("test_a.py", &format!("{POLLUTED}    STATE.clear()\n"));
    project.sh("flakelab verify").expect(0);
}
