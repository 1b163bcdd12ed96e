//! One cause with many victims, and suites that use a service.

use serde_json::json;

use crate::project::{Project, finding};

#[test]
fn many_victims_share_one_search_and_each_keeps_its_own_state_and_commands() {
    let source = r#"import os, pytest
ROWS = []
def test_stage(): assert "STAGE" not in os.environ
@pytest.mark.parametrize("n", range(150))
def test_rows(n): assert not ROWS
def test_tidy():
    left, ROWS[:] = list(ROWS), []
    assert not left
def test_polluter(): ROWS.append(1); os.environ["STAGE"] = "1"
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let output = project.sh("flakelab hunt --seed 1 --json --verbose --dimensions order").expect(1);
    let (report, commands) = (output.json(), output.stderr.lines().filter(|line| line.contains("ms  pytest ")).count());
    assert_eq!(report["verdicts"]["flaky"], 152, "{report:#}");
    let [cause] = &report["root_causes"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!([&cause["culprits"], &cause["location"]], [&json!(["test_a.py::test_polluter"]), &json!("test_a.py:9")]);
    assert!(commands <= 8, "{commands} commands");
    assert!(output.stderr.find("Found: ").unwrap() < output.stderr.rfind(" ms  ").unwrap());
    for (test, state) in [("test_rows[77]", "test_a.ROWS"), ("test_stage", "os.environ['STAGE']")] {
        assert_eq!(finding(&report, test)["leaked_state"][0]["name"], state);
        project.check_commands(finding(&report, test));
    }
    assert_eq!(finding(&report, "test_rows[77]")["commands_ran"], "together");
}

#[test]
fn only_the_tests_that_use_a_connection_count_as_using_its_service() {
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = r#"
import functools, os, socket, pytest
connect = functools.lru_cache(lambda _: socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))))
@pytest.fixture(scope="module")
def schema(): connect("schema")
def test_opens(): connect("pool")
def test_sends(): connect("pool").send(b"x")
def test_builds(schema): pass
def test_relies(schema): pass
def test_unit(): print("no service")
"#;
    let project = Project::new(&[("test_a.py", source)]).with("PORT", service.local_addr().unwrap().port());
    project.hunt_finds_nothing("--dimensions parallel", "4 tests may talk to a service");
}

#[test]
fn with_pytest_django_each_job_has_a_database_of_its_own() {
    let port = std::env::var("TEST_POSTGRES").expect("run these tests through scripts/test");
    let settings = format!(
        "DATABASES = {{'default': dict(ENGINE='django.db.backends.postgresql', NAME='shop', USER='flakelab', HOST='localhost', PORT={})}}",
        port.rsplit(':').next().unwrap()
    );
    let source = r#"
import os, pytest
from django.db import connection
SEEN = []
@pytest.mark.django_db
def test_victim():
    connection.cursor().execute("CREATE TABLE orders (id int)")
    with open(os.environ["OUTSIDE"] + "/names", "a") as names:
        print(connection.settings_dict["NAME"], file=names)
    assert not SEEN
@pytest.mark.django_db
def test_polluter(): SEEN.append(1)
"#;
    let files = [
        ("settings.py", &*settings),
        ("test_a.py", source),
        ("pytest.ini", "[pytest]\npythonpath = .\nDJANGO_SETTINGS_MODULE = settings"),
    ];
    let project = Project::new(&files).using("django");
    let report = project.hunt("--dimensions order --jobs 2");
    assert_eq!(report["root_causes"][0]["tests"], json!(["test_a.py::test_victim"]), "{report:#}");
    assert_eq!([&report["verdicts"]["deterministic_pass"], &report["unrepeated"]], [&json!(1), &json!([])]);
    assert_eq!(project.sh("sort -u ../names").stdout, "test_shop\ntest_shop_job1\n");
}
