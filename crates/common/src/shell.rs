//! Commands as the user would type them.

use flakelab_secrets::{Part, parts};

/// `word`, safe to paste into a POSIX shell. A secret that was concealed in it is read from its variable.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
    let quoted = |part| match part {
        Part::Variable(name) => format!("\"${name}\""),
        Part::Text(text) if text.chars().all(is_plain) => text.into(),
        Part::Text(text) => shlex::try_quote(text).unwrap_or_default().into(),
    };
    if word.is_empty() { "''".into() } else { parts(word).map(quoted).collect() }
}

pub fn join<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// `NAME=value ` for each variable.
pub fn assignments(variables: &[(&str, String)]) -> String {
    variables.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect()
}
