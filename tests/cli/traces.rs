//! Trials leave no trace, and do no harm to what they share.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::project::{Project, eventually, is_gone};

const SPAWNS_AND_WAITS: &str = r#"
import os, pathlib, subprocess, time
def test_quick(): pass
def test_waits():
    pathlib.Path("litter").touch()
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path(os.environ["OUTSIDE"], "pids").write_text(f"{os.getpid()} {os.getppid()} {daemon.pid}\n")
    time.sleep(600)
"#;

fn signalled(signal: &str) -> (Option<i32>, String) {
    let project = Project::new(&[("test_a.py", SPAWNS_AND_WAITS)]);
    let before = project.contents();
    let hunt =
        project.command("exec flakelab hunt --json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let pids = || std::fs::read_to_string(project.outside.join("pids")).unwrap_or_default();
    eventually("the test started", || pids().ends_with('\n'));
    project.sh(&format!("kill -{signal} {}", hunt.id())).expect(0);
    let output = hunt.wait_with_output().unwrap();

    eventually("every process ended", || pids().split_whitespace().all(is_gone));
    eventually("the copies were removed", || project.outside.join("tmp").read_dir().unwrap().next().is_none());
    assert_eq!(project.contents(), before);
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn ctrl_c_reports_what_is_known() {
    let (code, stdout) = signalled("INT");
    let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(code, Some(130));
    assert_eq!(
        [&report["complete"], &report["verdicts"]["deterministic_pass"], &report["unscanned"]],
        [&json!(false), &json!(1), &json!(1)]
    );
}

#[test]
fn sigterm_does_the_same() {
    assert_eq!(signalled("TERM").0, Some(130));
}

#[test]
fn kill_9_leaves_no_process_and_no_copy() {
    assert_eq!(signalled("KILL").0, None);
}

#[test]
fn tests_that_talk_to_a_service_never_overlap() {
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = r#"
import os, socket, time, pytest
@pytest.mark.parametrize("n", range(2))
def test_query(n):
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as connection:
        time.sleep(0.2)
        connection.send(b"x")
        connection.recv(1)
"#;
    let project = Project::new(&[("test_a.py", source)]).with("PORT", service.local_addr().unwrap().port());
    let (open, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counters = (Arc::clone(&open), Arc::clone(&most));
    std::thread::spawn(move || {
        for mut connection in service.incoming().flatten() {
            let (open, most) = counters.clone();
            std::thread::spawn(move || {
                most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
                let _ = connection.read(&mut [0]);
                open.fetch_sub(1, SeqCst);
                let _ = connection.write(b"x");
            });
        }
    });
    project.hunt("--jobs 4 --dimensions order,seed,parallel");
    assert_eq!(most.load(SeqCst), 1);
    project.hunt("--jobs 4 --dimensions order,seed,parallel --share-services");
    assert!(most.load(SeqCst) > 1);
}

#[test]
fn files_that_collection_writes_are_there_for_every_trial() {
    let source = r#"
import pathlib, tempfile
FOLDER = pathlib.Path(tempfile.mkdtemp())
pathlib.Path("generated").write_text("abc")
DATA = open("generated")
def test_folder(): (FOLDER / "new").mkdir()
def test_open_file(): assert DATA.read() == "abc"
"#;
    Project::new(&[("test_a.py", source)])
        .hunt_finds_nothing("--dimensions order,seed", "test_open_file, test_folder with PYTHONHASHSEED");
}

#[test]
fn the_reset_command_runs_before_each_trial() {
    let project = Project::new(&[(
        "test_a.py",
        "import os\ndef test_new(): os.mkdir(os.environ['OUTSIDE'] + '/row')\ndef test_other(): pass\n",
    )]);
    project
        .hunt_finds_nothing(r#"--dimensions order --reset 'rm -rf "$OUTSIDE/row"'"#, "test_other, test_new: 0 failed");
    project.sh("flakelab hunt --reset 'echo no database; false'").expect(3).says("no database");
}
