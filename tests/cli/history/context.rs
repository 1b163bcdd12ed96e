//! Which commit, branch and code a run is taken to be of.

use serde_json::json;

use super::junit;
use crate::project::Project;

#[test]
fn commits_are_ordered_by_ancestry_even_from_shallow_clones_and_late_uploads() {
    // Every commit has the same time, so only ancestry can order them.
    let project = Project::new(&[]).with("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z");
    let commits: Vec<_> = (0..7).map(|nth| project.commit(&format!("v{nth}"))).collect();
    for nth in [6, 0, 5, 2, 1] {
        project
            .ingest(if nth > 3 { "a=F" } else { "a=P" }, &format!("--commit {} --db ../full.db", &commits[nth][..10]));
    }
    let test = &project.sh("flakelab rank --json --db ../full.db").json()["tests"][0];
    assert_eq!([&test["since_commit"], &test["last_good_commit"]], [&commits[5], &commits[2]]);

    for nth in [5, 1, 4, 3, 2] {
        project.write("../report.xml", &junit(if nth > 3 { "a=F" } else { "a=P" }));
        let clone = format!(
            "git branch -f at {} && rm -rf ../clone && git clone -q --depth 1 -b at \"file://$PWD\" ../clone",
            commits[nth]
        );
        project
            .sh(&format!("{clone} && cd ../clone && flakelab ingest ../report.xml --branch main --db ../shallow.db"))
            .expect(0);
    }
    let test = &project.sh("flakelab rank --json --db ../shallow.db").json()["tests"][0];
    assert_eq!([&test["since_commit"], &test["last_good_commit"]], [&json!(commits[4]), &json!(null)]);
}

#[test]
fn the_same_tree_is_the_same_code_but_uncommitted_changes_are_not() {
    let project = Project::new(&[]);
    project.commit("one");
    project.ingest("a=P b=P", "");
    project.write("version", "edited");
    project.ingest("a=F b=P", "");
    assert_eq!(project.ranked(""), [""; 0]);
    project.commit("two");
    project.commit("one");
    project.ingest("a=P b=F", "");
    assert_eq!(project.ranked(""), ["shop.Cart::b flaky"]);
}

/// The branch and commit of the latest run of `a`.
fn origin(project: &Project) -> [String; 2] {
    let runs = project.sh("flakelab show --json Cart::a").expect(0).json()["timeline"].take();
    let latest = runs.as_array().unwrap().iter().max_by_key(|run| run["run"].as_i64()).unwrap();
    ["branch", "commit"].map(|key| latest[key].as_str().unwrap().into())
}

#[test]
fn only_commits_that_main_still_has_can_regress() {
    for (aside, back) in [("true", "git reset -q --hard HEAD~"), ("git checkout -q --detach", "git checkout -q main")] {
        let project = Project::new(&[]);
        for nth in 0..4 {
            project.commit(&format!("v{nth}"));
            project.ingest("a=P b=P", "");
        }
        project.sh(aside).expect(0);
        project.commit("bad");
        (0..2).for_each(|nth| _ = project.ingest("a=F b=P", &format!("--run-id {nth}")));
        // Running an older commit again is no sign that the newer one has gone.
        project.ingest("a=P b=P", "--commit HEAD~ --run-id again");
        assert_eq!(project.label("Cart::a"), if aside == "true" { "regressed" } else { "stable" });
        project.sh(back).expect(0);
        project.ingest("a=P b=P", "--run-id last");
        assert_eq!(project.label("Cart::a"), "stable");
    }
}

#[test]
fn the_checkout_and_the_event_say_what_ci_tested() {
    let project = Project::new(&[("../report.xml", &junit("a=P"))]);
    let base = project.commit("base");
    project.sh("git branch -m develop && git clone -q . ../clone && git checkout -q --detach").expect(0);
    let head = project.commit("pull");
    let ingest = |variables: &str, event: serde_json::Value| {
        project.write("../event.json", &event.to_string());
        project.sh(&format!("rm -rf .flakelab; {variables} flakelab ingest ../report.xml")).expect(0);
        origin(&project)
    };
    let github = format!(
        "GITHUB_ACTIONS=true GITHUB_SHA={base} GITHUB_REF_NAME=develop GITHUB_EVENT_PATH=../event.json GITHUB_EVENT_NAME"
    );
    let trigger = json!({ "head_sha": head, "head_branch": "develop", "event": "pull_request" });
    let event = json!({ "repository": { "default_branch": "develop" }, "workflow_run": trigger });
    assert_eq!(ingest(&format!("{github}=workflow_run"), event), ["fork/develop", &head]);
    project.sh("flakelab rank").says("No run is known to be of a commit on develop");
    let target = format!("{github}=pull_request_target GITHUB_HEAD_REF=fix GITHUB_BASE_REF=develop");
    assert_eq!(ingest(&target, json!({})), ["fix", &head]);
    assert_eq!(ingest("CI=true", json!({})), ["(no branch)", &head]);

    // An unknown service has merged the pull request into its own copy of the main branch.
    let in_clone = |script: &str| {
        project
            .sh(&format!(
                "cd ../clone && {script} && CI=1 flakelab ingest ../report.xml --run-id $$ --db \"$OLDPWD/.flakelab/history.db\""
            ))
            .expect(0);
        origin(&project)
    };
    assert_eq!(in_clone("git checkout -q --detach"), ["develop", &base]);
    assert_eq!(in_clone(&format!("git checkout -q develop && git pull -q origin {head}")), ["(no branch)", &head]);
}

#[test]
fn modules_and_the_cells_of_a_matrix_are_told_apart() {
    let (passed, failed) = (junit("a=P b=P"), junit("a=F b=P"));
    let project = Project::new(&[
        ("api/target/r.xml", &passed),
        ("web/target/r.xml", &failed),
        ("1.xml", &passed),
        ("2.xml", &failed),
    ]);
    project.commit("one");
    project
        .sh("flakelab ingest api/target && flakelab ingest web/target && flakelab rank")
        .says("FAILING")
        .says("only on web");
    project.sh("rm -r .flakelab; GITHUB_ACTIONS=true GITHUB_RUN_ID=1 flakelab ingest 1.xml 2.xml").expect(0);
    assert_eq!(project.label("Cart::a"), "failing");
    project.sh("rm -r .flakelab; flakelab ingest 1.xml 2.xml").expect(0);
    assert_eq!(project.label("Cart::a"), "flaky");
}

#[test]
fn an_edit_anywhere_is_changed_code_but_what_tests_write_is_not() {
    let script = "echo $$ >>counter.txt; if grep -qs bad $1 || [ -n \"$UNLUCKY\" ]; then cp ../F.xml out.xml; else cp ../P.xml out.xml; fi; echo \"<!-- $$ -->\" >>out.xml";
    let submodule = "git init -q ../lib && cd ../lib && echo >value && git add -A && git commit -qm one && cd - && \
                     git -c protocol.file.allow=always submodule -q add ../lib lib";
    for (set_up, file) in [
        (Some(submodule), "lib/value"),
        (Some(submodule), "lib/new.txt"),
        (Some("true"), "data.json"),
        (None, "code.py"),
    ] {
        let project = Project::new(&[("test.sh", script), ("../F.xml", &junit("a=F")), ("../P.xml", &junit("a=P"))]);
        if let Some(set_up) = set_up {
            project.commit("zero");
            project.sh(set_up).expect(0);
            project.commit("one");
        }
        let run = |prefix: &str| project.sh(&format!("{prefix} flakelab run --report out.xml -- sh test.sh {file}"));
        for (nth, value) in ["good", "bad", "good", "bad", "good", "bad", "good"].iter().enumerate() {
            project.write(file, &format!("{value} {nth}"));
            run("").expect(i32::from(*value == "bad"));
        }
        assert_eq!(project.ranked(""), [""; 0], "{file}");
        run("UNLUCKY=1").expect(1);
        assert_eq!(project.ranked(""), ["shop.Cart::a flaky"], "{file}");
    }
}
