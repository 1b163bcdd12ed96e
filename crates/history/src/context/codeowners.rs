//! The rules of a CODEOWNERS file, as GitHub or GitLab reads them.

use glob::{MatchOptions, Pattern};
use indexmap::IndexMap;

const AS_PATHS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

/// By section. GitHub's files have only one.
pub struct Rules(IndexMap<String, Vec<Rule>>);

struct Rule {
    patterns: Vec<Pattern>,
    /// None if it excludes the files from its section.
    owners: Option<Vec<String>>,
}

impl Rules {
    pub fn parse(text: &str, is_gitlab: bool) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let is_gitlab = is_gitlab || lines.clone().any(|line| heading(line).is_some());
        let (mut sections, mut section, mut usual) = (IndexMap::<_, Vec<_>>::new(), String::new(), Vec::new());
        for line in lines {
            if let Some((name, rest)) = heading(line) {
                (section, usual) = (name.to_lowercase(), owners(rest));
                continue;
            }
            let line = line.replace("\\ ", "\0");
            let (path, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            let owners = Some(owners(rest)).filter(|own| !own.is_empty()).unwrap_or_else(|| usual.clone());
            let excluded = path.strip_prefix('!').filter(|_| is_gitlab);
            let path = excluded.unwrap_or(path).replace('\0', " ").replace("\\#", "#");
            let rule = Rule { patterns: patterns(&path, is_gitlab), owners: excluded.is_none().then_some(owners) };
            sections.entry(section.clone()).or_default().push(rule);
        }
        Self(sections)
    }

    /// In each section, the last rule that fits counts. `file` is from the root.
    pub fn owners_of(&self, file: &str) -> Vec<String> {
        let mut owners = Vec::new();
        for rules in self.0.values() {
            let fitting = rules.iter().filter(|rule| rule.patterns.iter().any(|it| it.matches_with(file, AS_PATHS)));
            let fitting: Option<Vec<_>> = fitting.map(|rule| rule.owners.as_ref()).collect();
            flakelab_common::add_new(&mut owners, fitting.and_then(|mut all| all.pop()).into_iter().flatten().cloned());
        }
        owners
    }
}

/// `^[Name][2] @owner` gives the name, and what follows.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.trim_start_matches('^').strip_prefix('[')?.split_once(']')?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '['])).then_some((name, rest))
}

fn owners(words: &str) -> Vec<String> {
    let words = words.split_whitespace().take_while(|word| !word.starts_with('#'));
    words.filter(|word| word.contains('@')).map(String::from).collect()
}

fn patterns(path: &str, is_gitlab: bool) -> Vec<Pattern> {
    let (name, is_folder) = (path.trim_matches('/'), path.ends_with('/'));
    // On GitHub, as in .gitignore, a slash in the middle ties a path to the root.
    let is_from_root = path.starts_with('/') || !is_gitlab && name.contains('/');
    let whole = if is_from_root { name.to_owned() } else { format!("**/{name}") };
    let may_be_a_folder = is_folder || !is_gitlab && !name.ends_with("/*");
    let below = if name.is_empty() { "**".into() } else { format!("{whole}/**") };
    let patterns = [(!is_folder).then_some(whole), may_be_a_folder.then_some(below)];
    patterns.into_iter().flatten().filter_map(|pattern| Pattern::new(&pattern).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::Rules;

    #[test]
    fn each_service_has_its_own_rules() {
        let github =
            "* @all\n*.go @go # inline\r\ndocs/* @docs\napps/ @apps\n/src/pay @pay a@b.c\n/src/pay/free\nmy\\ dir/ @me";
        let gitlab =
            "* @all\n[Tests][2] @qa\ntests/\n!tests/old/\nunit/a.py @unit\n^[Docs]\n*.md @docs\n[tests]\n/e2e/ @e2e";
        for (text, file, owners) in [
            (github, "a/b.py", "@all"),
            (github, "a/b.go", "@go"),
            (github, "docs/a.md", "@docs"),
            (github, "docs/b/a.md", "@all"),
            (github, "x/docs/a.md", "@all"),
            (github, "x/apps/y/a.go", "@apps"),
            (github, "src/pay/a/b.py", "@pay a@b.c"),
            (github, "src/pay/free/b.py", ""),
            (github, "my dir/a", "@me"),
            (gitlab, "x/tests/a.md", "@all @qa @docs"),
            (gitlab, "tests/old/unit/a.py", "@all"),
            (gitlab, "tests/unit/a.py", "@all @unit"),
            (gitlab, "e2e/tests/a.py", "@all @e2e"),
        ] {
            assert_eq!(Rules::parse(text, false).owners_of(file).join(" "), owners, "{file}");
        }
    }
}
