//! A copy is the project: tests find it as they find the checkout, and nothing in it leads back there.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::go::MODULE;
use crate::project::{Project, eventually, finding};
use crate::usage::POLLUTED;

const COMMIT: &str = "git add -A && git commit -qm a";

/// Hunts in `folder`, and checks that so many tests passed and that nothing around the project has changed.
#[track_caller]
fn all_pass_and_nothing_changes(project: &Project, folder: &str, tests: usize) {
    let state = "cd \"$OUTSIDE\"; find . -name .flakelab -prune -o -type f -exec cksum {} + -o -print | sort";
    let before = project.sh(state).stdout;
    let report = project.sh(&format!("cd {folder} && flakelab hunt --json --dimensions order")).expect(0).json();
    assert_eq!((&report["findings"], &report["verdicts"]["deterministic_pass"]), (&json!([]), &json!(tests)));
    assert_eq!(project.sh(state).stdout, before);
}

#[test]
fn git_works_on_the_copy_in_a_clone_a_worktree_and_a_submodule() {
    let source = r#"
import subprocess
def git(command): return subprocess.check_output(f"git {command}", shell=True, text=True)
def test_sees_what_is_staged():
    assert git("show :notes.txt") == "staged\n"
    assert git("diff-files --name-only") == ""
    assert git("rev-parse --show-toplevel") == subprocess.check_output("pwd", text=True)
def test_commits():
    git("commit -qm release && git gc -q --prune=now && git fsck && git reset -q --hard HEAD~")
    git("checkout -q ORIG_HEAD -- notes.txt")
"#;
    let project = Project::new(&[("test_a.py", source), ("notes.txt", "old\n")]);
    let set_up = format!(
        "git init -q && {COMMIT} && git worktree add -q ../worktree && git init -q ../super && cd ../super \
         && git -c protocol.file.allow=always submodule -q add '../my project' sub \
         && for it in sub ../worktree '../my project'; do (cd \"$it\"; echo staged >notes.txt; git add .); done"
    );
    project.sh(&set_up).expect(0);
    for folder in [".", "../super/sub", "../worktree && export GIT_DIR=\"$(git rev-parse --absolute-git-dir)\""] {
        all_pass_and_nothing_changes(&project, folder, 2);
    }
}

#[test]
fn modes_git_status_and_what_is_around_the_project_are_as_in_the_checkout() {
    let source = r#"
import os, pathlib, subprocess
def test_modes(): assert [os.stat(it).st_mode & 0o777 for it in ("keys", "frozen")] == [0o700, 0o555]
def test_status(): assert subprocess.check_output(["git", "status", "--porcelain"]) == b""
def test_neighbour(): assert (pathlib.Path(__file__).parent / "../shared/data").read_text() == open("link").read()
def test_private(): assert any(it.stat().st_mode & 0o077 == 0 for it in pathlib.Path.cwd().parents)
"#;
    let project = Project::new(&[
        ("test_a.py", source),
        (".gitignore", "node_modules/\n.venv/\n__pycache__/\n"),
        ("node_modules/x/index.js", ""),
        (".venv/pyvenv.cfg", ""),
        (".venv/lib/x.py", ""),
        ("../shared/data", "1"),
    ]);
    let set_up = "chmod 755 ..; mkdir -m 700 keys; mkdir -m 555 frozen; ln -s ../shared/data link; git init -q";
    project.sh(&format!("{set_up} && {COMMIT}")).expect(0);
    all_pass_and_nothing_changes(&project, ".", 4);
}

#[test]
fn no_link_or_variable_leads_back_to_the_checkout() {
    let source = r#"
import os, pathlib, pytest
@pytest.mark.parametrize("way", ["node_modules/@app/lib", "by-alias", "up/my project/lib", "../alias/lib", "variable"])
def test_writes(way):
    folder = os.environ["STORE"].partition("://")[2] if way == "variable" else way
    pathlib.Path(folder, "new").write_text(way)
    assert pathlib.Path("lib/new").read_text() == way
def test_cache(): os.makedirs("node_modules/.cache/app", exist_ok=True)
"#;
    let project = Project::new(&[
        ("test_a.py", source),
        ("lib/index.js", ""),
        ("pytest.ini", "[pytest]\ntestpaths = test_a.py\n"),
    ]);
    let links = r#"mkdir -p node_modules/@app; ln -s ../../lib node_modules/@app/lib; ln -s "$PWD" ../alias
        ln -s "$OUTSIDE/alias/lib" by-alias; ln -s "$OUTSIDE" up"#;
    project.sh(links).expect(0);
    all_pass_and_nothing_changes(&project, ". && export STORE=\"file://$OUTSIDE/alias/lib\"", 6);
}

#[test]
fn a_go_test_finds_its_source_in_its_own_copy() {
    let source = r#"package m
import ("os"; "path/filepath"; "runtime"; "testing")
func here() string { _, file, _, _ := runtime.Caller(0); return filepath.Dir(file) }
func TestHere(t *testing.T) { if directory, _ := os.Getwd(); directory != here() { t.Fatal(directory, here()) } }
func TestReads(t *testing.T) { if text, _ := os.ReadFile(here() + "/golden"); string(text) != "a" { t.Fatal(text) } }
func TestUpdates(t *testing.T) { os.WriteFile(here()+"/golden", []byte("b"), 0o644) }
"#;
    let project = Project::new(&[MODULE, ("m_test.go", source), ("golden", "a")]);
    let report = project.hunt("--dimensions order --jobs 3 --share-services");
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    assert_eq!(finding(&report, "TestReads")["leaked_state"][0]["name"], "file golden");
    project.sh("flakelab stress --race=false --parallel 3").expect(0).says("3 pass");
    assert_eq!(project.read("golden"), "a");
}

#[test]
fn what_the_user_edits_meanwhile_reaches_no_trial() {
    let waits = r#"
import os, pathlib, random, time
def test_waits():
    pathlib.Path(os.environ["OUTSIDE"], "started").write_text("yes")
    while not os.path.exists(os.environ["OUTSIDE"] + "/go"):
        time.sleep(0.01)
def test_data():
    assert pathlib.Path("data").read_text() == "old"
    pathlib.Path("data").write_text("old")
def test_draw(): assert random.random() < 0.7
"#;
    let project = Project::new(&[("test_a.py", waits), ("data", "old"), ("../started", "")]);
    let mut hunt = project.command("flakelab hunt --json --seed 1 --dimensions order,seed --jobs 4 2>../log");
    let hunt = hunt.stdout(Stdio::piped()).spawn().unwrap();
    eventually("the first test ran", || project.read("../started") == "yes");
    project.sh("echo new >data; echo 'syntax error' >test_a.py; touch ../go").expect(0);
    let report: Value = serde_json::from_slice(&hunt.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(report["verdicts"]["deterministic_pass"], 2, "{report:#}");
    assert_eq!(finding(&report, "test_draw")["causes"], json!(["random"]));
    assert!(project.read("../log").contains("data changed in the checkout"));
}

#[test]
fn a_write_to_the_checkout_by_its_own_path_is_refused_and_named() {
    let project = Project::new(&[MODULE, ("notes", "mine"), ("test_a.py", POLLUTED)]);
    let notes = project.root.join("notes").display().to_string();
    for write in [format!("open('{notes}', 'w')"), format!("subprocess.run(['rm', '{notes}'])")] {
        project.write("test_b.py", &format!("import subprocess\ndef test_writes(): {write}\n"));
        project.sh("flakelab hunt --runner pytest").expect(3).says("test_b.py::test_writes tried to change notes");
    }
    let go =
        format!("package m\nimport (\"os\"; \"testing\")\nfunc TestWrites(*testing.T) {{ os.Create({notes:?}) }}\n");
    project.write("m_test.go", &go);
    project.sh("flakelab hunt --dimensions order").expect(3).says("TestWrites tried to change notes");
    assert_eq!(project.read("notes"), "mine");
}

#[test]
fn a_write_that_cannot_be_refused_stops_the_hunt_but_another_program_s_does_not() {
    let project = Project::new(&[("test_a.py", POLLUTED)]);
    let script = format!("echo >>'{}/notes'", project.root.display());
    let busy =
        format!("while sleep 0.02; do {script}; done & flakelab hunt --dimensions order; s=$?; kill $!; exit $s");
    project.sh(&busy).expect(1);
    project.write(
        "test_b.py",
        &format!("import subprocess\ndef test_writes(): subprocess.run({script:?}, shell=True, env={{}})\n"),
    );
    project.sh("flakelab hunt").expect(3).says("error: test_b.py::test_writes changed notes in the checkout");
}

#[test]
fn each_proof_has_the_number_of_its_job() {
    let source = r#"
import os, random
def test_draw():
    os.system('echo $FLAKELAB_JOB ${FLAKELAB_SCRATCH##*/} >>"$OUTSIDE/jobs"')
    assert random.random() < 0.7
"#;
    let project = Project::new(&[("test_a.py", source), ("../jobs", "")]);
    project.hunt("--dimensions seed --jobs 2 --share-services");
    let jobs = project.read("../jobs");
    let hunt = jobs.split_whitespace().nth(1).unwrap();
    let mut proofs: Vec<_> = jobs.lines().filter(|line| !line.ends_with(hunt)).map(|line| &line[..1]).collect();
    proofs.sort_unstable();
    assert_eq!(proofs, ["0", "1"]);
}
