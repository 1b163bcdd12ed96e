//! Why a request was not served: as JSON for the API, and as a page for a browser.

use std::io::Write;

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use flakelab_common::UserError;
use serde_json::json;

use super::sign_in::Destination;
use crate::pages;

#[derive(Clone)]
pub struct Problem {
    status: StatusCode,
    error: String,
    next_step: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self { status, error: error.into(), next_step: next_step.into() }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is nothing at this address", "Start from the overview.")
    }

    pub fn too_slow() -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "the request took too long", "Try again.")
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        if let Some(UserError { cause, next_step }) = error.downcast_ref() {
            return Self::new(StatusCode::BAD_REQUEST, cause, next_step);
        }
        log(&format!("a request failed: {error:#}"));
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the server could not use its database",
            "Try again. The server's log has the cause.",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// Gives every error one form, including those that axum raises before a handler runs.
pub async fn explained(response: Response, asked: &Uri, was_get: bool) -> Response {
    let status = response.status();
    let problem = match response.extensions().get::<Problem>() {
        Some(problem) => problem.clone(),
        None if status == StatusCode::PAYLOAD_TOO_LARGE => {
            Problem::new(status, "the request is too large", "Upload fewer reports at a time.")
        }
        None if status.is_client_error() => {
            let said = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
            let said = Some(String::from_utf8_lossy(&said).into_owned()).filter(|said| !said.is_empty());
            Problem::new(
                status,
                said.unwrap_or_else(|| status.to_string()),
                "Check the request against the API's documentation.",
            )
        }
        None => return response,
    };
    if asked.path().starts_with("/api/") {
        return (status, Json(json!({ "error": problem.error, "next_step": problem.next_step }))).into_response();
    }
    let page = if status == StatusCode::UNAUTHORIZED {
        // A failed sign-in has the address in its own. What a form has sent cannot be asked for again.
        let own = asked.path_and_query().map(|it| it.as_str()).filter(|_| was_get);
        pages::sign_in(&problem.error, own.unwrap_or(&Destination::of(asked).next))
    } else {
        pages::problem(&problem.error, &problem.next_step)
    };
    (status, Html(page.into_string())).into_response()
}

pub fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", line.replace(char::is_control, " "));
}
