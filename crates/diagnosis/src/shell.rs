//! Commands as the user would type them.

/// `word`, safe to paste into a POSIX shell.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    // A NUL is the one thing that cannot be quoted, and no argument can hold one.
    shlex::Quoter::new().allow_nul(true).quote(word).map_or_else(|_| word.into(), Into::into)
}

pub fn join<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// `NAME=value ` for each variable.
pub fn assignments(variables: &[(&str, String)]) -> String {
    variables.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect()
}
