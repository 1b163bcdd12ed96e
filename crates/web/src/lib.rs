//! The dashboard, its JSON API, the client for that API, and comments on pull requests.

mod client;
mod comment;
mod pages;
mod server;

pub use client::Remote;
pub use comment::{Posted, PullRequest};
pub use pages::hunt_page;
pub use server::{Options, Server};
