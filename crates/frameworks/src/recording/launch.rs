//! Starts a command in the foreground, and passes signals on to it.

use std::ffi::OsStr;
use std::io::PipeReader;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use flakelab_common::UserError;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use flakelab_engine::process::Heard;
use flakelab_engine::process::lines::Lines;

/// How long a command that has ended may stay silent before the rest of its output is taken to be a child's.
const SILENCE: Duration = Duration::from_millis(100);
/// The same, for a child that keeps printing.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

pub struct Launcher {
    child: Arc<AtomicI32>,
    was_signalled: Arc<AtomicBool>,
}

pub fn command(words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Replaces this process with the command.
pub fn become_it(command: &mut Command) -> Result<i32> {
    let error = command.exec();
    Err(cannot_run(command, &error).into())
}

fn cannot_run(command: &Command, error: &std::io::Error) -> UserError {
    UserError::new(
        format!("cannot run {}: {error}", command.get_program().display()),
        "Put the test command after `--`, as you would type it.",
    )
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let launcher = Self { child: Arc::default(), was_signalled: Arc::default() };
        let (child, was_signalled) = (Arc::clone(&launcher.child), Arc::clone(&launcher.was_signalled));
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
        std::thread::spawn(move || {
            for signal in &mut signals {
                was_signalled.store(true, SeqCst);
                // A terminal sends Ctrl-C to the command itself, and a second one would cut its clean-up short.
                let has_it_already = signal == SIGINT && std::io::IsTerminal::is_terminal(&std::io::stdin());
                if let (pid @ 1.., false) = (child.load(SeqCst), has_it_already) {
                    let _ = kill(Pid::from_raw(pid), Signal::try_from(signal).ok());
                }
            }
        });
        Ok(launcher)
    }

    /// Returns the exit status, as a shell would give it.
    pub fn run(&self, command: &mut Command) -> Result<i32> {
        self.wait(self.spawn(command)?)
    }

    /// Runs a command that writes to the pipe of `output`, and hands over each line.
    pub fn follow(&self, mut command: Command, output: PipeReader, mut hear: impl FnMut(&str)) -> Result<i32> {
        let mut child = self.spawn(&mut command)?;
        // It holds the pipe's other end.
        drop(command);
        let (mut lines, mut ended) = (Lines::new(output.try_clone()?.into()), None::<Instant>);
        loop {
            match lines.next(SILENCE)? {
                Heard::End => break,
                Heard::Line(line) if ended.is_none_or(|at| at.elapsed() < LONGEST_DRAIN) => hear(&line),
                Heard::Nothing if ended.is_none() => {}
                _ => {
                    // A process that a test left behind holds the output. The runner has to see that too.
                    let _ = Command::new("cat").stdin(output).spawn();
                    break;
                }
            }
            if ended.is_none() && child.try_wait()?.is_some() {
                ended = Some(Instant::now());
            }
        }
        self.wait(child)
    }

    fn spawn(&self, command: &mut Command) -> Result<Child> {
        let child = command.spawn().map_err(|error| cannot_run(command, &error))?;
        self.child.store(child.id() as i32, SeqCst);
        Ok(child)
    }

    fn wait(&self, mut child: Child) -> Result<i32> {
        let status = child.wait()?;
        self.child.store(0, SeqCst);
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    pub fn was_signalled(&self) -> bool {
        self.was_signalled.load(SeqCst)
    }
}
