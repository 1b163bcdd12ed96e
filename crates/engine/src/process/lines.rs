use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::Heard;

/// A longer line is cut, so that a test which prints without end cannot fill the memory.
const LONGEST_LINE: usize = 64 << 20;

/// Reads lines, with a limit on the wait.
pub struct Lines {
    reader: BufReader<File>,
    partial: Vec<u8>,
}

impl Lines {
    pub fn new(stream: OwnedFd) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, stream.into()), partial: Vec::new() }
    }

    pub fn next(&mut self, patience: Duration) -> io::Result<Heard> {
        loop {
            if self.reader.buffer().is_empty() && !self.is_readable(patience)? {
                return Ok(Heard::Nothing);
            }
            let available = match self.reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => &[],
                other => other?,
            };
            if available.is_empty() && self.partial.is_empty() {
                return Ok(Heard::End);
            }
            let end = available.iter().position(|&byte| byte == b'\n');
            let taken = end.unwrap_or(available.len());
            self.partial.extend_from_slice(&available[..taken]);
            let is_whole = end.is_some() || available.is_empty() || self.partial.len() >= LONGEST_LINE;
            self.reader.consume(taken + usize::from(end.is_some()));
            if is_whole {
                return Ok(Heard::Line(String::from_utf8_lossy(&std::mem::take(&mut self.partial)).into()));
            }
        }
    }

    fn is_readable(&self, patience: Duration) -> io::Result<bool> {
        let millis = u16::try_from(patience.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        match poll(&mut [PollFd::new(self.reader.get_ref().as_fd(), PollFlags::POLLIN)], PollTimeout::from(millis)) {
            Err(Errno::EINTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}
