//! Causes and explanations that the planted suites do not have.

use serde_json::json;

use crate::project::{Project, finding};

#[test]
fn rare_draws_from_every_source_get_their_seed() {
    let source = r#"
import os, random, uuid, numpy
def test_legacy(): assert numpy.random.randint(20) != 0
def test_generator(): assert numpy.random.default_rng().integers(20) != 0
def test_uuid(): assert not uuid.uuid4().hex.startswith("0")
def test_bytes(): assert os.urandom(1)[0] >= 12
def test_seeded_by_the_suite():
    random.seed(3)
    assert random.randrange(1000) == 243
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let report = project.hunt("--dimensions seed");
    for test in ["test_legacy", "test_generator", "test_uuid", "test_bytes"] {
        assert_eq!(finding(&report, test)["causes"], json!(["random"]));
    }
    assert_eq!(report["verdicts"]["deterministic_pass"], 1);
    project.check_commands(finding(&report, "test_uuid"));
}

#[test]
fn suites_that_fake_time_and_files_are_not_upset() {
    let source = r#"
import datetime, os, time, freezegun, pytest
@freezegun.freeze_time("2012-01-14")
def test_frozen(): assert datetime.date.today().year == 2012 and time.time() == 1326499200
@pytest.mark.parametrize("n", range(3))
def test_fake_files(fs, n):
    fs.create_file("/data/a", contents="x")
    assert os.listdir("/data") == ["a"] and os.stat("/data/a").st_size == 1
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions order,seed,clock,files,parallel");
    assert_eq!((&report["findings"], &report["verdicts"]["deterministic_pass"]), (&json!([]), &json!(4)));
}

#[test]
fn a_placebo_clears_a_test_that_any_move_of_the_clock_breaks() {
    let source = r#"
import time
def test_new_file_is_new(tmp_path):
    (tmp_path / "a").touch()
    assert abs((tmp_path / "a").stat().st_mtime - time.time()) < 60
"#;
    Project::new(&[("test_a.py", source)]).hunt_finds_nothing("--dimensions clock", "UTC: 1 failed");
}

#[test]
fn a_second_time_in_one_process_is_tried_only_when_thorough() {
    let project =
        Project::new(&[("test_a.py", "SEEN = []\ndef test_once():\n    SEEN.append(1)\n    assert len(SEEN) == 1\n")]);
    project.hunt_finds_nothing("--dimensions repeat", "test_once Watch: 0 failed");
    let report = project.hunt("--dimensions repeat --thorough");
    assert_eq!(finding(&report, "test_once")["causes"], json!(["repeat"]));
    project.check_commands(finding(&report, "test_once"));
}

#[test]
fn a_polluter_is_named_even_if_the_victim_also_spoils_itself() {
    let source =
        "SEEN = []\ndef test_once():\n    SEEN.append(1)\n    assert len(SEEN) == 1\ndef test_b(): SEEN.append(2)\n";
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions order,repeat --thorough");
    let found = finding(&report, "test_once");
    assert_eq!([&found["causes"], &found["culprits"]], [&json!(["polluted"]), &json!(["test_a.py::test_b"])]);
}

#[test]
fn a_test_that_flips_with_everything_pinned_is_not_blamed_on_a_dimension() {
    // It fails on every third run, whatever the conditions.
    let source = r#"
import os
def test_outside():
    with open(os.environ["OUTSIDE"] + "/runs", "a") as runs:
        runs.write("x")
        assert runs.tell() % 3 != 0
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--jobs 1 --dimensions order,seed,environment");
    let found = finding(&report, "test_outside");
    assert_eq!(
        [&found["verdict"], &found["causes"], &found["repro"]],
        [&json!("flaky"), &json!(["unknown"]), &json!(null)]
    );
}

#[test]
fn a_test_that_only_a_fork_breaks_is_run_in_fresh_processes() {
    let project = Project::new(&[(
        "test_a.py",
        "import os\nPID = os.getpid()\ndef test_same_process(): assert os.getpid() == PID\n",
    )]);
    project.hunt_finds_nothing("--dimensions order", "starts again without forks");
}

#[test]
fn a_test_that_notices_flakelab_is_not_called_broken() {
    let source = "import inspect\ndef test_stack(): assert not any('flakelab_pytest' in it.filename for it in inspect.stack())\n";
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions order");
    assert_eq!(finding(&report, "test_stack")["verdict"], "inconclusive");
}

#[test]
fn an_order_that_a_conftest_enforces_is_kept_and_the_user_is_told_if_that_leaves_no_other() {
    let tests =
        "SEEN = []\ndef test_1(): assert not SEEN\ndef test_2(): assert not SEEN\ndef test_3(): SEEN.append(1)\n";
    let with_hook = |body: &str| {
        let hook = format!("def pytest_collection_modifyitems(items): {body}\n");
        Project::new(&[("conftest.py", &hook), ("test_a.py", tests)])
    };
    with_hook("items.sort(key=lambda item: item.name)")
        .hunt_finds_nothing("--dimensions order", "conftest.py sorts all tests");
    for (body, flaky) in [
        ("items[:] = [it for first in (1, 0) for it in items if first == (it.name == 'test_1')]", 1),
        ("sorted(items, key=id)", 2),
    ] {
        let report = with_hook(body).hunt("--dimensions order");
        assert_eq!([&report["verdicts"]["flaky"], &report["skipped"]], [&json!(flaky), &json!([])], "{report:#}");
    }
}

#[test]
fn workers_that_pick_their_own_resource_do_not_clash() {
    let source = r#"
import os, time, pytest
@pytest.mark.parametrize("n", range(2))
def test_lock(worker_id, n):
    os.mkdir(worker_id)
    time.sleep(0.02)
    os.rmdir(worker_id)
"#;
    Project::new(&[("test_a.py", source)]).hunt_finds_nothing("--dimensions parallel", "Beside");
}

#[test]
fn a_doctest_can_run_twice_in_one_process() {
    let project = Project::new(&[("lib.py", "def two():\n    '''\n    >>> two()\n    2\n    '''\n    return 2\n")]);
    let report = project.hunt("--thorough --dimensions repeat -- --doctest-modules");
    assert_eq!(report["verdicts"]["deterministic_pass"], 1, "{report:#}");
}

#[test]
fn a_rare_draw_that_a_wide_fixture_keeps() {
    // Under seed 1, no sweep draws this number.
    let source = r#"
import random, pytest
@pytest.fixture(scope="module")
def shelf(): return random.randrange(25)
def test_shelf(shelf): assert shelf != 4
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions seed");
    assert_eq!(finding(&report, "test_shelf")["causes"], json!(["random"]));
}
