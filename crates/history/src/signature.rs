//! What two failures of one kind have in common.

use std::sync::LazyLock;

use flakelab_common::digest;
use flakelab_reports::{Attempt, Status};
use regex::Regex;

/// Quoted values, paths, and words with a digit: ports, ids, addresses and times differ from one failure to the next.
static PARTICULARS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\B'[^']*'|"[^"]*"|\S*/\S*|[\w-]*\d[\w-]*|\W"#).ok());

/// The same for messages whose first lines differ only in their particulars. Signatures are stored, so a change to
/// this takes a migration.
pub fn of_message(message: &str) -> u32 {
    let line = message.lines().next().unwrap_or_default();
    let words = PARTICULARS.as_ref().map_or(line.into(), |particulars| particulars.replace_all(line, ""));
    u32::from_str_radix(&digest([words.as_bytes()])[..6], 16).unwrap_or_default()
}

/// A retry may only trip over what the first failure has left.
pub fn of_attempts<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> u32 {
    of_message(attempts.into_iter().find(|it| it.status == Status::Fail).map_or("", |it| &it.message))
}

#[cfg(test)]
mod tests {
    use super::of_message;

    #[test]
    fn particulars_do_not_count_and_the_kind_of_error_does() {
        for (one, other, is_same) in [
            ("assert 503 == 200", "assert -401 == 200\n + where", true),
            ("KeyError: 'ann'", "KeyError: 'bo b'", true),
            ("can't open /tmp/abc/x", "can't open /tmp/def/y", true),
            ("no job 3fa85f64-5717-abcd", "no job abcdefab-1111-2222", true),
            ("TimeoutError: gateway", "ImportError: gateway", false),
            ("can't read, won't retry", "can't write, won't retry", false),
        ] {
            assert_eq!(of_message(one) == of_message(other), is_same, "{one}");
        }
    }
}
