//! A pytest process that has collected its tests and is waiting for trials, and each job's stock of them.

use std::io::{PipeWriter, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Conditions, Uncollected};

use super::launch::{Launcher, Purpose};
use super::protocol::{Collected, Event, Request};
use crate::Halt;
use crate::process::{Heard, Process};
use crate::workspace::{Job, Overlay};

const LONGEST_COLLECTION: Duration = Duration::from_secs(900);
/// For the hooks that end a session, which may have a container to stop.
const LONGEST_FAREWELL: Duration = Duration::from_secs(20);
/// Of one job.
const MOST_SERVERS: usize = 14;
const MOST_KILOBYTES: u64 = 1_500_000;

/// What a process cannot change once it has started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub conditions: Conditions,
    /// None for the whole suite.
    pub files: Option<Vec<String>>,
    /// The session's fixtures that it has built.
    pub fixtures: Vec<String>,
}

pub struct Server {
    pub key: Key,
    pub process: Process,
    pub collected: Collected,
    pub uncollected: Vec<Uncollected>,
    /// The files that collection wrote. Every trial needs them.
    pub overlay: Overlay,
    pub has_forked: bool,
    /// Closing it ends the server.
    requests: Option<PipeWriter>,
}

impl Server {
    /// None if pytest ended before it had collected. The job's log then says why.
    pub fn start(launcher: &Launcher, job: &mut Job, key: Key, purpose: Purpose, halt: &Halt) -> Result<Option<Self>> {
        let (mut process, requests) = launcher.serve(job, &key, purpose)?;
        let (deadline, mut uncollected) = (Instant::now() + LONGEST_COLLECTION, Vec::new());
        while let Heard::Line(line) = process.listen(deadline, halt)? {
            match Event::parse(&line)? {
                Event::Uncollected(file) => uncollected.push(file),
                Event::Collected(collected) => {
                    let overlay = job.save()?;
                    return Ok(Some(Self {
                        key,
                        process,
                        collected: *collected,
                        uncollected,
                        overlay,
                        has_forked: false,
                        requests: Some(requests),
                    }));
                }
                _ => {}
            }
        }
        process.wait(Duration::from_secs(if halt.is_due() { 0 } else { 2 }))?;
        Ok(None)
    }

    pub fn send(&mut self, request: &Request) -> Result<()> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.has_forked = true;
        // If the server is gone, reading from it says so.
        let _ = self.requests.as_mut().map(|requests| requests.write_all(&line));
        Ok(())
    }

    fn say_goodbye(&mut self) {
        self.requests = None;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.say_goodbye();
        let _ = self.process.wait(LONGEST_FAREWELL);
    }
}

/// The least recently used comes first.
#[derive(Default)]
pub struct Stock(Vec<Server>);

impl Stock {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, fits: impl Fn(&Server) -> bool) -> bool {
        self.0.iter().any(fits)
    }

    pub fn take(&mut self, fits: impl Fn(&Server) -> bool) -> Option<Server> {
        self.0.iter().rposition(fits).map(|place| self.0.remove(place))
    }

    pub fn keep(&mut self, server: Server) {
        self.0.push(server);
        let kilobytes = |servers: &[Server]| servers.iter().map(|server| server.collected.kilobytes).sum::<u64>();
        while self.0.len() > MOST_SERVERS || self.0.len() > 2 && kilobytes(&self.0) > MOST_KILOBYTES {
            let is_pinned = |server: &Server| server.key.conditions.is_empty() && server.key.files.is_none();
            self.0.remove(self.0.iter().position(|server| !is_pinned(server)).unwrap_or(0));
        }
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Server::say_goodbye);
        self.0.clear();
    }
}
