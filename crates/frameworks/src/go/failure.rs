//! Reads what went wrong from what a test binary printed.

use std::process::ExitStatus;

use flakelab_diagnosis::{Failure, FailureKind};

use flakelab_engine::process::describe;

/// The first line of what the race detector prints.
pub const RACE_REPORT: &str = "WARNING: DATA RACE";
/// What `testing` says of each test that was running at the time.
pub const RACE_VERDICT: &str = "race detected during execution of test";

/// For a process that failed although its tests did not. `output` is what it printed outside them.
pub fn failure_after_tests(output: &str, status: ExitStatus) -> Failure {
    // `go test` has an exit status of its own, so that cannot be part of the signature.
    let mut failure = failure(output, "after the tests");
    if failure.signature == "after the tests" {
        let last_words = output.lines().skip_while(|line| *line != "PASS").skip(1).find(|line| !line.is_empty());
        let why = last_words.map(|words| format!(": {words}")).unwrap_or_default();
        failure.message = format!("passed, and then its process {}{why}", describe(status));
    }
    failure
}

pub fn failure(output: &str, otherwise: &str) -> Failure {
    let lines = || output.lines().map(str::trim);
    let place = |line: &str| {
        line.split_once(": ")
            .or(line.strip_suffix(':').map(|place| (place, "")))
            .map(|(place, _)| place.to_owned())
            .filter(|place| place.contains(".go:") && !place.contains([' ', '\t']))
    };
    let (kind, signature, message) = if output.contains(RACE_REPORT) || output.contains(RACE_VERDICT) {
        let access = lines()
            .find(|line| line.starts_with('/') && line.contains(".go:"))
            .and_then(|line| line.split(' ').next()?.rsplit('/').next());
        (
            FailureKind::Race,
            "data race".into(),
            format!("data race{}", access.map(|place| format!(" at {place}")).unwrap_or_default()),
        )
    } else if let Some(line) =
        output.lines().find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "))
    {
        let line = line.split(" [recovered").next().unwrap_or(line);
        (
            FailureKind::Error,
            line.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect::<Vec<_>>().join(" "),
            line.into(),
        )
    } else {
        // Logs and errors look alike, but a test usually ends on its error.
        let all: Vec<_> = output.lines().collect();
        let last = all.iter().enumerate().rev().find_map(|(nth, line)| {
            let (line, place) = (line.trim(), place(line.trim())?);
            let rest = if line.ends_with(':') { continuation(&all[nth + 1..]) } else { String::new() };
            Some((place, format!("{line} {rest}").trim_end().into()))
        });
        let (signature, message) = last.unwrap_or_else(|| (otherwise.into(), otherwise.into()));
        (FailureKind::Error, signature, message)
    };
    let place = signature.split_once(".go:").and_then(|(file, line)| Some((format!("{file}.go"), line.parse().ok()?)));
    Failure {
        kind,
        location: place.map(|(file, line)| flakelab_diagnosis::Location { file, line }),
        signature,
        message,
        traceback: traceback(output),
        transcript: output.into(),
    }
}

/// The frames of a panic that are in the folder of the test's own file or below it, the innermost last.
fn traceback(output: &str) -> Vec<String> {
    let stack = output.split("\ngoroutine ").nth(1).and_then(|stack| stack.split("\n\n").next()).unwrap_or_default();
    let places: Vec<_> = stack.lines().filter_map(|line| line.strip_prefix('\t')?.split(" +0x").next()).collect();
    let folder = places.iter().find(|place| place.contains("_test.go:")).and_then(|place| place.rsplit_once('/'));
    let own: Vec<_> =
        places.iter().filter(|place| folder.is_some_and(|(folder, _)| place.starts_with(folder))).take(4).collect();
    own.into_iter().rev().map(ToString::to_string).collect()
}

/// The lines that Go has indented below one that ends in a colon. Of testify's table, the error and the message.
fn continuation(lines: &[&str]) -> String {
    let (mut is_wanted, mut words) = (true, Vec::new());
    for line in lines.iter().take_while(|line| line.starts_with("        ")) {
        let (label, text) =
            line.trim_start_matches(' ').strip_prefix('\t').and_then(|it| it.split_once('\t')).unwrap_or(("", line));
        is_wanted = match label.trim() {
            "" => is_wanted && !text.trim().is_empty(),
            label => matches!(label, "Error:" | "Messages:"),
        };
        words.extend(text.split_whitespace().filter(|_| is_wanted));
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_race_is_the_same_failure_with_or_without_its_report() {
        let verdict = "    testing.go:1712: race detected during execution of test\n";
        let reported = failure(&format!("WARNING: DATA RACE\n      /src/a_test.go:8 +0x32\n{verdict}"), "");
        assert_eq!(reported.message, "data race at a_test.go:8");
        assert_eq!(failure(verdict, "").signature, reported.signature);
    }

    #[test]
    fn a_message_of_several_lines_becomes_one() {
        let testify = [
            "    cart_test.go:12: ",
            "        \tError Trace:\t/src/cart_test.go:12",
            "        \t            \t\t\t\t/src/helper_test.go:7",
            "        \tError:      \tNot equal: ",
            "        \t            \texpected: \"a\"",
            "        \t            \tactual  : \"b\"",
            "        \t            \t",
            "        \t            \tDiff:",
            "        \tTest:       \tTestCart",
            "        \tMessages:   \tthe first item",
            "--- FAIL: TestCart (0.00s)",
        ];
        let read = failure(&testify.join("\n"), "");
        assert_eq!(read.signature, "cart_test.go:12");
        assert_eq!(read.message, r#"cart_test.go:12: Not equal: expected: "a" actual : "b" the first item"#);
        let plain = failure("    a_test.go:3: mismatch:\n        -1\n        +2\n", "");
        assert_eq!(plain.message, "a_test.go:3: mismatch: -1 +2");
    }
}
