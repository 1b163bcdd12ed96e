//! Sharing a hunt or a stress run among machines, and merging their reports.

use serde_json::{Value, json};

use crate::project::{Project, finding, repository};

/// In two shards, each victim is in another than its culprit.
fn split_project() -> Project {
    let reads = "from app import STATE\ndef test_victim(): assert 'late' not in STATE\ndef test_sets_up(): STATE.add('early')\n";
    let writes =
        "from app import STATE\ndef test_needs(): assert 'early' in STATE\ndef test_polluter(): STATE.add('late')\n";
    Project::new(&[("app.py", "STATE = set()\n"), ("test_a.py", reads), ("test_b.py", writes)])
}

#[test]
fn shards_in_separate_checkouts_merge_into_the_findings_of_one_hunt() {
    let (project, other) = (split_project(), split_project());
    let hunt = "flakelab hunt --dimensions order --json";
    project.sh(&format!("mkdir reports && CI_NODE_INDEX=1 CI_NODE_TOTAL=2 {hunt} >reports/1.json")).expect(1);
    project.write("reports/two/2.json", &other.sh(&format!("{hunt} --shard 2/2")).expect(1).stdout);

    let (merged, whole) = (project.sh("flakelab merge reports --json").expect(1).json(), project.sh(hunt).json());
    assert_eq!(finding(&merged, "test_victim")["culprits"], json!(["test_b.py::test_polluter"]));
    assert_eq!(finding(&merged, "test_needs")["culprits"], json!(["test_a.py::test_sets_up"]));
    for key in ["findings", "verdicts", "complete", "unscanned", "tests"] {
        assert_eq!(merged[key], whole[key], "{key}");
    }
    project.sh("flakelab merge reports/1.json").expect(1).says("Missing shards: 2").says("2 not run");
}

#[test]
fn reports_that_do_not_belong_together_are_refused_and_a_missing_one_is_no_green() {
    let project = Project::new(&[("test_a.py", "def test_a(): pass\ndef test_b(): pass\n")]);
    let hunt = |name: &str, flags: &str| {
        project.sh(&format!("flakelab hunt --dimensions repeat --json {flags} >{name}.json")).expect(0);
    };
    hunt("first", "--shard 1/2");
    hunt("second", "--shard 2/2");
    hunt("of-three", "--shard 3/3");
    hunt("seeded", "--shard 2/2 --seed 9999999");
    hunt("selected", "--shard 2/2 -- -k test_a");
    hunt("whole", "");
    project.sh("flakelab stress --count 1 --shard 2/2 --json >stress.json; head -c 99 second.json >cut.json");
    project.write("conftest.py", "");
    hunt("edited", "--shard 2/2");

    project.sh("flakelab merge second.json first.json").expect(0).says("0 flaky, 2 passed");
    let partial = project.sh("flakelab merge second.json --json").expect(4).json();
    assert_eq!([&partial["complete"], &partial["missing_shards"]], [&json!(false), &json!([1])]);
    for (other, cause) in [
        ("first", "are both shard 1/2"),
        ("of-three", "are shards 1/2 and 3/3"),
        ("seeded", "had the seeds"),
        ("selected", "different options or tests"),
        ("edited", "different code"),
        ("whole", "not a shard's report"),
        ("stress", "from a stress run"),
        ("cut", "cut off"),
        ("absent", "cannot read absent.json"),
    ] {
        project.sh(&format!("flakelab merge first.json {other}.json")).expect(3).says(cause);
    }
}

#[test]
fn each_scheduler_s_variables_give_the_shard() {
    let project = Project::new(&[("test_a.py", "def test_a(): pass\n")]);
    let shard = |variables: &str, flags: &str| {
        let report =
            project.sh(&format!("{variables} flakelab hunt --dimensions repeat --json {flags}")).expect(0).json();
        (report["shard"]["index"].clone(), report["shard"]["count"].clone())
    };
    let (second_of_three, none) = ((json!(2), json!(3)), (Value::Null, Value::Null));
    assert_eq!(shard("CIRCLE_NODE_INDEX=1 CIRCLE_NODE_TOTAL=3", ""), second_of_three);
    assert_eq!(shard("BUILDKITE_PARALLEL_JOB=1 BUILDKITE_PARALLEL_JOB_COUNT=3", ""), second_of_three);
    assert_eq!(shard("JOB_COMPLETION_INDEX=1 FLAKELAB_SHARDS=3", ""), second_of_three);
    assert_eq!(shard("CI_NODE_INDEX=1 CI_NODE_TOTAL=9", "--shard 2/3"), second_of_three);
    assert_eq!(shard("CI_NODE_INDEX=2 CI_NODE_TOTAL=3", "--only test_a"), none);
    project.sh("CI_NODE_INDEX=0 CI_NODE_TOTAL=3 flakelab hunt").expect(3).says("counted from 1");
    project.sh("flakelab hunt --shard 4/3").expect(3).says("expected K/N");
}

#[test]
fn stress_shares_out_the_tests_or_the_runs_of_one() {
    let source = "import os\ndef test_a(): pass\ndef test_b(): assert os.environ['K'] == '1'\ndef test_c(): pass\n";
    let project = Project::new(&[("test_a.py", source)]);
    let merged = |flags: &str, status| {
        project.sh(&format!("for k in 1 2; do K=$k flakelab stress {flags} --shard $k/2 --json >$k.json; done"));
        project.sh("flakelab merge 1.json 2.json --output tests.csv").expect(status);
        crate::stress::rows(&project)
    };
    assert_eq!(merged("--count 2", 0), ["test_a 2 pass", "test_b 0 fail", "test_c 2 pass"]);
    assert_eq!(merged("--count 3 --only test_b", 1), ["test_b 2 flake"]);
    project.sh("flakelab merge 1.json").expect(4).says("Missing shards: 2");
}

#[test]
fn the_action_leaves_the_verdict_to_the_merge_and_takes_its_arguments_as_text() {
    let project = split_project().with("ACTION", repository().join("scripts/action").display());
    let step = |inputs: &str| {
        let runner = "RUNNER_TEMP=.. GITHUB_OUTPUT=../output GITHUB_STEP_SUMMARY=../summary";
        project.sh(&format!(r#"{runner} {inputs} "$ACTION" run"#))
    };
    for k in 1..=2 {
        let args = r#"'--dimensions order -- -W "ignore:$(touch run)"'"#;
        step(&format!("COMMAND=hunt SHARD={k}/2 REPORTS=../reports/{k} ARGS={args}")).expect(0);
    }
    step("COMMAND=merge SHARD= REPORTS=../reports ARGS=").expect(1);
    assert_eq!(project.read("../output"), "status=1\nindex=1\nstatus=1\nindex=2\nstatus=1\nindex=\n");
    assert!(project.read("../summary").contains("2 flaky") && !project.root.join("run").exists());
    step("COMMAND=hunt SHARD=3/2 REPORTS=../reports ARGS=").expect(3);
}
