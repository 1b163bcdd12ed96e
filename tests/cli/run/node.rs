use super::differential::Trouble::{Fatal, File, Flags, Shape};
use super::differential::{Runner, check};
use super::{project, saved, two_at_a_time, with_node_modules};

const FAILURES: (&str, &str) = ("throw new Error('bug')", "if (!process.env.HEALED) throw new Error('flake')");
const UNUSED: (&str, &str) = ("unused.js", "exports.f = () => 1");

/// For Vitest and Jest, which write tests alike.
fn check_runner(command: &str, packages: &str, files: &[(&str, &str)], flags: [&str; 3]) {
    let grouped = |hook: &str| format!("describe('g', () => {{ {hook}; test('NAME', () => {{ BODY }}) }})");
    let broken = |hook: &str| grouped(&format!("{hook}(() => {{ throw new Error('hook') }})"));
    let (plain, in_group) = ("a.test.js::NAME", "a.test.js::g > NAME");
    check(&Runner {
        command,
        files,
        test_file: ("a.test.js", ""),
        shapes: &[("test('NAME', async () => { BODY })", plain), (&grouped("afterEach(() => {})"), in_group)],
        failures: FAILURES,
        troubles: &[
            Flags(flags[0]),
            Flags(flags[1]),
            Flags(flags[2]),
            File("b.test.js", "require('./missing.js')"),
            Shape(&broken("beforeEach"), in_group),
            Shape(&broken("afterEach"), in_group),
            Shape(&broken("afterAll"), in_group),
            Shape("test('NAME', () => { BODY }); test('NAME', () => { throw new Error('namesake') })", plain),
            Shape("test('NAME', () => { expect(process.env.HEALED).toMatchInlineSnapshot(`\"1\"`) })", plain),
        ],
        prepare: &|project| with_node_modules(project, packages),
    });
}

#[test]
fn vitest_is_green_only_if_the_plain_command_would_be() {
    let threshold = "--coverage --coverage.include=unused.js --coverage.thresholds.lines=100";
    for packages in ["node-oldest", "node"] {
        check_runner(
            "node_modules/.bin/vitest run --globals",
            packages,
            &[UNUSED],
            ["--bail=1", "--pool=threads", threshold],
        );
    }
}

#[test]
fn jest_is_green_only_if_the_plain_command_would_be() {
    let threshold = r#"--coverage --collectCoverageFrom=unused.js --coverageThreshold='{"global":{"lines":100}}'"#;
    for packages in ["node-oldest", "node"] {
        let flags = ["--bail", "--workerIdleMemoryLimit=1GB --maxWorkers=2", threshold];
        check_runner("node_modules/.bin/jest", packages, &[UNUSED, ("package.json", "{}")], flags);
    }
}

#[test]
fn playwright_is_green_only_if_the_plain_command_would_be() {
    let group =
        |kind: &str, more: &str| format!("test.{kind}('g', () => {{ test('NAME', () => {{ BODY }}); {more} }})");
    let broken = |hook: &str| group("describe", &format!("test.{hook}(() => {{ throw new Error('hook') }})"));
    let (plain, in_group) = ("a.spec.js::NAME", "a.spec.js::g › NAME");
    check(&Runner {
        command: "node_modules/.bin/playwright test",
        files: &[],
        test_file: ("a.spec.js", "const { test } = require('@playwright/test')\n"),
        shapes: &[("test('NAME', () => { BODY })", plain), (&group("describe", ""), in_group)],
        failures: FAILURES,
        troubles: &[
            Flags("--max-failures=1"),
            File("b.spec.js", "require('./missing.js')"),
            Shape(&broken("afterEach"), in_group),
            Shape(&broken("afterAll"), in_group),
            Shape(&group("describe.serial", "test('next', () => { throw new Error('bug') })"), in_group),
            Fatal("test('NAME', () => { process.env.HEALED || process.exit(1) })", plain),
        ],
        prepare: &|project| with_node_modules(project, "node"),
    });
}

#[test]
fn vitest_keeps_its_reporters_and_records_retries_and_projects() {
    let tests = "import { test } from 'vitest'\nlet runs = 0\ntest('flaky', () => { if (!runs++) throw new Error('once') })\n\
        test('known', () => { throw new Error('oh no') })\ntest.fails('wrong', () => { throw new Error('as it should') })\n";
    two_at_a_time(
        [("node-oldest", "workspace"), ("node-middle", "projects"), ("node", "projects")],
        |(packages, key)| {
            let config = format!(
                "export default {{ test: {{ reporters: ['verbose', ['junit', {{ outputFile: 'junit.xml' }}]], \
             {key}: [{{ test: {{ name: 'x' }} }}, {{ test: {{ name: 'y' }} }}] }} }}"
            );
            let files = [
                ("a.test.js", tests),
                ("vitest.config.mjs", &config),
                ("package.json", r#"{"scripts": {"test": "vitest run"}}"#),
            ];
            let project = with_node_modules(project(&files, &["a.test.js::known"]), packages);
            let output = project.sh("flakelab run --retries 1 --save ../run.json -- npm test").expect(0);
            assert!(!output.stderr.contains("/node_modules/"), "{}", output.stderr);
            output.says("a.test.js > wrong").says("oh no");
            let expected = [("flaky", "fail pass"), ("known", "fail fail"), ("wrong", "pass")]
                .map(|(test, attempts)| ["x", "y"].map(|name| format!("a.test.js::{test} @{name} {attempts}")));
            assert_eq!(saved(&project), expected.concat(), "{packages}");
            assert!(project.read("junit.xml").contains("flaky"));
        },
    );
}

#[test]
fn jest_is_seen_behind_a_script_that_sets_node_options() {
    let tests = "let runs = 0\ntest('flaky', () => { if (!runs++) throw new Error('once') })\ntest('known', () => { throw new Error('oh no') })\n\
        test('alone', () => { expect(process.env.NODE_OPTIONS).toBe('--no-warnings') })";
    let files = [("a.test.js", tests), ("package.json", r#"{"scripts": {"test": "NODE_OPTIONS=--no-warnings jest"}}"#)];
    two_at_a_time(["node-oldest", "node"], |packages| {
        let project = with_node_modules(project(&files, &["a.test.js::known"]), packages);
        project.sh("flakelab run --retries 1 --save ../run.json -- npm test").expect(0).says("oh no");
        assert_eq!(
            saved(&project),
            ["alone pass", "flaky fail pass", "known fail fail"].map(|it| format!("a.test.js::{it}"))
        );
        project.write("a.test.js", &format!("{tests}\nafterAll(() => {{ throw new Error('teardown') }})"));
        let json = "flakelab run --retries 1 --report o.json -- npm test -- --json --outputFile=o.json";
        project.sh(json).expect(1).says("teardown");
    });
}

#[test]
fn playwright_s_repeats_are_one_test_and_its_root_folder_counts() {
    let tests = "const { test } = require('@playwright/test')\ntest('known', () => { throw new Error('oh') })\n\
        test('flaky', ({}, info) => { if (!info.repeatEachIndex && !info.retry) throw new Error('once') })\n";
    let config = "module.exports = { testDir: 'e2e', reporter: [['line'], ['json', { outputFile: 'o.json' }]], projects: [{ name: 'x' }] }";
    let files = [("e2e/a.spec.js", tests), ("unit/a.spec.js", ""), ("playwright.config.js", config)];
    two_at_a_time(["node-oldest", "node"], |packages| {
        let project = with_node_modules(project(&files, &["e2e/a.spec.js::known"]), packages);
        project.sh("git init -q . && echo node_modules >.gitignore").expect(0);
        project.sh("flakelab run --retries 1 --save ../run.json -- npx playwright test").expect(0);
        assert_eq!(saved(&project), ["e2e/a.spec.js::flaky @x fail pass", "e2e/a.spec.js::known @x fail fail"]);
        project.sh("flakelab run --save ../run.json -- npx playwright test -g flaky --repeat-each 2").expect(1);
        assert_eq!(saved(&project), ["e2e/a.spec.js::flaky @x fail pass"]);
        project.sh("flakelab run --save ../run.json --report copy.json -- cp o.json copy.json").expect(1);
        assert_eq!(saved(&project), ["e2e/a.spec.js::flaky @x fail pass"]);
    });
}
