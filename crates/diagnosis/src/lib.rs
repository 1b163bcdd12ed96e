//! Chooses trials and judges them.
//!
//! A [`Trial`] runs a list of tests under a set of [`Conditions`]. This crate never runs one itself: it asks a
//! [`Lab`], so the same logic works on pytest, on Go and on a simulated suite.

pub mod hunt;
mod lab;
mod model;
pub mod report;
mod shrink;
pub mod stats;
pub mod stress;
mod timing;
pub mod verify;

pub use lab::{Claim, Lab, Stage, Stop};
pub use model::*;
pub use timing::first_run;
