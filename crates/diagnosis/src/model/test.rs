use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::Location;

/// A test's place in the suite's default order.
pub type TestId = usize;

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    pub parts: Parts,
    /// What has to be loaded to run it: a file or a package.
    pub unit: String,
    pub span: Option<Span>,
}

/// How a test's name is made up, in byte offsets. Only its runner can tell.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// Where the unit, each group and the function end. Parameters may follow.
    pub ends: Vec<usize>,
    /// Where the first group starts, or else the function.
    pub title: usize,
}

/// Where a test is defined.
#[derive(Clone, Debug, Deserialize)]
pub struct Span {
    /// From the working directory.
    pub file: String,
    /// None if it is defined elsewhere, as an inherited test is.
    pub lines: Option<RangeInclusive<u32>>,
}

impl Test {
    /// The names of all that holds it, the outermost first, and that of its function.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.parts.ends.iter().map(|&end| &self.name[..end])
    }

    /// The name without its parameters.
    pub fn function(&self) -> &str {
        self.levels().next_back().unwrap_or(&self.name)
    }

    /// The innermost group, or else the unit.
    pub fn parent(&self) -> &str {
        self.levels().nth_back(1).unwrap_or(&self.name)
    }

    /// The name without its unit.
    pub fn short_name(&self) -> &str {
        &self.name[self.parts.title..]
    }

    /// How to name it on a command line in the working directory.
    pub fn selector(&self) -> String {
        self.with_unit(&self.name)
    }

    /// `level` with the unit as it is named from the working directory.
    pub(super) fn with_unit(&self, level: &str) -> String {
        format!("{}{}", self.unit, self.parts.ends.first().map_or("", |&end| &level[end..]))
    }

    pub fn file(&self) -> Option<&String> {
        self.span.as_ref().map(|span| &span.file)
    }

    pub fn line(&self) -> Option<u32> {
        Some(*self.span.as_ref()?.lines.as_ref()?.start())
    }

    /// As `file:line`, as far as that is known.
    pub fn location(&self) -> Option<String> {
        let file = self.file()?.clone();
        Some(self.line().map_or(file.clone(), |line| Location { file, line }.to_string()))
    }
}
