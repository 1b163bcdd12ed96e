//! No command stores or prints a secret, and none hides what is harmless.

use crate::go::MODULE;
use crate::project::{Project, finding};

const TOKEN: &str = "tok-SECRET-that-pytest-will-cut-in-the-middle";
const DATABASE: &str = "postgres://app:SECRETword@localhost/app";

fn project(files: &[(&str, &str)]) -> Project {
    Project::new(files).with("API_TOKEN", TOKEN).with("DATABASE_URL", DATABASE)
}

/// Every secret in these tests holds this word. What the commands printed has to be in `../out`.
#[track_caller]
fn nothing_leaked(project: &Project) {
    let found = project.sh("grep -rl 'SECRET[-[:alnum:]]' . ../out --exclude='*.py' --exclude='*.go' --exclude=.env");
    assert_eq!((found.code, &*found.stdout, &*found.stderr), (1, "", ""));
}

#[test]
fn leaked_state_shows_what_is_harmless_and_masks_the_rest() {
    let source = r#"
import os
SETTINGS = {"password": None}
def test_stage(): assert os.environ.get("STAGE", "production") == "production"
def test_no_login(): assert os.environ.get("LOGIN") is None
def test_no_password(): assert SETTINGS["password"] is None, "it is set"
def test_sets_stage(): os.environ["STAGE"] = "staging"
def test_logs_in(): os.environ["LOGIN"] = "hunter2-SECRETx"
def test_sets_password(): SETTINGS["password"] = "SECRETLY"
"#;
    let project = project(&[("test_a.py", source)]);
    let hunt = "flakelab hunt --dimensions order --annotations --markdown out.md --html out.html";
    project.sh(&format!("({hunt} --json; {hunt}; flakelab repro test_no_login --after test_logs_in) >../out 2>&1"));
    nothing_leaked(&project);
    project
        .sh("cat ../out")
        .says("assert 'staging' == 'production'")
        .says("os.environ['STAGE']: <unset> -> 'staging'")
        .says("os.environ['LOGIN']: <unset> -> '<masked>'")
        .says("SETTINGS['password']: None -> '<masked>'");
    project.sh(&format!("{hunt} --show-secrets")).says("'hunter2-SECRETx'").says("'SECRETLY'");
}

#[test]
fn ids_messages_and_output_are_masked_and_the_commands_still_hold() {
    let source = r#"
import os, random, pytest
STATE = []
@pytest.mark.parametrize("url", [os.environ["DATABASE_URL"], "postgres://app:SECRETtoo@localhost/app"])
def test_victim(url): assert not STATE or "too" not in url
def test_polluter(): STATE.append(1)
def test_draw():
    print("using", os.environ["API_TOKEN"], open(".env").read().split("=")[1])
    assert random.random() < 0.5 or os.environ["API_TOKEN"] == "another value that is long enough to be cut"
"#;
    let project = project(&[("test_a.py", source), (".env", "MAIL_PASSWORD=SECRETmail\n")]);
    project.sh("flakelab hunt --seed 1 --dimensions order,seed --json -v >report.json 2>../out").expect(1);
    project.sh("flakelab stress --seed 1 >>../out 2>&1; flakelab verify >>../out 2>&1").expect(1);
    nothing_leaked(&project);
    assert!(project.read("flakes.log").contains("using <masked> <masked>"));
    let report = project.sh("cat report.json").json();
    project.check_commands(finding(&report, "test_victim[postgres://app:<masked>@localhost/app]#2"));
    project.sh(r#"flakelab repro "test_victim[$DATABASE_URL]""#).expect(0);
}

#[test]
fn go_output_is_masked() {
    let source = r#"package m
import ("os"; "testing")
func TestLogin(t *testing.T) { t.Log(os.Getenv("DATABASE_URL")); t.Fatal("refused", os.Getenv("API_TOKEN")) }
"#;
    let project = project(&[MODULE, ("m_test.go", source)]);
    project.sh(
        "for c in 'hunt --dimensions order' 'stress --race=false' 'repro TestLogin'; do flakelab $c; done >../out 2>&1",
    );
    project.sh("flakelab run --save run.json -- go test").expect(1);
    nothing_leaked(&project);
    project.sh("cat ../out").says("refused <masked>").says("postgres://app:<masked>@localhost");
}

#[test]
fn a_command_reads_its_secret_from_a_variable() {
    let source = "import random\ndef test_draw(): assert random.random() < 0.7\n";
    let project = project(&[("test_a.py", source)]);
    let hunt = "flakelab hunt --seed 1 --dimensions seed --json";
    let report = project.sh(&format!(r#"{hunt} --reset "test $DATABASE_URL" | tee ../out"#)).json();
    let found = finding(&report, "test_draw");
    assert!(found["repro"].as_str().unwrap().ends_with(r#"--reset 'test '"$DATABASE_URL""#), "{found:#}");
    project.check_commands(found);
    project.sh("flakelab hunt --resume >>../out").expect(1);
    nothing_leaked(&project);

    let reset = "--reset 'true redis://:SECRETcache@localhost'";
    project.sh(&format!("flakelab hunt --seed 1 --dimensions seed {reset} >../out")).expect(1);
    nothing_leaked(&project);
    project.sh("cat ../out").says("set FLAKELAB_SECRET to");
    for command in ["verify", "hunt --resume"] {
        project.sh(&format!("flakelab {command}")).expect(3).says("put the secret in FLAKELAB_SECRET");
        project.sh(&format!("flakelab {command} {reset}")).expect(1);
        project.sh(&format!("FLAKELAB_SECRET=SECRETcache flakelab {command}")).expect(1);
    }
    let failed = project.sh("flakelab hunt --reset 'echo $API_TOKEN; false'").expect(3).says("<masked>");
    assert!(!failed.stderr.contains("SECRET"));
}

#[test]
fn recorded_runs_are_masked_and_their_quarantine_still_works() {
    let source = r#"
import os, pytest
def call(token): raise ConnectionError("refused")
@pytest.mark.parametrize("url", [os.environ["DATABASE_URL"]])
def test_a(url): call(os.environ["API_TOKEN"])
"#;
    let project = project(&[("test_a.py", source)]);
    let pytest = "pytest -p no:cacheprovider --junitxml=../junit.xml";
    project
        .sh(&format!("PYTHONDONTWRITEBYTECODE=1 flakelab run --save run.json -- {pytest} >/dev/null 2>../out"))
        .expect(1);
    project.sh("flakelab ingest ../junit.xml --db other.db >>../out 2>&1").expect(0);
    project
        .sh(r#"(flakelab show test_a --json; flakelab quarantine add "test_a.py::test_a[$DATABASE_URL]") >>../out"#)
        .expect(0);
    nothing_leaked(&project);
    assert_eq!(project.sh("stat -c %a .flakelab").stdout, "700\n");
    project.sh("flakelab run -- pytest").expect(0);
    project.write("flakelab-quarantine.toml", &format!("[[quarantine]]\ntest = 'test_a.py::test_a[{DATABASE}]'\n"));
    project.sh("flakelab run -- pytest").expect(0);
}
