//! What secrets look like, and what they are called.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Passwords that everybody knows. They are ordinary words too.
const DEFAULTS: &str = "admin bar changeme default dummy example false foo guest localhost mariadb minioadmin mysql \
    none null pass passwd password postgres postgresql pwd rabbitmq redis root secret test testing token true user";
/// As the last word of a name, these say that its value only describes a secret.
const ABOUT: &str = "algorithm backend backends class count dir enabled endpoint expiry file header host length method \
    mode model name path prefix sock timeout ttl type user username";

macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Named {
    Ordinary,
    /// Such as `token` and `key`, which parsers and caches use too.
    Doubtful,
    Password,
}

pub fn named(name: &str) -> Named {
    let words = regex!(r"[A-Z]?[a-z]+|[A-Z]+").find_iter(name);
    let words: Vec<_> = words.map(|word| word.as_str().to_lowercase()).collect();
    let has = |endings: &[&str]| words.iter().any(|word| endings.iter().any(|ending| word.ends_with(ending)));
    // Alone, these are the working directory, a verdict and any key of a dictionary.
    let has_qualified = |wanted: &[&str]| words.iter().skip(1).any(|word| wanted.contains(&word.as_str()));
    match words.last() {
        Some(last) if ABOUT.split(' ').any(|word| word == last) => Named::Ordinary,
        _ if has(&["password", "passwd", "passphrase", "secret"]) || has_qualified(&["pass", "pwd"]) => Named::Password,
        _ if has(&["token", "credential", "credentials", "auth", "authorization", "apikey", "cookie", "webhook"])
            || has_qualified(&["key", "pat"]) =>
        {
            Named::Doubtful
        }
        _ => Named::Ordinary,
    }
}

/// A default password, or what only stands for one, such as `$PASSWORD`, `{password}` or `***`.
pub fn is_placeholder(value: &str) -> bool {
    DEFAULTS.split(' ').any(|word| word.eq_ignore_ascii_case(value))
        || regex!(r"^(\$[A-Z_][A-Z_0-9]*|\$?\{.*\}|<[a-z _]*>|%(\([a-z_]*\))?[sv]|\*+|.?.?)$").is_match(value)
}

/// Made of words and numbers, as `staging` and `eu-west-1` are.
pub fn is_plain(value: &str) -> bool {
    value.split(|c: char| !c.is_alphanumeric()).all(|piece| {
        piece.len() < 6
            || piece.len() < 16 && piece.bytes().all(|byte| byte.is_ascii_digit())
            || piece.len() < 30 && piece.chars().all(char::is_alphabetic) && is_wordy(piece)
    })
}

/// Whether most of it is in syllables, as in `parseISO8601Timestamp`.
fn is_wordy(run: &str) -> bool {
    let words = regex!(r"[A-Z]?[a-z]{3,}|^[A-Z]+$").find_iter(run);
    let spoken = words.filter(|word| word.as_str().contains(|c| "aeiouyAEIOUY".contains(c)));
    spoken.map(|word| word.len()).sum::<usize>() * 9 >= run.len() * 5
}

/// The passwords in URLs and in Go's data source names, each with its user.
pub fn url_passwords(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let urls = || regex!(r#"://([^/\s:@'"]*):([^/\s'"]+)@|([[:word:].-]+):([^/\s'":]+)@(?:tcp|unix)\("#);
    text.contains('@').then(urls).into_iter().flat_map(|urls| urls.captures_iter(text)).filter_map(|found| {
        let (user, password) = found.get(1).zip(found.get(2)).or(found.get(3).zip(found.get(4)))?;
        Some((user.as_str(), password.range()))
    })
}

/// Tokens that say who issued them, and private keys.
pub fn issued_tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let tokens = regex!(concat!(
        r"(?-u)\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|pypi-Ag|sk-(?:ant|proj)-|AIza)[\w-]{16,}",
        r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\b(?:npm|hf)_[[:alnum:]]{30,}",
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[[:alnum:]+/=\s]|\\n)*(?:-----END [A-Z ]*-----)?",
    ));
    tokens.find_iter(text).map(|found| found.range())
}

/// The values that follow a secret's name, as in `password='x'`, `--token x` and `"api_key": "x"`.
pub fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let pairs = regex!(concat!(
        r#"([[:word:]-]*(?i-u:pass|pwd|secret|token|credential|auth|key|cookie|webhook)[[:word:]-]*)"#,
        r#"(?:['"]?\]?\s?(?:=|==|:=?)\s?b?(?:'([^'\n]+)'|"([^"\n]+)")|(=|: | )([^\s'"&,;()\[\]{}]+)([(\[]?))"#,
    ));
    let named_values = pairs.captures_iter(text).filter_map(|found| {
        let (name, value) = (&found[1], found.get(2).or(found.get(3)).or(found.get(5))?);
        let separator = found.get(4).map_or("=", |separator| separator.as_str());
        let is_code = found.get(6).is_some_and(|bracket| !bracket.is_empty()) || value.as_str().starts_with('-');
        let is_secret = match named(name) {
            _ if is_code || separator == " " && !name.starts_with("--") => false,
            Named::Password if separator != ": " => true,
            Named::Password | Named::Doubtful => !is_plain(value.as_str()),
            Named::Ordinary => false,
        };
        is_secret.then_some(value)
    });
    let headers = regex!(r"(?:Bearer|Basic) ([[:word:].~+/=-]{8,})|://([[:word:]-]{20,})@");
    let headers = headers.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    let flags =
        regex!(r#"(?:(?:mysql|mariadb)[^\n|;&]* -p|redis-cli[^\n|;&]* -a |curl[^\n|;&]* -u \S+?:)['"]?([^\s'"]+)"#);
    let flags = flags.captures_iter(text).filter_map(|found| found.get(1));
    (named_values.chain(headers.filter(|value| !is_plain(value.as_str()))).chain(flags))
        .filter(|value| !is_placeholder(value.as_str()))
        .map(|value| value.range())
}

/// Long runs of letters and digits that spell nothing. Digests and UUIDs, which are hexadecimal, are not among them.
pub fn random_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_random = |run: &str| {
        let digits = run.strip_prefix("0x").unwrap_or(run);
        let is_go_test = ["Test", "Example", "Fuzz", "Benchmark"].iter().any(|kind| run.starts_with(kind));
        run.contains(|c: char| c.is_ascii_digit())
            && !digits.bytes().all(|byte| byte.is_ascii_hexdigit())
            && !is_go_test
            && !is_wordy(run)
    };
    let runs = regex!(r"[[:alnum:]]{20,}").find_iter(text);
    runs.filter(move |run| is_random(run.as_str())).map(|run| run.range())
}
