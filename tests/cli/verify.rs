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
