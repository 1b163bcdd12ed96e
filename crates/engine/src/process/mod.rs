//! The one place that starts test processes, reads from them and ends them.

pub mod janitor;
pub mod lines;
pub mod marking;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

use self::lines::Lines;

/// How often a wait looks up to see whether it should stop.
const PULSE: Duration = Duration::from_millis(25);
/// So that a command which prints without end cannot fill the memory.
const LONGEST_OUTPUT: usize = 64 << 20;

/// The reasons to stop everything at once.
#[derive(Clone, Debug, Default)]
pub struct Halt {
    pub interrupted: Arc<AtomicBool>,
    pub deadline: Option<Instant>,
    pub is_abandoned: Arc<AtomicBool>,
}

impl Halt {
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// No answer is wanted any more.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    pub fn is_due(&self) -> bool {
        self.is_interrupted()
            || self.is_abandoned.load(Ordering::Relaxed)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// A process group that is killed when this is dropped, or by the janitor if flakelab dies first.
pub struct Group(Pid);

impl Group {
    pub fn adopt(leader: u32) -> Self {
        janitor::track(leader as i32);
        Self(Pid::from_raw(leader as i32))
    }

    pub fn signal(&self, signal: Signal) {
        // The group may have ended already.
        let _ = killpg(self.0, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        janitor::track(-self.0.as_raw());
    }
}

/// A child in a group of its own, and the stream on which it reports.
pub struct Process {
    child: Child,
    pub group: Group,
    lines: Lines,
}

pub enum Heard {
    Line(String),
    /// The process has ended.
    End,
    /// Nothing came before the deadline, or flakelab is stopping.
    Nothing,
}

impl Process {
    /// Takes the command, so that its copy of the stream's other end is closed.
    pub fn spawn(mut command: Command, reports: impl Into<OwnedFd>) -> Result<Self> {
        static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
        if *HAS_TERMINAL {
            // In a session of its own, a test cannot draw on the terminal or be stopped for reading it, as in CI.
            // SAFETY: `setsid` is async-signal-safe.
            unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        } else {
            command.process_group(0);
        }
        let mut child = command.spawn();
        // A program that was just written is still open in any child that another thread was starting meanwhile.
        for _ in 0..100 {
            if child.as_ref().is_err_and(|error| error.kind() == ErrorKind::ExecutableFileBusy) {
                std::thread::sleep(PULSE);
                child = command.spawn();
            }
        }
        let child = child.with_context(|| format!("could not start {}", command.get_program().display()))?;
        Ok(Self { group: Group::adopt(child.id()), child, lines: Lines::new(reports.into()) })
    }

    /// Reads what the command prints, on both streams.
    pub fn capture(mut command: Command) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        Self::spawn(command, reader)
    }

    pub fn listen(&mut self, deadline: Instant, halt: &Halt) -> Result<Heard> {
        // What was said in time counts, however late it is read. A process that never stops talking gets a second.
        while !halt.is_due() && Instant::now() < deadline + Duration::from_secs(1) {
            let patience = deadline.saturating_duration_since(Instant::now());
            match self.lines.next(patience.min(PULSE))? {
                // A process that it left running may keep the stream open, and one that closes it may open it again.
                Heard::Nothing | Heard::End if self.child.try_wait()?.is_some() => {
                    return Ok(if let Heard::Line(line) = self.lines.next(Duration::ZERO)? {
                        Heard::Line(line)
                    } else {
                        Heard::End
                    });
                }
                Heard::Nothing | Heard::End if patience.is_zero() => break,
                Heard::Nothing => {}
                Heard::End => drop(self.wait(Duration::from_millis(2))?),
                heard => return Ok(heard),
            }
        }
        Ok(Heard::Nothing)
    }

    /// What it prints, and how it ended. None if it was stopped.
    pub fn finish(mut self, limit: Duration, halt: &Halt) -> Result<(String, Option<ExitStatus>)> {
        let (deadline, mut output) = (Instant::now() + limit, String::new());
        loop {
            match self.listen(deadline, halt)? {
                Heard::Line(line) if output.len() < LONGEST_OUTPUT => output.extend([&line, "\n"]),
                Heard::Line(_) => {}
                Heard::End => return Ok((output, self.wait(deadline.saturating_duration_since(Instant::now()))?)),
                Heard::Nothing => {
                    self.stop(Signal::SIGTERM, Duration::from_secs(5))?;
                    return Ok((output, None));
                }
            }
        }
    }

    /// Its exit status, if it ends within `limit`.
    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let (began, mut nap) = (Instant::now(), Duration::from_micros(50));
        loop {
            let status = self.child.try_wait()?;
            if status.is_some() || began.elapsed() >= limit {
                return Ok(status);
            }
            std::thread::sleep(nap);
            nap = (nap * 3 / 2).min(Duration::from_millis(5));
        }
    }

    /// Asks the group to end and gives it a moment to clean up. Dropping the process kills what is left.
    pub fn stop(&mut self, signal: Signal, grace: Duration) -> Result<()> {
        self.group.signal(signal);
        self.wait(grace).map(drop)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// How a process ended, in words.
pub fn describe(status: ExitStatus) -> String {
    match status.signal().map(Signal::try_from) {
        Some(Ok(signal)) => format!("was killed by {signal}"),
        _ => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}

/// Puts `first` at the head of the list that the command would get in this variable.
pub fn prepend(command: &mut Command, variable: &str, first: impl Into<OsString>, separator: &str) {
    let given = command.get_envs().find(|(name, _)| *name == variable).map(|(_, value)| value.map(OsStr::to_owned));
    let mut list = first.into();
    if let Some(rest) = given.unwrap_or_else(|| std::env::var_os(variable)).filter(|rest| !rest.is_empty()) {
        list.extend([separator.into(), rest]);
    }
    command.env(variable, list);
}
