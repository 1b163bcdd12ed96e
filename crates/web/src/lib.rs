//! The dashboard, its JSON API, and the client for that API.

mod client;
mod pages;
mod server;

pub use client::Remote;
pub use pages::hunt_page;
pub use server::{Options, Server};
