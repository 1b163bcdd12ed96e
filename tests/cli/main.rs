//! The built program against real runners, databases and a browser. Run these through `scripts/test`, which
//! installs them.
#![allow(clippy::unwrap_used)]

mod causes;
mod clocks;
mod copies;
mod faults;
mod go;
mod go_hooks;
mod history;
mod leaks;
mod outside;
mod planted;
mod project;
mod pull_requests;
mod reports;
mod resume;
mod root_causes;
mod run;
mod scale;
mod secrets;
mod serve;
mod shards;
mod stress;
mod terminal;
mod timing;
mod traces;
mod unpromised;
mod usage;
mod verdicts;
mod verify;
