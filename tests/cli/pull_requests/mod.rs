//! What a pull request is told: whose failures they are, and whether it adds a flake.

mod changed;
mod comment;
mod failures;
