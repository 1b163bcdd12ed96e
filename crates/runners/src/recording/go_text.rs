//! Prints what `go test` would have, had flakelab not added `-json`.

use std::io::Write;

use serde::Deserialize;

use crate::go::arguments::Arguments;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
}

pub struct Printer {
    is_json: bool,
    is_verbose: bool,
    /// Without package arguments, `go test` prints all that the package does.
    is_local: bool,
    /// The packages that are running, in the order that they are printed in.
    packages: Vec<Package>,
}

#[derive(Default)]
struct Package {
    name: String,
    /// What is ready to be printed.
    text: String,
    /// The tests of the current top-level ones, each with its last word and what it printed before that.
    tests: Vec<(String, String, String)>,
    has_ended: bool,
}

impl Printer {
    pub fn new(arguments: &Arguments) -> Self {
        let is_local = arguments.packages.is_empty();
        let is_verbose = arguments.is_on("v") || arguments.is_on("bench") || arguments.is_on("list");
        Self { is_json: arguments.is_on("json"), is_verbose, is_local, packages: Vec::new() }
    }

    pub fn print(&mut self, line: &str) {
        let event = serde_json::from_str::<Event>(line).ok().filter(|_| !self.is_json);
        let Some(event) = event else { return write(&format!("{line}\n")) };
        if event.package.is_empty() {
            let _ = std::io::stderr().write_all(event.output.as_bytes());
            return;
        }
        let place = self.packages.iter().position(|package| package.name == event.package).unwrap_or_else(|| {
            self.packages.push(Package { name: event.package.clone(), ..Package::default() });
            self.packages.len() - 1
        });
        let package = &mut self.packages[place];
        match (event.test, event.action.as_str()) {
            (None, "pass" | "fail" | "skip") => {
                // Of a package that passed, only the last line is shown.
                if event.action != "fail" && !self.is_verbose && !self.is_local {
                    package.text = package.text.lines().last().map(|last| format!("{last}\n")).unwrap_or_default();
                }
                package.has_ended = true;
            }
            (_, "output") if self.is_verbose => package.text += &event.output,
            (None, "output") => {
                package.flush(|_| true);
                package.text += &event.output;
            }
            (Some(test), action) if !self.is_verbose => package.hear(test, action, &event.output),
            _ => {}
        }
        while let Some(first) =
            self.packages.first_mut().filter(|first| first.has_ended || self.is_verbose || self.is_local)
        {
            write(&std::mem::take(&mut first.text));
            if !first.has_ended {
                break;
            }
            self.packages.remove(0);
        }
    }

    pub fn finish(mut self, status: i32) {
        for package in &mut self.packages {
            package.flush(|_| true);
            write(&package.text);
        }
        if status == 1 && !self.is_local && !self.is_json {
            write("FAIL\n");
        }
    }
}

impl Package {
    fn hear(&mut self, test: String, action: &str, output: &str) {
        match (action, self.tests.iter().rposition(|(name, ..)| *name == test)) {
            ("run", _) => self.tests.push((test, String::new(), String::new())),
            ("output", Some(place)) if output.trim_start().starts_with("--- FAIL") => {
                self.tests[place].1 = output.trim_start().into()
            }
            ("output", Some(place)) if !output.starts_with("=== ") => self.tests[place].2 += output,
            ("pass" | "skip", Some(place)) => drop(self.tests.remove(place)),
            ("fail", _) if !test.contains('/') => self.flush(|name| name.split('/').next() == Some(&test)),
            _ => {}
        }
    }

    /// Go prints a failed test's verdict before its log, and indents subtests.
    fn flush(&mut self, is_wanted: impl Fn(&str) -> bool) {
        for (name, verdict, log) in self.tests.extract_if(.., |(name, ..)| is_wanted(name)) {
            let indent = "    ".repeat(name.matches('/').count());
            let indented = |line: &str| {
                if line.starts_with("    ") || line == verdict { format!("{indent}{line}") } else { line.into() }
            };
            self.text.extend(verdict.split_inclusive('\n').chain(log.split_inclusive('\n')).map(indented));
        }
    }
}

fn write(text: &str) {
    let mut stdout = std::io::stdout();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}
