//! Unruly tests and unfriendly machines.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::project::{Project, eventually, finding, is_gone};
use crate::usage::POLLUTED;

#[track_caller]
fn finds_only_the_polluter(report: &Value) {
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    assert_eq!(finding(report, "test_victim")["causes"], json!(["polluted"]));
}

#[test]
fn tests_that_daemonise_close_descriptors_or_read_stdin() {
    let source = r#"
import os, subprocess
def test_daemon():
    script = 'cd / && echo $$ >>"$1" && exec sleep 600'
    subprocess.run(["setsid", "--fork", "env", "-i", "/bin/sh", "-c", script, "sh", os.environ["OUTSIDE"] + "/pids"])
def test_closes(): os.closerange(100, 1024)
def test_reads(): assert os.read(0, 1) == b""
"#;
    let project = Project::new(&[("test_a.py", POLLUTED), ("test_b.py", source)]);
    for flags in
        ["--dimensions order,parallel -- -s", "--only test_victim --only test_closes --dimensions order --no-fork"]
    {
        finds_only_the_polluter(&project.sh(&format!("yes | flakelab hunt --json {flags}")).expect(1).json());
        eventually("every daemon ended", || project.read("../pids").lines().all(is_gone));
    }
}

#[test]
fn a_test_that_prints_more_than_fits_in_memory() {
    // A file with a hole reads as that many zeros, and takes no time to write.
    let source = "import os\ndef test_loud():\n    os.lseek(1, 4 << 30, os.SEEK_CUR)\n    os.write(1, b'the end')\n    assert False\n";
    let project = Project::new(&[("test_a.py", source)]);
    let output = project.sh("prlimit --data=2000000000 flakelab repro test_loud --json").expect(1).json();
    assert!(output["output"].as_str().unwrap().ends_with("the end"));
}

#[test]
fn a_full_disk_is_an_error_and_no_verdict() {
    let fills = "import tempfile\ndef test_fills():\n    with open(tempfile.mktemp(), 'wb') as file: file.write(bytes(32 << 20))\n";
    let project = Project::new(&[("test_a.py", fills), ("test_b.py", "def test_b(): pass\n")]);
    for size in ["16k", "16m"] {
        let script = format!(r#"mount -t tmpfs -o size={size} none "$TMPDIR"; flakelab hunt; echo $?; ls "$TMPDIR""#);
        let output = project.sh(&format!("unshare --map-root-user --mount sh -c '{script}'")).says("Free some space");
        assert_eq!(output.stdout, "3\n");
    }
    project
        .sh("flakelab hunt test_b.py --dimensions repeat --json >/dev/full")
        .expect(3)
        .says("cannot write the output");
}

#[test]
fn a_read_only_checkout_with_an_odd_path_and_a_user_who_is_not_root() {
    let locks = "import os\ndef test_locks(tmp_path):\n    (tmp_path / 'a/b').mkdir(parents=True)\n    os.chmod(tmp_path / 'a', 0)\n";
    let project = Project::new(&[("my tests/test_a.py", POLLUTED), ("my tests/test_b.py", locks)]);
    project.sh(r#"odd=$(printf 'caf\351'); touch "$odd.txt"; cp -R . "../$odd"; chmod -R a-w "../$odd""#).expect(0);
    // In a namespace of its own, a user other than root has no more rights than a file's mode gives its owner.
    let hunt = "unshare --map-user=1000 --map-group=1000 flakelab hunt --json --dimensions order";
    let output = project.sh(&format!("cd ../caf* && {hunt}")).expect(1).says("will not be resumable");
    finds_only_the_polluter(&output.json());
    assert_eq!(project.sh(r#"ls -A "$TMPDIR"; diff -r . ../caf*; chmod -R u+w ../caf*"#).stdout, "");
}

#[test]
fn two_hunts_in_one_checkout_take_turns() {
    let source = r#"
import os, time
def test_holds():
    os.mkdir(os.environ["OUTSIDE"] + "/held")
    while not os.path.exists(os.environ["OUTSIDE"] + "/go"):
        time.sleep(0.01)
    os.rmdir(os.environ["OUTSIDE"] + "/held")
"#;
    let project = Project::new(&[("test_a.py", source), ("../log", "")]);
    let hunt =
        || project.command("flakelab hunt --dimensions order --json 2>>../log").stdout(Stdio::piped()).spawn().unwrap();
    let first = hunt();
    eventually("the first held its path", || project.outside.join("held").exists());
    let second = hunt();
    eventually("the second waited", || project.read("../log").contains("Waiting for another hunt"));
    project.write("../go", "");
    for hunt in [first, second] {
        let report: Value = serde_json::from_slice(&hunt.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(report["verdicts"]["deterministic_pass"], 1, "{report:#}");
    }
}

#[test]
fn the_next_run_clears_up_when_the_janitor_was_killed_too() {
    let waits = "import os, time\ndef test_waits():\n    open(os.environ['OUTSIDE'] + '/pid', 'w').write(f'{os.getpid()}\\n')\n    time.sleep(600)\n";
    let project = Project::new(&[("test_a.py", waits), ("test_b.py", "def test_b(): pass\n"), ("../pid", "")]);
    let mut hunt = project.command("exec flakelab hunt").stderr(Stdio::null()).spawn().unwrap();
    eventually("the test started", || project.read("../pid").ends_with('\n'));
    let janitor = format!("$(cut -d ' ' -f 1 /proc/{0}/task/{0}/children)", hunt.id());
    project.sh(&format!("grep -q janitor /proc/{janitor}/cmdline && kill -KILL {janitor} {}", hunt.id())).expect(0);
    hunt.wait().unwrap();
    let copies = || project.outside.join("tmp").read_dir().unwrap().count();
    assert!(copies() == 1 && !is_gone(project.read("../pid").trim()));

    project.sh("flakelab hunt test_b.py --dimensions repeat").expect(0);
    assert_eq!(copies(), 0);
    eventually("the test was killed", || is_gone(project.read("../pid").trim()));
}

#[test]
fn a_test_file_that_no_command_could_name_is_not_counted_as_passed() {
    let project = Project::new(&[("odd.py", POLLUTED), ("test_b.py", "def test_b(): pass\n")]);
    let output = project.sh(r#"mv odd.py "$(printf 'test_caf\351.py')"; flakelab hunt --dimensions repeat"#);
    output.expect(4).says("not valid UTF-8").says("0 flaky, 1 passed");
}
