use super::differential::Trouble::{File, Flags, Shape};
use super::differential::{Runner, check};
use super::{project, saved};

const MANIFEST: (&str, &str) = ("Cargo.toml", "[package]\nname = 'm'\nversion = '0.1.0'\nedition = '2021'\n");

#[test]
fn it_is_green_only_if_the_plain_command_would_be() {
    check(&Runner {
        command: "cargo nextest run",
        files: &[MANIFEST],
        test_file: ("src/lib.rs", ""),
        shapes: &[("#[test] fn NAME() { BODY }", "m::NAME"), ("mod NAME { #[test] fn it() { BODY } }", "m::NAME::it")],
        failures: ("panic!()", "std::env::var(\"HEALED\").unwrap();"),
        troubles: &[
            Flags("--fail-fast -j1"),
            File("tests/other.rs", "#[test] fn n0() { panic!() }"),
            File("tests/other.rs", "fn broken() { missing() }"),
            Shape("#[test] fn NAME() { if std::env::var(\"HEALED\").is_err() { std::process::abort() } }", "m::NAME"),
        ],
        prepare: &|project| project.with("CARGO_TARGET_DIR", "target"),
    });
}

#[test]
fn retries_are_passed_on_and_ids_are_those_of_its_report() {
    let tests = "#[test] fn flaky() { assert_eq!(std::env::var(\"NEXTEST_ATTEMPT\").unwrap(), \"2\") }\n#[test] fn known() { panic!(\"oh no\") }";
    let files =
        [MANIFEST, ("tests/a.rs", tests), (".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'")];
    let project = project(&files, &["m::a::known"]).with("CARGO_TARGET_DIR", "target");
    let run = "flakelab run --retries 1 --save ../run.json --report target/nextest -- cargo nextest run";
    project.sh(run).expect(0).says("    oh no");
    assert_eq!(saved(&project), ["m::a::flaky fail pass", "m::a::known fail fail"]);
}
