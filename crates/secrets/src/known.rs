//! The values that are known to be secret, and the one function that finds secrets in text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::references::is_variable_name;
use crate::shapes::{self, Named, is_placeholder};

pub const MASK: &str = "<masked>";
/// A shorter value turns up in harmless text by chance.
const SHORTEST: usize = 6;
/// So long a value is masked inside other words too.
const UNMISTAKABLE: usize = 12;
/// Of a value that was cut, what has to be left to tell it: beside an ellipsis, and at the edge of a line.
const BESIDE_ELLIPSIS: usize = 4;
const AT_EDGE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The id of a test or a piece of state. It has to stay the same from run to run, so nothing is guessed.
    Id,
    /// A word of a command, which has to keep working.
    Command,
    /// Whatever a test printed or raised.
    Message,
}

#[derive(Debug, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// The variables that hold them.
    pub(crate) variables: BTreeMap<String, String>,
    is_shown: bool,
}

impl Secrets {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in environment {
            if secrets.learn(&name, &value) && is_variable_name(&name) {
                secrets.variables.insert(name, value);
            }
        }
        secrets
    }

    /// Turns masking off.
    pub fn show(&mut self) {
        self.is_shown = true;
    }

    /// Notes what is secret in a variable, and returns whether anything is.
    pub fn learn(&mut self, name: &str, value: &str) -> bool {
        let mut found = Vec::new();
        for (_, password) in shapes::url_passwords(value) {
            found.push(percent_decode_str(&value[password.clone()]).decode_utf8_lossy().into_owned());
            found.push(value[password].into());
        }
        found.extend(shapes::named_values(value).chain(shapes::issued_tokens(value)).map(|it| value[it].into()));
        let is_a_path = value.starts_with('/') && Path::new(value).exists();
        if shapes::named(name) != Named::Ordinary && !is_a_path {
            found.push(value.trim().into());
        }
        found.iter().filter(|value| self.add(value)).count() > 0
    }

    /// A test may put a secret in any variable, so only plain words and paths are taken to be harmless there.
    pub fn learn_from_test(&mut self, name: &str, value: &str) {
        if !self.learn(name, value) && !value.contains(['/', ' ']) && !shapes::is_plain(value) {
            self.add(value);
        }
    }

    pub(crate) fn add(&mut self, value: &str) -> bool {
        let is_secret = value.len() >= SHORTEST && !is_placeholder(value);
        if is_secret {
            // A traceback shows the lines of a key one by one.
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= 2 * UNMISTAKABLE);
            self.values.extend(lines.chain([value]).map(String::from));
        }
        is_secret
    }

    /// `text` with [`MASK`] for each secret. None if it holds none.
    pub fn masked(&self, text: &str, kind: Kind) -> Option<String> {
        let spans = self.find(text, kind);
        (!spans.is_empty()).then(|| replace(text, spans, |_| MASK.into()))
    }

    /// A value, shown as source code, that goes by this name.
    pub fn masked_value(&self, name: &str, value: &str) -> String {
        let is_text = value.trim_start_matches('b').starts_with(['\'', '"']);
        let inner = value.trim_matches(['\'', '"']);
        let is_secret = match shapes::named(name) {
            Named::Password => !is_placeholder(inner),
            Named::Doubtful => !shapes::is_plain(inner),
            Named::Ordinary => false,
        };
        if is_text && is_secret && !self.is_shown {
            return format!("'{MASK}'");
        }
        self.masked(value, Kind::Message).unwrap_or_else(|| value.into())
    }

    /// Where the secrets in `text` are.
    pub(crate) fn find(&self, text: &str, kind: Kind) -> Vec<Range<usize>> {
        if self.is_shown {
            return Vec::new();
        }
        let mut spans: Vec<_> = self.values.iter().flat_map(|value| whole(value, text)).collect();
        spans.extend(shapes::issued_tokens(text));
        spans.extend(shapes::url_passwords(text).filter_map(|(user, span)| {
            let password = &text[span.clone()];
            (!is_placeholder(password) && (kind == Kind::Message || password != user)).then_some(span)
        }));
        if kind != Kind::Id {
            spans.extend(shapes::named_values(text));
        }
        if kind == Kind::Message {
            spans.extend(shapes::random_runs(text));
            spans.extend(self.values.iter().flat_map(|value| cut(value, text)));
        }
        spans
    }
}

/// Spans that touch are replaced as one.
pub(crate) fn replace(text: &str, mut spans: Vec<Range<usize>>, mut with: impl FnMut(&str) -> String) -> String {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    let (mut result, mut done) = (String::new(), 0);
    for span in spans {
        result += &text[done..span.start];
        result += &with(&text[span.clone()]);
        done = span.end;
    }
    result + &text[done..]
}

fn whole<'a>(value: &'a str, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_distinct = move || value.len() >= UNMISTAKABLE || !shapes::is_plain(value);
    text.match_indices(value).map(|(start, _)| start..start + value.len()).filter(move |span| {
        is_distinct() || !text[..span.start].ends_with(is_in_word) && !text[span.end..].starts_with(is_in_word)
    })
}

/// The start or the end of a value whose rest was left out, as pytest does with long ones.
fn cut(value: &str, text: &str) -> Vec<Range<usize>> {
    let is_cut = |length: usize, has_ellipsis: bool, is_at_edge: bool| has_ellipsis || is_at_edge && length >= AT_EDGE;
    let head = &value[..value.ceil_char_boundary(BESIDE_ELLIPSIS)];
    let tail = &value[value.floor_char_boundary(value.len() - BESIDE_ELLIPSIS)..];
    let heads = text.match_indices(head).filter_map(|(start, _)| {
        let alike = text[start..].chars().zip(value.chars()).take_while(|(one, other)| one == other);
        let end = start + alike.map(|(it, _)| it.len_utf8()).sum::<usize>();
        let rest = &text[end..];
        is_cut(end - start, rest.starts_with(".."), rest.is_empty() || rest.starts_with('\n')).then_some(start..end)
    });
    let tails = text.match_indices(tail).filter_map(|(start, _)| {
        let end = start + tail.len();
        let alike = text[..end].chars().rev().zip(value.chars().rev()).take_while(|(one, other)| one == other);
        let start = end - alike.map(|(it, _)| it.len_utf8()).sum::<usize>();
        let rest = &text[..start];
        is_cut(end - start, rest.ends_with(".."), rest.is_empty() || rest.ends_with('\n')).then_some(start..end)
    });
    heads.chain(tails).collect()
}
