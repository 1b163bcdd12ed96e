//! The built program against real runners, databases and a browser. Run these through `scripts/test`, which
//! installs them.
#![allow(clippy::unwrap_used)]

mod causes;
mod copies;
mod faults;
mod go;
mod history;
mod outside;
mod planted;
mod project;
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
mod traces;
mod usage;
mod verdicts;
mod verify;
