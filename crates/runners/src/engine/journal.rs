//! Every finished trial, appended to a file, so that a hunt which is resumed need not run it again.
//!
//! A hunt's choices follow from its seed and from the results so far. Given the same results, it asks for the same
//! trials, so resuming is starting again with the journal answering for as long as it can.

use std::collections::{HashMap, VecDeque};
use std::fmt::Debug;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// After a line of the caller's own, each line is a digest of what was asked, whether it ran alone, and the answer.
#[derive(Default)]
pub struct Journal {
    /// None once it cannot be written. The hunt matters more than being able to resume it.
    file: Mutex<Option<BufWriter<File>>>,
    answers: Mutex<HashMap<u64, VecDeque<Answer>>>,
}

struct Answer {
    ran_alone: bool,
    json: Box<[u8]>,
}

impl Journal {
    pub fn create(path: &Path, header: &impl Serialize) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        write_line(&mut file, header)?;
        Ok(Self { file: Some(file).into(), ..Self::default() })
    }

    pub fn header<H: DeserializeOwned>(path: &Path) -> io::Result<H> {
        let mut line = Vec::new();
        BufReader::new(File::open(path)?).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// Reads the answers, and goes on after the last whole one.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        let mut length = reader.skip_until(b'\n')?;
        let mut answers: HashMap<u64, VecDeque<Answer>> = HashMap::new();
        while reader.read_until(b'\n', &mut line)? > 0 {
            let Some((key, answer)) = parse(&line) else { break };
            answers.entry(key).or_default().push_back(answer);
            length += std::mem::take(&mut line).len();
        }
        let file = File::options().append(true).open(path).and_then(|file| file.set_len(length as u64).map(|()| file));
        Ok(Self { file: file.ok().map(BufWriter::new).into(), answers: answers.into() })
    }

    /// How many answers have not been asked for yet.
    pub fn answers(&self) -> usize {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner).values().map(VecDeque::len).sum()
    }

    /// Each answer is given once, so that a trial which is repeated on purpose is not counted twice.
    pub(super) fn take<T: DeserializeOwned>(&self, question: &impl Debug, must_run_alone: bool) -> Option<T> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let alike = if answers.is_empty() { None } else { answers.get_mut(&key(question)) }?;
        let answer = alike.remove(alike.iter().position(|answer| answer.ran_alone || !must_run_alone)?)?;
        serde_json::from_slice(&answer.json).ok()
    }

    pub(super) fn record(&self, question: &impl Debug, ran_alone: bool, answer: &impl Serialize) {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.take_if(|file| {
            write!(file, "{} {ran_alone} ", key(question)).and_then(|()| write_line(file, answer)).is_err()
        });
    }
}

fn key(question: &impl Debug) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(format!("{question:?}").as_bytes());
    hasher.finish()
}

fn write_line(file: &mut BufWriter<File>, content: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, content)?;
    file.write_all(b"\n")?;
    file.flush()
}

fn parse(line: &[u8]) -> Option<(u64, Answer)> {
    let mut words = str::from_utf8(line.strip_suffix(b"\n")?).ok()?.splitn(3, ' ');
    let (key, ran_alone) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((key, Answer { ran_alone, json: words.next()?.as_bytes().into() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_that_is_cut_anywhere_keeps_its_whole_lines_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = Journal::create(&path, &"header").unwrap();
        (0..3).for_each(|answer| journal.record(&"question", false, &answer));
        let whole = std::fs::read(&path).unwrap();
        for length in "\"header\"\n".len()..=whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            Journal::open(&path).unwrap().record(&"question", true, &9);
            let journal = Journal::open(&path).unwrap();
            assert_eq!(journal.take(&"question", true), Some(9));
            let kept = whole[..length].iter().filter(|&&byte| byte == b'\n').count() - 1;
            let answers: Vec<usize> = std::iter::from_fn(|| journal.take(&"question", false)).collect();
            assert_eq!(answers, (0..kept).collect::<Vec<_>>());
        }
    }
}
