//! Sorts the arguments of `go test` into those for the build and those for the test binary.

use std::collections::BTreeMap;

/// From `go help build` and `go help test`.
const BUILD_FLAGS: &str = "a asan buildvcs cover json linkshared modcacherw msan n race trimpath work x";
const BUILD_FLAGS_WITH_VALUES: &str = "C asmflags buildmode compiler covermode coverpkg exec gccgoflags gcflags \
    installsuffix ldflags mod modfile o overlay p pgo pkgdir tags toolexec vet";
/// From `go help testflag`.
const TEST_FLAGS: &str = "artifacts benchmem failfast fullpath short v";
const TEST_FLAGS_WITH_VALUES: &str = "bench benchtime blockprofile blockprofilerate count coverprofile cpu cpuprofile \
    fuzz fuzzminimizetime fuzztime list memprofile memprofilerate mutexprofile mutexprofilefraction outputdir \
    parallel run shuffle skip timeout trace";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    pub packages: Vec<String>,
    pub build: Vec<Flag>,
    pub test: Vec<Flag>,
    /// The tests' own flags, and all that follows `-args`.
    pub custom: Vec<String>,
}

impl Flag {
    pub fn spelt(&self, prefix: &str) -> String {
        format!("-{prefix}{}{}", self.name, self.value.as_ref().map(|value| format!("={value}")).unwrap_or_default())
    }
}

impl Arguments {
    pub fn parse(words: &[String]) -> Self {
        let mut arguments = Self::default();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            let Some(flag) =
                word.strip_prefix('-').map(|flag| flag.trim_start_matches('-').trim_start_matches("test."))
            else {
                // As for go test itself, a word after a flag that it does not know is that flag's value.
                if arguments.custom.is_empty() {
                    arguments.packages.push(word)
                } else {
                    arguments.custom.push(word)
                }
                continue;
            };
            let (name, value) =
                flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.to_owned())));
            let is_in = |list: &str| list.split_whitespace().any(|known| known == name);
            let takes_value = is_in(BUILD_FLAGS_WITH_VALUES) || is_in(TEST_FLAGS_WITH_VALUES);
            let flag =
                Flag { name: name.into(), value: if takes_value { value.or_else(|| words.next()) } else { value } };
            if name == "args" {
                arguments.custom.extend(words.by_ref());
            } else if is_in(BUILD_FLAGS) || is_in(BUILD_FLAGS_WITH_VALUES) {
                arguments.build.push(flag);
            } else if is_in(TEST_FLAGS) || is_in(TEST_FLAGS_WITH_VALUES) {
                arguments.test.push(flag);
            } else {
                arguments.custom.push(word);
            }
        }
        arguments
    }

    /// Takes the flags with these names out, and returns the last one's value.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let is_named = |flag: &mut Flag| names.contains(&flag.name.as_str());
        self.build.extract_if(.., is_named).chain(self.test.extract_if(.., is_named)).last()?.value
    }

    /// The flags that go before the packages on a `go test` command line.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.build.iter().chain(&self.test).map(|flag| flag.spelt(""))
    }

    /// The words that go after them.
    pub fn tail(&self) -> impl Iterator<Item = String> {
        self.custom.first().map(|_| "-args".into()).into_iter().chain(self.custom.clone())
    }
}

/// The part of a `-run` pattern that selects tests, and the part for their subtests. None if it has alternatives
/// with different subtests, as `A/x|B` has: Go splits at `|` before it splits at `/`.
pub fn split_selection(pattern: &str) -> Option<(&str, &str)> {
    let (mut depth, mut is_escaped, mut has_alternatives, mut slash) = (0, false, false, None);
    for (place, character) in pattern.char_indices() {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '|' if depth == 0 => has_alternatives = true,
            '/' if depth == 0 => slash = slash.or(Some(place)),
            _ => {}
        }
    }
    (slash.is_none() || !has_alternatives).then(|| pattern.split_at(slash.unwrap_or(pattern.len())))
}

/// A `-run` pattern for just these tests and subtests.
pub fn pattern(names: &[&str]) -> String {
    let any_of = |names: &[&str]| match names {
        [name] => format!("^{}$", regex::escape(name)),
        names => format!("^({})$", names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|")),
    };
    let (mut whole, mut split) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for name in names {
        match name.split_once('/') {
            Some((parent, subtest)) => split.entry(parent).or_default().push(subtest),
            None => whole.push(*name),
        }
    }
    let whole = (!whole.is_empty() || split.is_empty()).then(|| any_of(&whole));
    let split = split.iter().map(|(parent, subtests)| format!("^{parent}$/{}", any_of(subtests)));
    whole.into_iter().chain(split).collect::<Vec<_>>().join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_is_split_as_go_splits_it() {
        assert_eq!(split_selection("A|B"), Some(("A|B", "")));
        assert_eq!(split_selection("(A|B[/])/(x|y)/z"), Some(("(A|B[/])", "/(x|y)/z")));
        assert_eq!([split_selection("A|B/x"), split_selection("A/x|B")], [None, None]);
    }

    #[test]
    fn flags_go_where_go_test_would_send_them() {
        let words = "-tags slow ./a --short -run=X/y -test.timeout 5s -db pg -args -v"
            .split(' ')
            .map(String::from)
            .collect::<Vec<_>>();
        let mut arguments = Arguments::parse(&words);
        assert_eq!(arguments.take(&["run"]).unwrap(), "X/y");
        assert_eq!(arguments.flags().collect::<Vec<_>>(), ["-tags=slow", "-short", "-timeout=5s"]);
        assert_eq!(
            (arguments.packages, arguments.custom),
            (vec!["./a".into()], vec!["-db".into(), "pg".into(), "-v".into()])
        );
    }
}
