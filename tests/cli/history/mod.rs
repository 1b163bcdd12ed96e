//! `ingest`, `rank`, `show` and `quarantine`, the same on every kind of store.

mod context;
mod quarantine;
mod stores;

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::project::{Project, finding};
use crate::serve::Server;
use crate::usage::POLLUTED;

/// A report from words such as `a=FP b=P`.
pub fn junit(tests: &str) -> String {
    let case = |test: &str| {
        let (name, attempts) = test.split_once('=').unwrap();
        let inner = match attempts {
            "P" => "",
            "F" => "<failure message=\"expected 1 on port 4711\"/>",
            _ => "<flakyFailure message=\"timed out after 30 ms\" time=\"2\"/>",
        };
        format!("<testcase classname=\"shop.Cart\" name=\"{name}\" time=\"0.5\">{inner}</testcase>")
    };
    format!("<testsuite>{}</testsuite>", tests.split(' ').map(case).collect::<String>())
}

/// A project whose `--db` is a new database in the PostgreSQL that `scripts/test` started.
pub fn on_postgres(project: Project) -> Project {
    static DATABASES: AtomicUsize = AtomicUsize::new(0);
    let [server, authority] = ["TEST_POSTGRES", "TEST_POSTGRES_CA"]
        .map(|name| std::env::var(name).expect("run these tests through scripts/test"));
    let name = format!("test_{}_{}", std::process::id(), DATABASES.fetch_add(1, Ordering::Relaxed));
    project.sh(&format!("psql {server}/postgres -c 'CREATE DATABASE {name}'")).expect(0);
    project.with("FLAKELAB_DB", format!("{server}/{name}")).with("SSL_CERT_FILE", authority)
}

impl Project {
    pub fn ingest(&self, tests: &str, flags: &str) -> Value {
        self.write("../report.xml", &junit(tests));
        self.sh(&format!("flakelab ingest --json ../report.xml {flags}")).expect(0).json()
    }

    /// Each test with its status.
    pub fn ranked(&self, flags: &str) -> Vec<String> {
        let ranking = self.sh(&format!("flakelab rank --json {flags}")).expect(0).json();
        let line = |test: &Value| format!("{} {}", test["test"].as_str().unwrap(), test["status"].as_str().unwrap());
        ranking["tests"].as_array().unwrap().iter().map(line).collect()
    }

    /// Of the one test whose id holds `part`.
    pub fn label(&self, part: &str) -> String {
        self.sh(&format!("flakelab show --json {part}")).expect(0).json()["label"].as_str().unwrap().into()
    }

    pub fn commit(&self, name: &str) -> String {
        let git = "git -c user.name=test -c user.email=test@example.com";
        self.write("version", name);
        self.sh(&format!(
            "[ -d .git ] || git init -q -b main; git add -A && {git} commit -qm {name} && git rev-parse HEAD"
        ))
        .expect(0)
        .stdout
        .trim()
        .into()
    }
}

fn a_store_keeps_the_whole_story(project: &Project) {
    for day in 1..=6 {
        let (broken, retried) = (if day > 3 { "F" } else { "P" }, if day % 2 == 0 { "FP" } else { "P" });
        let flags = format!("--commit c{day} --branch main --at 2026-01-0{day}T12:00:00Z --run-id {day}");
        project.ingest(&format!("steady=P broken={broken}"), &format!("{flags} --env linux"));
        project.ingest("retried=P", &format!("{flags} --env linux"));
        project.ingest(&format!("steady=F broken={broken} retried={retried}"), &format!("{flags} --env mac"));
    }
    assert_eq!(
        project.ranked("--all"),
        ["shop.Cart::retried flaky", "shop.Cart::broken regressed", "shop.Cart::steady stable"]
    );
    assert_eq!(project.ranked("--env linux"), ["shop.Cart::broken regressed"]);
    assert_eq!(project.ranked("--until 2026-01-04"), ["shop.Cart::retried flaky"]);
    project.sh("flakelab rank").says("only on mac").says("c4 ").says("3 tests in 12 runs");

    let again = "--commit c6 --branch main --at 2026-01-06T12:00:00Z --env linux --run-id";
    assert_eq!(project.ingest("retried=P", &format!("{again} 6"))["duplicates"], 1);
    assert_eq!(project.ingest("retried=F", &format!("{again} 6-again"))["reports"], 1);
    let shown = project.sh("flakelab show --json retr").expect(0).json();
    assert_eq!(
        [&shown["environments"], &shown["time_lost_ms"], &shown["failures"][0]["count"]],
        [&json!(["linux", "mac"]), &json!(6500), &json!(3)]
    );
    project.sh("flakelab show Cart").expect(3).says("matches 3 tests");

    project.sh("flakelab quarantine add broken --reason 'it'\\''s \"odd\"' --author Kim").expect(0).says("REGRESSED");
    let listed = project.sh("flakelab quarantine list --json").json()["tests"][0].clone();
    assert_eq!(
        [&listed["test"], &listed["reason"], &listed["ready"]],
        [&json!("shop.Cart::broken"), &json!("it's \"odd\""), &json!(false)]
    );
    project
        .sh("flakelab quarantine remove broken && flakelab quarantine list")
        .expect(0)
        .says("No test is in quarantine");
}

fn eight_writers_lose_nothing(project: &Project) {
    project.write("report.xml", &junit(&(0..2000).map(|nth| format!("t{nth}=P")).collect::<Vec<_>>().join(" ")));
    let writer = |nth| {
        let script = format!(
            "for run in 1 2 3 4 5; do flakelab ingest report.xml --project many --run-id {nth}-$run && echo >>../acknowledged; done"
        );
        let mut command = project.command(&script);
        std::os::unix::process::CommandExt::process_group(&mut command, 0).stdout(Stdio::null()).spawn().unwrap()
    };
    let mut writers: Vec<_> = (0..8).map(writer).collect();
    crate::project::eventually("a run was acknowledged", || project.outside.join("acknowledged").exists());
    project.sh(&format!("kill -9 -{}", writers[7].id()));
    writers.iter_mut().for_each(|writer| drop(writer.wait()));
    let acknowledged = project.read("../acknowledged").lines().count() as u64;
    let runs = project.sh("flakelab show --json --project many t1999").json()["runs"].as_u64().unwrap();
    assert!(
        acknowledged >= 35 && (acknowledged..=acknowledged + 1).contains(&runs),
        "{runs} runs, {acknowledged} acknowledged"
    );
    assert_eq!(project.sh("flakelab rank --json --project many").json()["runs"], runs);
}

fn pruning_removes_only_old_runs(project: &Project) {
    project.sh("flakelab prune --older-than 2026-01-04 --dry-run").says("Would remove 6 runs");
    project.sh("flakelab prune --older-than 2026-01-04").says("Removed 6 runs");
    assert_eq!(project.sh("flakelab rank --json").json()["runs"], 7);
}

#[test]
fn on_sqlite() {
    let project = Project::new(&[]);
    a_store_keeps_the_whole_story(&project);
    eight_writers_lose_nothing(&project);
    pruning_removes_only_old_runs(&project);
}

#[test]
fn on_postgresql_over_tls() {
    let project = on_postgres(Project::new(&[]));
    a_store_keeps_the_whole_story(&project);
    eight_writers_lose_nothing(&project);
    pruning_removes_only_old_runs(&project);
    project.sh("SSL_CERT_FILE=/dev/null flakelab rank").expect(3).says("certificate");
}

#[test]
fn through_a_server() {
    let server = Server::start(on_postgres(Project::new(&[])), "");
    let project = Project::new(&[]).with("FLAKELAB_DB", &server.url);
    a_store_keeps_the_whole_story(&project);
    eight_writers_lose_nothing(&project);
}

#[test]
fn one_execution_counts_once() {
    let project = Project::new(&[("test_a.py", POLLUTED), (".gitignore", "__pycache__\n*.xml\n")]);
    project.commit("one");
    project
        .sh("flakelab run -- pytest --junitxml=junit.xml && flakelab ingest junit.xml")
        .expect(0)
        .says("already recorded");
    project.commit("two");
    project.sh("flakelab ingest junit.xml").expect(0).says("already recorded");
    assert_eq!(project.sh("flakelab show --json test_victim").json()["runs"], 1);
    project.sh("flakelab prune --older-than 6m").expect(3).says("months or minutes");
}

#[test]
fn one_bad_report_leaves_the_store_unchanged() {
    let project =
        Project::new(&[("reports/a.xml", &junit("a=P")), ("reports/b.xml", "<testsuite>\n<testcase name=\"b\">")]);
    project
        .sh("flakelab ingest reports")
        .expect(3)
        .says("reports/b.xml, line 2, column 20: the report ends in the middle");
    assert_eq!(project.ranked("--all"), [""; 0]);
    project.sh("flakelab ingest 'nowhere/*.xml'").expect(3).says("no report at");
    project
        .sh("flakelab ingest <reports/a.xml && flakelab ingest 'rep*/a.*'")
        .expect(0)
        .says("1 report already recorded");
}

#[test]
fn one_test_has_one_identity_and_a_hunt_joins_its_history() {
    let project = Project::new(&[
        ("api/pytest.ini", ""),
        ("api/tests/test_a.py", POLLUTED),
        ("web/tests/test_a.py", POLLUTED),
        (".gitignore", "__pycache__\n*.xml\n"),
    ]);
    project.commit("one");
    project
        .sh("cd api && flakelab run -- pytest tests/test_a.py::test_polluter tests/test_a.py::test_victim")
        .expect(1);
    project.sh("cd api && pytest --junitxml=junit.xml && cd .. && flakelab ingest api/junit.xml").expect(0);
    let before = project.sh("flakelab rank --json --all").json();
    assert_eq!(
        project.ranked("--all"),
        ["api/tests/test_a.py::test_victim flaky", "api/tests/test_a.py::test_polluter stable"]
    );

    let report = project.sh("cd api && flakelab hunt --top 1 --json --dimensions order").expect(1).json();
    assert_eq!(finding(&report, "test_victim")["causes"], json!(["polluted"]));
    project.sh("flakelab show tests/test_a.py::test_victim").says("polluted by tests/test_a.py::test_polluter");
    assert_eq!(project.sh("flakelab rank --json --all").json()["tests"][0]["score"], before["tests"][0]["score"]);
}

#[test]
fn an_upload_without_a_time_is_recent_and_a_repeat_that_passed_is_no_retry() {
    let result = r#"{"test": "A::a", "every_attempt_counts": true, "attempts": [
        {"status": "fail", "millis": 1, "message": "no"}, {"status": "pass", "millis": 1, "message": ""}]}"#;
    let upload =
        format!(r#"{{"flakelab": 1, "context": {{}}, "reports": [{{"digest": "d", "results": [{result}]}}]}}"#);
    let project = Project::new(&[("run.json", &upload)]);
    project.sh("flakelab ingest run.json && flakelab prune --older-than 1d").expect(0);
    assert_eq!(project.sh("flakelab rank --json").json()["tests"][0]["last"], "fail");
}

#[test]
fn a_diagnosis_is_listed_with_its_commit_until_it_is_cleared() {
    for clearing in ["verify", "hunt --dimensions order"] {
        let project = Project::new(&[("test_a.py", POLLUTED), (".gitignore", "__pycache__\n")]);
        let found_at = project.commit("one");
        project.hunt("--dimensions order");
        project.sh("flakelab hunt --dimensions rows && flakelab rank").says("DIAGNOSED").says("test_victim");
        project.sh("flakelab show test_victim").says(&format!("at commit {}", &found_at[..8]));

        if clearing == "verify" {
            project.hunt("--dimensions order");
        }
        project.write("conftest.py", "import test_a\ndef pytest_runtest_teardown(): test_a.STATE.clear()\n");
        let fixed_at = project.commit("two");
        project.sh(&format!("flakelab {clearing}")).expect(0);
        assert_eq!(
            project.sh("flakelab show --json test_victim").json()["diagnoses"][0]["cleared"]["commit"],
            fixed_at
        );
        assert_eq!(project.label("test_victim"), "stable");
    }
}
