//! Files that tests create outside the project.

use serde_json::json;

use crate::go::MODULE;
use crate::project::{Project, finding};

fn at_home(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files);
    let (home, cache) = (project.outside.join("home"), project.sh("go env GOCACHE").expect(0).stdout);
    project.write("../home/.profile", "mine");
    project.with("HOME", home.display()).with("GOCACHE", cache.trim())
}

fn home(project: &Project) -> String {
    project.sh("cd; find . -name .config -prune -o -type f -exec grep -H '' {} + | LC_ALL=C sort").stdout
}

#[track_caller]
fn names_the_polluter_and_the_file(project: &Project, victim: &str, culprit: &str) {
    let report = project.hunt("--dimensions order");
    let found = finding(&report, victim);
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    let file = format!("file {}/home/.cache/app/token", project.outside.display());
    let leaked = &found["leaked_state"][0];
    assert_eq!(
        [&found["culprits"], &leaked["name"], &leaked["proven"]],
        [&json!([culprit]), &json!(file), &json!(true)]
    );
    project.check_commands(found);
    assert_eq!(home(project), "./.profile:mine\n");
    assert!(!project.outside.join("home/.cache/app").exists());
}

#[test]
fn a_polluter_is_named_whether_it_or_its_child_writes_the_file() {
    for login in [
        "TOKEN.parent.mkdir(parents=True, exist_ok=True); TOKEN.write_text('x')",
        "os.system('mkdir -p ~/.cache/app; cd ~/.cache/app; echo x >new; mv new token')",
    ] {
        let source = format!(
            r#"
import os, pathlib
TOKEN = pathlib.Path.home() / ".cache/app/token"
def test_logged_out(): assert not TOKEN.exists()
def test_login(): {login}
def test_logout(): TOKEN.unlink(missing_ok=True)
"#
        );
        names_the_polluter_and_the_file(
            &at_home(&[("test_a.py", &source)]),
            "test_logged_out",
            "test_a.py::test_login",
        );
    }
}

#[test]
fn in_go_too() {
    let source = r#"package m
import ("os"; "testing")
var folder = os.Getenv("HOME") + "/.cache/app"
func TestLoggedOut(t *testing.T) { if _, err := os.Stat(folder + "/token"); err == nil { t.Fatal("logged in") } }
func TestLogin(t *testing.T) { os.MkdirAll(folder, 0o700); os.WriteFile(folder+"/token", nil, 0o600); putAside() }
func putAside() {
	profile := os.Getenv("HOME") + "/.profile"
	old, _ := os.ReadFile(profile)
	os.Remove(profile)
	os.WriteFile(profile, old, 0o600)
}
"#;
    let project = at_home(&[MODULE, ("m_test.go", source)]);
    names_the_polluter_and_the_file(&project, "TestLoggedOut", "example.com/m::TestLogin");
}

#[test]
fn a_test_that_trips_over_its_own_file_is_a_leftover() {
    let project = at_home(&[("test_a.py", "import os\ndef test_once(): os.mkdir(os.path.expanduser('~/exports'))\n")]);
    let report = project.hunt("--dimensions order,files");
    assert_eq!(finding(&report, "test_once")["causes"], json!(["leftover"]));
    project.check_commands(finding(&report, "test_once"));
    assert!(!project.outside.join("home/exports").exists());
}

#[test]
fn only_what_a_polluter_alone_has_written_is_removed() {
    let source = r#"
import pathlib, subprocess
HOME = pathlib.Path.home()
def another_program(script): subprocess.run(script, shell=True, cwd=HOME, env={}, check=True)
def test_logged_out(): assert not (HOME / "app/token").exists()
def test_login():
    (HOME / "app").mkdir(exist_ok=True)
    for name in ("app/token", "shared", "rc.bak", "rc"):
        (HOME / name).write_text("test\n")
    another_program("echo theirs | tee app/theirs >>shared")
def test_moves():
    if (HOME / "old").exists(): (HOME / "old").rename(HOME / "moved")
def test_logs(): (HOME / "log").write_text("test")
"#;
    let project = at_home(&[("test_a.py", source), ("../home/old", "mine"), ("../home/rc", "mine")]);
    let report = project.hunt("--dimensions order --jobs 1");
    assert_eq!(finding(&report, "test_logged_out")["culprits"], json!(["test_a.py::test_login"]));
    let kept = ".profile:mine app/theirs:theirs log:test moved:mine rc.bak:test rc:test shared:test shared:theirs ";
    assert_eq!(home(&project).replace('\n', " ").replace("./", ""), kept);
}
