//! Reads the reports that test runners write, and gives each test one identity whichever wrote it.

mod formats;
pub mod identity;
mod report;

pub use formats::{LARGEST_REPORT, Malformed, parse};
pub use report::{Attempt, Case, Format, Place, Report, Status};
