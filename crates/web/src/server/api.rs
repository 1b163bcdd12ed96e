//! The JSON API. docs/api.md describes it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use flakelab_common::UserError;
use flakelab_history::quarantine::Entry;
use flakelab_history::views::{Diagnosis, FailedRun, Failure, Ranking, RunDetail, RunSummary, TestHistory, Triaged};
use flakelab_history::{Filter, History, Pages, Receipt, Rewrite};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::problem::Problem;
use super::{App, blocking};

const LARGEST_UPLOAD: usize = 128 << 20;
const LARGEST_TRIAGE: usize = 8 << 20;

type Answer<T> = Result<Json<T>, Problem>;

#[derive(Deserialize)]
pub struct Named {
    pub test: String,
}

#[derive(Deserialize)]
struct Counted {
    count: u8,
}

#[derive(Deserialize)]
struct Paged {
    /// The first is 1.
    #[serde(default)]
    page: usize,
}

#[derive(Deserialize)]
struct Rewriting {
    #[serde(default)]
    rewrite: Rewrite,
}

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/v1/runs", get(runs).merge(post(record).layer(DefaultBodyLimit::max(LARGEST_UPLOAD))))
        .route("/api/v1/runs/{run}", get(run))
        .route("/api/v1/diagnoses", get(diagnoses).merge(post(diagnose).layer(DefaultBodyLimit::max(LARGEST_UPLOAD))))
        .route("/api/v1/triage", post(triage).layer(DefaultBodyLimit::max(LARGEST_TRIAGE)))
        .route("/api/v1/rank", get(rank))
        .route("/api/v1/test", get(test))
        .route("/api/v1/failed-runs", get(failed_runs))
        .route("/api/v1/quarantine", get(quarantined).post(quarantine).delete(release))
}

async fn record(
    State(app): State<Arc<App>>,
    Extension(Caller { history, .. }): Extension<Caller>,
    body: Bytes,
) -> Answer<Receipt> {
    let _turn = app.writers.acquire().await;
    let project = history.project.clone();
    let receipt = blocking(move || {
        let upload = serde_json::from_slice(&body).map_err(|error| {
            UserError::new(format!("the upload is malformed: {error}"), "Send what flakelab run --save writes.")
        })?;
        history.record(&upload)
    });
    let receipt = receipt.await?;
    app.webhook.iter().for_each(|webhook| webhook.look_at(&project));
    Ok(Json(receipt))
}

async fn diagnose(Extension(caller): Extension<Caller>, Json(diagnoses): Json<Vec<Diagnosis>>) -> Answer<()> {
    blocking(move || caller.history.record_diagnoses(&diagnoses)).await.map(Json)
}

async fn diagnoses(Extension(caller): Extension<Caller>) -> Answer<Vec<Diagnosis>> {
    blocking(move || caller.history.diagnoses()).await.map(Json)
}

async fn triage(Extension(caller): Extension<Caller>, Json(failures): Json<Vec<Failure>>) -> Answer<Vec<Triaged>> {
    blocking(move || caller.history.triage(&failures)).await.map(Json)
}

async fn rank(Extension(caller): Extension<Caller>, Query(filter): Query<Filter>) -> Answer<Ranking> {
    blocking(move || caller.history.rank(&filter)).await.map(Json)
}

async fn test(
    Extension(caller): Extension<Caller>,
    Query(named): Query<Named>,
    Query(filter): Query<Filter>,
) -> Answer<TestHistory> {
    blocking(move || caller.history.show(&named.test, &filter)).await.map(Json)
}

async fn runs(Extension(caller): Extension<Caller>, Query(filter): Query<Filter>) -> Answer<Vec<RunSummary>> {
    blocking(move || caller.history.runs(&filter)).await.map(Json)
}

async fn run(
    Extension(caller): Extension<Caller>,
    Path(run): Path<i64>,
    Query(paged): Query<Paged>,
) -> Answer<RunDetail> {
    let page = paged.page.saturating_sub(1);
    blocking(move || caller.history.run(run, Pages { failures: page, slowest: page })).await.map(Json)
}

async fn failed_runs(Extension(caller): Extension<Caller>, Query(counted): Query<Counted>) -> Answer<Vec<FailedRun>> {
    blocking(move || caller.history.failed_runs(counted.count.into())).await.map(Json)
}

async fn quarantined(Extension(caller): Extension<Caller>) -> Answer<Value> {
    blocking(move || Ok(json!({ "schema": 1, "tests": caller.history.quarantined()? }))).await.map(Json)
}

async fn quarantine(
    Extension(caller): Extension<Caller>,
    Query(how): Query<Rewriting>,
    Json(mut entry): Json<Entry>,
) -> Answer<Entry> {
    entry.author = entry.author.or(caller.token.map(|token| token.name));
    blocking(move || caller.history.quarantine(entry, how.rewrite)).await.map(Json)
}

async fn release(Extension(caller): Extension<Caller>, Query(named): Query<Named>) -> Answer<Entry> {
    blocking(move || caller.history.release(&named.test)).await.map(Json)
}
