//! A pytest process that has collected its tests and is waiting for trials, and the pool of them.

use std::collections::HashMap;
use std::io::{PipeWriter, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_diagnosis::{Conditions, Uncollected};
use parking_lot::Mutex;

use super::launch::{Launcher, Purpose};
use super::protocol::{Collected, Event, Request};
use flakelab_engine::Halt;
use flakelab_engine::process::{Heard, Process};
use flakelab_engine::workspace::{Job, Overlay};

const LONGEST_COLLECTION: Duration = Duration::from_secs(900);
/// For the hooks that end a session, which may have a container to stop.
const LONGEST_FAREWELL: Duration = Duration::from_secs(20);
/// Of one job.
const MOST_SERVERS: usize = 14;
/// Of all servers together.
pub const MOST_KILOBYTES: u64 = 3_000_000;

/// What a process cannot change once it has started.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

/// The servers of all jobs, the least recently used first.
#[derive(Default)]
pub struct ServerPool {
    idle: Mutex<Vec<(usize, Server)>>,
    /// By job.
    at_work: Mutex<HashMap<usize, Key>>,
}

impl ServerPool {
    pub fn has(&self, job: usize, fits: impl Fn(&Key) -> bool) -> bool {
        self.idle.lock().iter().any(|(owner, server)| *owner == job && fits(&server.key))
            || self.at_work.lock().get(&job).is_some_and(fits)
    }

    pub fn take(&self, job: usize, fits: impl Fn(&Server) -> bool) -> Option<Server> {
        let mut idle = self.idle.lock();
        let place = idle.iter().rposition(|(owner, server)| *owner == job && fits(server))?;
        self.at_work.lock().insert(job, idle[place].1.key.clone());
        Some(idle.remove(place).1)
    }

    /// None if the job's server is gone. Only the job's own make room, since one that ends may write to its copy.
    pub fn put_back(&self, job: usize, server: Option<Server>) {
        let (mut idle, mut ended) = (self.idle.lock(), Vec::new());
        self.at_work.lock().remove(&job);
        let own = |idle: &[(usize, Server)]| idle.iter().filter(|(owner, _)| *owner == job).count();
        let is_spare =
            |(owner, it): &(usize, Server)| *owner == job && !(it.key.conditions.is_empty() && it.key.files.is_none());
        while (own(&idle) >= MOST_SERVERS
            || idle.iter().map(|(_, it)| it.collected.kilobytes).sum::<u64>() > MOST_KILOBYTES)
            && let Some(place) = idle.iter().position(is_spare)
        {
            ended.push(idle.remove(place));
        }
        idle.extend(server.map(|server| (job, server)));
        drop(idle);
    }

    pub fn release(&self, job: usize) {
        let mut own: Vec<_> = self.idle.lock().extract_if(.., |(owner, _)| *owner == job).collect();
        own.iter_mut().for_each(|(_, server)| server.say_goodbye());
    }
}
