//! Reads the reports that test runners write, and gives each test one identity whichever wrote it.

pub mod files;
mod formats;
pub mod identity;
mod report;

pub use formats::{Malformed, go, parse};
pub use report::{Attempt, Case, Format, Place, Report, Status};
