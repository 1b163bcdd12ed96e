//! Runs trials. An [`Engine`] gives each trial a private copy of the project, a time-out and a turn, and a
//! [`Runner`] knows how one test framework runs it.

pub mod checks;
mod lab;
pub mod process;
mod runner;
pub mod surroundings;
pub mod touched;
pub mod workspace;

pub use lab::{Engine, Journal, Limits, Progress, Recorder, Replay, WorkQueue, masked_suite};
pub use process::{Halt, janitor};
pub use runner::{Runner, Target};
pub use surroundings::is_zone;
pub use workspace::{Conventions, Workspace, is_installed};
