//! From a test that has failed to the one thing that makes it fail.

mod cofactors;
mod confirm;
mod culprits;
mod establish;
mod investigation;
mod noise;
mod search;
mod settings;

pub use self::investigation::Investigation;
