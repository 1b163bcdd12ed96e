use serde_json::json;

use crate::project::{Project, finding};
use crate::stress::rows;

pub const MODULE: (&str, &str) = ("go.mod", "module example.com/m\n\ngo 1.22\n");

fn fleet() -> Project {
    Project::copy_of("testdata/go/fleet")
}

/// `package, test, stress status, verdict, cause, culprit`.
fn expected(project: &Project) -> Vec<Vec<String>> {
    project.read("expected.csv").lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

#[test]
fn stress_gives_each_planted_fault_its_status() {
    let project = fleet();
    project.sh("flakelab stress -min-timeout=1s").expect(1).says("flakytest.Mark(t,");
    let rows = rows(&project);
    for row in expected(&project) {
        assert!(
            rows.iter().any(|it| it.starts_with(&format!("{} ", row[1])) && it.ends_with(&format!(" {}", row[2]))),
            "{row:?} in {rows:?}"
        );
    }
    assert!(rows.contains(&"TestSteady 20 pass".into()));
    assert!(
        project.read("flakes.log").contains("WARNING: DATA RACE")
            && project.read("flakes.log").contains("panic: lost truck")
    );
    project
        .sh("CGO_ENABLED=0 flakelab stress --baseline baseline.json --only TestCounter --count 2")
        .says("-race was skipped");
}

#[test]
fn hunt_gives_each_planted_fault_its_cause() {
    let project = fleet();
    let report = project.hunt("--timeout 3s");
    let faults: Vec<_> = expected(&project).into_iter().filter(|row| row[3] != "deterministic_pass").collect();
    assert_eq!(report["findings"].as_array().unwrap().len(), faults.len(), "{report:#}");
    for row in faults {
        let found = finding(&report, &format!("{}::{}", row[0], row[1]));
        assert_eq!(
            (found["verdict"].as_str().unwrap(), found["causes"][0].as_str().unwrap_or_default()),
            (&*row[3], &*row[4]),
            "{found:#}"
        );
        let culprits =
            found["culprits"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().rsplit("::").next().unwrap());
        assert_eq!(culprits.collect::<Vec<_>>().join(" "), row[5], "{found:#}");
        if !found["repro"].is_null() {
            project.check_commands(found);
        }
    }
    project.sh("flakelab repro TestDefaultSpeed --after TestSlowLane").expect(1).says("speed = 30");
    project.sh("flakelab repro example.com/fleet/depot::TestCounter --race").expect(1).says("DATA RACE");
    project.sh("flakelab verify TestDefaultSpeed").expect(1);
    project.write("route/route_test.go", &project.read("route/route_test.go").replace("speed = 30", "speed := 30"));
    project.sh("flakelab verify TestDefaultSpeed").expect(0);
}

#[test]
fn parallel_tests_that_share_state_are_a_parallel_clash() {
    let source = r#"package m
import ("sync/atomic"; "testing"; "time")
var busy atomic.Bool
func TestHolds(t *testing.T) { t.Parallel(); busy.Store(true); time.Sleep(150 * time.Millisecond); busy.Store(false) }
func TestLooks(t *testing.T) {
	t.Parallel()
	for range 10 { time.Sleep(5 * time.Millisecond); if busy.Load() { t.Fatal("busy") } }
}
"#;
    let report = Project::new(&[MODULE, ("m_test.go", source)]).with("GOMAXPROCS", 4).hunt("");
    let found = finding(&report, "TestLooks");
    assert_eq!(
        [&found["causes"], &found["culprits"]],
        [&json!(["parallel"]), &json!(["example.com/m::TestHolds"])],
        "{found:#}"
    );
}

#[test]
fn quick_parallel_tests_meet_in_lockstep() {
    let source = r#"package m
import ("os"; "sync/atomic"; "testing")
var tenant atomic.Int32
var level int
func serve(t *testing.T, id int32) { t.Parallel(); tenant.Store(id); os.Stat("."); if tenant.Load() != id { t.Fatal("swapped") } }
func TestOne(t *testing.T) { serve(t, 1) }
func TestTwo(t *testing.T) { serve(t, 2) }
func TestRaises(t *testing.T) { t.Parallel(); level++ }
func TestLowers(t *testing.T) { t.Parallel(); level-- }
"#;
    let project = Project::new(&[MODULE, ("m_test.go", source)]);
    let repro = "flakelab repro TestTwo --after TestOne --lockstep last --attempts 20";
    project.sh(repro).expect(1).says("swapped");
    project.sh("flakelab repro TestRaises --after TestLowers --race --lockstep first").expect(1).says("DATA RACE");
    let report = project.hunt("--dimensions parallel --only TestRaises");
    let found = finding(&report, "TestRaises");
    assert_eq!([&found["causes"], &found["culprits"]], [&json!(["parallel"]), &json!(["example.com/m::TestLowers"])]);
}

#[test]
fn modules_tags_examples_and_a_package_that_does_not_build() {
    let exclusive = r#"package a
import ("fmt"; "net"; "os"; "testing"; "time")
var ready bool
func TestMain(m *testing.M) { ready = true; os.Exit(m.Run()) }
func TestPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:28771")
	if err != nil || !ready { t.Fatal(err) }
	defer listener.Close()
	time.Sleep(20 * time.Millisecond)
}
func Example() {
	fmt.Println("--- FAIL: TestPort")
	// Output: --- FAIL: TestPort
}
"#;
    let project = Project::new(&[
        MODULE,
        ("a/a_test.go", exclusive),
        ("broken/b_test.go", "package broken\nfunc TestB() { missing() }\n"),
        ("tools/go.mod", "module example.com/tools\n\ngo 1.22\n"),
        (
            "tools/a/a_test.go",
            "//go:build slow\npackage a\nimport \"testing\"\nfunc TestTagged(t *testing.T) { if !testing.Short() { t.Fail() } }\n",
        ),
    ]);
    project
        .sh("flakelab stress --race=false --parallel 4 -- -tags slow -short")
        .expect(4)
        .says("Not loaded: example.com/m/broken");
    assert_eq!(rows(&project), ["TestPort 10 pass", "Example 10 pass", "TestTagged 10 pass"]);
}

#[test]
fn a_check_in_test_main_counts_against_the_test_that_trips_it() {
    let source = r#"package m
import ("fmt"; "os"; "testing")
var open int
func TestMain(m *testing.M) {
	code := m.Run()
	if open > 0 { fmt.Println("a connection leaked"); code = 1 }
	os.Exit(code)
}
func TestLeaks(t *testing.T) { open++ }
func TestCloses(t *testing.T) {}
"#;
    let project = Project::new(&[MODULE, ("m_test.go", source)]);
    let report = project.hunt("--dimensions order");
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report:#}");
    assert!(finding(&report, "TestLeaks")["failure"].as_str().unwrap().contains("a connection leaked"));
    project.sh("flakelab stress --race=false --count 2").says("a connection leaked");
    assert_eq!(rows(&project), ["TestLeaks 0 fail", "TestCloses 2 pass"]);
}
