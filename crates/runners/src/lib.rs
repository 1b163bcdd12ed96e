//! Runs trials. An [`Engine`] gives each trial a private copy of the project, a time-out and a turn, and a
//! [`Runner`] knows how one test framework runs it.

mod checks;
mod engine;
pub mod go;
mod process;
pub mod pytest;
pub mod recording;
mod runner;
mod surroundings;
mod workspace;

use flakelab_diagnosis::shell;

pub use engine::{Engine, Journal, Limits, Progress, Replay, WorkQueue, masked_suite};
pub use process::{Halt, janitor};
pub use runner::{Runner, Target};
pub use surroundings::is_zone;
pub use workspace::{Workspace, is_installed, project_root};
