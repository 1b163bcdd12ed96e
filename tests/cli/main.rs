//! The built program against real runners, databases and a browser. Run these through `scripts/test`, which
//! installs them.
#![allow(clippy::unwrap_used)]

mod causes;
mod go;
mod history;
mod planted;
mod project;
mod reports;
mod run;
mod serve;
mod stress;
mod traces;
mod usage;
mod verify;
