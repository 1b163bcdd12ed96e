//! What a hunt does to Go tests through the hooks in the standard library, and to their subtests.

use crate::project::{Project, causes, details, finding, tool};

const MODULE: (&str, &str) = ("go.mod", "module example.com/m\n\ngo 1.21\n");

const PROVOKED: &str = r#"package m
import ("os"; "testing"; "time")
func TestWaits(t *testing.T) {
	done := make(chan bool, 1)
	go func() { done <- true }()
	time.Sleep(170 * time.Millisecond)
	if len(done) == 0 { t.Fatal("late") }
}
func TestChooses(t *testing.T) {
	first, second := make(chan bool), make(chan bool)
	go func() { close(first); time.Sleep(20 * time.Millisecond); close(second) }()
	select { case <-first: case <-second: t.Fatal("second") }
}
func TestTicks(t *testing.T) {
	day := time.Now().Day()
	if day != time.Now().Day() { t.Fatal("another day") }
}
func TestLeaps(t *testing.T) { if now := time.Now(); now.AddDate(1, 0, 0).Month() != now.Month() { t.Fatal("leap") } }
func TestRanges(t *testing.T) {
	for key := range map[int]bool{1: true, 2: true, 3: true} { if key == 3 { t.Fatal("3 came first") }; break }
}
func TestColours(t *testing.T) { if os.Getenv("NO_COLOR") != "" { t.Fatal("plain") } }
func TestPatient(t *testing.T) {
	done := make(chan time.Time)
	go func() { done <- time.Now() }()
	select { case <-done: case <-time.After(20 * time.Second): t.Fatal("late") }
}
func TestNaps(t *testing.T) {
	done := make(chan bool)
	go func() { time.Sleep(time.Millisecond); close(done) }()
	<-done
}
func TestCancels(t *testing.T) { if !time.AfterFunc(170*time.Millisecond, func() {}).Stop() { t.Fatal("fired") } }
"#;

#[test]
fn goroutines_selects_the_clock_maps_and_variables() {
    let project = Project::new(&[MODULE, ("m_test.go", PROVOKED)]).with("NO_COLOR", "");
    let report = project.hunt("--dimensions timing,clock,seed,environment");
    let expected = [
        "TestCancels timing",
        "TestChooses timing",
        "TestColours variable",
        "TestLeaps clock",
        "TestRanges map-order",
        "TestTicks clock",
        "TestWaits timing",
    ];
    assert_eq!(causes(&report), expected, "{report:#}");
    assert_eq!(report["skipped"], serde_json::json!([]));
    assert_eq!(
        [details(&report, "TestWaits", "waits"), details(&report, "TestChooses", "waits")],
        [["m_test.go:6"], ["m_test.go:12"]]
    );
    assert!(details(&report, "TestTicks", "reads")[1].starts_with("m_test.go:16 the clock again"));
    project.check_commands(finding(&report, "TestRanges"));
}

#[test]
fn a_goroutine_that_was_not_waited_for_ends_in_the_next_test() {
    let report = Project::copy_of("testdata/reported/counted").hunt("--dimensions timing");
    assert_eq!(causes(&report), ["TestAPollerHasItsOwnGoroutine polluted+timing"], "{report:#}");
}

#[test]
fn an_older_go_says_which_hooks_do_not_fit_it() {
    let go = tool("go-oldest/bin/go");
    let report = Project::new(&[MODULE, ("m_test.go", PROVOKED)])
        .hunt(&format!("--go {} --dimensions timing --only TestWaits", go.display()));
    assert_eq!(causes(&report), ["TestWaits timing"]);
    let repro = format!("flakelab repro TestRanges --map-seed 1 --go {}", go.display());
    Project::new(&[MODULE, ("m_test.go", PROVOKED)])
        .sh(&repro)
        .expect(3)
        .says("order of maps does not fit the standard library of this go1.21");
}

#[test]
fn named_subtests_and_suite_methods_are_judged_one_by_one() {
    let source = r#"package m
import ("example.com/m/suite"; "testing")
var rows int
func TestSteps(t *testing.T) {
	made := false
	t.Run("make it", func(t *testing.T) { made = true })
	t.Run("use (it)", func(t *testing.T) { if !made { t.Fatal("not made") } })
}
func TestSetUpFails(t *testing.T) {
	t.Fatal("no database")
	t.Run("a", func(t *testing.T) {})
	t.Run("b", func(t *testing.T) {})
}
type Shop struct { suite.Suite }
func (s *Shop) TestAdds() { rows++ }
func (s *Shop) TestSound() {}
func TestEmpty(t *testing.T) { if rows > 0 { t.Fatal("rows") } }
func TestShop(t *testing.T) { suite.Run(t, new(Shop)) }
"#;
    // As much of testify as names and runs the methods.
    let suite = r#"package suite
import ("reflect"; "testing")
type Suite struct{}
func Run(t *testing.T, s any) {
	for i := 0; i < reflect.TypeOf(s).NumMethod(); i++ {
		t.Run(reflect.TypeOf(s).Method(i).Name, func(*testing.T) { reflect.ValueOf(s).Method(i).Call(nil) })
	}
}
"#;
    let project = Project::new(&[MODULE, ("m_test.go", source), ("suite/suite.go", suite)]);
    let report = project.hunt("--dimensions order");
    let expected = ["TestEmpty polluted", "TestSetUpFails/a ", "TestSetUpFails/b ", "TestSteps/use_(it) needs-setup"];
    assert_eq!(causes(&report), expected, "{report:#}");
    assert_eq!(finding(&report, "TestEmpty")["culprits"][0], "example.com/m::TestShop/TestAdds");
    assert_eq!(finding(&report, "(it)")["likelihood"], "unlikely");
    project.check_commands(finding(&report, "(it)"));
    project.sh("flakelab repro TestSteps").expect(0);
}
