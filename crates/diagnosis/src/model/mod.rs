//! The words that diagnosis and runners share.

mod cause;
mod conditions;
mod run;
mod suite;
mod trial;

pub use cause::{Cause, Dimension};
pub use conditions::{Conditions, Listing, Setting};
pub use run::{Change, Failure, FailureKind, Fixtures, Habits, Outcome, Run, TestResult};
pub use suite::{Skipped, Suite, Test, TestId, Uncollected};
pub use trial::{Collect, Depth, Parallel, Patience, Pause, Probe, Trial};
