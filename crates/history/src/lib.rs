//! Stores test results by commit, and tells flaky from regressed.
//!
//! An [`Upload`] goes into a [`Store`], on SQLite or PostgreSQL. Reading loads a project's runs into a compact
//! ledger, which `classify` judges in memory. Commands use all of it through the [`History`] trait.

mod classify;
pub mod context;
mod ledger;
mod local;
pub mod quarantine;
mod service;
mod signature;
mod store;
mod upload;
pub mod views;

pub use local::{Local, Pages};
pub use service::{Filter, History, Rewrite};
pub use store::{Scope, Store, Token};
pub use upload::{Commit, Context, Evidence, Receipt, TestResult, Upload};
