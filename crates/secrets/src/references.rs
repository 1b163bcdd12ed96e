//! A command has to keep working, so a secret in it is not masked: a variable that holds it takes its place.

use crate::known::{Kind, Secrets, replace};

/// Stands on both sides of a variable's name. No argument can hold one.
const FENCE: char = '\0';
/// For a secret that no variable holds.
const OWN_VARIABLE: &str = "FLAKELAB_SECRET";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// Of a word from [`Secrets::conceal`].
pub fn parts(word: &str) -> impl Iterator<Item = Part<'_>> {
    let part = |(nth, piece): (usize, _)| {
        if nth % 2 == 1 && is_variable_name(piece) { Part::Variable(piece) } else { Part::Text(piece) }
    };
    word.split(FENCE).enumerate().map(part).filter(|part| *part != Part::Text(""))
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Secrets {
    /// The words of a command, with variables in place of its secrets.
    pub fn conceal(&mut self, words: &[String]) -> Vec<String> {
        let flags = std::iter::once("").chain(words.iter().map(String::as_str));
        words.iter().zip(flags).map(|(word, flag)| self.conceal_word(word, flag)).collect()
    }

    /// The flag before a word may be what says that it is a secret.
    fn conceal_word(&mut self, word: &str, flag: &str) -> String {
        let lead = if flag.starts_with("--") { format!("{flag} ") } else { String::new() };
        let text = format!("{lead}{word}");
        let mut spans = self.find(&text, Kind::Command);
        spans.retain(|span| span.start >= lead.len());
        // A password in a URL is known by the variable that holds the whole URL.
        for span in &mut spans {
            let places = self.variables.values().flat_map(|value| text.match_indices(value));
            let mut around = places.map(|(start, value)| start..start + value.len());
            let holds =
                |it: &std::ops::Range<usize>| (lead.len()..=span.start).contains(&it.start) && span.end <= it.end;
            *span = around.find(holds).unwrap_or(span.clone());
        }
        replace(&text, spans, |secret| format!("{FENCE}{}{FENCE}", self.variable_for(secret))).split_off(lead.len())
    }

    fn variable_for(&mut self, secret: &str) -> String {
        if let Some((name, _)) = self.variables.iter().find(|(_, value)| *value == secret) {
            return name.clone();
        }
        let taken = self.own_variables().count();
        let name = if taken == 0 { OWN_VARIABLE.into() } else { format!("{OWN_VARIABLE}_{}", taken + 1) };
        self.add(secret);
        self.variables.insert(name.clone(), secret.into());
        name
    }

    /// The variables that concealed words need, beyond the environment's own.
    pub fn own_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter().filter(|(name, _)| name.starts_with(OWN_VARIABLE))
    }

    /// The word as it was before it was concealed, or else the name of the variable that is missing.
    pub fn reveal(&self, word: &str) -> Result<String, String> {
        let text = |part| match part {
            Part::Text(text) => Ok(text.to_owned()),
            Part::Variable(name) => self.variables.get(name).cloned().or(std::env::var(name).ok()).ok_or(name.into()),
        };
        parts(word).map(text).collect()
    }
}
