//! The words that diagnosis and runners share.

mod cause;
mod conditions;
mod cost;
mod run;
mod suite;
mod test;
mod trial;
mod wording;

pub use cause::{Cause, Dimension};
pub use conditions::{Conditions, Listing, Setting};
pub use cost::{Cost, Costs};
pub use run::{Change, Failure, FailureKind, Fixtures, Location, Observations, Outcome, Run, StateKind, TestResult};
pub use suite::{Capabilities, Skipped, Suite, Uncollected};
pub use test::{Parts, Span, Test, TestId};
pub use trial::{Collect, Depth, Parallel, Pause, Probe, TimeoutPolicy, Trial};
pub use wording::{Advice, Wording};
