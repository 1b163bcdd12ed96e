//! The words that diagnosis and runners share.

mod cause;
mod conditions;
mod cost;
mod run;
mod suite;
mod trial;

pub use cause::{Cause, Dimension};
pub use conditions::{Conditions, Listing, Setting};
pub use cost::{Cost, Costs};
pub use run::{Change, Failure, FailureKind, Fixtures, Location, Observations, Outcome, Run, TestResult};
pub use suite::{Capabilities, Skipped, Suite, Test, TestId, Uncollected};
pub use trial::{Collect, Depth, Parallel, Pause, Probe, TimeoutPolicy, Trial};
