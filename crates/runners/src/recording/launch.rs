//! Starts the user's command with flakelab's own terminal and streams.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use anyhow::Result;
use flakelab_diagnosis::UserError;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub struct Launcher {
    folder: tempfile::TempDir,
    child: Arc<AtomicI32>,
    was_signalled: Arc<AtomicBool>,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let launcher = Self { folder: tempfile::tempdir()?, child: Arc::default(), was_signalled: Arc::default() };
        let (child, was_signalled) = (Arc::clone(&launcher.child), Arc::clone(&launcher.was_signalled));
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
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

    /// A path for a file that lasts as long as the launcher, with nothing there yet.
    pub fn fresh(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        let _ = fs::remove_file(&path);
        path
    }

    pub fn unpack(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.fresh(name);
        fs::write(&path, content)?;
        Ok(path)
    }

    pub fn command(words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }

    pub fn run(&self, command: &mut Command) -> Result<i32> {
        self.run_with(command, |_| Ok(()))
    }

    pub fn run_with(&self, command: &mut Command, meanwhile: impl FnOnce(&mut Child) -> Result<()>) -> Result<i32> {
        let mut child = command.spawn().map_err(|error| {
            UserError::new(
                format!("cannot run {}: {error}", command.get_program().display()),
                "Put the test command after `--`, as you would type it.",
            )
        })?;
        self.child.store(child.id() as i32, SeqCst);
        let result = meanwhile(&mut child);
        let status = child.wait()?;
        self.child.store(0, SeqCst);
        result.map(|()| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    pub fn was_signalled(&self) -> bool {
        self.was_signalled.load(SeqCst)
    }
}
