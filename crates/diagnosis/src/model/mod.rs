//! The words that diagnosis and runners share.

mod cause;
mod change;
mod conditions;
mod cost;
mod observations;
mod run;
mod setting;
mod suite;
mod test;
mod trial;
mod wording;

pub use cause::{Cause, Dimension};
pub use change::{Change, StateKind};
pub use conditions::Conditions;
pub use cost::{Cost, Costs};
pub use observations::{Detail, DetailKind, Fixtures, Observations, Point, PointKind};
pub use run::{Failure, FailureKind, Location, Outcome, Run, TestResult};
pub use setting::{Boundary, LONGEST_DELAY, Listing, RowOrder, Setting, Turns};
pub use suite::{Capabilities, Skipped, Suite, Uncollected};
pub use test::{Parts, Span, Test, TestId};
pub use trial::{Action, Collect, Depth, Parallel, Pause, Probe, TimeoutPolicy, Trial};
pub use wording::{Advice, Wording};
