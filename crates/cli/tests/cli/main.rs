//! The built program against real pytest and Go. Run these through `scripts/test`, which installs both.
#![allow(clippy::unwrap_used)]

mod causes;
mod go;
mod planted;
mod project;
mod reports;
mod stress;
mod traces;
mod usage;
mod verify;
