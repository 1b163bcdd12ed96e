//! A hunt claims no more than it showed.

use serde_json::json;

use crate::project::{Project, finding};

#[test]
fn a_suite_in_which_nothing_passes_is_not_green() {
    let source =
        "import pytest\n@pytest.mark.parametrize('n', range(30))\ndef test_query(n):\n    raise OSError('down')\n";
    let project = Project::new(&[("test_a.py", source)]);
    project.sh("flakelab hunt").expect(4).says("No test passed").says("30 broken, 0 passed");
    project.sh("flakelab stress --count 2").expect(4).says("No test passed");
}

#[test]
fn a_flip_that_cannot_be_explained_is_not_green() {
    let source = r#"
import os
def test_steady(): pass
def test_once():
    os.system('echo >> "$OUTSIDE/runs"')
    assert os.path.getsize(os.environ["OUTSIDE"] + "/runs") > 1
"#;
    let project = Project::new(&[("test_a.py", source), ("../runs", "")]);
    let report = project.sh("flakelab hunt --json --dimensions order").expect(4).json();
    assert_eq!(finding(&report, "test_once")["verdict"], "inconclusive");
    project.sh("flakelab verify").expect(4).says("left 1 test inconclusive").says("test_a.py::test_once");
}

#[test]
fn a_skipped_test_has_not_passed() {
    let source = "import pytest\ndef test_a(): pass\n@pytest.mark.skip\ndef test_b(): pass\n";
    let project = Project::new(&[("test_a.py", source)]);
    project.sh("flakelab hunt --dimensions order").expect(0).says("0 flaky, 1 skipped, 1 passed");
    project.sh("flakelab hunt --dimensions order -- -k test_b").expect(4).says("No test passed");
}

#[test]
fn a_test_that_passes_for_few_hash_seeds_is_not_broken() {
    let source = r#"
def test_steady(): pass
def test_tags(): assert list({"red", "green", "blue", "grey"}) == ["red", "green", "blue", "grey"]
def test_bug(): assert 1 == 2
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let report = project.hunt("");
    assert_eq!(finding(&report, "test_tags")["causes"], json!(["hash-seed"]));
    project.check_commands(finding(&report, "test_tags"));
    assert_eq!(finding(&report, "test_bug")["verdict"], "deterministic_fail");
}

#[test]
fn a_test_that_passes_only_straight_after_another_is_not_broken() {
    let source = r#"
import pytest
LAST = [None]
def test_needy(): assert LAST == [17]
@pytest.mark.parametrize("n", range(40))
def test_sets(n): LAST[0] = n
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions order");
    let found = finding(&report, "test_needy");
    assert_eq!([&found["causes"], &found["culprits"]], [&json!(["needs-setup"]), &json!(["test_a.py::test_sets[17]"])]);
}

#[test]
fn an_example_that_hypothesis_has_saved_is_not_a_broken_test() {
    let source = r#"
import os
from hypothesis import given, settings, strategies
def test_steady(): pass
@settings(max_examples=int(os.environ.get("EXAMPLES", 2)), deadline=None)
@given(strategies.integers(0, 10**6))
def test_rare(n): assert n % 97 != 41
"#;
    let project = Project::new(&[("test_a.py", source)]);
    project.sh("unset CI; EXAMPLES=20000 pytest").expect(1);
    let report = project.sh("unset CI; flakelab hunt --json --seed 1").expect(1).json();
    assert!(finding(&report, "test_rare")["hint"].as_str().unwrap().contains(".hypothesis/examples"), "{report:#}");
}
