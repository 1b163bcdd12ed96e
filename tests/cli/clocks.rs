//! Clock edges, file times and environment variables, and how the unlikely findings are shown.

use crate::project::{Project, causes, details, finding};

#[test]
fn a_tick_between_two_reads_names_both_and_quick_writes_share_a_time() {
    let source = r#"import datetime, os, time
def stamp(): return datetime.datetime.now().replace(microsecond=0)
def test_second():
    made = stamp()
    assert made == stamp()
def test_day():
    made = datetime.date.today()
    assert made == datetime.date.today()
def test_written(tmp_path):
    def write():
        (tmp_path / "a").write_text("x")
        return (tmp_path / "a").stat().st_mtime_ns
    first = write()
    time.sleep(0.002)
    assert write() != first
def test_sound(tmp_path):
    began = time.time()
    for name, nanoseconds in [("a", 0), ("b", 1)]:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, ns=(0, int(began) * 10**9 + nanoseconds))
    assert (tmp_path / "a").stat().st_mtime_ns < (tmp_path / "b").stat().st_mtime_ns and began <= time.time() < began + 20
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let report = project.hunt("--dimensions clock,files");
    assert_eq!(causes(&report), ["test_day clock", "test_second clock", "test_written file-time"], "{report:#}");
    let reads = details(&report, "test_second", "reads");
    assert_eq!(reads[0], "test_a.py:2 the clock first, called from test_a.py:4");
    assert!(reads[1].ends_with("ms later, called from test_a.py:5"), "{reads:?}");
    assert_eq!(["test_second", "test_day"].map(|test| &finding(&report, test)["likelihood"]), ["possible", "unlikely"]);
    project.check_commands(finding(&report, "test_day"));
}

#[test]
fn variables_that_are_read_are_varied_and_unlikely_findings_take_one_line() {
    let source = r#"import os, pathlib, shutil, pytest
IS_PLAIN = "NO_COLOR" in os.environ
def test_width(): assert shutil.get_terminal_size().columns >= 80
def test_colour(): assert not IS_PLAIN
def test_home(): assert (pathlib.Path.home() / ".shoprc").exists()
def test_ci(): assert os.environ.get("CI")
@pytest.mark.skipif("GITHUB_ACTIONS" not in os.environ, reason="it deploys")
def test_deploys(): pathlib.Path(os.environ["OUTSIDE"], "deployed").touch()
@pytest.mark.parametrize("n", range(9))
def test_text(tmp_path, n): (tmp_path / "a").write_text("\u4e2d")
"#;
    let project = Project::new(&[("test_a.py", source), ("home/.shoprc", "")]).with("CI", "1");
    let hunt = "HOME=$PWD/home env -u COLUMNS -u NO_COLOR flakelab hunt --dimensions environment --html ../page.html";
    let output = project.sh(hunt).expect(0).says("repro      COLUMNS=60 pytest test_a.py::test_width");
    let output = output.says("repro      NO_COLOR=1 pytest").says("repro      env -u CI pytest").says("--env HOME=");
    let output = output.says("reads      test_a.py:2: NO_COLOR").says("13 environment-dependent");
    let folded = output.stdout.split("UNLIKELY").nth(1).unwrap();
    assert!(folded.lines().nth(1).unwrap().starts_with("  locale: test_a.py::test_text (9 cases) fails with LC_ALL="));
    assert!(!project.outside.join("deployed").exists());
}
