//! Hunts on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};

use crate::project::{Project, eventually};
use crate::usage::POLLUTED;

struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// Runs the command in the foreground of a new terminal.
    fn run(project: &Project, command: &str) -> Self {
        let pty = openpty(&Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let stream = || pty.slave.try_clone().unwrap();
        let mut shell = project.command(&format!("exec setsid --ctty --wait {command}"));
        let child = shell.env("TERM", "xterm").stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        let (keyboard, screen) = (File::from(pty.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        Self { child, keyboard, screen }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into()
    }

    fn wait_for(&self, text: &str) {
        eventually(&format!("the terminal showed {text:?}"), || self.text().contains(text));
    }

    fn exit_status(&mut self) -> i32 {
        eventually("it ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn a_long_hunt_with_many_results_stops_at_its_limit_and_reports() {
    let source = "import pytest\n@pytest.mark.parametrize('n', range(20000))\ndef test_a(n): pass\n";
    let project = Project::new(&[("test_a.py", source)]);
    let mut terminal = Terminal::run(&project, "flakelab hunt --thorough --max-time 25s");
    assert_eq!(terminal.exit_status(), 4);
    terminal.wait_for("hunt --resume");
    assert!(terminal.text().contains('━'), "no bar in {}", terminal.text());
}

#[test]
fn ctrl_c_ends_it_with_a_report() {
    let project = Project::new(&[("test_a.py", "import time\ndef test_waits(): time.sleep(600)\n")]);
    let mut terminal = Terminal::run(&project, "flakelab hunt");
    terminal.wait_for("Baseline of 1 test");
    terminal.keyboard.write_all(b"\x03").unwrap();
    assert_eq!(terminal.exit_status(), 130);
    terminal.wait_for("1 not run");
}

#[test]
fn a_test_cannot_reach_the_terminal() {
    let prompts = "import pytest\ndef test_prompts():\n    with pytest.raises(OSError): open('/dev/tty')\n";
    let project = Project::new(&[("test_a.py", POLLUTED), ("test_b.py", prompts)]);
    let mut terminal = Terminal::run(&project, "flakelab hunt --dimensions order --verbose");
    assert_eq!(terminal.exit_status(), 1);
    terminal.wait_for("1 flaky, 2 passed");
}
