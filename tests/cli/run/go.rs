use super::differential::Trouble::{Fatal, File, Flags, Shape};
use super::differential::{Runner, check};
use super::{project, saved, two_at_a_time};
use crate::project::{Project, tool};

const MODULE: (&str, &str) = ("go.mod", "module m // the name\n\ngo 1.21\n");
const HEADER: &str = r#"package m
import ("os"; "testing")
func unhealed() bool { return os.Getenv("HEALED") == "" }
func failOnce(t *testing.T) { if os.Mkdir(os.Getenv("OUTSIDE") + "/once", 0o700) == nil { t.Fatal("once") } }
"#;

fn package(tests: &str, quarantined: &[&str]) -> Project {
    project(&[MODULE, ("m_test.go", &format!("{HEADER}{tests}\n"))], quarantined)
}

#[test]
fn it_is_green_only_if_the_plain_command_would_be() {
    let other = |code: &str| format!("package m\nimport (\"os\"; \"testing\")\nvar _ = os.Exit\n{code}\n");
    let parent = |code: &str| {
        format!("func Test_NAME(t *testing.T) {{ t.Run(\"a/b\", func(t *testing.T) {{ BODY }}); {code} }}")
    };
    let (test, subtest) = ("m::Test_NAME", "m::Test_NAME/a/b");
    check(&Runner {
        command: "go test -vet=off ./...",
        files: &[MODULE],
        test_file: ("m_test.go", HEADER),
        shapes: &[
            ("func Test_NAME(t *testing.T) { BODY }", test),
            ("func Test_NAME(t *testing.T) { t.Parallel(); BODY }", test),
            (&parent("t.Log(\"only a log\")"), subtest),
            (&parent(""), test),
        ],
        failures: ("t.Fatal(\"bug\")", "if unhealed() { t.Fatal(\"flake\") }"),
        troubles: &[
            Flags("-failfast"),
            Flags("-json -count=2"),
            Flags("-exec env"),
            Flags("-cover -skip Nothing"),
            File("z_test.go", &other("func TestOther(t *testing.T) { t.Fail() }")),
            File("b/b.go", "package b\nfunc broken() { missing() }"),
            File(
                "z_test.go",
                &other("func TestMain(m *testing.M) { if m.Run() == 0 { println(\"leak\") }; os.Exit(1) }"),
            ),
            File("z_test.go", &other("func TestExits(t *testing.T) { os.Exit(1) }")),
            File("z_test.go", &other("func Example() {\n// Output: other\n}\nvar _ = testing.Short")),
            Shape(&parent("t.Fail()"), subtest),
            Shape(&parent("t.Run(\"a/b/c\", func(t *testing.T) { t.Fail() })"), subtest),
            Shape("func Test_NAME(t *testing.T) { if unhealed() { panic(1) } }", test),
            Fatal(
                "func Test_NAME(t *testing.T) { t.Run(\"a/b\", func(t *testing.T) { if unhealed() { panic(1) } }) }",
                subtest,
            ),
        ],
        prepare: &|project| project,
    });
}

#[test]
fn it_prints_what_it_would_have() {
    let tests = r#"
func TestFine(t *testing.T) { t.Log("quiet"); println("printed") }
func TestBad(t *testing.T) {
	t.Log("before")
	t.Run("ok", func(t *testing.T) { t.Log("quiet") })
	t.Run("a/b", func(t *testing.T) { t.Run("deep", func(t *testing.T) { t.Error("two\nlines") }) })
	t.Run("skipped", func(t *testing.T) { t.Skip("why") })
	t.Log("after")
}"#;
    let project = package(tests, &[]);
    let shown =
        |script: &str| project.sh(&format!("{script} | sed 's/\"Time\":\"[^\"]*\"//; s/[0-9][0-9.]*//g'")).stdout;
    for flags in ["./...", "-v", "-run Fine", "-json"] {
        assert_eq!(shown(&format!("flakelab run -- go test {flags}")), shown(&format!("go test {flags}")), "{flags}");
    }
}

#[test]
fn neither_a_mute_nor_a_retry_switches_off_what_comes_after_the_tests() {
    let tests = r#"
func TestFlaky(t *testing.T) { failOnce(t) }
func BenchmarkFine(b *testing.B) {}
func BenchmarkLast(b *testing.B) { if os.Getenv("BREAK") == "bench" { b.Fatal("bug") } }
func TestMain(m *testing.M) { code := m.Run(); if code == 0 && os.Getenv("BREAK") == "leak" { code = 1 }; os.Exit(code) }"#;
    two_at_a_time([(&["m::TestFlaky"][..], 0), (&[], 1)], |(quarantined, retries)| {
        let project = package(tests, quarantined);
        let run = format!("flakelab run --retries {retries} --save ../run.json -- go test -bench . -benchtime 1x");
        project.sh(&run).expect(0).says("BenchmarkLast");
        project.sh(&format!("rmdir ../once; BREAK=leak {run}")).expect(1);
        project.sh(&format!("rmdir ../once; BREAK=bench {run}")).expect(1);
        assert!(!saved(&project).iter().any(|test| test.contains("BenchmarkFine")));
    });
}

#[test]
fn a_retry_runs_the_package_as_it_was_named_with_the_oldest_go_too() {
    let tests = "var calls int\nfunc TestFirst(t *testing.T) { calls++ }\nfunc TestFlaky(t *testing.T) { t.Run(\"row\", failOnce) }\n\
        func TestKnown(t *testing.T) { t.Fatal(\"flake\") }\nfunc TestSecond(t *testing.T) { if calls > 0 && !testing.Short() { t.Fail() } }";
    two_at_a_time([String::new(), format!("PATH='{}':$PATH", tool("go-oldest/bin").display())], |path| {
        let project = package(tests, &["m::TestKnown"]).with("CGO_ENABLED", 0);
        project
            .sh(&format!("{path} flakelab run --retries 1 --save ../run.json -- go test -short m_test.go"))
            .expect(0);
        let expected = ["First pass", "Flaky fail pass", "Flaky/row fail pass", "Known fail", "Second pass"];
        assert_eq!(saved(&project), expected.map(|test| format!("m::Test{test}")));
        project.sh(&format!("{path} flakelab run --retries 1 -- go test")).expect(1).says("failed: m::TestSecond");
    });
}

#[test]
fn only_a_package_that_passed_by_itself_is_cached() {
    let project = package(
        "func TestKnown(t *testing.T) { t.Fatal(\"flake\") }\nfunc TestFine(t *testing.T) {}",
        &["m::TestKnown"],
    );
    let second = |flags: &str| {
        project.sh(&format!("for _ in 1 2; do flakelab run -- go test {flags} . >../out 2>&1; done; cat ../out")).stdout
    };
    assert_eq!(second("-run Fine"), "ok  \tm\t(cached)\n");
    assert!(second("").contains("muted by the quarantine: m::TestKnown (known)\n    m_test.go:5: flake"));
}

#[test]
fn gotestsum_s_reruns_are_attempts() {
    let project = package(
        "func TestFlaky(t *testing.T) { failOnce(t) }\nfunc TestKnown(t *testing.T) { if testing.Short() { t.Fail() } }",
        &[],
    );
    let expected = ["m::TestFlaky fail pass", "m::TestKnown pass"];
    project
        .sh("flakelab run --save ../run.json -- gotestsum --rerun-fails --packages . --jsonfile ../go.json")
        .expect(0);
    assert_eq!(saved(&project), expected);
    project.sh("flakelab run --save ../run.json --report out.json -- cp ../go.json out.json").expect(0);
    assert_eq!(saved(&project), expected);
    project
        .sh("flakelab quarantine add TestKnown && flakelab run --report o.xml -- gotestsum --junitfile o.xml -- -short")
        .expect(0);
}

#[test]
fn it_retries_marked_tests_by_default_and_others_when_asked() {
    let source = r#"package m
import ("fmt"; "os"; "testing")
func failUntil(t *testing.T, attempt string) { if os.Getenv("TS_TESTWRAPPER_ATTEMPT") < attempt { t.Fatal("not yet") } }
func TestMarked(t *testing.T) {
	fmt.Fprintln(os.Stderr, "flakytest: this is a known flaky test: https://example.com/1")
	failUntil(t, "3")
}
func TestUnmarked(t *testing.T) { t.Run("sub", func(t *testing.T) { failUntil(t, "2") }) }
"#;
    let project = project(&[("go.mod", "module m\n\ngo 1.22\n"), ("m_test.go", source)], &[]);
    project.sh("flakelab run -- go test -run TestMarked").expect(0).says("passed on a retry: m::TestMarked");
    project.sh("flakelab run -- go test -run Unmarked").expect(1);
    project.sh("flakelab run --retries 1 -- go test -C . ./...").expect(0);
}

#[test]
fn skipping_a_muted_row_does_not_skip_the_retry_of_a_row_with_a_longer_name() {
    let rows = r#"func TestRoutes(t *testing.T) { for _, row := range []string{"a/b", "a/b/c"} { t.Run(row, (*testing.T).Fail) } }"#;
    let project = package(rows, &["m::TestRoutes/a/b"]);
    for flags in ["", "-failfast"] {
        project
            .sh(&format!("flakelab run --retries 2 -- go test {flags}"))
            .expect(1)
            .says("failed: m::TestRoutes/a/b/c");
    }
}
