//! Tells a Slack-compatible webhook, once each, of a new flaky test, a regression, and a test that can leave quarantine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flakelab_common::{UserError, text};
use flakelab_history::views::Status;
use flakelab_history::{Filter, History, Local};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use ureq::http::Uri;

use super::problem::log;
use crate::client::{Remote, agent};
use crate::pages::Address;

/// Runs also reach the database without passing through this server, and a notice may have to be tried again.
const ROUNDS: Duration = Duration::from_secs(10);
const LONGEST_POST: Duration = Duration::from_secs(20);
/// A notice that has not been delivered by then is sent again: its post has failed, or its server has been killed.
const HELD_FOR: Duration = Duration::from_secs(25);
const MOST_LINES: usize = 20;

pub struct Webhook {
    changed: Sender<String>,
    /// Locked during each post.
    is_stopped: Arc<Mutex<bool>>,
}

impl Webhook {
    pub fn start(targets: &[String], public_url: Option<String>, history: Local) -> Result<Self, UserError> {
        let targets = targets.iter().map(|it| Target::parse(it)).collect::<Result<Vec<_>, _>>()?;
        let ((sender, changed), is_stopped) = (mpsc::channel(), Arc::new(Mutex::new(false)));
        let webhook = Self { changed: sender, is_stopped: Arc::clone(&is_stopped) };
        std::thread::spawn(move || {
            let mut next_round = Instant::now();
            loop {
                let mut projects: BTreeSet<_> = match changed.recv_timeout(next_round - Instant::now()) {
                    Ok(project) => std::iter::once(project).chain(changed.try_iter()).collect(),
                    Err(RecvTimeoutError::Timeout) => BTreeSet::new(),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if Instant::now() >= next_round {
                    next_round = Instant::now() + ROUNDS;
                    projects.extend(history.store.projects().into_iter().flatten());
                }
                for project in projects {
                    let is_stopped = is_stopped.lock();
                    if !*is_stopped && let Err(error) = notify(&history.of(&project), &targets, public_url.as_deref()) {
                        log(&format!("the webhook was not told, and will be tried again: {error:#}"));
                    }
                }
                history.store.rest();
            }
        });
        Ok(webhook)
    }

    pub fn look_at(&self, project: &str) {
        let _ = self.changed.send(project.into());
    }

    /// Waits for a post that has begun, which would otherwise be sent again.
    pub fn stop(&self, patience: Duration) {
        if let Some(mut is_stopped) = self.is_stopped.try_lock_for(patience) {
            *is_stopped = true;
        }
    }
}

/// It hears of one owner's tests, or of all.
struct Target {
    owner: Option<String>,
    url: Uri,
}

struct Notice {
    /// It stays the same for as long as the notice stands.
    name: String,
    text: String,
    owners: Vec<String>,
}

impl Target {
    fn parse(text: &str) -> Result<Self, UserError> {
        let (owner, url) = match text.split_once('=').filter(|_| !Remote::is_url(text)) {
            Some((owner, url)) => (Some(owner.trim_start_matches('@').to_lowercase()), url),
            None => (None, text),
        };
        let next_step = "Give --webhook an address that starts with https://, or OWNER= and one.";
        let url = url.parse().ok().filter(|_| Remote::is_url(url));
        Ok(Self { owner, url: url.ok_or(UserError::new("the webhook is not a URL", next_step))? })
    }

    /// Its notices, by the names that they are stored under.
    fn share<'n>(&self, notices: &'n [Notice]) -> BTreeMap<String, &'n str> {
        let is_own = |owner: &String| Some(owner.trim_start_matches('@').to_lowercase()) == self.owner;
        let own = notices.iter().filter(|notice| self.owner.is_none() || notice.owners.iter().any(is_own));
        let prefix = self.owner.as_ref().map(|owner| format!("@{owner} ")).unwrap_or_default();
        own.map(|notice| (format!("{prefix}{}", notice.name), notice.text.as_str())).collect()
    }

    fn post(&self, history: &Local, notices: BTreeMap<String, &str>) -> Result<()> {
        let mut lines: Vec<_> = notices.values().rev().take(MOST_LINES).map(|text| text.to_string()).collect();
        lines.extend((notices.len() > MOST_LINES).then(|| format!("And {} more.", notices.len() - MOST_LINES)));
        let message = json!({ "text": format!("flakelab, {}:\n{}", escaped(&history.project), lines.join("\n")) });
        let request = agent(&self.url).post(&self.url).config().timeout_global(Some(LONGEST_POST)).build();
        let status = request.content_type("application/json").send(message.to_string())?.status();
        ensure!(status.is_success(), "it answered with status {status}");
        history.store.confirm_notices(&history.project, &Vec::from_iter(notices.into_keys()))
    }
}

fn notify(history: &Local, targets: &[Target], public_url: Option<&str>) -> Result<()> {
    let (project, revision) = (&history.project, history.store.revision(&history.project)?);
    let notices = notices(history, public_url)?;
    let mut shares: Vec<_> = targets.iter().map(|target| (target, target.share(&notices))).collect();
    let current: BTreeSet<_> = shares.iter().flat_map(|(_, share)| share.keys()).map(String::as_str).collect();
    let new = history.store.claim_notices(project, revision, &Vec::from_iter(current), Timestamp::now() + HELD_FOR)?;
    let new = BTreeSet::from_iter(new);
    shares.iter_mut().for_each(|(_, share)| share.retain(|name, _| new.contains(name)));
    // Side by side, so that all have ended before the notices are handed out again.
    std::thread::scope(|scope| {
        let due = shares.into_iter().filter(|(_, share)| !share.is_empty());
        let posts: Vec<_> = due.map(|(target, share)| scope.spawn(|| target.post(history, share))).collect();
        posts.into_iter().flat_map(|post| post.join()).collect()
    })
}

fn notices(history: &Local, public_url: Option<&str>) -> Result<Vec<Notice>> {
    let named = |test: &str| match public_url {
        Some(base) => format!(
            "<{}{}|{}>",
            escaped(base.trim_end_matches('/')),
            escaped(&Address::default().of_test(test)),
            escaped(test)
        ),
        None => format!("`{}`", escaped(test).replace('`', "'")),
    };
    let mut notices = Vec::new();
    let mut add = |name: String, text: String, owners: Vec<String>| {
        let whose = if owners.is_empty() {
            String::new()
        } else {
            format!(" (`{}`)", escaped(&owners.join(" ")).replace('`', "'"))
        };
        notices.push(Notice { name, text: text + &whose, owners });
    };
    for test in history.rank(&Filter::default())?.tests {
        let line = match (test.status, &test.since.since_commit) {
            (Status::Regressed, Some(_)) => {
                format!("Regressed at {}: {}", escaped(&test.since.to_string()), named(&test.test))
            }
            (Status::Regressed, None) => format!("Regressed: {}", named(&test.test)),
            _ => format!("New flaky test: {} failed in {} of its runs", named(&test.test), text::percent(test.rate)),
        };
        add(format!("{} {}", test.status, test.test), line, test.owners);
    }
    for standing in history.quarantined()?.into_iter().filter(|standing| standing.ready) {
        let line = format!(
            "Ready to leave quarantine: {} has passed {} times in a row",
            named(&standing.entry.test),
            standing.streak
        );
        add(format!("ready {}", standing.entry.test), line, standing.owners);
    }
    Ok(notices)
}

/// Slack's three control characters, so that a test's name cannot mention anyone or make a link.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}
