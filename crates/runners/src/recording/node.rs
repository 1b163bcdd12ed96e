use anyhow::Result;

use super::launch::Launcher;
use super::{Recording, read_own};

const VITEST_REPORTER: &str = include_str!("../../node/vitest.mjs");
const PLAYWRIGHT_REPORTER: &str = include_str!("../../node/playwright.cjs");

pub fn vitest(launcher: &Launcher, words: &[String]) -> Result<Recording> {
    let (reporter, report) = (launcher.unpack("vitest.mjs", VITEST_REPORTER)?, launcher.fresh("report.json"));
    let mut command = Launcher::command(words);
    command.arg(format!("--reporter={}", reporter.display())).env("FLAKELAB_RECORD_TO", &report);
    command.envs(words.iter().all(|word| !word.starts_with("--reporter")).then_some(("FLAKELAB_OWN_REPORTERS", "1")));
    Ok(Recording::of(launcher.run(&mut command)?, read_own(&report, "Vitest")))
}

pub fn playwright(launcher: &Launcher, words: &[String]) -> Result<Recording> {
    let (reporter, report) = (launcher.unpack("playwright.cjs", PLAYWRIGHT_REPORTER)?, launcher.fresh("report.json"));
    let status =
        launcher.run(Launcher::command(words).env("PW_TEST_REPORTER", reporter).env("FLAKELAB_RECORD_TO", &report))?;
    let report = std::fs::read(report).map_err(|_| "Playwright ended without writing its report".to_owned());
    Ok(Recording::of(
        status,
        report.and_then(|bytes| flakelab_reports::parse(&bytes).map_err(|error| error.to_string())),
    ))
}
