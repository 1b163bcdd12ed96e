use serde_json::json;

use crate::project::{Project, causes};

const OLD: &str = "import random, pytest, shop
def test_old_flake(): assert random.random() < 0.7
def test_cleans(): shop.CURRENCY = 'USD'
def test_dollars(): assert shop.CURRENCY == 'USD'
def test_label(label): assert label == 'a'
class TestPrices:
    def test_total(self): assert shop.total() == 1
    def test_other(self): pass
";
const FIXTURE: &str = "import pytest, shop\n@pytest.fixture\ndef label(): return shop.first()\n";
const SHOP: &str = "CURRENCY = 'USD'\ndef first(): return 'a'\ndef total(): return 1\n";

fn on_a_branch(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    project.commit("one");
    project.sh("git checkout -qb pr").expect(0);
    project
}

fn shop() -> Project {
    on_a_branch(&[("test_old.py", OLD), ("conftest.py", FIXTURE), ("shop.py", SHOP), ("pytest.ini", "")])
}

#[test]
fn it_blames_a_new_flake_a_new_polluter_and_a_changed_helper_but_no_old_flake() {
    let project = shop();
    project.sh("flakelab hunt --changed --python /nowhere").expect(0).says("0 tests added or touched");
    project.write("test_old.py", &OLD.replace("< 0.7", "< 0.7, 'again'"));
    project.write("test_z.py", "import shop\ndef test_euros(): shop.CURRENCY = 'EUR'\n");
    project.commit("two");
    project.write("shop.py", &SHOP.replace("return 'a'", "return __import__('random').choice('ab')"));
    let report = project.hunt("--changed --dimensions order,seed");
    assert_eq!(causes(&report), ["test_dollars polluted", "test_label random"]);
    assert_eq!(
        [&report["change"]["tests"], &report["excused"][0]["test"]],
        [&json!(3), &json!("test_old.py::test_old_flake")]
    );
    assert_eq!(project.read("test_z.py").lines().count(), 2);
}

#[test]
fn in_go_too() {
    let old = "package a\nimport \"testing\"\nvar state int\nfunc TestVictim(t *testing.T) { if state > 0 { t.Fail() } }\n\
               func TestOld(t *testing.T) { state++ }\nfunc TestZero(t *testing.T) { if mode != \"\" { t.Fail() } }\nvar mode string\n";
    let project = on_a_branch(&[("go.mod", "module a\ngo 1.21\n"), ("a_test.go", old)]);
    project.write("a_test.go", &old.replace("state > 0", "state >= 1"));
    project.write("b_test.go", "package a\nimport \"testing\"\nfunc TestNew(t *testing.T) { mode = \"new\" }\n");
    let report = project.hunt("--changed=main --dimensions order");
    assert_eq!(causes(&report), ["TestZero polluted"]);
    assert_eq!([&report["change"]["tests"], &report["excused"][0]["test"]], [&json!(2), &json!("a::TestVictim")]);
}

#[test]
fn a_shallow_clone_is_told_what_to_fetch() {
    let project = shop();
    project.commit("two");
    let hunt = "GITHUB_ACTIONS=true GITHUB_HEAD_REF=pr GITHUB_BASE_REF=main flakelab hunt --changed";
    let said = project
        .sh(&format!("git clone -q --depth 1 \"file://$PWD\" ../clone && cd ../clone && {hunt}"))
        .expect(3)
        .says("fetch-depth: 0");
    let fetch = said.stderr.lines().find_map(|line| line.strip_prefix("Run: ")).unwrap();
    project.sh(&format!("cd ../clone && {fetch} && {hunt}")).expect(0);
}

#[test]
fn an_accepted_finding_fails_no_hunt_and_is_said_to_have_stopped() {
    let project = shop();
    let hunt =
        |flags: &str| project.sh(&format!("flakelab hunt --seed 1 --only test_old_flake --dimensions seed {flags}"));
    hunt("--fail-on broken").expect(0).says("FLAKY");
    project.sh("flakelab accept test_old.py::test_old_flake --cause polluted --reason other").expect(0);
    hunt("").expect(1);
    project.sh("flakelab accept --reason old && flakelab accept old_flake --reason again").expect(0).says("already");
    hunt("").expect(0).says("Accepted: test_old.py::test_old_flake");
    project.write("test_old.py", &OLD.replace("0.7", "1"));
    hunt("").expect(0).says("Accepted, but no longer found: test_old.py::test_old_flake");
}
