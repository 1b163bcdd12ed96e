//! Bad input, settings and budgets.

use serde_json::json;

use crate::project::{Project, finding, repository};

pub const POLLUTED: &str =
    "STATE = []\n\ndef test_victim():\n    assert not STATE\n\ndef test_polluter():\n    STATE.append(1)\n";

#[test]
fn bad_input_exits_3_with_the_cause_and_the_next_step() {
    let project = Project::new(&[
        ("test_a.py", POLLUTED),
        ("empty/notes.txt", ""),
        ("broken/check.py", "import missing_module\n"),
    ]);
    project.sh("python -m venv --without-pip ../bare").expect(0);
    for (command, cause, next_step) in [
        ("hunt --python ../bare", "pytest is not installed", "pip install pytest"),
        ("hunt --python nowhere", "no Python at nowhere", "--python"),
        ("hunt empty", "no tests in empty", "give the path"),
        ("hunt ../bare", "outside the project", "in the folder of the project"),
        ("hunt nowhere", "not found: nowhere", "--collect-only"),
        ("hunt broken/check.py", "missing_module", "Fix these errors"),
        ("hunt -- --no-such-flag", "--no-such-flag", "--collect-only"),
        ("hunt --only test_victom", "no test matches", "Did you mean test_a.py::test_victim?"),
        ("hunt --dimensions ordr", "invalid value", "order"),
        ("hunt --from test_a.py", "test_a.py, line 1", "JUnit XML"),
        ("repro test_", "matches 2 tests", "whole id"),
        ("repro test_victim --timezone Mars/Olympus", "no such time zone", "--help"),
        ("verify", "no hunt has been stored", "flakelab hunt"),
    ] {
        project.sh(&format!("flakelab {command}")).expect(3).says(cause).says(next_step);
    }
}

#[test]
fn settings_come_from_flags_then_variables_then_the_file() {
    let project = Project::new(&[
        ("test_a.py", POLLUTED),
        ("pyproject.toml", "[tool.flakelab]\nseed = 7\njson = true\n[tool.flakelab.hunt]\ndimensions = ['repeat']\n"),
    ]);
    let seed = |command: &str| project.sh(command).expect(0).json()["seed"].clone();
    assert_eq!(
        [seed("flakelab hunt"), seed("FLAKELAB_SEED=8 flakelab hunt"), seed("FLAKELAB_SEED=8 flakelab hunt --seed 9")],
        [7, 8, 9]
    );
    project.sh("FLAKELAB_SED=8 flakelab hunt").expect(3).says("Did you mean FLAKELAB_SEED?");
    project.write("flakelab.toml", "\u{feff}Max_Run = 3\r\n");
    project.sh("flakelab hunt").expect(3).says("`Max_Run`").says("Did you mean `max-runs`?");
}

#[test]
fn one_file_that_does_not_collect_does_not_stop_the_others() {
    let project = Project::new(&[("test_a.py", POLLUTED), ("test_b.py", "raise ValueError('bad file')\n")]);
    let report = project.hunt("--dimensions order");
    assert_eq!(finding(&report, "test_victim")["culprits"], json!(["test_a.py::test_polluter"]));
    assert_eq!(report["uncollected"], json!([{ "unit": "test_b.py", "error": "ValueError: bad file" }]));
    project.sh("flakelab hunt --dimensions repeat").expect(4).says("Not loaded: test_b.py");
}

#[test]
fn a_spent_budget_is_reported_as_incomplete() {
    let project = Project::new(&[("test_a.py", POLLUTED)]);
    assert_eq!(project.sh("flakelab hunt --json --max-runs 1").expect(4).json()["complete"], false);
}

#[test]
fn a_missing_xdist_is_a_skip_and_a_project_may_need_python_dash_m() {
    let project = Project::new(&[
        ("app.py", "STATE = []\n"),
        ("tests/test_a.py", &POLLUTED.replace("STATE = []", "from app import STATE")),
    ])
    .using("newest");
    let report = project.hunt("--dimensions order,parallel --in-place");
    assert_eq!(report["skipped"], json!([{ "dimension": "parallel", "why": "pytest-xdist is not installed" }]));
    assert_eq!(finding(&report, "test_victim")["control"], "python -m pytest tests/test_a.py::test_victim");
}

#[test]
fn the_published_schema_is_current_and_completions_name_the_flags() {
    let project = Project::new(&[]);
    assert_eq!(
        project.sh("flakelab schema").stdout,
        std::fs::read_to_string(repository().join("docs/hunt.schema.json")).unwrap()
    );
    project.sh("flakelab completions zsh").expect(0).says("--thorough");
}
