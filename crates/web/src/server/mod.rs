//! Listens, routes, and limits what a request may cost.

mod access;
mod api;
mod forms;
mod problem;
mod sign_in;
mod site;
mod webhook;

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flakelab_common::UserError;
use flakelab_history::Local;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use self::problem::Problem;
use self::webhook::Webhook;

const LARGEST_FORM: usize = 64 << 10;
const LONGEST_HEAD: Duration = Duration::from_secs(20);
const LONGEST_REQUEST: Duration = Duration::from_secs(120);
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(20);
/// Each of these threads may hold a connection to the database.
const STORE_THREADS: usize = 12;
/// The store takes one writer at a time. More would only keep pages waiting for a thread.
const WRITERS: usize = 2;
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Options {
    pub listen: String,
    /// Each a URL, or `OWNER=URL`.
    pub webhooks: Vec<String>,
    /// Where people reach the server, for the links in notices.
    pub public_url: Option<String>,
}

pub struct Server {
    listener: TcpListener,
    options: Options,
}

struct App {
    history: Local,
    /// Otherwise a token is needed only once the store has had one.
    always_needs_token: bool,
    writers: Semaphore,
    webhook: Option<Webhook>,
}

impl Server {
    pub fn bind(options: Options) -> Result<Self, UserError> {
        let port_only =
            options.listen.trim_start_matches(':').parse::<u16>().ok().map(|port| format!("127.0.0.1:{port}"));
        let listener = TcpListener::bind(port_only.as_ref().unwrap_or(&options.listen)).map_err(|error| {
            UserError::new(
                format!("cannot listen on {}: {error}", options.listen),
                "Give --listen a free address and port, such as 127.0.0.1:8080.",
            )
        })?;
        Ok(Self { listener, options })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Whether other machines can reach it, directly or through a proxy.
    pub fn is_public(&self) -> bool {
        self.options.public_url.is_some() || !self.address().is_ok_and(|address| address.ip().is_loopback())
    }

    /// Serves until SIGINT or SIGTERM, and then finishes the requests and notices that it has begun.
    pub fn run(self, history: &Local) -> Result<()> {
        let Options { webhooks, public_url, .. } = &self.options;
        let webhook = (!webhooks.is_empty()).then(|| Webhook::start(webhooks, public_url.clone(), history.clone()));
        let app = Arc::new(App {
            history: history.clone(),
            always_needs_token: self.is_public(),
            writers: Semaphore::new(WRITERS),
            webhook: webhook.transpose()?,
        });
        history.store.rest();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(STORE_THREADS)
            .enable_all()
            .build()?;
        self.listener.set_nonblocking(true)?;
        runtime.block_on(serve(self.listener, router(Arc::clone(&app))))?;
        app.webhook.iter().for_each(|webhook| webhook.stop(LONGEST_SHUTDOWN));
        Ok(())
    }
}

fn router(app: Arc<App>) -> Router {
    // A route is open only if it is added after the guard.
    let guarded = api::routes().merge(site::routes()).merge(forms::routes()).fallback(async || Problem::not_found());
    let guarded = guarded.layer(middleware::from_fn_with_state(Arc::clone(&app), access::guard));
    let routes = guarded.merge(site::assets()).merge(sign_in::routes()).route("/healthz", get(health));
    let every_request = middleware::from_fn_with_state(Arc::clone(&app), every_request);
    routes.layer(DefaultBodyLimit::max(LARGEST_FORM)).layer(every_request).with_state(app)
}

async fn serve(listener: TcpListener, router: Router) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut http = Builder::new(TokioExecutor::new()).http1_only();
    http.http1().timer(TokioTimer::new()).header_read_timeout(LONGEST_HEAD);
    let connections = GracefulShutdown::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
                    tokio::spawn(connections.watch(connection.into_owned()));
                }
                // Out of descriptors, most likely. Some will be freed.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(LONGEST_SHUTDOWN, connections.shutdown()).await;
    Ok(())
}

async fn every_request(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (asked, was_get) = (request.uri().clone(), request.method().is_safe());
    let response = match access::check_origin(&request) {
        Ok(()) => tokio::time::timeout(LONGEST_REQUEST, next.run(request))
            .await
            .map_err(|_| Problem::too_slow())
            .into_response(),
        Err(problem) => problem.into_response(),
    };
    let _ = tokio::task::spawn_blocking(move || app.history.store.rest()).await;
    let mut response = problem::explained(response, &asked, was_get).await;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn health(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match blocking(move || app.history.store.check()).await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database cannot be reached\n"),
    }
}

/// The store is synchronous, so that the command line needs no runtime.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T, Problem> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::from)??)
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
