use serde_json::{Value, json};

use crate::history::junit;
use crate::project::Project;

fn kinds(document: &Value) -> Vec<String> {
    let words = |it: &Value| {
        format!("{} {}", it["test"].as_str().unwrap().rsplit("::").next().unwrap(), it["kind"].as_str().unwrap())
    };
    document["failures"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn each_failure_gets_its_kind_and_owners() {
    let project =
        Project::new(&[(".github/CODEOWNERS", "*.java @shop/pay\n"), ("src/shop/Cart.java", "\nvoid mine() {}")]);
    for nth in 0..8 {
        project.commit(&format!("v{nth}"));
        let (flaky, broken) = (["P", "FP"][nth % 2], if nth > 4 { "F" } else { "P" });
        project.ingest(&format!("wobbly={flaky} other={flaky} value={flaky} broken={broken} muted=P mine=P"), "");
    }
    project.sh("flakelab quarantine add muted && flakelab quarantine add broken && git checkout -qb pr").expect(0);
    project.sh("flakelab rank --fail-on regressed --owner shop/pay").expect(1).says("Cart::broken");
    project.sh("flakelab rank --fail-on regressed --owner @nobody && flakelab quarantine remove broken").expect(0);
    project.commit("pr");
    let timed_out = |name: &str, millis| {
        junit(&format!("{name}=F")).replace("expected 1 on port 4711", &format!("timed out after {millis} ms"))
    };
    let passing: Vec<_> = (0..9).map(|nth| format!("t{nth}=P")).collect();
    let report = [
        timed_out("wobbly", 30),
        timed_out("value", 9000),
        junit("other=F broken=F muted=F mine=F"),
        junit(&passing.join(" ")),
    ];
    project.write("../pr.xml", &format!("<testsuites>{}</testsuites>", report.concat()));

    let run = project
        .sh("flakelab run --json --annotations --markdown ../out.md --report out.xml -- cp ../pr.xml out.xml")
        .expect(1);
    let expected =
        ["value new", "other new", "mine new", "broken regressed", "wobbly known-flake", "muted quarantined"];
    assert_eq!(kinds(&run.json()), expected);
    assert_eq!(
        [&run.json()["failures"][4]["rate"], &run.json()["failures"][4]["owners"]],
        [&json!(0.5), &json!(["@shop/pay"])]
    );
    run.says("failures: 3 new, 1 regressed, 1 known-flake, 1 quarantined")
        .says("::error file=src/shop/Cart.java,line=2,title=new%3A shop.Cart%3A%3Amine::expected 1")
        .says("::warning file=src/shop/Cart.java,title=known-flake");
    let markdown = project.read("../out.md");
    assert!(
        markdown.contains(
            "- **known-flake** `shop.Cart::wobbly`: flaky in 50% of 8 runs on the main branch. Owners: `@shop/pay`"
        ),
        "{markdown}"
    );
    assert_eq!(kinds(&project.sh("flakelab ingest --json ../pr.xml --run-id 2").expect(0).json()), expected);
}

#[test]
fn a_retry_excuses_an_old_test_but_not_a_new_one() {
    let test = |name: &str| format!("def {name}(tries=[]):\n    tries.append(1)\n    assert len(tries) > 1\n");
    let project = Project::new(&[("test_a.py", &test("test_old")), (".gitignore", "__pycache__\n")]);
    project.commit("one");
    project.sh("git checkout -qb pr && git mv test_a.py test_b.py && flakelab run --retries 1 -- pytest").expect(0);
    project.write("test_c.py", &test("test_new"));
    project
        .sh("flakelab run --retries 1 -- pytest")
        .expect(1)
        .says("a test that this change adds: test_c.py::test_new");
}
