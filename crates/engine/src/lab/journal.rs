//! Every finished trial, appended to a file, so that a hunt which is resumed need not run it again.
//!
//! A hunt's choices follow from its seed and from the answers so far. Given the same answers in the same order, it
//! asks for the same trials, so resuming is starting again with the journal answering for as long as it can.

use std::collections::{HashMap, VecDeque};
use std::fmt::Debug;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use flakelab_diagnosis::Ticket;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// After a line of the caller's own, each line is a digest of what was asked, its ticket, and the answer.
#[derive(Default)]
pub struct Journal {
    /// None once it cannot be written. The hunt matters more than being able to resume it.
    file: Option<BufWriter<File>>,
    lines: HashMap<u64, VecDeque<Line>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Question {
    pub ticket: Ticket,
    digest: u64,
}

struct Line {
    offset: usize,
    ticket: Ticket,
    answer: Box<[u8]>,
}

impl Question {
    pub fn new(ticket: Ticket, work: &impl Debug) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(format!("{work:?}").as_bytes());
        Self { ticket, digest: hasher.finish() }
    }
}

impl Journal {
    pub fn create(path: &Path, header: &impl Serialize) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        write_line(&mut file, header)?;
        Ok(Self { file: Some(file), ..Self::default() })
    }

    pub fn header<H: DeserializeOwned>(path: &Path) -> io::Result<H> {
        let mut line = Vec::new();
        BufReader::new(File::open(path)?).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// Reads the answers, and goes on after the last whole one.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut reader, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
        let mut offset = reader.skip_until(b'\n')?;
        let mut lines: HashMap<u64, VecDeque<Line>> = HashMap::new();
        while reader.read_until(b'\n', &mut bytes)? > 0 {
            let Some((digest, line)) = parse(&bytes, offset) else { break };
            lines.entry(digest).or_default().push_back(line);
            offset += std::mem::take(&mut bytes).len();
        }
        let file = File::options().append(true).open(path).and_then(|file| file.set_len(offset as u64).map(|()| file));
        Ok(Self { file: file.ok().map(BufWriter::new), lines })
    }

    /// How many answers have not been asked for yet.
    pub fn answers(&self) -> usize {
        self.lines.values().map(VecDeque::len).sum()
    }

    /// The earliest answer to any of the questions. Each is given once, so that a trial which is repeated on purpose
    /// is not counted twice.
    pub(super) fn take<T: DeserializeOwned>(&mut self, asked: impl Iterator<Item = Question>) -> Option<(Question, T)> {
        let asked = (!self.lines.is_empty()).then_some(asked)?;
        let known = asked.filter_map(|question| Some((question, self.lines.get(&question.digest)?.front()?)));
        let (question, _) = known.min_by_key(|(question, line)| (line.offset, line.ticket != question.ticket))?;
        let alike = self.lines.get_mut(&question.digest)?;
        let line = alike.pop_front()?;
        if alike.is_empty() {
            self.lines.remove(&question.digest);
        }
        Some((question, serde_json::from_slice(&line.answer).ok()?))
    }

    pub(super) fn record(&mut self, Question { ticket, digest }: Question, answer: &impl Serialize) {
        self.file.take_if(|file| write!(file, "{digest} {ticket} ").and_then(|()| write_line(file, answer)).is_err());
    }
}

fn write_line(file: &mut BufWriter<File>, content: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, content)?;
    file.write_all(b"\n")?;
    file.flush()
}

fn parse(line: &[u8], offset: usize) -> Option<(u64, Line)> {
    let mut words = str::from_utf8(line.strip_suffix(b"\n")?).ok()?.splitn(3, ' ');
    let (digest, ticket) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((digest, Line { offset, ticket, answer: words.next()?.as_bytes().into() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_that_is_cut_anywhere_keeps_its_whole_lines_and_their_order_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let asked = [(1, "a"), (2, "b"), (3, "a"), (4, "c")].map(|(ticket, work)| Question::new(ticket, &work));
        let (mut journal, answered) = (Journal::create(&path, &"header").unwrap(), [asked[2], asked[1], asked[0]]);
        answered.iter().for_each(|&question| journal.record(question, &question.ticket));
        let whole = std::fs::read(&path).unwrap();
        for length in "\"header\"\n".len()..=whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            Journal::open(&path).unwrap().record(asked[3], &4);
            let mut journal = Journal::open(&path).unwrap();
            let kept = whole[..length].iter().filter(|&&byte| byte == b'\n').count() - 1;
            let answers: Vec<(Question, Ticket)> = std::iter::from_fn(|| journal.take(asked.into_iter())).collect();
            assert_eq!(
                answers,
                answered[..kept].iter().chain([&asked[3]]).map(|&it| (it, it.ticket)).collect::<Vec<_>>()
            );
        }
    }
}
