//! Editing the quarantine from the command line.

use super::junit;
use crate::project::Project;

const FILE: &str = "flakelab-quarantine.toml";

#[test]
fn an_edit_touches_only_its_own_lines() {
    let before = "\u{feff}# Ours\n\n[[quarantine]]\ntest = 'A::a'\n\n# Payments\n# [[quarantine]]\n# test = 'A::old'\n\
                  [[quarantine]]\ntest = 'A::b'\nreason = 'slow' # for now\n\n[[quarantine]]\ntest = 'A::a'\n\n# The end\n";
    let after = "\u{feff}# Ours\n\n# Payments\n# [[quarantine]]\n# test = 'A::old'\n\
                 [[quarantine]]\ntest = 'A::b'\nreason = \"slower\" # for now\nauthor = \"Kim\"\n";
    for line_end in ["\n", "\r\n"] {
        let project = Project::new(&[("shared.toml", &before.replace('\n', line_end))]);
        project.sh(&format!("chmod 640 shared.toml && ln -s shared.toml {FILE}")).expect(0);
        project.sh("flakelab quarantine remove A::a").expect(0);
        project.sh("flakelab quarantine add A::b --reason slower --author Kim").expect(0).says("Commit");
        let text = project.read("shared.toml");
        assert!(text.starts_with(&after.replace('\n', line_end)), "{text}");
        assert!(
            text.ends_with(&format!("{line_end}{line_end}# The end{line_end}")) && !text.contains("A::a"),
            "{text}"
        );
        project.sh(&format!("[ -L {FILE} ] && stat -c %a shared.toml")).expect(0).says("640");
    }
}

#[test]
fn an_entry_is_extended_in_place_and_never_into_the_past() {
    let project = Project::new(&[(
        FILE,
        "[[quarantine]]\ntest = 'A::a'\nreason = 'slow'\nadded = 2020-01-01\nexpires = 2020-02-01",
    )]);
    project.sh("flakelab quarantine add A::a --expires 2020-03-01").expect(3).says("has passed already");
    project.sh("flakelab quarantine add A::a --expires 2999-01-01").expect(0);
    project.sh("flakelab quarantine list").says("MUTED").says("slow").says("since 2020-01-01, until 2999-01-01");
}

#[test]
fn removing_twice_leaves_a_namesake_alone() {
    let report = r#"<testsuite><testcase classname="Cart" name="login_admin"/></testsuite>"#;
    let project = Project::new(&[("report.xml", report)]);
    project.sh("flakelab ingest report.xml").expect(0);
    for test in ["Cart::login", "tests/a.py::t", "api/tests/a.py::t"] {
        project.sh(&format!("flakelab quarantine add {test}")).expect(0).says(&format!("{test} is in quarantine"));
    }
    project.sh("flakelab quarantine remove tests/a.py::t").expect(0);
    project.sh("flakelab quarantine remove tests/a.py::t").expect(3).says("Did you mean api/tests/a.py::t?");
    project.sh("flakelab quarantine remove Cart::log").expect(3);
    project.sh("flakelab quarantine remove login").expect(0).says("Cart::login is out");
}

#[test]
fn a_run_says_why_an_expired_entry_left_it_red_and_never_calls_a_failure_ready() {
    let project = Project::new(&[(FILE, "[[quarantine]]\ntest = 'shop.Cart::a'\n"), ("../F.xml", &junit("a=F"))]);
    (0..10).for_each(|nth| _ = project.ingest("a=P", &format!("--commit c{nth} --branch main")));
    let run = |flags: &str| project.sh(&format!("flakelab run {flags} --report out.xml -- cp ../F.xml out.xml"));
    let said = run("--commit d --branch fix").expect(0).says("muted").stderr;
    assert!(!said.contains("ready"), "{said}");
    project.sh(&format!("echo 'expires = 2020-01-01' >>{FILE}")).expect(0);
    run("--commit e --branch main").expect(1).says("has expired");
    run("--commit f --branch main").expect(1).says("has expired").says("fails every time, since e");
}
