//! Runs each test alone, many times, and keeps a table of the results so that the run can be resumed.

mod iterations;
mod merge;
mod run;
mod summary;
mod table;

pub use self::iterations::{Status, Stressed};
pub use self::merge::merge;
pub use self::run::{Listener, Request, Stored, Timeout, run};
pub use self::summary::{Entry, Failed, Summary};
pub use self::table::{Row, Table};
