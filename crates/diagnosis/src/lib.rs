//! Chooses trials and judges them.
//!
//! A [`Trial`] runs a list of tests under a set of [`Conditions`]. This crate never runs one itself: it asks a
//! [`Lab`], so the same logic works for every test framework, and on a simulated suite.

pub mod hunt;
mod lab;
mod model;
pub mod report;
pub mod shard;
mod shrink;
pub mod stats;
pub mod verify;

pub use lab::{Answer, Claim, Event, Lab, Priority, SOON, Stop, Ticket, URGENT, Work, first_run};
pub use model::*;
pub use shrink::try_shrink;
